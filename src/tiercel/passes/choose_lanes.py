"""Decide which loops run across SIMD lanes.

Usually that is each parallel loop. But here every read would be a gather with `i` across the lanes, and is of
adjacent cells with `j`:

    parallel i:                              parallel i, one lane:
        s = 0                                    s = parallel j, this thread, adding:
        for j in range(n):             =>            yield a[i, j]
            s += a[i, j]                         y[i] = s
        y[i] = s

A serial loop can have the lanes if none around it does, it has no early exit, its iterations are independent, and
it carries nothing but sums, minima and maxima. Expects loops to be planned.
"""

from __future__ import annotations

import dataclasses
import math

from tiercel.ir import Block, Kernel, LoopPlan, Value, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.types import f64
from tiercel.numerics.expansions import EXPANSIONS
from tiercel.passes.dependence import Dependence, kernel_ranges
from tiercel.passes.lane_costs import LaneCosts
from tiercel.passes.loops import axes, extent, never_leaves_early, trip_count
from tiercel.passes.plan_loops import is_independent
from tiercel.passes.serial_reductions import accumulating_ops, make_parallel

_LOOPS = ops.FOR, ops.WHILE
_FEWEST_TRIPS = 32
_WORTHWHILE = 1.3  # A change from the usual must look this much faster.
_LARGEST_DOUBLED_BODY = 400
_LARGEST_QUADRUPLED_BODY = 12
_FEWEST_LANES, _MOST_LANES = 4, 32
_FEWEST_STEPS = 8
_MOST_STACK = 512 << 10  # For the lanes' local arrays together.


def choose_lanes(kernel: Kernel, *, lanes: int, always: bool = False) -> None:
    """`always` gives every parallel loop that can have them exactly `lanes` lanes, whatever the cost."""
    _Chooser(kernel, lanes, always).serial(kernel.body)


class _Chooser:
    def __init__(self, kernel: Kernel, lanes: int, always: bool) -> None:
        self.kernel, self.lanes, self.always = kernel, lanes, always
        self.ranges = kernel_ranges(kernel)
        self.costs = LaneCosts(self.ranges, lanes)

    def serial(self, block: Block) -> None:
        for inst in list(block.body):
            if inst.op is ops.PARALLEL:
                lanes, why = self.parallel(inst)
                why = f"not vectorised: {why}" if lanes == 1 else f"vectorised, {lanes} lanes{why}"
                inst.attr = dataclasses.replace(inst.attr, lanes=lanes, why=why)
                if lanes == 1:
                    self.serial(inst.blocks[0])
            elif self.gain(inst):
                why = f"vectorised on its own thread, {self.lanes} lanes"
                make_parallel(self.kernel, block, inst, LoopPlan(threads=1, lanes=self.lanes, why=why))
            else:
                for inner in inst.blocks:
                    self.serial(inner)

    def parallel(self, loop: Value) -> tuple[int, str]:
        (body,) = loop.blocks
        stack = sum(math.prod(x.attr.shape) * x.attr.type.size for x in body.walk() if x.op is ops.DECLARE)
        if self.lanes == 1:
            return 1, "the vector width is set to 1"
        if loop.attr.in_order:
            return 1, "iterations may depend on each other, or print, so each thread keeps their order"
        if any(inst.op is ops.PARALLEL for inst in body.walk()):
            return 1, "a parallel loop within it has the lanes"
        if stack * 2 * self.lanes > _MOST_STACK:
            return 1, f"its local arrays take {stack:,} bytes an iteration"
        if self.always:
            return self.lanes, ""
        gain = self.gain_within(body)
        if self.costs.across_lanes(loop) > (self.costs.scalar(body) - gain) * (_WORTHWHILE if gain else 1):
            return 1, "an inner loop makes better use of the lanes" if gain else "lanes would be idle or scattered"
        length = extent(*axes(loop)[-1])
        if length is not None and _FEWEST_LANES <= length <= self.lanes // 2:
            return self.lanes // 2, ""
        return self.lanes * self.registers(loop), ""

    def registers(self, loop: Value) -> int:
        """How many registers' worth of lanes it takes to fill the time that one spends waiting for its results."""
        body = list(loop.blocks[0].walk())
        is_one_chain = len(body) <= _LARGEST_QUADRUPLED_BODY and any(x.op in EXPANSIONS for x in body)
        if not is_one_chain and (len(body) > _LARGEST_DOUBLED_BODY or not any(x.op in _LOOPS for x in body)):
            return 1
        wanted = 4 if len(body) <= _LARGEST_QUADRUPLED_BODY and 4 * self.lanes <= _MOST_LANES else 2
        if not is_one_chain and 4 * sum(inst.type is f64 for inst in body) > len(body):
            wanted //= 2  # These take two registers already.
        length, trips = extent(*axes(loop)[-1]), trip_count(loop)
        while wanted > 1:
            lanes = wanted * self.lanes
            idle = -length % lanes - -length % self.lanes if length else 0
            if (trips is None or trips >= _FEWEST_STEPS * lanes) and 8 * idle <= (length or 0):
                break
            wanted //= 2
        return wanted

    def gain_within(self, block: Block) -> float:
        nested = (inst for inst in block.body if inst.blocks)
        return sum(self.gain(x) or sum(map(self.gain_within, x.blocks)) * self.costs.runs(x) for x in nested)

    def gain(self, loop: Value) -> float:
        """What giving a serial loop the lanes would save; zero if it cannot have them, or should not."""
        if loop.op is not ops.FOR or self.lanes == 1 or self.costs.runs(loop) < _FEWEST_TRIPS:
            return 0
        (body,) = loop.blocks
        if not never_leaves_early(loop) or effects_of(body).others - {ops.CHECK}:
            return 0
        for inst in body.walk():
            if inst.op.combine or inst.op in (ops.PARALLEL, ops.DECLARE):
                return 0
            if inst.op is ops.FOR and self.costs.runs(inst) >= _FEWEST_TRIPS:
                return 0
        scalar, vector = self.costs.scalar(body), self.costs.across_lanes(loop)
        if vector * _WORTHWHILE > scalar or accumulating_ops(self.kernel, loop) is None:
            return 0
        independent = is_independent(self.kernel, body, Dependence(loop, self.ranges))
        return (scalar - vector) * self.costs.runs(loop) if independent else 0
