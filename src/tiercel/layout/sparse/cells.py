"""The cells of a field under a sparse node. Writing one activates it, and reading an inactive one gives zero."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.ir import Buffer, DataType, Op, Value, builder, ops
from tiercel.ir.types import Number, i32, i64, u1
from tiercel.layout.cells import Access, Cells, Index, component_of
from tiercel.layout.domains import Domain
from tiercel.layout.sparse import host
from tiercel.layout.sparse.loops import ActiveCells
from tiercel.layout.sparse.placement import Placement
from tiercel.layout.sparse.walker import walker


class SparseCells(Cells):
    def __init__(
        self, place: Placement, buffer: Buffer, shape: Index, origin: Index, gates: Sequence[Placement]
    ) -> None:
        self.place, self.buffer, self.gates = place, buffer, gates
        element_shape: Any = buffer.shape[2:]
        self.dtype, self.shape, self.element_shape = buffer.type, shape, element_shape
        self.holds_lists = bool(place.lists)
        self.origin = origin or (0,) * len(shape)
        self.allocations, self.buffers = list(place.store.allocations.values()), [buffer]

    def _by_axis(self, index: Sequence[Any]) -> dict[int, Any]:
        return dict(zip(self.place.grid.extents, index, strict=False))

    def _access(self, index: Sequence[Value], type: DataType | None, access: Access, *, writes: bool) -> Any:
        b, state, totals = builder(), walker(), self.place.grid.totals
        cell = self._by_axis([entry.cast(i32) for entry in index[: len(self.shape)]])

        def act(*found: Value) -> list[Value]:
            result = access([*found, *index[len(self.shape) :]])
            return [] if result is None else [result]

        # The adjoint of a load is a write, which must not reach a cell that stays zero.
        allowed = state.is_active(self.place, cell) if b.kernel.differentiated and not writes else b.const(u1, True)
        for gate in self.gates if writes else ():
            if gate.grid in state.passive:
                allowed &= state.is_active(gate, {k: cell[k] // (totals[k] // n) for k, n in gate.grid.totals.items()})
        results = b.choose(
            allowed,
            lambda: state.visit(self.place, cell, act, activate=writes),
            lambda: [b.const(type, 0)] if type else [],
        )
        return results[0] if type else None

    def load(self, index: Sequence[Value]) -> Value:
        loaded: Value = self._access(index, self.dtype, lambda at: builder().load(self.buffer, at), writes=False)
        return loaded

    def store(self, index: Sequence[Value], value: Value) -> None:
        self._access(index, None, lambda at: builder().store(self.buffer, at, value), writes=True)

    def atomic(self, combine: Op, index: Sequence[Value], value: Value) -> Value:
        before: Value = self._access(
            index, self.dtype, lambda at: builder().atomic(combine, self.buffer, at, value), writes=True
        )
        return before

    def address(self, index: Sequence[Value]) -> Value:
        # Whoever has the address may write there, so the cell must exist.
        found: Value = self._access(
            index, i64, lambda at: builder().emit(ops.ADDRESS, i64, at, self.buffer), writes=True
        )
        return found

    def reach(self, index: Sequence[Value], type: DataType | None, access: Access) -> Any:
        return self._access(index, type, access, writes=True)

    def domain(self) -> Domain:
        return ActiveCells(self.place, self.origin)

    def get(self, index: Index) -> Number:
        store = self.place.store
        cell = host.locate(store, self.place.grid, self._by_axis(index))
        number: Number = store.view(self.buffer).item((*cell, *index[len(self.shape) :]))
        return number

    def set(self, index: Index, number: Number) -> None:
        cell = host.activate(self.place, self._by_axis(index))
        self.place.store.view(self.buffer)[(*cell, *index[len(self.shape) :])] = number

    def _tiled(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view of the whole field whose first axes pick a block, and whose next ones a cell in it."""
        grid, rank = self.place.grid, len(self.shape)
        pairs = [n for axis, extent in grid.extents.items() for n in (grid.totals[axis] // extent, extent)]
        tiles = array.reshape((1, *pairs, *array.shape[rank:]))
        return np.moveaxis(tiles, range(1, 2 * rank, 2), range(1, rank + 1))

    def read(self, component: Index = ()) -> NDArray[Any]:
        grid, element_shape = self.place.grid, self.element_shape[len(component) :]
        blocks, tiles = host.active_blocks(self.place)
        result = np.zeros((*grid.totals.values(), *element_shape), self.dtype.numpy)
        cells = np.asarray(component_of(self.place.store.in_use(self.buffer), component))[blocks]
        self._tiled(result)[tiles] = cells.reshape((len(blocks), *grid.extents.values(), *element_shape))
        return np.ascontiguousarray(result[tuple(map(slice, self.shape))]).reshape(self.shape + element_shape)

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        """Only active cells are written."""
        grid, element_shape = self.place.grid, self.element_shape[len(component) :]
        blocks, tiles = host.active_blocks(self.place)
        if values.ndim > len(element_shape):
            padding = [(0, total - n) for total, n in zip(grid.totals.values(), self.shape, strict=True)]
            if any(after for _, after in padding):
                values = np.pad(values, padding + [(0, 0)] * len(element_shape))
            values = self._tiled(values)[tiles].reshape((len(blocks), math.prod(grid.extents.values()), *element_shape))
        self._put(blocks, tiles, values.astype(self.dtype.numpy, copy=False), component)

    def transform(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        blocks, tiles = host.active_blocks(self.place)
        self._put(blocks, tiles, function(np.asarray(self.place.store.in_use(self.buffer))[blocks]), ())

    def _put(self, blocks: NDArray[Any], tiles: host.Tiles, values: NDArray[Any], component: Index) -> None:
        element_shape = self.element_shape[len(component) :]
        if (active := host.active_cells(self.place, blocks, tiles)) is not None:
            values = np.where(active.reshape(active.shape + (1,) * len(element_shape)), values, values.dtype.type(0))
        target = component_of(self.place.store.in_use(self.buffer), component)
        local = target if isinstance(target, np.ndarray) else target.copy()
        local[blocks] = values
        if local is not target:
            target[...] = local
