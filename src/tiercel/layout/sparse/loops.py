"""A loop over the active cells of a node: over the blocks that its arena lists, and the cells of each."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tiercel.ir import LoopPlan, Value, builder, ops
from tiercel.ir.types import i32, u1
from tiercel.layout.domains import Body, Box, Domain
from tiercel.layout.sparse.placement import Placement
from tiercel.layout.sparse.upkeep import each_cell, is_linked, listed_block, listed_count
from tiercel.layout.sparse.walker import Cursor, walker

_SHORTEST_ROW = 8  # Shorter rows would leave lanes idle, so the lanes then run through the whole block.


class ActiveCells(Domain):
    """Blocks and list entries that the loop itself activates are not visited."""

    def __init__(self, place: Placement, origin: Sequence[int] = ()) -> None:
        self.place, self.grid = place, place.grid
        self.rank = len(self.grid.extents)
        self.origin = origin or [0] * self.rank
        self.axes = [axis for axis, n in self.grid.extents.items() if n > 1]
        self.has_rows = len(self.axes) < 2 or self.grid.extents[self.axes[-1]] >= _SHORTEST_ROW

    def visit(self, body: Body, plan: LoopPlan | None) -> None:
        b, place, arena, state = builder(), self.place, self.grid.arena, walker()
        start, grown = len(b.scope.block.body), len(state.lengthened)
        # A nested loop may start while other threads are filling in entries.
        is_exact = ~b.load(place.store.stale, (0, 0)) if plan and arena.pointers else b.const(u1, not arena.pointers)
        length_loads: list[Value] = []

        def iteration(indices: list[Value]) -> Value:
            cursor = self._cursor(indices[0], indices[1:], plan is not None)
            linked = b.choose(
                is_exact, lambda: [b.const(u1, 1)], lambda: [is_linked(place.store, arena, cursor.block, cursor.corner)]
            )

            def run() -> list[Value]:
                state.cursors.append(cursor)
                again = body([index + low for index, low in zip(cursor.index.values(), self.origin, strict=True)])
                state.cursors.pop()
                return [again]

            active = linked[0] & self._holds_a_value(cursor, length_loads)
            return b.choose(active, run, lambda: [b.const(u1, 1)])[0]

        extents = [self.grid.extents[axis] for axis in self.axes]
        inner = extents if self.has_rows else [math.prod(extents)]
        Box([(0, listed_count(arena)), *((0, n) for n in inner)]).visit(iteration, plan)
        if plan and arena.memory in state.lengthened[grown:] and length_loads:
            self._read_earlier_lengths(start, length_loads[0])

    def _cursor(self, slot: Value, indices: list[Value], is_parallel: bool) -> Cursor:
        b, grid = builder(), self.grid
        if not self.has_rows:
            indices = [indices[0] // grid.strides[axis] % grid.extents[axis] for axis in self.axes]
        block, corner = listed_block(grid.arena, slot)
        corner = {axis: corner.get(axis, 0) for axis in grid.extents}
        inner = dict.fromkeys(grid.extents, 0) | dict(zip(self.axes, indices, strict=True))
        index = {axis: b.value(corner[axis] * n + inner[axis], i32) for axis, n in grid.extents.items()}
        row_axis = self.axes[-1] if self.axes and self.has_rows else None
        return Cursor(b, self.place, block, corner, inner, index, row_axis, is_parallel, walker().deactivations)

    def _holds_a_value(self, cursor: Cursor, length_loads: list[Value]) -> Value:
        b, place = builder(), self.place
        if place.lists:
            length_loads.append(b.load(place.lengths, walker().locate(place.store, place.lists, cursor.index)))
            return cursor.index[place.list_axis] < ops.MIN(length_loads[0], place.longest)
        if not place.flags:
            return b.const(u1, 1)
        walker().cursors.append(cursor)
        [flag] = walker().visit(place, cursor.index, lambda *cell, flags=place.flags: [b.load(flags, cell)])
        walker().cursors.pop()
        return flag

    def _read_earlier_lengths(self, start: int, load: Value) -> None:
        """The loop that was just built lengthens its own lists, so it must go by a copy of the lengths."""
        b, place = builder(), self.place
        assert place.lists is not None
        built = b.scope.block.body
        end = len(built)
        each_cell(place.lists, lambda *cell: b.store(place.earlier_lengths, cell, b.load(place.lengths, cell)))
        built[start:] = built[end:] + built[start:end]
        load.attr = place.earlier_lengths
