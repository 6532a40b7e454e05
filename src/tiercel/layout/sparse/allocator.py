"""Takes blocks for pointers that have none. It is rare, so it stands out of line, and lanes call it one at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from tiercel.errors import OutOfMemoryError
from tiercel.ir import Value, builder, ops
from tiercel.ir.types import i32
from tiercel.layout.sparse.arena import ABSENT, CLAIMED, FIRST_BLOCK, Arena, Coordinates
from tiercel.layout.sparse.placement import Placement, Store


def _call_outlined(
    key: Hashable, axes: Sequence[int], index: Coordinates, build: Callable[[Coordinates], Value]
) -> Value:
    """`build(index)` as a function. The index is zero on all other axes."""
    b = builder()

    def body(*params: Value) -> list[Value]:
        return [build(dict.fromkeys(index, 0) | dict(zip(axes, params, strict=True)))]

    function = b.function(key, [i32] * len(axes), [i32], body)
    function.outlined = True
    return b.call(function, [b.value(index[axis], i32) for axis in axes])[0]


def grow(store: Store, arena: Arena, index: Coordinates) -> Value:
    """The block at these coordinates, which is made if need be, with those above it."""
    if arena.pointers is None:
        return builder().const(i32, 0)
    return _call_outlined((grow, arena.memory), arena.axes, index, lambda own: _claim(store, arena, own))


def _claim(store: Store, arena: Arena, index: Coordinates) -> Value:
    # Were each rival to take a block and hand it back on losing, a GPU's threads would empty the arena. So a thread
    # claims the pointer first. It also fills it in within the same iteration, so threads in lockstep cannot hang.
    assert arena.pointers is not None
    b, (outer, cell) = builder(), arena.pointers.split(index)
    pointer = grow(store, arena.pointers.arena, outer), cell
    block = b.variable(b.load(arena.table, pointer))
    with b.repeat(block.get() < FIRST_BLOCK) as loop:
        block.set(b.atomic(ops.MAX, arena.table, pointer, CLAIMED))
        with b.when(block.get().eq(ABSENT)):
            slot = b.atomic(ops.ADD, arena.count, (), 1)
            with b.when(slot >= arena.capacity):
                b.atomic(ops.ADD, arena.count, (), -1)
                b.atomic(ops.AND, arena.table, pointer, ABSENT)
            b.check(slot < arena.capacity, store.services.site(OutOfMemoryError, _exhausted(arena.capacity)))
            reused = b.load(arena.entries, (0, slot))
            block.set(reused.eq(0).select(slot + FIRST_BLOCK, reused))
            for row, entry in enumerate([block.get(), *(index[axis] for axis in arena.axes)]):
                b.store(arena.entries, (row, slot), entry)
            b.atomic(ops.MAX, arena.table, pointer, block.get())
        loop.again = block.get() < FIRST_BLOCK
    return block.get()


def _exhausted(capacity: int) -> Callable[[], str]:
    return lambda: (
        f"a sparse node has used all {capacity:,} blocks that were reserved for it. Deactivate the cells that are no "
        "longer needed, or pass a larger sparse_memory_GB to ti.init()"
    )


def lengthen(place: Placement, index: Coordinates) -> None:
    """Makes a list reach as far as the cell `index`, with all the chunks that this takes."""
    grid, lists, axis = place.grid, place.lists, place.list_axis
    assert lists is not None

    def build(own: Coordinates) -> Value:
        b, (outer, cell), (chunk, _) = builder(), lists.split(own), grid.split(own)
        length = b.value(own[axis], i32) + 1
        before = b.atomic(ops.MAX, place.lengths, (grow(place.store, lists.arena, outer), cell), length)
        with b.loop(before // grid.extents[axis], b.value(chunk[axis], i32) + 1) as loop:
            grow(place.store, grid.arena, {**chunk, axis: loop.index})
        return length

    _call_outlined((lengthen, place.lengths), list(grid.extents), index, build)
