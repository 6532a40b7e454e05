"""Trees of nodes that say where each field's cells lie.

Each child of `ti.root` starts a tree with memory of its own. A tree may grow until one of its fields is first used;
then it is laid out, allocated, and frozen. A new kind of node is a subclass of `Node`.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from tiercel.errors import TaichiRuntimeError
from tiercel.ir import Buffer, DataType, Memory, Space
from tiercel.layout.allocation import Allocation, freed, round_up
from tiercel.layout.cells import Cells, DenseCells, Digit, Index, SplitCells
from tiercel.locking import locked_property

MAX_AXES = 12
_CACHE_LINE, _PAGE = 64, 4096


class Layout(Protocol):
    """Another way to lay a tree out, which a kind of node brings with it."""

    def allocate(self, top: Node) -> list[Allocation]: ...

    def cells_of(self, leaf: Leaf) -> Cells: ...


class Tree:
    def __init__(self, allocate: Callable[..., Allocation], *, planar: bool = False) -> None:
        self.allocate = allocate
        self.planar = planar
        """Whether the layout is ours to choose: each component of each field then gets a plane of its own."""
        self.top: Node | None = None
        """Dropped on freezing, so that no cycle delays the freeing of the memory."""
        self.members: list[weakref.ref[Node | Leaf]] = []
        """Its nodes and leaves, oldest first."""
        self.leaf_count = 0
        self.followers: list[Tree] = []
        """Trees that are destroyed with it: those of its gradients."""
        self.destroyed = False
        self.layout: Layout | None = None
        self.allocations: list[Allocation] = []

    def require_open(self) -> None:
        if self.allocations or self.destroyed:
            raise TaichiRuntimeError(
                "this tree is already in use, so nothing can be added to it: "
                "place every field before the first access, or start a new branch of ti.root"
            )

    def freeze(self) -> None:
        if self.destroyed:
            raise freed()
        if not self.allocations:
            assert self.top is not None
            size = self._lay_out_planes(self.top) if self.planar else self.top.lay_out()
            if self.layout:
                self.allocations = self.layout.allocate(self.top)
            else:
                self.allocations = [self.allocate(Memory(Space.FIELD, size >= 2**31), size)]
            for node in list(self.top.nodes()):
                node.children = []
            self.top = None

    def _lay_out_planes(self, top: Node) -> int:
        size = 0
        for leaf in (child for node in top.nodes() for child in node.children if isinstance(child, Leaf)):
            assert leaf.node is not None
            plane = round_up(math.prod(leaf.node.shape) * leaf.dtype.size, _CACHE_LINE)
            # Planes that are a whole number of pages apart compete for the same sets of the cache.
            leaf.offset, leaf.step = size, plane + _CACHE_LINE * (plane % _PAGE == 0)
            size += leaf.step * math.prod(leaf.element_shape)
        return size

    def destroy(self) -> None:
        self.destroyed = True
        for follower in self.followers:
            follower.destroy()
        for allocation in self.allocations:
            allocation.release()


class Node:
    """A dense block of cells, with `extents[axis]` along each of its axes. Each cell holds all its children."""

    arranged: Any
    """What the tree's `layout`, if it has one, made of it."""

    def __init__(self, parent: Node | Tree, extents: Mapping[int, int]) -> None:
        self.extents = dict(sorted(extents.items()))
        self.children: list[Node | Leaf] = []
        self.offset = self.cell_size = 0
        self.alignment = 1
        self.parent = parent if isinstance(parent, Node) else None
        self.tree: Tree = parent.tree if isinstance(parent, Node) else parent
        self.tree.require_open()
        if self.parent:
            self.parent.require_room_for_nodes()
            self.parent.children.append(self)
        else:
            self.tree.top = self
        self.tree.members.append(weakref.ref(self))
        self.path: list[Node] = [*self.parent.path, self.parent] if self.parent else []
        """Its ancestors, outermost first."""
        above = self.parent.totals if self.parent else {}
        self.totals: dict[int, int] = {k: above.get(k, 1) * extents.get(k, 1) for k in sorted({*above, *extents})}
        """Cells along each axis, counting those of its ancestors."""
        self.shape = tuple(self.totals.values())

    def require_room_for_nodes(self) -> None:
        """Raises if it is of a kind that holds only fields."""

    def require_room_for(self, leaf: Leaf) -> None:
        """Raises if it cannot hold this field."""

    def nodes(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            if isinstance(child, Node):
                yield from child.nodes()

    def lay_out(self) -> int:
        """Gives each child its offset within a cell. Returns the size of the whole block in bytes."""
        size = 0
        for child in self.children:
            child_size = child.lay_out()
            child.offset = round_up(size, child.alignment)
            size = child.offset + child_size
            self.alignment = max(self.alignment, child.alignment)
        self.cell_size = round_up(size, self.alignment)
        return self.cell_size * math.prod(self.extents.values())

    def cells_of(self, leaf: Leaf) -> Cells:
        """How to reach a leaf of this node."""
        self.tree.freeze()
        if self.tree.layout:
            return self.tree.layout.cells_of(leaf)
        allocation, planar = self.tree.allocations[0], self.tree.planar
        strides: dict[Digit, int] = {}
        weights = dict.fromkeys(self.totals, 1)
        offset, stride = leaf.offset, leaf.dtype.size
        for node in (self, *reversed(self.path)):
            if not planar:
                offset, stride = offset + node.offset, node.cell_size
            for axis, extent in reversed(node.extents.items()):
                if extent > 1:
                    strides[Digit(list(self.totals).index(axis), weights[axis], extent)] = stride
                weights[axis] *= extent
                stride *= extent
        strides = _merged(strides, len(self.shape), self.cell_size or leaf.dtype.size)
        element_strides = [leaf.step * math.prod(leaf.element_shape[k + 1 :]) for k in range(len(leaf.element_shape))]
        buffer = Buffer(
            allocation.memory,
            leaf.dtype,
            (*(digit.extent for digit in strides), *leaf.element_shape),
            (*strides.values(), *element_strides),
            offset,
            solid=planar or self.tree.leaf_count == 1,
            name=leaf.name,
        )
        digits = list(strides) if len(strides) > len(self.shape) else None
        return DenseCells(buffer, leaf.element_shape, allocation, leaf.origin, digits)


def _merged(strides: dict[Digit, int], rank: int, cell_size: int) -> dict[Digit, int]:
    """The digits by axis, heaviest first, with neighbours joined where they form one run in memory."""
    merged: dict[Digit, int] = {}
    for axis in range(rank):
        runs: list[tuple[Digit, int]] = []
        for digit in sorted(digit for digit in strides if digit.axis == axis):
            if runs and strides[digit] == runs[-1][1] * runs[-1][0].extent:
                runs[-1] = (runs[-1][0]._replace(extent=runs[-1][0].extent * digit.extent), runs[-1][1])
            else:
                runs.append((digit, strides[digit]))
        merged.update(runs[::-1] or [(Digit(axis, 1, 1), cell_size)])
    return merged


class Leaf:
    """The values of one scalar or matrix field."""

    arranged: Any
    adapt: Callable[[Cells], Cells] | None = None
    """Gives its cells another indexing, as the order of a mesh does."""
    has_derivatives = True
    """Whether it may, if it holds floats."""

    def __init__(self, dtype: DataType, element_shape: tuple[int, ...] = (), name: str = "") -> None:
        self.dtype, self.element_shape, self.name = dtype, element_shape, name
        self.node: Node | None = None
        self.origin: tuple[int, ...] = ()
        self.parts: dict[Index, Leaf] = {}
        """Its components, if they are placed one by one."""
        self.offset = self.rank = 0
        self.alignment = self.step = dtype.size

    def lay_out(self) -> int:
        return self.dtype.size * math.prod(self.element_shape)

    def part(self, component: Index) -> Leaf:
        if not self.parts and self.node is None:
            components = itertools.product(*map(range, self.element_shape))
            self.parts = {own: Leaf(self.dtype, (), self.name) for own in components}
        return self.parts.get(component, self)

    def place(self, node: Node, origin: Sequence[int] = ()) -> None:
        self.require_fits(node, origin)
        self.settle(node, origin)
        node.children.append(self)

    def require_fits(self, node: Node, origin: Sequence[int]) -> None:
        if self.node or self.parts:
            raise TaichiRuntimeError("this field is placed already: give it either a shape or one call of place()")
        if origin and len(origin) != len(node.shape):
            raise TaichiRuntimeError(f"the offset {tuple(origin)} needs one entry for each axis of shape {node.shape}")
        node.tree.require_open()
        node.require_room_for(self)

    def settle(self, node: Node, origin: Sequence[int]) -> None:
        self.rank = node.tree.leaf_count
        node.tree.leaf_count += 1
        node.tree.members.append(weakref.ref(self))
        self.node, self.origin = node, tuple(origin)

    def home(self) -> Node:
        """The node that gives it its shape."""
        nodes = [part.node for part in self.parts.values() or [self]]
        if nodes[0] is None or None in nodes:
            raise TaichiRuntimeError(
                f"the field {self.name and f'`{self.name}` '}has no shape yet: pass `shape=` when you make it, or "
                "place it, as in ti.root.dense(ti.i, n).place(x). A gradient needs `needs_grad=True` or a place too"
            )
        if len(shapes := {node.shape for node in nodes if node}) > 1:
            raise TaichiRuntimeError(f"the components of a matrix field must share one shape, not {sorted(shapes)}")
        return nodes[0]

    @locked_property
    def cells(self) -> Cells:
        """Asking for them freezes the tree."""
        node = self.home()
        if self.parts:
            return SplitCells({component: part.cells for component, part in self.parts.items()}, self.element_shape)
        cells = node.cells_of(self)
        return self.adapt(cells) if self.adapt else cells
