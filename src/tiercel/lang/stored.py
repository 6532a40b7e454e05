"""The format in which fields, ndarrays and nodes are pickled. docs/saving.md describes it.

Each is a call of `load` with the version, a kind, and facts that do not depend on the target or on memory layout.
Users keep these bytes: the name `load` must stay here, and a change to any kind's facts needs a new `VERSION`.
"""

from __future__ import annotations

import importlib
import pickle
import weakref
from collections.abc import Callable
from typing import Any

from tiercel.ir.types import TYPES
from tiercel.lang import creation
from tiercel.lang.field import MatrixField, PlainField, ScalarField
from tiercel.lang.matrix_types import element_type
from tiercel.lang.ndarray import PlainNdarray
from tiercel.lang.snode import FieldsBuilder, SNode, SNodeTree, root
from tiercel.lang.stored_trees import describe_tree, element_facts, leaf_from, restore_tree
from tiercel.lang.struct import StructType
from tiercel.lang.struct_containers import StructContainer, StructField, StructNdarray
from tiercel.layout.quant.leaves import QuantMatrixLeaf
from tiercel.layout.tree import Leaf, Node, Tree
from tiercel.runtime.program import program

VERSION = 1
_ROLES = ("grad", "dual")


def load(version: int, kind: str, facts: dict[str, Any]) -> Any:
    if version != VERSION:
        raise pickle.UnpicklingError(
            f"this pickle has Tiercel's format {version}, and this Tiercel reads format {VERSION}: "
            "open it with the release that wrote it, or a later one"
        )
    return _LOADERS[kind](**facts)


def record(kind: str, **facts: Any) -> tuple[Any, ...]:
    return load, (VERSION, kind, facts)


class _SharedTree:
    """Stands for a tree within one pickle, which keeps it alive and so writes it once. It loads as a `_Members`."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def __reduce__(self) -> tuple[Any, ...]:
        return record("tree", **describe_tree(self.tree))


_trees_in_use: weakref.WeakValueDictionary[Tree, _SharedTree] = weakref.WeakValueDictionary()
_Members = list[Any]
_Reference = tuple[_Members, int]


def _shared(tree: Tree) -> _SharedTree:
    return _trees_in_use.setdefault(tree, _SharedTree(tree))


def _reference(member: Node | Leaf) -> tuple[_SharedTree, int] | None:
    node = member if isinstance(member, Node) else member.node
    if node is None or isinstance(member, QuantMatrixLeaf):  # Only its parts are in a tree.
        return None
    return _shared(node.tree), next(k for k, own in enumerate(node.tree.members) if own() is member)


def _derivatives(x: Any) -> dict[str, Any]:
    found = {role: vars(x).get(role) for role in _ROLES}
    return {role: own for role, own in found.items() if own is not None and (own._leaf.node or own._leaf.parts)}


def reduced(x: Any) -> tuple[Any, ...]:
    """What `__reduce__` gives."""
    match x:
        case PlainField() if x._whole:
            return record("component", whole=x._whole, index=x._component)
        case PlainField():
            leaf = x._leaf
            parts = {index: _reference(part) for index, part in leaf.parts.items()}
            facts = {**element_facts(leaf), "is_derivative": x._is_derivative, **_derivatives(x)}
            return record("field", leaf=_reference(leaf), parts=parts, **facts)
        case PlainNdarray():
            return record("ndarray", dtype=x.dtype.name, shape=x.shape, values=x.to_numpy(), **_derivatives(x))
        case StructContainer():
            # Code comes last, as state, since a method may name this very field.
            code = x._struct_type if "__qualname__" in vars(x._struct_type) else x._struct_type.methods
            return *record("struct", members=x.field_dict), code or None
        case SNode():
            return record("node", member=_reference(x._leaf or x._node))
        case SNodeTree():
            return record("trees", trees=[] if x.destroyed else list(map(_shared, x._trees)), destroyed=x.destroyed)
        case FieldsBuilder():
            trees = [_shared(tree) for tree in x._trees if not tree.destroyed]
            return record("builder", trees=trees, finalized=x.finalized)
    if x is root:
        return record("root")
    raise pickle.PicklingError(f"a {type(x).__name__} cannot be pickled")


def _with_derivatives(made: Any, derivatives: dict[str, Any]) -> Any:
    for role, own in derivatives.items():
        own._is_derivative = True
        setattr(made, role, own)
    return made


def _field(
    element: dict[str, Any], leaf: _Reference | None, parts: dict[Any, Any], is_derivative: bool, **derivatives: Any
) -> Any:
    own = leaf[0][leaf[1]] if leaf else leaf_from(element)
    for index, part in parts.items():
        own.part(index)
        if part:
            own.parts[index] = part[0][part[1]]
    if isinstance(own, QuantMatrixLeaf):
        own.follow_parts()
    made = (MatrixField if own.element_shape else ScalarField)(own)
    if not is_derivative:
        program().add_field(made)
    return _with_derivatives(made, derivatives)


def _ndarray(dtype: str, shape: tuple[int, ...], values: Any, **derivatives: Any) -> Any:
    made = creation.ndarray(element_type(TYPES[dtype], values.shape[len(shape) :]), shape)
    made.from_numpy(values)
    return _with_derivatives(made, derivatives)


def _struct(members: dict[str, Any]) -> StructContainer:
    kind = StructField if isinstance(next(iter(members.values())), PlainField | StructField) else StructNdarray
    types = {
        name: x._struct_type if isinstance(x, StructContainer) else element_type(x.dtype, x._element_shape)
        for name, x in members.items()
    }
    return kind(StructType(**types), members)


def _node(member: _Reference) -> SNode:
    own = member[0][member[1]]
    if not isinstance(own, Leaf):
        return SNode(own)
    assert own.node is not None
    return SNode(own.node, own)


def _trees(trees: list[_Members], destroyed: bool) -> SNodeTree:
    made = SNodeTree([members[0].tree for members in trees])
    made.destroyed = destroyed
    return made


def _builder(trees: list[_Members], finalized: bool) -> FieldsBuilder:
    made = FieldsBuilder()
    made._trees, made.finalized = [members[0].tree for members in trees], finalized
    return made


def _slab(**facts: Any) -> Any:
    return importlib.import_module("tiercel.distributed.grid").restore_field(**facts)


def _grid(**facts: Any) -> Any:
    return importlib.import_module("tiercel.distributed.grid").Grid(**facts)


_LOADERS: dict[str, Callable[..., Any]] = {
    "tree": restore_tree,
    "field": _field,
    "component": lambda whole, index: whole.get_scalar_field(*index),
    "ndarray": _ndarray,
    "struct": _struct,
    "node": _node,
    "root": lambda: root,
    "trees": _trees,
    "builder": _builder,
    "grid": _grid,
    "slab": _slab,
    "mesh": lambda **facts: importlib.import_module("tiercel.meshes.mesh").restore(**facts),
    "texture": lambda **facts: importlib.import_module("tiercel.textures.texture").restore(**facts),
}
