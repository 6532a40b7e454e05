"""From an index to a block and a cell, in a kernel, with as few walks down the tree as can be.

Within a loop over a sparse node, an index that is the loop's own plus constants is taken apart at compile time. The
loop's own block then needs no walk, and a row of neighbours needs one for each block that it touches.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from tiercel.errors import TaichiRuntimeError
from tiercel.ir import Builder, Kernel, Memory, Value, builder, ops
from tiercel.ir.types import i32, u1
from tiercel.layout.sparse import allocator
from tiercel.layout.sparse.arena import ABSENT, FIRST_BLOCK, Arena, Coordinates, Grid
from tiercel.layout.sparse.placement import Placement, Store

Action = Callable[[Value, Value], Sequence[Value]]
"""Builds an access from a block and a cell."""


@dataclass
class Cursor:
    """Where a loop over a sparse node stands."""

    builder: Builder
    place: Placement
    block: Value
    corner: Coordinates
    """The block's coordinates."""
    inner: Coordinates
    """The cell's, within the block."""
    index: dict[int, Value]
    row_axis: int | None
    """The axis that the innermost loop runs along, if it runs along one."""
    is_parallel: bool
    deactivations: int

    def shifts(self, index: Coordinates) -> dict[int, int]:
        """How far an index is from the loop's, on the axes where that is a constant."""
        found = {}
        for axis in self.index.keys() & index.keys():
            own, given = self.index[axis], index[axis]
            if given is own:
                found[axis] = 0
            elif given.op is ops.ADD and given.args[0] is own and given.args[1].op is ops.CONST:
                found[axis] = given.args[1].attr
        return found

    def is_at(self, index: Coordinates) -> bool:
        return all(index.get(axis) is own for axis, own in self.index.items())


