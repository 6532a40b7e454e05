"""The cells of a split field. Kernels and Python index the whole field, and this rank holds one slab of it."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from tiercel.distributed.execution import Planner
from tiercel.distributed.ownership import Slab
from tiercel.distributed.ranks import Ranks
from tiercel.frontend.staging import staging
from tiercel.ir import Value
from tiercel.ir.types import Number
from tiercel.layout.cells import DenseCells, Index, component_of


class SlabCells(DenseCells):
    """Its buffer has the whole field's shape, and is never touched: the planner sends each access to `held`."""

    def __init__(self, ranks: Ranks, extent: int, held: DenseCells) -> None:
        whole = dataclasses.replace(held.buffer, shape=(extent, *held.buffer.shape[1:]))
        super().__init__(whole, held.element_shape, held.allocations[0])
        self.ranks, self.held, self.all_rows = ranks, held, ranks.all_rows(extent)
        self.rows = self.all_rows[ranks.rank]

    def _locate(self, index: Sequence[Value]) -> Sequence[Value]:
        Planner.of(staging().translation, self.ranks).slabs[self.buffer] = Slab(self.held.buffer, self.rows)
        return index

    def own(self) -> Any:
        """A view of the rows that this rank owns."""
        return self.held.array[self.ranks.halo : self.ranks.halo + len(self.rows)]

    def view(self) -> None:
        return None

    def get(self, index: Index) -> Number:
        own = self.own().item((index[0] - self.rows.start, *index[1:])) if index[0] in self.rows else None
        number: Number = self.ranks.comm.bcast(own, bisect.bisect(self.ranks.starts, index[0]) - 1)
        return number

    def set(self, index: Index, number: Number) -> None:
        if index[0] in self.rows:
            self.own()[(index[0] - self.rows.start, *index[1:])] = number

    def read(self, component: Index = (), root: int | None = None) -> Any:
        return self.ranks.joined(component_of(self.own(), component), list(map(len, self.all_rows)), root)

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        is_whole = values.ndim > len(self.element_shape) - len(component)
        component_of(self.own(), component)[...] = values[self.rows.start : self.rows.stop] if is_whole else values
