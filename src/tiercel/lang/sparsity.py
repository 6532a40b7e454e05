"""Asking about and changing which cells are active: `ti.activate`, `ti.append` and their kin."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tiercel.config import HOST, Arch
from tiercel.errors import TaichiIndexError, TaichiRuntimeError, TaichiSyntaxError, TaichiTypeError
from tiercel.frontend.diagnostics import site_here
from tiercel.frontend.expr import Expr, described
from tiercel.frontend.places import Bounds
from tiercel.frontend.staging import now, staging
from tiercel.frontend.values import assign, load, scalars_of
from tiercel.ir import DataType, Value
from tiercel.ir.types import i32, u1
from tiercel.layout.sparse import upkeep
from tiercel.layout.sparse.arena import Coordinates
from tiercel.layout.sparse.nodes import Dynamic, SparseNode, placement_of
from tiercel.layout.sparse.placement import Placement, Services
from tiercel.layout.sparse.walker import walker
from tiercel.layout.tree import Node
from tiercel.locking import lock
from tiercel.runtime.program import host_hooks, program


def services() -> Services:
    config = program().config
    budget = int((config.sparse_memory_GB or config.device_memory_GB) * 2**30)
    if not config.sparse_memory_GB and config.arch in (HOST, Arch.interpreter) and hasattr(os, "sysconf"):
        # Here a page costs nothing until it is touched.
        budget = max(budget, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4)
    budget = min(budget, program().device.largest_allocation * 3 // 4)  # An arena takes a little more than its share.
    return Services(program().device.compile, site_here, budget)


def in_use(node: Node) -> Placement:
    """A node of a sparse tree, within the kernel that is being compiled."""
    place = placement_of(node)
    for allocation in place.store.allocations.values():
        staging().translation.reach(allocation)
    return place


def _node(what: str, given: Any, kind: type[Node] = SparseNode) -> Node:
    staging(what)
    node = getattr(getattr(given, "snode", given), "_node", None)
    if not isinstance(node, kind):
        wanted = "a dynamic node" if kind is Dynamic else "a pointer, bitmasked, hash or dynamic node"
        found = f"a {type(node).__name__.lower().replace('node', 'dense')} one" if node else described(given)
        raise TaichiTypeError(f"{what} takes {wanted}, not {found}")
    return node


def _checked(node: Node, indices: Any, type: DataType | None, act: Any, origin: Sequence[int] = ()) -> Any:
    """`act(coordinates)`, for indices that lie within the node."""
    entries, bounds = scalars_of(load(indices)), Bounds()
    if len(entries) != len(node.shape):
        raise TaichiIndexError(f"this node takes {len(node.shape)} index(es), but is given {len(entries)}")
    index = [entry.cast(i32) for entry in bounds.admit(entries, node.shape, origin)]
    result = bounds.guard(type, act, dict(zip(node.totals, index, strict=True)))
    return Expr(result) if type else None


def is_active(node: Any, indices: Any) -> Any:
    """Whether a cell of a sparse node is active. The indices count that node's cells, from zero."""
    found = _node("ti.is_active()", node)
    return _checked(found, indices, u1, partial(walker().is_active, in_use(found)))


def activate(node: Any, indices: Any) -> None:
    """Activates a cell of a sparse node, and the cells above it."""
    found = _node("ti.activate()", node)
    place = in_use(found)
    _checked(found, indices, None, lambda index: walker().visit(place, index, lambda *_: (), activate=True))


def deactivate(node: Any, indices: Any, origin: Sequence[int] = ()) -> None:
    """Deactivates a cell and all under it, which read as zero from then on. For a dynamic node, empties a list."""
    found = _node("ti.deactivate()", node)
    place, current = in_use(found), staging()
    if current.translation.kernel.differentiated:
        raise TaichiSyntaxError(_NO_GRADIENT)
    if isinstance(found, Dynamic):
        assert found.parent is not None
        found, indices = found.parent, scalars_of(indices)[: len(found.shape) - 1]
    _checked(found, indices, None, partial(walker().deactivate, place), origin)
    if not place.flags:
        current.defer(place.store, partial(upkeep.sweep, place.store))


