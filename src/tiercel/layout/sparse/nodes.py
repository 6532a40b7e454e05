"""The sparse kinds of node, and how a tree that has one is laid out in arenas."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from tiercel.errors import TaichiRuntimeError
from tiercel.ir.types import i32, u1
from tiercel.layout.allocation import Allocation
from tiercel.layout.cells import Cells, DenseCells
from tiercel.layout.sparse.arena import Arena, Grid
from tiercel.layout.sparse.cells import SparseCells
from tiercel.layout.sparse.placement import Placement, Services, Store
from tiercel.layout.tree import Leaf, Node

_LONGEST_CHUNK = 256  # A loop over a list visits whole chunks.
_WIDEST_DIRECTORY = 512
_RADIX = 64
_WIDEST_HASH_ROOT = 4096
_WIDEST_TABLE = 1 << 21  # Past this, the pages of a table would outweigh the blocks of a thinly filled grid.


class SparseNode(Node):
    widest_table = _WIDEST_TABLE
    """With more cells than this, its table is a radix tree, which takes memory only where cells are active."""

    def __init__(self, parent: Node, extents: Mapping[int, int], services: Services) -> None:
        super().__init__(parent, extents)
        self.tree.layout = self.tree.layout or SparseLayout(services)

    def arrange(self, above: Grid, store: Store) -> Placement:
        """Makes its arenas and buffers. `above` has the cells of its parent."""
        levels = [dict(self.extents)]
        while math.prod(levels[0].values()) > self.widest_table and (level := _take_level(levels[0])):
            levels.insert(1, level)
        return _behind_pointers(above, levels, store)


class Pointer(SparseNode):
    """Each cell is a block of its own, made when it is first written."""


class Bitmasked(SparseNode):
    """Cells that lie side by side, each with a flag. With nodes under it, blocks serve better than flags."""

    def arrange(self, above: Grid, store: Store) -> Placement:
        if any(isinstance(child, Node) for child in self.children):
            return super().arrange(above, store)
        grid = above.refined(self.extents)
        return Placement(store, grid, flags=grid.buffer(u1))


class Hash(SparseNode):
    """A pointer node that keeps even a modest table as a radix tree. That needs no probing."""

    widest_table = _WIDEST_HASH_ROOT


def _take_level(extents: dict[int, int]) -> dict[int, int]:
    """Divides `extents` by the extents of one directory, and gives those. The longest axes give first."""
    level: dict[int, int] = {}
    while math.prod(level.values()) < _RADIX:
        factors = [(n, axis, -p) for axis, n in extents.items() for p in range(2, _RADIX) if n % p == 0]
        if not factors:
            break
        _, axis, factor = max(factors)
        extents[axis] //= -factor
        level[axis] = level.get(axis, 1) * -factor
    return level


class Dynamic(SparseNode):
    """A list in each cell of its parent. Its chunks are blocks, found through one or more directories."""

    def __init__(self, parent: Node, axis: int, length: int, chunk_size: int, services: Services) -> None:
        if any(other >= axis for other in parent.totals):
            raise TaichiRuntimeError("a dynamic node needs an axis of its own, which comes after those of its parents")
        super().__init__(parent, {axis: length}, services)
        self.asked_chunk_size = chunk_size
        self.chunk_size = min(1 << (min(chunk_size, length) - 1).bit_length(), _LONGEST_CHUNK)

    def require_room_for_nodes(self) -> None:
        raise TaichiRuntimeError("a dynamic node holds only fields: call place() on it, or put it below the other node")

    def arrange(self, above: Grid, store: Store) -> Placement:
        ((axis, length),) = self.extents.items()
        chunks, levels = -(-length // self.chunk_size), []
        while chunks > _WIDEST_DIRECTORY:
            fan_out = min(_WIDEST_DIRECTORY, 1 << chunks.bit_length() // 2)
            chunks = -(-chunks // fan_out)
            levels.append({axis: fan_out})
        place = _behind_pointers(above, [{axis: chunks}, *levels], store)
        place.grid = place.grid.refined({axis: self.chunk_size})
        place.lists, place.longest = above, length
        place.lengths, place.earlier_lengths = (above.buffer(i32, synchronised=True) for _ in range(2))
        return place


def _behind_pointers(grid: Grid, levels: list[dict[int, int]], store: Store) -> Placement:
    arenas: list[Arena] = []
    for extents in levels:
        arenas.append(Arena(grid.refined(extents), is_directory=len(arenas) + 1 < len(levels)))
        grid = Grid(arenas[-1], {})
    store.arenas += arenas
    return Placement(store, grid, arenas)


class SparseLayout:
    def __init__(self, services: Services) -> None:
        self.services = services

    def allocate(self, top: Node) -> list[Allocation]:
        store = Store(self.services)
        _arrange(top, Grid(store.arenas[0], {}), store)
        return store.allocate(lambda memory, size: top.tree.allocate(memory, size, is_reserve=True))

    def cells_of(self, leaf: Leaf) -> Cells:
        assert leaf.node is not None
        place, buffer = placement_of(leaf.node), leaf.arranged
        if any(isinstance(node, SparseNode) for node in (*leaf.node.path, leaf.node)):
            return SparseCells(place, buffer, leaf.node.shape, leaf.origin, list(gates_of(leaf.node)))
        strides = [stride * leaf.dtype.size for stride in place.grid.strides.values()]
        buffer.shape, buffer.strides = leaf.node.shape + leaf.element_shape, (*strides, *buffer.strides[2:])
        return DenseCells(buffer, leaf.element_shape, place.store.allocations[buffer.memory], leaf.origin)


def _arrange(node: Node, above: Grid, store: Store) -> Placement:
    if isinstance(node, SparseNode):
        place = node.arrange(above, store)
    else:
        place = Placement(store, above.refined(node.extents))
    node.arranged = place
    for child in node.children:
        if isinstance(child, Node):
            place.children.append(_arrange(child, place.grid, store))
        else:
            child.arranged = place.grid.buffer(child.dtype, child.element_shape, child.name)
            place.values.append(child.arranged)
    return place


def placement_of(node: Node) -> Placement:
    """For a node of a sparse tree. Asking freezes the tree."""
    node.tree.freeze()
    place: Placement = node.arranged
    return place


def gates_of(node: Node) -> Iterator[Placement]:
    """The sparse nodes from the root down to this one."""
    return (placement_of(each) for each in (*node.path, node) if isinstance(each, SparseNode))
