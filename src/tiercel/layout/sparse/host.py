"""A sparse tree as Python sees it. Python only follows pointers: whatever changes them is a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.ir import Buffer, Value
from tiercel.layout.sparse.arena import FIRST_BLOCK, Arena, Coordinates, Grid
from tiercel.layout.sparse.placement import Placement, Store
from tiercel.layout.sparse.walker import walker

Tiles = tuple[NDArray[Any], ...]
"""An array of zeros, and then the coordinates of some blocks on each axis of a grid."""


def _cells(store: Store, buffer: Buffer, block: Any, cell: Any) -> Any:
    if isinstance(block, int) and isinstance(cell, int):
        return store.view(buffer).item((block, cell))
    return np.asarray(store.in_use(buffer))[block, cell]


def _block(store: Store, arena: Arena, index: Coordinates) -> Any:
    return _cells(store, arena.table, *locate(store, arena.pointers, index)) if arena.pointers else 0


def locate(store: Store, grid: Grid, index: Coordinates) -> tuple[Any, Any]:
    outer, cell = grid.split(index)
    return _block(store, grid.arena, outer), cell


def activate(place: Placement, index: Coordinates) -> tuple[Any, Any]:
    """Gives the block and the cell."""
    store, grid = place.store, place.grid
    block, cell = locate(store, grid, index)

    def build(*entries: Value) -> None:
        walker().visit(place, dict(zip(index, entries, strict=True)), lambda *_: (), activate=True)

    if (grid.arena.pointers and block < FIRST_BLOCK) or (
        place.lists and index[place.list_axis] >= _cells(store, place.lengths, *locate(store, place.lists, index))
    ):
        store.run((activate, place.values[0]), build, list(index.values()))
        block, cell = locate(store, grid, index)
    if place.flags:
        store.view(place.flags)[block, cell] = True
    return block, cell


def active_blocks(place: Placement) -> tuple[NDArray[Any], Tiles]:
    store, arena = place.store, place.grid.arena
    entries = np.asarray(store.view(arena.entries)[:, : store.view(arena.count).item(()) if arena.pointers else 1])
    zeros = np.zeros(entries.shape[1], np.int32)
    corner = dict.fromkeys(place.grid.extents, zeros) | dict(zip(arena.axes, entries[1:], strict=True))
    linked = _block(store, arena, corner) == entries[0]
    return entries[0, linked], tuple(row[linked] for row in (zeros, *corner.values()))


def active_cells(place: Placement, blocks: NDArray[Any], tiles: Tiles) -> NDArray[Any] | None:
    """Which cells of these blocks are active, unless all are."""
    store, grid = place.store, place.grid
    if place.lists:
        corner = dict(zip(grid.extents, tiles[1:], strict=True))
        lengths = np.minimum(_cells(store, place.lengths, *locate(store, place.lists, corner)), place.longest)
        active: NDArray[Any] = np.arange(grid.size) < (lengths - corner[place.list_axis] * grid.size)[:, None]
        return active
    return np.asarray(store.in_use(place.flags))[blocks] if place.flags else None


def active_count(place: Placement) -> int:
    blocks, tiles = active_blocks(place)
    active = active_cells(place, blocks, tiles)
    return len(blocks) * place.grid.size if active is None else int(np.count_nonzero(active))