_NO_GRADIENT = "deactivation has no gradient: deactivate cells before the tape starts, or after it ends"


def deactivate_all(node: Node) -> None:
    if now.staging:
        raise TaichiSyntaxError("deactivate_all() works only in Python scope: in a kernel, use ti.deactivate()")
    if node.tree.layout and node.tree.allocations:
        if host_hooks:
            raise TaichiRuntimeError(_NO_GRADIENT)
        place = placement_of(node)
        with lock:
            place.store.run((deactivate_all, place.grid), partial(upkeep.deactivate_all, place))


def no_activate(*nodes: Any) -> None:
    """For the rest of the kernel, a write to an inactive cell of these nodes is dropped."""
    for node in nodes:
        walker().passive.add(in_use(_node("ti.no_activate()", node)).grid)


def length(node: Any, indices: Any, origin: Sequence[int] = ()) -> Any:
    """The length of the list that a dynamic node has in a cell of its parent."""
    found = _node("ti.length()", node, Dynamic)
    assert found.parent is not None
    return _checked(found.parent, indices, i32, partial(walker().length, in_use(found)), origin)


def _append(node: Node, indices: Any, origin: Sequence[int], write: Callable[[Sequence[Value]], None]) -> Any:
    assert node.parent is not None
    place = in_use(node)

    def add(index: Coordinates) -> Value:
        end = walker().append(place, index)
        write([*index.values(), end])
        return end

    return _checked(node.parent, indices, i32, add, origin)


def _key(field: Any, index: Sequence[Value]) -> tuple[Expr, ...]:
    """The subscript for an index that counts from zero."""
    return tuple(Expr(x + low) for x, low in zip(index, _origin(field) or [0] * len(index), strict=True))


def _origin(field: Any) -> Any:
    leaf = field._leaves()[0]
    return next(iter(leaf.parts.values()), leaf).origin


def append(node: Any, indices: Any, val: Any) -> Any:
    """Adds an element to a list, and gives its index there. `val` has a scalar for each one that the node holds."""
    found, values = _node("ti.append()", node, Dynamic), scalars_of(load(val))
    fields = sorted((x for x in program().fields() if x._leaf.node is found), key=lambda x: x._leaf.rank)

    def write(index: Sequence[Value]) -> None:
        targets = scalars_of([field[_key(field, index)] for field in fields])
        if len(targets) != len(values):
            raise TaichiTypeError(f"an element of this list has {len(targets)} value(s), but {len(values)} are given")
        assign(targets, values)

    return _append(found, indices, (), write)


class FieldList:
    """`x[i]`, where the last axis of `x` is dynamic and is left out."""

    def __init__(self, field: Any, key: Any) -> None:
        self._field, self._key = field, load(key)
        self._origin = _origin(field)

    def append(self, val: Any) -> Any:
        """Adds an element, and gives its index."""
        field, value = self._field, load(val)
        node = _node("append()", field, Dynamic)
        end = _append(node, self._key, self._origin, lambda index: field.__setitem__(_key(field, index), value))
        return end + self._origin[-1] if self._origin else end

    def length(self) -> Any:
        return length(self._field, self._key, self._origin)

    def deactivate(self) -> None:
        _node("deactivate()", self._field, Dynamic)
        deactivate(self._field, self._key, self._origin)

    def _described(self) -> str:
        return "a whole list: give it one more index, or call its append(), length() or deactivate()"


def names_a_list(field: Any, key: Any) -> bool:
    leaf = field._leaves()[0]
    return isinstance(leaf.node, Dynamic) and len(scalars_of(key)) == len(leaf.node.shape) - 1
