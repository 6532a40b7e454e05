"""The nodes through which users lay fields out: `ti.root.dense(ti.ij, 8).place(x)`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from tiercel.errors import TaichiRuntimeError, TaichiTypeError
from tiercel.frontend.expr import Expr, described
from tiercel.frontend.ranges import Loopable
from tiercel.frontend.staging import staging
from tiercel.frontend.values import scalars_of
from tiercel.ir.types import i32, u64
from tiercel.lang import sparsity
from tiercel.lang.container import Stored
from tiercel.lang.field import Field
from tiercel.lang.matrix import Vector
from tiercel.lang.packing import BitpackedFields
from tiercel.layout.domains import Box, Domain
from tiercel.layout.quant.leaves import QuantArray
from tiercel.layout.sparse.loops import ActiveCells
from tiercel.layout.sparse.nodes import Bitmasked, Dynamic, Hash, Pointer, SparseNode, gates_of, placement_of
from tiercel.layout.tree import MAX_AXES, Leaf, Node, Tree
from tiercel.runtime.program import program


class Axis(NamedTuple):
    value: int


def axes(*numbers: int) -> list[Axis]:
    """Axes by number: `ti.axes(0, 1)` is `ti.ij`."""
    if not all(0 <= number < MAX_AXES for number in numbers):
        raise TaichiRuntimeError(f"axes are numbered 0 to {MAX_AXES - 1}, so {numbers} cannot be used")
    return [Axis(number) for number in numbers]


def as_tuple(sizes: Any) -> tuple[Any, ...]:
    return tuple(sizes) if hasattr(sizes, "__len__") and getattr(sizes, "ndim", True) else (sizes,)


def checked_extents(sizes: Any, most: int = 2**63 - 1) -> tuple[int, ...]:
    extents = as_tuple(sizes)
    if len(extents) > MAX_AXES or not all(hasattr(n, "__index__") and 0 < n <= most for n in extents):
        raise TaichiRuntimeError(f"{sizes!r} is not a shape: give up to {MAX_AXES} integers from 1 to {most}")
    return tuple(map(operator.index, extents))


def extents_by_axis(along: Sequence[Axis], dimensions: Any) -> dict[int, int]:
    extents = checked_extents(dimensions)
    if len(extents) not in (1, len(along)) or len(set(along)) < len(along):
        raise TaichiRuntimeError(f"{len(along)} distinct axes take one size or {len(along)}, not {dimensions}")
    return {axis.value: extents[k % len(extents)] for k, axis in enumerate(along)}


class Branch(Stored):
    """Something that nodes and fields can be put under."""

    def _holder(self) -> Node:
        """The node that takes a new child."""
        raise NotImplementedError

    def _holds(self, node: Node) -> bool:
        raise NotImplementedError

    def dense(self, axes: Sequence[Axis], dimensions: Any) -> SNode:
        """Adds a block with `dimensions` cells along `axes`, all of which exist."""
        extents = extents_by_axis(axes, dimensions)
        return SNode(Node(self._holder(), extents))

    def pointer(self, axes: Sequence[Axis], dimensions: Any) -> SNode:
        """Adds a table of cells that take memory only while they are active."""
        return self._sparse(Pointer, axes, dimensions)

    def bitmasked(self, axes: Sequence[Axis], dimensions: Any) -> SNode:
        """Adds a block whose cells are active one by one."""
        return self._sparse(Bitmasked, axes, dimensions)

    def hash(self, axes: Sequence[Axis], dimensions: Any) -> SNode:
        """Like `pointer`, for so many cells that a table of them all would be too large."""
        return self._sparse(Hash, axes, dimensions)

    def _sparse(self, kind: type[SparseNode], axes: Sequence[Axis], dimensions: Any) -> SNode:
        extents = extents_by_axis(axes, dimensions)
        return SNode(kind(self._holder(), extents, sparsity.services()))

    def dynamic(self, axis: Sequence[Axis], dimension: int, chunk_size: int | None = None) -> SNode:
        """Adds a list of at most `dimension` cells, which takes memory `chunk_size` cells at a time."""
        if len(axis) != 1:
            raise TaichiRuntimeError(f"a dynamic node has one axis, not {len(axis)}")
        length, chunk = checked_extents((dimension, chunk_size or dimension), i32.high)
        return SNode(Dynamic(self._holder(), axis[0].value, length, chunk, sparsity.services()))

    def quant_array(self, axes: Sequence[Axis], dimensions: Any, max_num_bits: int) -> SNode:
        """Adds a block of cells that share one word of 8, 16, 32 or 64 bits. It holds one quantised field."""
        extents = extents_by_axis(axes, dimensions)
        return SNode(QuantArray(self._holder(), extents, max_num_bits))

    def place(self, *fields: Any, offset: Any = None) -> Any:
        """Gives each cell one element of each field. `offset` is the first index of each axis."""
        node, origin = self._holder(), () if offset is None else tuple(map(operator.index, as_tuple(offset)))
        for field in fields:
            if isinstance(field, list | tuple):
                SNode(node).place(*field, offset=offset)
            elif isinstance(field, Field):
                for leaf in field._leaves():
                    leaf.place(node, origin)
            elif isinstance(field, BitpackedFields):
                field._pack.place(node, origin)
            else:
                raise TaichiTypeError(f"place() takes fields, not {described(field)}")
        return self

    def lazy_grad(self) -> None:
        """Places the gradient of each float field under here beside that field."""
        self._place_companions("grad")

    def lazy_dual(self) -> None:
        self._place_companions("dual")

    def _place_companions(self, role: str) -> None:
        for field in program().fields():
            leaf = field._leaf
            if getattr(field, role) is not None and (leaf.node or leaf.parts) and self._holds(leaf.home()):
                place_beside(getattr(field, role)._leaf, leaf)

    def deactivate_all(self) -> None:
        """Deactivates every cell of the sparse nodes here and below. Dense cells above those stay as they are."""
        leaves = [part for field in program().fields() for part in field._leaf.parts.values() or [field._leaf]]
        for top in dict.fromkeys([*x.node.path, x.node][0] for x in leaves if x.node and self._holds(x.node)):
            if not top.tree.destroyed:
                sparsity.deactivate_all(top)


def place_beside(companion: Leaf, leaf: Leaf) -> None:
    """Gives a gradient the layout of its field, unless it has one. It gets a tree of its own if that can be done."""
    if companion.node or companion.parts:
        return
    home = leaf.home()
    origin = next(iter(leaf.parts.values()), leaf).origin
    path = [*home.path, home]
    if not home.tree.layout:
        tree = Tree(home.tree.allocate, planar=home.tree.planar)
        home.tree.followers.append(tree)
        home = Node(tree, {})
        for node in path[1:]:
            home = Node(home, node.extents)
    companion.place(home, origin)


class SNode(Branch, Loopable):
    """A node of a tree, or the place of a field in it."""

    def __init__(self, node: Node, leaf: Leaf | None = None, field: Field | None = None) -> None:
        self._node, self._leaf, self._field = node, leaf, field

    def _holder(self) -> Node:
        if self._leaf:
            raise TaichiRuntimeError("nothing can be put under a field: use its parent()")
        return self._node

    def _holds(self, node: Node) -> bool:
        return node is self._node or self._node in node.path

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def _cell_size_bytes(self) -> int:
        self._node.tree.freeze()
        return self._leaf.lay_out() if self._leaf else self._node.cell_size

    @property
    def _num_dynamically_allocated(self) -> int:
        """The most blocks that it has had at one time. For a dynamic node, they are of the size that was asked for."""
        node = self._node
        if not (isinstance(node, SparseNode) and node.tree.allocations and (place := placement_of(node)).arenas):
            return 0
        blocks = place.store.blocks_ever_used(place.arenas[-1])
        return -(-blocks * node.chunk_size // node.asked_chunk_size) if isinstance(node, Dynamic) else blocks

    @property
    def snode(self) -> SNode:
        return self

    def loop_range(self) -> SNode:
        return self

    def deactivate_all(self) -> None:
        if not (self._leaf or isinstance(self._node, QuantArray)):
            sparsity.deactivate_all(self._node)

    def parent(self, n: int = 1) -> Any:
        """The node `n` levels up, or None past `ti.root`."""
        lineage = [root, *map(SNode, [*self._node.path, self._node][1:]), *([self] if self._leaf else [])]
        return lineage[-1 - n] if n < len(lineage) else None

    def _domain(self) -> Domain:
        """Its active cells. Those of a node count from zero, whatever the offsets of the fields under it."""
        staging("a loop over a node")
        node = self._node
        if self._leaf:
            for allocation in self._leaf.cells.allocations:
                staging().translation.reach(allocation)
            return self._leaf.cells.domain()
        if node.tree.layout and any(gates_of(node)):
            if isinstance(node, QuantArray):
                sparsity.in_use(node.owner)
                return node.domain()
            return ActiveCells(sparsity.in_use(node))
        return Box([(0, n) for n in self.shape])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SNode) and (self._node, self._leaf) == (other._node, other._leaf)

    def __hash__(self) -> int:
        return hash((self._node, self._leaf))

    def __repr__(self) -> str:
        return f"<ti.SNode of shape {self.shape}>"


class Root(Branch):
    """`ti.root`. Each of its children has memory of its own, which is freed with the last field in it."""

    shape = ()

    def _holder(self) -> Node:
        return Node(Tree(program().allocate), {})

    def _holds(self, node: Node) -> bool:
        return True

    def parent(self, n: int = 1) -> Root | None:
        return None if n else self

    def __repr__(self) -> str:
        return "ti.root"


root = Root()


class FieldsBuilder(Root):
    """Like `ti.root`, for fields that are to be freed together: `builder.finalize().destroy()`."""

    def __init__(self) -> None:
        self._trees: list[Tree] = []
        self.finalized = False

    def _require_open(self) -> None:
        if self.finalized:
            raise TaichiRuntimeError("this FieldsBuilder is finalized: make a new one for more fields")

    def _holder(self) -> Node:
        self._require_open()
        node = super()._holder()
        self._trees.append(node.tree)
        return node

    def _holds(self, node: Node) -> bool:
        return node.tree in self._trees

    def finalize(self, raise_warning: bool = True) -> SNodeTree:
        self._require_open()
        self.finalized = True
        for tree in self._trees:
            tree.freeze()
        return SNodeTree(self._trees)


class SNodeTree(Stored):
    def __init__(self, trees: list[Tree]) -> None:
        self._trees = trees
        self.destroyed = False

    def destroy(self) -> None:
        """Frees the fields. Kernels that used them compile again when next called."""
        if self.destroyed:
            raise TaichiRuntimeError("this tree is destroyed already")
        self.destroyed = True
        for tree in self._trees:
            tree.destroy()


def deactivate_all_snodes() -> None:
    root.deactivate_all()


def rescale_index(a: Any, b: Any, index: Any) -> Vector:
    """The index in field or node `b` that corresponds to `index` in `a`."""
    entries = list(index)
    for axis, (n, m) in enumerate(zip(a.shape[: len(entries)], b.shape, strict=False)):
        entries[axis] = entries[axis] // (n // m) if n > m else entries[axis] * (m // n)
    return Vector(entries)


def get_addr(field: Any, indices: Any) -> Any:
    """The address of an element, as a u64. A field's `snode` stands for the field."""
    staging("ti.get_addr()")
    if isinstance(field, SNode):
        if field._field is None:
            raise TaichiTypeError("ti.get_addr() takes a field or its `snode`, not a node above it")
        field = field._field
    return Expr(scalars_of(field[indices])[0].address().cast(u64))
