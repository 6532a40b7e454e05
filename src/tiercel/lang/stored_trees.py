"""A tree as plain data: its nodes, which of their cells are active, and the values of its fields."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.ir.types import TYPES
from tiercel.lang import sparsity, stored_quants
from tiercel.lang.field import MatrixField, ScalarField
from tiercel.lang.interop import from_dlpack
from tiercel.lang.slice_kernels import activate_in_order, move_blocks
from tiercel.lang.snode import SNode
from tiercel.layout.allocation import freed
from tiercel.layout.quant.leaves import QuantArray, QuantLeaf
from tiercel.layout.sparse import host
from tiercel.layout.sparse.nodes import Bitmasked, Dynamic, Hash, Pointer, SparseNode, placement_of
from tiercel.layout.tree import Leaf, Node, Tree
from tiercel.locking import lock
from tiercel.runtime.program import program

Facts = dict[str, Any]
_KINDS: dict[str, Any] = {"dense": Node, "pointer": Pointer, "bitmasked": Bitmasked, "hash": Hash, "dynamic": Dynamic}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def element_facts(leaf: Leaf) -> Facts:
    facts = {"dtype": leaf.dtype.name, "shape": leaf.element_shape, "name": leaf.name}
    return {"element": facts | stored_quants.types_of(leaf)}


def leaf_from(element: Facts) -> Leaf:
    if "quant" in element:
        return stored_quants.leaf_from(element)
    return Leaf(TYPES[element["dtype"]], element["shape"], element["name"])


def describe_tree(tree: Tree) -> Facts:
    """A tree that is not in use yet has no values, and stays open."""
    if tree.destroyed:
        raise freed()
    members = [reference() for reference in tree.members]
    numbers = {member: k for k, member in enumerate(members)}
    active = {x: _active_cells(x) for x in members if isinstance(x, SparseNode) and tree.allocations}

    def describe(x: Node | Leaf) -> Facts:
        if isinstance(x, Leaf):
            facts = {"kind": "place", "parent": numbers[x.node], "offset": x.origin, **element_facts(x)}
            if isinstance(x, QuantLeaf):  # Its values are in its words.
                return facts | {"kind": "packed", "words": numbers[x.words], **stored_quants.place_of(x)}
            return facts | ({"values": _read(x, active)} if tree.allocations else {})
        if isinstance(x, QuantArray):
            return {"kind": "quant_array", "parent": numbers[x.owner], "extents": x.extents, "bits": x.words.dtype.bits}
        facts = {"kind": _NAMES[type(x)], "parent": x.parent and numbers[x.parent], "extents": x.extents}
        facts |= {"chunk_size": x.asked_chunk_size} if isinstance(x, Dynamic) else {}
        return facts | ({"active": active[x]} if x in active else {})

    return {"planar": tree.planar, "members": [x and describe(x) for x in members]}


def restore_tree(planar: bool, members: list[Facts | None]) -> list[Any]:
    """Its nodes and leaves, in the order of `members`."""
    tree = Tree(program().allocate, planar=planar)
    made: list[Any] = [Node(tree, {})]
    for facts in members[1:]:
        # A quant_array makes its own words, which follow it.
        made.append(made[-1].words if isinstance(made[-1], QuantArray) else facts and _member(facts, made))
    pairs = [(x, facts) for x, facts in zip(made, members, strict=True) if facts]
    active = {x: facts["active"] for x, facts in pairs if "active" in facts}
    for node, cells in active.items():
        if len(cells):
            activate_in_order.launcher.launch((SNode(node), _shared(cells, 1)))
    for leaf, facts in pairs:
        if "values" in facts:
            _write(leaf, active, facts["values"])
    return made


def _member(facts: Facts, earlier: list[Any]) -> Node | Leaf:
    parent = earlier[facts["parent"]]
    if facts["kind"] == "packed":
        return stored_quants.placed(facts, parent, earlier[facts["words"]])
    if facts["kind"] == "quant_array":
        return QuantArray(parent, facts["extents"], facts["bits"])
    if facts["kind"] == "place":
        leaf = leaf_from(facts["element"])
        leaf.place(parent, facts["offset"])
        return leaf
    kind, extents = _KINDS[facts["kind"]], facts["extents"]
    if kind is Dynamic:
        ((axis, length),) = extents.items()
        return Dynamic(parent, axis, length, facts["chunk_size"], sparsity.services())
    made: Node = kind(parent, extents, sparsity.services()) if issubclass(kind, SparseNode) else kind(parent, extents)
    return made


def _active_cells(node: Node) -> NDArray[Any]:
    """A row of indices for each, in the order in which a loop visits them."""
    place = placement_of(node)
    blocks, tiles = host.active_blocks(place)
    extents = list(place.grid.extents.values())
    chosen = host.active_cells(place, blocks, tiles)
    block, cell = np.nonzero(np.ones((len(blocks), place.grid.size), bool) if chosen is None else chosen)
    within = np.unravel_index(cell, extents)
    axes = [tile[block] * extent + own for tile, extent, own in zip(tiles[1:], extents, within, strict=True)]
    return np.stack(axes, 1).astype(np.int32)


def _blocks(leaf: Leaf, active: dict[Any, NDArray[Any]]) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """If it is sparse: where each of its active dense blocks starts, and the indices within one."""
    node = leaf.home()
    gate = next((x for x in reversed([*node.path, node]) if x in active), None)
    if gate is None:
        return None
    extents = [total // gate.totals.get(axis, 1) for axis, total in node.totals.items()]
    corners = np.zeros((len(active[gate]), len(extents)), np.int32)
    corners[:, [list(node.totals).index(axis) for axis in gate.totals]] = active[gate]
    offsets = np.indices(extents, np.int32).reshape(len(extents), -1).T
    return corners * np.array(extents, np.int32) + np.array(leaf.origin or 0, np.int32), offsets


def _shared(array: NDArray[Any], element_ndim: int) -> Any:
    return from_dlpack(np.require(array, requirements=["C", "A"]), element_ndim)


def _move(leaf: Leaf, corners: NDArray[Any], offsets: NDArray[Any], values: NDArray[Any], *, inwards: bool) -> None:
    if len(corners):
        x = (MatrixField if leaf.element_shape else ScalarField)(leaf)
        arrays = _shared(corners, 1), _shared(offsets, 1), _shared(values, len(leaf.element_shape))
        move_blocks.launcher.launch((x, *arrays, inwards))


def _read(leaf: Leaf, active: dict[Any, NDArray[Any]]) -> NDArray[Any]:
    if blocks := _blocks(leaf, active):
        values = np.empty((*map(len, blocks), *leaf.element_shape), leaf.dtype.numpy)
        _move(leaf, *blocks, values, inwards=False)
        return values
    with lock:
        return leaf.cells.read()


def _write(leaf: Leaf, active: dict[Any, NDArray[Any]], values: NDArray[Any]) -> None:
    if blocks := _blocks(leaf, active):
        _move(leaf, *blocks, values, inwards=True)
    else:
        leaf.cells.write(values)