class Walker:
    """What one kernel has done to sparse trees so far."""

    def __init__(self) -> None:
        self.cursors: list[Cursor] = []
        self.passive: set[Hashable] = set()
        """The grids of nodes that writes must not activate."""
        self.lengthened: list[Memory] = []
        """A list's chunks, once for each place where it may grow."""
        self.activations = self.deactivations = 0

    def cursor(self) -> Cursor | None:
        return self.cursors[-1] if self.cursors and self.cursors[-1].builder is builder() else None

    def stands_on(self, place: Placement, index: Coordinates) -> bool:
        """Whether the cell is that of the loop, and so is known to be active."""
        cursor = self.cursor()
        return bool(
            cursor and cursor.place is place and cursor.deactivations == self.deactivations and cursor.is_at(index)
        )

    def _once(self, key: Hashable, build: Callable[[], Sequence[Value]], *, activate: bool) -> Sequence[Value]:
        """Reuses what was found earlier, unless the pointers may have changed since."""
        b = builder()
        if (self.deactivations or not activate) and not all(f.outlined for f in b.kernel.functions.values()):
            return build()  # There is no telling which calls came in between.
        return b.once((key, b.scope.loop, self.deactivations, activate or (self.activations,)), build)

    # Blocks.

    def block(self, store: Store, arena: Arena, index: Coordinates, *, activate: bool = False) -> Value:
        """The block at these coordinates. Unless it is to be activated, it may be one of those that stay zero."""
        b, pointers = builder(), arena.pointers
        if pointers is None:
            return b.const(i32, 0)

        def find() -> list[Value]:
            outer, cell = pointers.split(index)
            return [b.load(arena.table, (self.block(store, pointers.arena, outer), cell))]

        def find_or_make() -> list[Value]:
            found = self.block(store, arena, index)
            self.activations += 1
            return b.choose(found < FIRST_BLOCK, lambda: [allocator.grow(store, arena, index)], lambda: [found])

        return self._once((arena.memory, *index.values()), find_or_make if activate else find, activate=activate)[0]

    def locate(self, store: Store, grid: Grid, index: Coordinates, *, activate: bool = False) -> tuple[Value, Value]:
        outer, cell = grid.split(index)
        return self.block(store, grid.arena, outer, activate=activate), builder().value(cell, i32)

    # Cells.

    def visit(self, place: Placement, index: Coordinates, act: Action, *, activate: bool = False) -> Sequence[Value]:
        """What `act` gives at a cell of the node."""
        b, grid, cursor = builder(), place.grid, self.cursor()
        own = self.stands_on(place, index)
        if activate and not own and place.lists:
            self._lengthen(place, index)

        def arrive(block: Value, cell: Value) -> Sequence[Value]:
            if cursor and cursor.is_parallel and cursor.is_at(index):
                block, cell = ops.UNIQUE(block), ops.UNIQUE(cell)
            if activate and not own and place.flags:
                b.store(place.flags, (block, cell), True)
            return act(block, cell)

        if cursor is None:
            return arrive(*self.locate(place.store, grid, index, activate=activate))
        shifts, row = cursor.shifts(index), cursor.row_axis
        if row not in shifts or grid.extents[row] % cursor.place.grid.extents[row]:
            return arrive(*self._near(cursor, place, index, shifts, activate))
        width, column = cursor.place.grid.extents[row], cursor.inner[row]

        def run(rows: int) -> Sequence[Value]:
            """For the columns that fall into the row which starts so many widths from the loop's."""
            block, start = self._near(cursor, place, index, shifts, activate, rows)
            return arrive(block, start + (column + (shifts[row] - rows * width)) * grid.strides[row])

        rows, rest = divmod(shifts[row], width)
        return b.choose(column < width - rest, lambda: run(rows), lambda: run(rows + 1)) if rest else run(rows)

    def _near(
        self,
        cursor: Cursor,
        place: Placement,
        index: Coordinates,
        shifts: dict[int, int],
        activate: bool,
        rows: int | None = None,
    ) -> Sequence[Value]:
        """The block and the cell. With `rows`, the cell at which that row starts."""
        b, grid, own = builder(), place.grid, cursor.place.grid

        def find() -> list[Value]:
            parts: dict[int, tuple[Any, Any]] = {}
            inside = b.const(u1, grid.arena is own.arena and cursor.deactivations == self.deactivations)
            for axis, extent in grid.extents.items():
                if axis == cursor.row_axis and rows is not None:
                    width = own.extents[axis]
                    start = cursor.corner[axis] + rows
                    parts[axis] = (start, 0) if extent == width else grid.split_axis(axis, start * width)
                    inside &= extent == width and rows == 0
                elif axis in shifts and extent == own.extents[axis]:
                    moved = b.value(cursor.inner[axis], i32) + shifts[axis]
                    blocks, cell = (moved // extent, moved % extent) if shifts[axis] else (0, moved)
                    parts[axis] = cursor.corner[axis] + blocks, cell
                    inside &= ops.WITHIN(moved, extent) if shifts[axis] else True
                else:
                    parts[axis] = grid.split_axis(axis, index[axis])
                    inside &= axis not in grid.arena.axes
            outer, cell = grid.join(parts)
            [block] = b.choose(
                inside, lambda: [cursor.block], lambda: [self.block(place.store, grid.arena, outer, activate=activate)]
            )
            return [block, b.value(cell, i32)]

        key = (grid.arena.memory, *grid.extents.items(), rows, *index.values())
        return self._once(key, find, activate=activate)

    def is_active(self, place: Placement, index: Coordinates) -> Value:
        """For a dense node, that is whether the nearest sparse node above is."""
        b = builder()
        if place.lists:
            return b.value(index[place.list_axis], i32) < self.length(place, index)

        def test(block: Value, cell: Value) -> list[Value]:
            if place.flags:
                return [b.load(place.flags, (block, cell))]
            return [block >= FIRST_BLOCK if place.grid.arena.pointers else b.const(u1, True)]

        return b.const(u1, True) if self.stands_on(place, index) else self.visit(place, index, test)[0]

    def deactivate(self, place: Placement, index: Coordinates) -> None:
        """Cuts the pointer. The blocks behind it stay as they are until the store is swept."""
        b, store = builder(), place.store

        def clear(block: Value, cell: Value) -> list[Value]:
            assert place.flags is not None
            with b.when(b.load(place.flags, (block, cell))):
                for buffer in (place.flags, *place.values):
                    _clear_element(buffer, [block, cell])
            return []

        if place.flags:
            self.visit(place, index, clear)
        elif place.lists:
            self._empty(place, index)
        else:
            arena = place.arenas[-1]
            assert arena.pointers is not None
            pointer = self.locate(store, arena.pointers, index)
            with b.when(b.load(arena.table, pointer) >= FIRST_BLOCK):
                b.store(arena.table, pointer, ABSENT)
                b.store(store.stale, (0, 0), True)
        self.deactivations += 1

    # Lists.

    def length(self, place: Placement, index: Coordinates) -> Value:
        assert place.lists is not None
        # An append that failed has counted all the same.
        return ops.MIN(builder().load(place.lengths, self.locate(place.store, place.lists, index)), place.longest)

    def append(self, place: Placement, index: Coordinates) -> Value:
        """Adds a cell to a list, and gives its place there. The caller must write to it, which makes its chunk."""
        assert place.lists is not None
        b, longest = builder(), place.longest
        end = b.atomic(ops.ADD, place.lengths, self.locate(place.store, place.lists, index, activate=True), 1)
        full = f"this list is full with its {longest:,} elements: give its dynamic node a larger size"
        b.check(ops.WITHIN(end, longest), place.store.services.site(TaichiRuntimeError, lambda: full))
        self._lengthen(place, {**index, place.list_axis: end}, is_done=True)
        return end

    def _lengthen(self, place: Placement, index: Coordinates, *, is_done: bool = False) -> None:
        def build() -> list[Value]:
            self.activations += 1
            self.lengthened.append(place.grid.arena.memory)
            if not is_done:
                with builder().when(~self.is_active(place, index)):
                    allocator.lengthen(place, index)
            return []

        self._once((place.lengths, *index.values()), build, activate=True)

    def _empty(self, place: Placement, index: Coordinates) -> None:
        b, arena, axis = builder(), place.arenas[0], place.list_axis
        assert place.lists is not None and arena.pointers is not None
        block, cell = self.locate(place.store, place.lists, index)
        length, width = self.length(place, index), arena.totals[axis]
        with b.when(length > 0):
            b.store(place.lengths, (block, cell), 0)
            b.store(place.store.stale, (0, 0), True)
            with b.loop(0, (length - 1) // (place.grid.totals[axis] // width) + 1) as loop:
                b.store(arena.table, (block, cell * width + loop.index), ABSENT)


def _clear_element(buffer: Any, index: list[Value]) -> None:
    if len(index) == len(buffer.shape):
        builder().store(buffer, index, 0)
        return
    with builder().loop(0, buffer.shape[len(index)]) as loop:
        _clear_element(buffer, [*index, loop.index])


_walkers: weakref.WeakKeyDictionary[Kernel, Walker] = weakref.WeakKeyDictionary()


def walker() -> Walker:
    """That of the kernel which is being built."""
    kernel = builder().kernel
    return _walkers.get(kernel) or _walkers.setdefault(kernel, Walker())
