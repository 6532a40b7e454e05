"""`ti.field` and `ti.ndarray`."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from typing import Any

from tiercel.errors import TaichiRuntimeError, TaichiSyntaxError
from tiercel.frontend.annotations import scalar_type
from tiercel.frontend.staging import now
from tiercel.ir.types import i32
from tiercel.lang.field import MatrixField, PlainField, ScalarField
from tiercel.lang.matrix import Layout
from tiercel.lang.matrix_types import MatrixType
from tiercel.lang.ndarray import MatrixNdarray, ScalarNdarray, VectorNdarray
from tiercel.lang.snode import SNode, as_tuple, checked_extents, place_beside
from tiercel.lang.struct import StructType
from tiercel.lang.struct_containers import StructField, StructNdarray
from tiercel.layout.quant.leaves import QuantLeaf, QuantMatrixLeaf
from tiercel.layout.quant.types import QuantType
from tiercel.layout.tree import Leaf, Node, Tree
from tiercel.runtime.program import program


def _leaf(dtype: Any, name: str = "") -> Leaf:
    if now.staging:
        raise TaichiSyntaxError("a kernel cannot make a field or an ndarray: make it in Python, or use ti.Matrix")
    if not isinstance(dtype, MatrixType):
        return QuantLeaf(dtype, name) if isinstance(dtype, QuantType) else Leaf(scalar_type(dtype), (), name)
    types = dtype._entry_types()
    quantised = [type for type in types if isinstance(type, QuantType)]
    if not quantised:
        return Leaf(dtype.dtype, dtype.get_shape(), name)
    if len(quantised) < len(types):
        raise TaichiRuntimeError("the entries of a matrix field must all be quantised, or none of them")
    return QuantMatrixLeaf(quantised, dtype.get_shape(), name)


def _unplaced(dtype: Any, name: str) -> Any:
    if isinstance(dtype, StructType):
        return StructField(dtype, {key: _unplaced(x, name and f"{name}.{key}") for key, x in dtype.members.items()})
    made = (MatrixField if isinstance(dtype, MatrixType) else ScalarField)(_leaf(dtype, name))
    program().add_field(made)
    return made


def _plain_fields(made: Any) -> Iterator[PlainField]:
    if isinstance(made, StructField):
        for member in made.field_dict.values():
            yield from _plain_fields(member)
    else:
        yield made


def _block(shape: tuple[int, ...], order: str | None, *, planar: bool) -> Node:
    node = Node(Tree(program().allocate, planar=planar), {})
    if order is None:
        return Node(node, dict(enumerate(shape)))
    axes = [ord(letter) - ord("i") for letter in order]
    if sorted(axes) != list(range(len(shape))):
        letters = "".join(chr(ord("i") + axis) for axis in range(len(shape)))
        raise TaichiSyntaxError(f"for shape {shape}, `order` must be a permutation of '{letters}', not '{order}'")
    for axis in axes:
        node = Node(node, {axis: shape[axis]})
    return node


def field(
    dtype: Any,
    shape: Any = None,
    order: str | None = None,
    name: str = "",
    offset: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout | None = None,
) -> Any:
    """A field of scalars, matrices or structs, all zero at first. Without a `shape`, it must be placed in a tree.

    `order` lists the axes from the slowest to the fastest in memory, as in "ji". `offset` is the first index of each
    axis. Each component of an element gets an array of its own unless `layout` is `ti.Layout.AOS`.
    """
    made = _unplaced(dtype, name)
    members = list(_plain_fields(made))
    roles = ["grad"] * needs_grad + ["dual"] * needs_dual
    for member in members:
        if roles and not member.dtype.is_float:
            raise TaichiRuntimeError(f"a field of {member.dtype} has no {roles[0]}: only floats can be differentiated")
        if roles and not member._leaf.has_derivatives:
            raise TaichiRuntimeError(f"a quantised field has no {roles[0]}: differentiate fields of plain floats")
    if shape is None:
        if order is not None or offset is not None:
            raise TaichiSyntaxError("`order` and `offset` need a `shape`: in a tree, pass the offset to place()")
        pending = program().unplaced.setdefault(threading.get_ident(), [])
        pending += map(weakref.ref, [*members, *(getattr(x, role) for x in members for role in roles)])
        return made
    shape = checked_extents(shape)
    if offset is not None and len(as_tuple(offset)) != len(shape):
        raise TaichiSyntaxError(f"the offset {offset} needs one entry for each axis of shape {shape}")
    for group in [members] if layout is Layout.AOS else [[member] for member in members]:
        SNode(_block(shape, order, planar=layout is not Layout.AOS)).place(*group, offset=offset)
    for member in members:
        for role in roles:
            place_beside(getattr(member, role)._leaf, member._leaf)
    return made


def ndarray(dtype: Any, shape: Any, needs_grad: bool = False, needs_dual: bool = False) -> Any:
    """An array of scalars, matrices or structs, all zero at first, to pass to kernels."""
    if isinstance(dtype, StructType):
        members = {name: ndarray(member, shape, needs_grad, needs_dual) for name, member in dtype.members.items()}
        return StructNdarray(dtype, members)
    leaf = _leaf(dtype)
    if isinstance(leaf, QuantLeaf | QuantMatrixLeaf):
        raise TaichiRuntimeError("an ndarray cannot hold a quantised type: use a field")
    leaf.place(_block(checked_extents(shape, i32.high), None, planar=False))
    made = (ScalarNdarray, VectorNdarray, MatrixNdarray)[len(leaf.element_shape)](leaf)
    for role in ["grad"] * needs_grad + ["dual"] * needs_dual:
        if not leaf.dtype.is_float:
            raise TaichiRuntimeError(f"an ndarray of {leaf.dtype} has no {role}: only floats can be differentiated")
        setattr(made, role, ndarray(dtype, shape))
        getattr(made, role)._is_derivative = True
    return made


def require_all_placed() -> None:
    """A forgotten `place` is reported at the next compilation, near its cause."""
    for reference in program().unplaced.pop(threading.get_ident(), ()):
        if (member := reference()) is not None:
            member._leaf.home()
