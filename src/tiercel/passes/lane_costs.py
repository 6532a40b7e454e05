"""Guesses how long an iteration takes on its own, and how long as one lane of several, in the units of `Op.cost`."""

from __future__ import annotations

from collections import Counter

from tiercel.ir import Block, Space, Value, ops
from tiercel.ir.types import u1
from tiercel.passes.addresses import split_constant
from tiercel.passes.divergence import Divergence
from tiercel.passes.loops import axes, extent, trip_count
from tiercel.passes.ranges import Ranges
from tiercel.passes.runs import RUN_CELLS
from tiercel.passes.strips import find_strips

WIDEST_STRIDE = 4
"""In cells. Up to here, wide accesses and shuffles beat a gather or a scatter."""

_GATHER = 4.0  # For each lane.
_SCATTER = 7.0
_STRIDED = 1.0
_TRANSPOSED = 0.5
_MISPREDICTION = 18.0  # On average, for a branch that depends on the iteration.
_ARM_TAKEN = 0.5
_LANES_BUSY_IN_A_RAGGED_LOOP = 0.55

_TRIPS_FROM_ARGUMENTS = 200
_TRIPS_FROM_DATA = 10


def _is_edge_guard(branch: Value) -> bool:
    """Whether a branch has one arm, behind tests of integers against fixed limits. Those nearly always hold."""
    last = branch.args[0]
    while last.op is ops.AND and last.type is u1:
        last = last.args[1]
    limited = last.op in (ops.LT, ops.LE, ops.WITHIN) and any(x.op in (ops.CONST, ops.ARG) for x in last.args)
    return limited and last.args[0].type.is_integer and not branch.blocks[1].body


class LaneCosts:
    def __init__(self, ranges: Ranges, lanes: int) -> None:
        self.ranges = ranges
        self.lanes = lanes

    def runs(self, inst: Value) -> float:
        """How often a control instruction runs each of its blocks."""
        if inst.op is ops.IF or inst.op is ops.WHILE:
            return _TRIPS_FROM_DATA if inst.op is ops.WHILE else 1 if _is_edge_guard(inst) else _ARM_TAKEN
        length = self.ranges.form(inst.args[1]) - self.ranges.form(inst.args[0])
        known = trip_count(inst)
        if known is not None or not length.terms:
            return max(0, length.constant) if known is None else known
        return self._window(inst) or (_TRIPS_FROM_DATA if self._is_ragged(inst) else _TRIPS_FROM_ARGUMENTS)

    def _window(self, loop: Value) -> int:
        """The length of a range such as `max(i - 1, 0)` to `min(i + 2, n)` where it is not clipped; else 0."""
        if loop.op is not ops.FOR:
            return 0
        begins, ends = (x.args if x.op is clip else [x] for x, clip in zip(loop.args, (ops.MAX, ops.MIN), strict=False))
        forms = [(self.ranges.form(begin), self.ranges.form(end)) for begin in begins for end in ends]
        return max([0, *(end.constant - begin.constant for begin, end in forms if begin.terms == end.terms != {})])

    def _is_ragged(self, inst: Value) -> bool:
        """Whether a loop's length is looked up anew, as for a row of a sparse matrix or a list of neighbours."""
        if inst.op is ops.WHILE:
            return True
        terms = (self.ranges.form(inst.args[1]) - self.ranges.form(inst.args[0])).terms
        return any(index.op is not ops.CONST for x in terms for index in x.args) and not self._window(inst)

    def scalar(self, block: Block) -> float:
        total = 0.0
        for inst in block.body:
            total += sum(map(self.scalar, inst.blocks)) * self.runs(inst) if inst.blocks else inst.op.cost
            if inst.op is ops.IF:
                total += _MISPREDICTION * (not _is_edge_guard(inst))
            elif inst.blocks:
                total += 2 * _MISPREDICTION * self._is_ragged(inst)
        return total

    def across_lanes(self, loop: Value) -> float:
        """With the last index of `loop` across the lanes."""
        index = loop.blocks[0].params[len(axes(loop)) - 1]
        length = extent(*axes(loop)[-1]) or self.lanes
        busy = length / -(-length // self.lanes)
        return self._vector(loop.blocks[0], index, Divergence(loop.blocks[0], index, self.lanes)) / busy

    def vector_runs(self, inst: Value, divergence: Divergence) -> float:
        """Like `runs`, when the blocks run as long as any lane wants them."""
        runs = 1 if inst.op is ops.IF and inst.args[0] in divergence.varying else self.runs(inst)
        ragged = inst in divergence.divergent_loops and not self._window(inst)
        return runs / _LANES_BUSY_IN_A_RAGGED_LOOP if ragged else runs

    def is_scattered(self, access: Value, index: Value, divergence: Divergence) -> bool:
        return self._cost_a_lane(access, index, divergence) > _STRIDED

    def _vector(self, block: Block, index: Value, divergence: Divergence) -> float:
        total, strips = 0.0, find_strips(block)
        gathered: Counter[object] = Counter()
        for inst in block.body:
            if inst.blocks:
                runs = self.vector_runs(inst, divergence)
                total += sum(self._vector(inner, index, divergence) for inner in inst.blocks) * runs
            elif inst.op in ops.ACCESSES:
                cost = self._cost_a_lane(inst, index, divergence)
                if inst in strips:
                    cost = min(cost, _TRANSPOSED)
                elif cost in (_GATHER, _SCATTER):  # Components at one place mostly move together.
                    *others, last = (x for x in ops.indices(inst) if x.op is not ops.CONST)
                    apart = inst.attr if inst.attr.memory.space is Space.ARRAY else None  # These are never interleaved.
                    place = inst.op, apart, *others, split_constant(last)[0]
                    cost = _STRIDED / 2 if gathered[place] % RUN_CELLS else cost
                    gathered[place] += 1
                total += inst.op.cost + cost * self.lanes
            else:
                total += inst.op.cost * (2 if inst.type is not None and inst.type.bits == 64 else 1)
        return total

    def _cost_a_lane(self, access: Value, index: Value, divergence: Divergence) -> float:
        buffer = access.attr
        scattered = access.op.cost if access.op.combine else _GATHER if access.op is ops.LOAD else _SCATTER
        step = 0
        for value, stride in zip(access.args, buffer.strides, strict=False):
            if value in divergence.varying:
                pace = self._pace(value, index, divergence)
                if pace is None or not isinstance(stride, int) or buffer in divergence.per_lane:
                    return scattered
                step += pace * stride
        if abs(step) <= buffer.type.size:
            return 0
        return _STRIDED if abs(step) <= WIDEST_STRIDE * buffer.type.size and not access.op.combine else scattered

    def _pace(self, value: Value, index: Value, divergence: Divergence) -> int | None:
        """How far an integer moves from lane to lane, clamps and wraps aside; None if there is no telling."""
        terms = self.ranges.form(value).terms
        moving = [atom for atom in terms if atom in divergence.varying]
        if len(moving) != 1:
            return None if moving else 0
        (atom,) = moving
        if atom is index:
            return terms[atom]
        if atom.op is ops.UNIQUE:
            pace = self._pace(atom.args[0], index, divergence)
            return pace and terms[atom] * pace
        if atom.op not in (ops.MIN, ops.MAX, ops.SELECT):
            return None
        paces = [self._pace(choice, index, divergence) for choice in atom.args[-2:]]
        return None if None in paces else terms[atom] * max(pace or 0 for pace in paces)
