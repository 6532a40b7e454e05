"""Guesses how long an iteration takes on its own, and how long as one lane of several."""

from __future__ import annotations

from tiercel.ir import Block, Value, ops
from tiercel.passes.divergence import Divergence
from tiercel.passes.loops import axes, extent, trip_count
from tiercel.passes.ranges import Ranges

# In the units of `Op.cost`, for each lane.
_GATHER = 5.0
_SCATTER = 6.0
_LANES_IDLE_IN_A_RAGGED_LOOP = 0.4

_TRIPS_FROM_ARGUMENTS = 200
_TRIPS_FROM_DATA = 10


class LaneCosts:
    def __init__(self, ranges: Ranges, lanes: int) -> None:
        self.ranges = ranges
        self.lanes = lanes

    def trips(self, inst: Value) -> int:
        """How often a control instruction runs its block."""
        known = trip_count(inst)
        if known is not None:
            return known
        if inst.op is ops.WHILE:
            return _TRIPS_FROM_DATA
        length = self.ranges.form(inst.args[1]) - self.ranges.form(inst.args[0])
        if not length.terms:
            return max(0, length.constant)
        # A length that is looked up is a row of a sparse matrix or a list of neighbours, unless it is one for all.
        looked_up = any(
            x.op not in (ops.ARG, ops.PARAM) and any(i.op is not ops.CONST for i in x.args) for x in length.terms
        )
        return _TRIPS_FROM_DATA if looked_up else _TRIPS_FROM_ARGUMENTS

    def scalar(self, block: Block) -> float:
        return sum(
            inst.op.cost + sum(map(self.scalar, inst.blocks)) * self.trips(inst) if inst.blocks else inst.op.cost
            for inst in block.body
        )

    def across_lanes(self, loop: Value) -> float:
        """With the last index of `loop` across the lanes."""
        index = loop.blocks[0].params[len(axes(loop)) - 1]
        length = extent(*axes(loop)[-1]) or self.lanes
        busy = length / -(-length // self.lanes)
        return self._vector(loop.blocks[0], index, Divergence(loop.blocks[0], index, self.lanes)) / busy

    def _vector(self, block: Block, index: Value, divergence: Divergence) -> float:
        total = 0.0
        for inst in block.body:
            if inst.blocks:
                inner = sum(self._vector(x, index, divergence) for x in inst.blocks) * self.trips(inst)
                total += inner / (1 - _LANES_IDLE_IN_A_RAGGED_LOOP * (inst in divergence.divergent_loops))
            elif inst.op.combine:
                total += inst.op.cost * self.lanes
            elif inst.op in ops.ACCESSES and self._is_scattered(inst, index, divergence):
                total += (_GATHER if inst.op is ops.LOAD else _SCATTER) * self.lanes
            else:
                total += inst.op.cost * (2 if inst.type is not None and inst.type.bits == 64 else 1)
        return total

    def _is_scattered(self, access: Value, index: Value, divergence: Divergence) -> bool:
        step, size = 0, int(access.attr.type.size)
        for value, stride in zip(access.args, access.attr.strides, strict=False):
            if value in divergence.varying:
                pace = self._pace(value, index, divergence)
                if pace is None or not isinstance(stride, int) or access.attr in divergence.per_lane:
                    return True
                step += pace * stride
        return abs(step) > size * (4 if access.op is ops.LOAD else 1)

    def _pace(self, value: Value, index: Value, divergence: Divergence) -> int | None:
        """How far an integer moves from lane to lane, clamps and wraps aside; None if there is no telling."""
        moving = [
            (atom, factor) for atom, factor in self.ranges.form(value).terms.items() if atom in divergence.varying
        ]
        if len(moving) != 1:
            return None if moving else 0
        ((atom, factor),) = moving
        if atom is index:
            return factor
        if atom.op not in (ops.MIN, ops.MAX, ops.SELECT):
            return None
        paces = [self._pace(choice, index, divergence) for choice in atom.args[-2:]]
        return None if None in paces else factor * max(pace or 0 for pace in paces)
