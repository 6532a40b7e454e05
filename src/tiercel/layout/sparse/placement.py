"""What a sparse tree is once it is laid out. Nothing here refers back to the nodes, so no cycle holds its memory."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tiercel.ir import Buffer, Builder, Kernel, Memory, Site
from tiercel.ir.types import i32, u1
from tiercel.layout.allocation import Allocation
from tiercel.layout.sparse.arena import FIRST_BLOCK, Arena, Grid


class Services(NamedTuple):
    """What a sparse tree needs from the layers above."""

    compile: Callable[[Kernel], Any]
    site: Callable[[type[BaseException], Callable[..., str]], Callable[[], Site]]
    """Words for a failed check, with the user's present line."""
    budget: int
    """Bytes that the arenas of one tree may reserve."""


class Store:
    """The memory of one tree."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.arenas = [Arena()]
        """Each comes after the one that holds its pointers."""
        self.allocations: dict[Memory, Allocation] = {}
        self.stale = Grid(self.arenas[0], {}).buffer(u1, synchronised=True)
        """Whether the arenas may list blocks that no pointer leads to any more."""
        self._most_used: dict[Arena, int] = {}
        self._programs: dict[Hashable, Any] = {}

    def allocate(self, allocate: Callable[[Memory, int], Allocation]) -> list[Allocation]:
        # Arenas that want little take that, and the others share what is left.
        left, pending = self.services.budget, sorted(self.arenas[1:], key=Arena.bytes_wanted)
        sizes = {self.arenas[0]: self.arenas[0].close(0)}
        for k, arena in enumerate(pending):
            sizes[arena] = arena.close(min(arena.bytes_wanted(), left // (len(pending) - k)))
            left -= sizes[arena]
        self.allocations = {arena.memory: allocate(arena.memory, sizes[arena]) for arena in self.arenas}
        stores.update(dict.fromkeys(self.allocations, self))
        return list(self.allocations.values())

    def view(self, buffer: Buffer) -> NDArray[Any]:
        return self.allocations[buffer.memory].view(buffer)

    def in_use(self, buffer: Buffer) -> NDArray[Any]:
        """The part of a buffer that lies in the blocks that were ever used. On a GPU, `np.asarray` copies it."""
        arena = next(arena for arena in self.arenas if arena.memory is buffer.memory)
        return self.view(buffer)[: FIRST_BLOCK + self.blocks_ever_used(arena) if arena.pointers else 1]

    def reach(self, buffer: Buffer) -> tuple[Any, ...]:
        """The shape of the corner of a buffer outside which it is zero. It never shrinks, even if a tape rewinds."""
        arena = next(arena for arena in self.arenas if arena.memory is buffer.memory)
        if not arena.pointers or buffer in (arena.count, arena.tallies):
            return buffer.shape
        used = self._most_used[arena] = max(self._most_used.get(arena, 0), self.blocks_ever_used(arena))
        if buffer in (arena.entries, arena.spare_entries):
            return buffer.shape[0], used
        return FIRST_BLOCK + used, *buffer.shape[1:]

    def blocks_ever_used(self, arena: Arena) -> int:
        entries, count = self.view(arena.entries), min(self.view(arena.count).item(()), arena.capacity)
        return bisect.bisect(range(arena.capacity), False, count, key=lambda slot: not entries.item((0, slot)))

    def run(self, key: Hashable, build: Callable[..., object], args: Sequence[int] = ()) -> None:
        """Runs the kernel that `build` makes from its i32 arguments. It is compiled once for each key."""
        if key not in self._programs:
            kernel = Kernel("sparse_upkeep", memories=list(self.allocations))
            with Builder(kernel) as b:
                build(*[b.arg(i32, (0, i32.high)) for _ in args])
            self._programs[key] = self.services.compile(kernel)
        self._programs[key].launch(args, [allocation.storage for allocation in self.allocations.values()])


stores: weakref.WeakValueDictionary[Memory, Store] = weakref.WeakValueDictionary()
"""The store of each arena's memory."""


@dataclass(eq=False)
class Placement:
    """Where one node's cells are, and what says which of them are active. An inactive cell holds zeros."""

    store: Store
    grid: Grid
    arenas: list[Arena] = field(default_factory=list)
    """Those that the node itself brings, outermost first."""
    flags: Buffer | None = None
    values: list[Buffer] = field(default_factory=list)
    children: list[Placement] = field(default_factory=list)

    lists: Grid | None = None
    """Of a dynamic node: the cells of its parent, which hold the lengths."""
    longest: int = 0
    lengths: Buffer = field(init=False)
    earlier_lengths: Buffer = field(init=False)

    @property
    def list_axis(self) -> int:
        return max(self.grid.extents)

    def subtree(self) -> Iterator[Placement]:
        yield self
        for child in self.children:
            yield from child.subtree()
