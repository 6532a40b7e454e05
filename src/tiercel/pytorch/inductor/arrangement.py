"""Chooses from the strides which axis runs across the lanes, and which is unrolled or walked in tiles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tiercel.ir import DataType
from tiercel.ir.types import f32, f64
from tiercel.passes.lane_costs import WIDEST_STRIDE
from tiercel.passes.strips import STRIP
from tiercel.pytorch.inductor.nests import Axis, Nest, hint, trips
from tiercel.pytorch.inductor.signature import dimensions
from tiercel.pytorch.inductor.terms import Place, Term

# In the time of one access to adjacent cells.
_STRIDED_LOAD = 3
_GATHER = 16
_SCATTER = 24
_OPERATION = 0.3
_STARTING_A_ROW = 12

_LARGEST_UNROLLED_BODY = 400  # Terms, in all copies together.


class Hardware(NamedTuple):
    is_gpu: bool
    lanes: int
    """What the choices assume. Like them, it does not depend on the machine, so cached modules suit any."""

    def carried(self, type: DataType) -> DataType:
        """What a scan keeps its state in. PyTorch does the same."""
        return f64 if type is f32 and not self.is_gpu else type


CPU, GPU = Hardware(False, 16), Hardware(True, 32)


class Arrangement:
    def __init__(self, nest: Nest, hardware: Hardware) -> None:
        self.nest, self.hardware = nest, hardware
        self._axes = {axis.symbol: axis for axis in (*nest.outer, *nest.inner)}
        self._variables = {*self._axes, *(term.attr[0] for term in nest.of_kind("indirect"))}
        self._loads = [self.strides(term.attr, term.args) for term in nest.of_kind("load")]
        self._stores = [self.strides(store.place, store.needs) for store in nest.stores]

    def strides(self, place: Place, needs: Iterable[Term] = ()) -> dict[Axis, float]:
        """In cells, for the axes that move an access at all; infinite where there is no telling."""
        strides, _, rest = dimensions(place.index, self._variables)
        found = {symbol: float(abs(hint(stride))) for symbol, stride in strides.items()}
        for symbols in (rest.free_symbols, *(term.symbols for term in needs if term.kind == "indirect")):
            found |= dict.fromkeys(symbols, math.inf)
        for axis in self._axes.values():
            if axis.block and axis.symbol in found:
                found[axis.block[0]] = found[axis.symbol] * axis.block[1]
        return {self._axes[symbol]: stride for symbol, stride in found.items() if symbol in self._axes}

    def cost(self, axis: Axis) -> float:
        """Of one iteration, with this axis across the lanes."""
        total = _OPERATION * len(self.nest.terms)
        for accesses, strided, scattered in ((self._loads, _STRIDED_LOAD, _GATHER), (self._stores, _SCATTER, _SCATTER)):
            for strides in accesses:
                stride = strides.get(axis, 0)
                share = trips(strides) / max(1, trips(self._axes.values())) if stride else 0
                total += max(share, 0.5) * (
                    stride if stride <= 1 else strided if stride <= WIDEST_STRIDE else scattered
                )
        length = max(1, axis.trips)
        return total * math.ceil(length / self.hardware.lanes) / length

    def ordered(self, axes: Sequence[Axis]) -> list[Axis]:
        """With the best one for the lanes last. Inductor has put the others in the order of their strides."""
        if not axes:
            return []
        best = min(reversed(axes), key=self.cost)
        return [*(axis for axis in axes if axis != best), best]

    def lanes_go_inside(self) -> bool:
        """Whether the lanes share out one reduction, rather than each having its own."""
        outer, inner = self.nest.outer, self.nest.inner
        inside = min(map(self.cost, inner)) + _STARTING_A_ROW / max(1, trips(inner))
        return not outer or inside < min(map(self.cost, outer))

    def to_unroll(self, axes: Sequence[Axis]) -> Axis | None:
        """A very short axis of adjacent cells, such as the two halves of a pair."""
        for axis in axes if len(axes) > 1 and not self.hardware.is_gpu else ():
            short = axis.size.is_Integer and axis.size <= WIDEST_STRIDE
            small = len(self.nest.terms) * axis.trips <= _LARGEST_UNROLLED_BODY
            if short and small and any(strides.get(axis) == 1 for strides in self._stores):
                return axis
        return None

    def is_transposed(self, strides: dict[Axis, float], lanes: Axis, along: Axis) -> bool:
        return strides.get(along) == 1 and WIDEST_STRIDE < strides.get(lanes, 0) < math.inf

    def to_tile(self, lanes: Axis, axes: Sequence[Axis]) -> Axis | None:
        """The axis, if any, along which most of what is scattered across the lanes is adjacent."""

        def gain(axis: Axis) -> int:
            return sum(self.is_transposed(strides, lanes, axis) for strides in (*self._loads, *self._stores))

        if self.hardware.is_gpu or 2 * lanes.trips < self.hardware.lanes:
            return None
        return max((axis for axis in axes if axis.trips >= STRIP and gain(axis)), key=gain, default=None)
