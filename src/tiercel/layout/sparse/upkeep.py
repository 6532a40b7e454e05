"""Frees blocks and clears them for reuse. It builds parallel loops, so it belongs between those of the user."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from tiercel.ir import Value, builder, ops
from tiercel.ir.types import i32, u1
from tiercel.layout.sparse.arena import ABSENT, FIRST_BLOCK, Arena, Coordinates, Grid
from tiercel.layout.sparse.placement import Placement, Store
from tiercel.layout.sparse.walker import walker

_KEPT, _DROPPED = 0, 1


def listed_count(arena: Arena) -> Value:
    b = builder()
    return ops.MIN(b.load(arena.count), arena.capacity) if arena.pointers else b.const(i32, 1)


def listed_block(arena: Arena, slot: Value) -> tuple[Value, Coordinates]:
    """A block in use, and its coordinates."""
    b = builder()
    corner: dict[int, Any] = dict.fromkeys(arena.totals, 0)
    for row, axis in enumerate(arena.axes, 1):
        # This changes nothing, but tells the passes enough to drop bounds checks.
        entry, last = b.load(arena.entries, (row, slot)), arena.totals[axis] - 1
        corner[axis] = entry & last if last & last + 1 == 0 else ops.MIN(ops.MAX(entry, 0), last)
    return b.load(arena.entries, (0, slot)) if arena.pointers else b.const(i32, 0), corner


def is_linked(store: Store, arena: Arena, block: Value, corner: Coordinates) -> Value:
    """Whether the pointers still lead to a listed block."""
    return walker().block(store, arena, {axis: corner[axis] for axis in arena.totals}).eq(block) & (
        block >= FIRST_BLOCK
    )


def each_cell(grid: Grid, visit: Callable[[Value, Value], object]) -> None:
    with builder().parallel([(0, listed_count(grid.arena)), (0, grid.size)]) as (slot, cell):
        visit(listed_block(grid.arena, slot)[0], cell)


def sweep(store: Store) -> None:
    """Frees the blocks that deactivation has cut off."""
    b = builder()
    with b.when(b.load(store.stale, (0, 0))):
        for arena in reversed(store.arenas[1:]):
            if arena.is_directory:
                _cut_empty_directories(store, arena)
            _free_from(arena, _move_linked_first(store, arena))
        b.store(store.stale, (0, 0), False)


def _cut(store: Store, arena: Arena, corner: Coordinates) -> None:
    assert arena.pointers is not None
    builder().store(arena.table, walker().locate(store, arena.pointers, corner), ABSENT)


def _cut_empty_directories(store: Store, arena: Arena) -> None:
    b, (table,) = builder(), arena.buffers
    with b.parallel([(0, listed_count(arena))]) as (slot,):
        block, corner = listed_block(arena, slot)
        is_empty = b.variable(b.const(u1, True))
        with b.loop(0, table.shape[1]) as loop:
            is_empty.set(b.load(table, (block, loop.index)).eq(ABSENT))
            loop.again = is_empty.get()
        with b.when(is_empty.get() & is_linked(store, arena, block, corner)):
            _cut(store, arena, corner)


def _move_linked_first(store: Store, arena: Arena) -> Value:
    """Gives how many there are."""
    b, count, rows = builder(), listed_count(arena), range(1 + len(arena.axes))
    for tally in (_KEPT, _DROPPED):
        b.store(arena.tallies, [tally], 0)
    with b.parallel([(0, count)]) as (slot,):
        is_kept = is_linked(store, arena, *listed_block(arena, slot))
        rank = b.atomic(ops.ADD, arena.tallies, [is_kept.select(b.const(i32, _KEPT), _DROPPED)], 1)
        for row in rows:
            b.store(
                arena.spare_entries, (row, is_kept.select(rank, count - 1 - rank)), b.load(arena.entries, (row, slot))
            )
    with b.parallel([(0, count)]) as (slot,):
        for row in rows:
            b.store(arena.entries, (row, slot), b.load(arena.spare_entries, (row, slot)))
    return b.load(arena.tallies, [_KEPT])


def _free_from(arena: Arena, first: Value) -> None:
    """Frees the listed blocks from a slot on."""
    b = builder()
    with b.parallel([(first, listed_count(arena)), (0, arena.words.shape[1])]) as (slot, word):
        b.store(arena.words, (b.load(arena.entries, (0, slot)), word), 0)
    b.store(arena.count, (), first)


def deactivate_all(place: Placement) -> None:
    """Deactivates every cell of a sparse node, or of the sparse nodes under a dense one."""
    b = builder()

    def clear_flagged(block: Value, cell: Value) -> None:
        assert place.flags is not None
        for buffer in (place.flags, *place.values):
            extents: Any = buffer.shape[2:]
            for component in itertools.product(*map(range, extents)):
                b.store(buffer, (block, cell, *component), 0)

    if place.flags:
        each_cell(place.grid, clear_flagged)
    elif place.arenas:
        if place.lists:
            each_cell(place.lists, lambda *cell: b.store(place.lengths, cell, 0))
        with b.parallel([(0, listed_count(place.arenas[0]))]) as (slot,):
            _cut(place.store, place.arenas[0], listed_block(place.arenas[0], slot)[1])
        for arena in (arena for below in place.subtree() for arena in below.arenas):
            _free_from(arena, b.const(i32, 0))
    else:
        for child in place.children:
            deactivate_all(child)
