"""What a kernel sees of a mesh: an element, and its neighbours."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from tiercel.config import suggestion
from tiercel.errors import OutOfBoundsError, TaichiSyntaxError, TaichiTypeError
from tiercel.frontend.diagnostics import site_here
from tiercel.frontend.expr import Expr, described, value_of
from tiercel.frontend.places import Bounds, Cell
from tiercel.frontend.ranges import Loopable
from tiercel.frontend.staging import staging
from tiercel.frontend.values import Compound
from tiercel.ir import Builder, LoopPlan, Value, builder, ops
from tiercel.ir.types import i32, i64
from tiercel.lang.field import PlainField
from tiercel.lang.matrix_views import StoredMatrix
from tiercel.layout.domains import Body, Box, Domain
from tiercel.meshes.store import Store
from tiercel.meshes.tables import EachId, Numbering, ReorderedCells
from tiercel.meshes.topology import NOUNS, PLURALS, MeshError


class Element(Compound):
    """A vertex, an edge, a face or a cell. It is always one that exists, so its attributes need no bounds check."""

    __slots__ = ("_id", "_kind", "_slot", "_store")

    def __init__(self, store: Store, kind: int, slot: Expr, id: Expr) -> None:
        self._store, self._kind, self._slot, self._id = store, kind, slot, id

    @property
    def id(self) -> Expr:
        return Expr(self._id.value)

    def __getattr__(self, name: str) -> Any:
        if name in PLURALS:
            return Neighbours(self._store, self._kind, PLURALS.index(name), self._slot.value)
        field = attribute(self._store, self._kind, name)
        if not isinstance(field, PlainField):
            return field[self.id]
        cells, index = field._use(), self._id
        if isinstance(cells, ReorderedCells):
            cells, index = cells.by_slot, self._slot
        return (StoredMatrix if cells.element_shape else Cell)(cells, [index.value], Bounds())

    def __eq__(self, other: Any) -> Any:
        return self._slot == self._matching(other)[0]

    def __ne__(self, other: Any) -> Any:
        return self._slot != self._matching(other)[0]

    def _parts(self) -> Sequence[Any]:
        return self._slot, self._id

    def _like(self, parts: list[Any]) -> Element:
        return Element(self._store, self._kind, *parts)

    def _form(self) -> Hashable:
        return f"slot in the {PLURALS[self._kind]} at {id(self._store):#x}", "id"  # `print` shows these names.

    def _matching(self, value: Any) -> Sequence[Any]:
        if not isinstance(value, Element) or value._form() != self._form():
            raise TaichiTypeError(f"this takes one of the same mesh's {PLURALS[self._kind]}, not {described(value)}")
        return value._parts()

    def _described(self) -> str:
        return f"one of a mesh's {PLURALS[self._kind]}: its number is its `id`"


def attribute(store: Store, kind: int, name: str) -> Any:
    fields = store.attributes[kind]
    if name not in fields:
        raise AttributeError(
            f"the {PLURALS[kind]} of this mesh have no attribute `{name}`: add it with {PLURALS[kind]}.place()."
            + suggestion(name, fields)
        )
    return fields[name]


def element_with(store: Store, kind: int, id: Value) -> Element:
    return Element(store, kind, Expr(store.numbering(kind).slot_of(id)), Expr(id))


def checked_index(index: Any, size: Value, complaint: Any, *details: Value) -> Value:
    """An index below `size`. `complaint(index, size, *details)` words the error."""
    if not (index.dtype.is_integer if isinstance(index, Expr) else hasattr(index, "__index__")):
        raise TaichiTypeError(f"an index must be one integer, not {described(index)}")
    given = value_of(index, i64)
    wide = given.cast(i32 if given.type.high <= i32.high else i64)
    # There is no element to give in place of a missing one, so this check cannot be switched off.
    holds = builder().apply(ops.WITHIN, wide, size.cast(wide.type))
    builder().check(holds, site_here(OutOfBoundsError, complaint), given, size, *details)
    return wide.cast(i32)


class Neighbours(Loopable):
    """The elements of one kind around an element, such as `cell.verts`."""

    def __init__(self, store: Store, source: int, target: int, slot: Value) -> None:
        self._store, self._source, self._target, self._slot = store, source, target, slot
        self._rows = store.rows(source, target)

    @property
    def size(self) -> Any:
        """A compile-time number for the parts of an element."""
        starts = self._rows.starts
        return Expr(starts.load(self._slot + 1) - starts.load(self._slot)) if starts else self._rows.width

    def _at(self, k: Value) -> Element:
        values, _, starts = self._rows
        slot = values.load(starts.load(self._slot) + k) if starts else values.load(k, self._slot)
        return Element(self._store, self._target, Expr(slot), Expr(self._store.numbering(self._target).id_of(slot)))

    def __getitem__(self, key: Any) -> Element:
        ids, noun, plural = self._store.numbering(self._source).ids, NOUNS[self._source], PLURALS[self._target]

        def complaint(index: int, size: int, slot: int) -> str:
            return f"{noun} {ids[slot]} has {size} {plural}, so index {index} is out of bounds: stay below their `size`"

        return self._at(checked_index(key, value_of(self.size).cast(i32), complaint, self._slot))

    def __len__(self) -> int:
        if self._rows.starts:
            raise TaichiTypeError(
                f"the number of {PLURALS[self._target]} differs from one {NOUNS[self._source]} to the next: "
                "use their `size`, or loop over them without ti.static()"
            )
        return self._rows.width

    def __iter__(self) -> Iterator[Element]:
        return iter([self[k] for k in range(len(self))])

    def _domain(self) -> Domain:
        return Box([(0, value_of(self.size).cast(i32))])

    def _group(self, indices: list[Expr]) -> Element:
        return self._at(indices[0].value)

    def _described(self) -> str:
        return f"the {PLURALS[self._target]} of an element: give them an index, or loop over them"


_looping: dict[Builder, tuple[Numbering, Value]] = {}
"""The slot that the outermost mesh-for loop is at, for each function that is being built."""


class MeshFor(EachId):
    def visit(self, body: Body, plan: LoopPlan | None) -> None:
        def iteration(ids: list[Value]) -> Value:
            if builder() in _looping:
                return body(ids)
            _looping[b := builder()] = self._numbering, self._numbering.slot_of(ids[0])
            try:
                return body(ids)
            finally:
                del _looping[b]

        super().visit(iteration, plan)


def mesh_patch_idx() -> Expr:
    """The patch of the element that the enclosing loop over a mesh is at."""
    staging("ti.mesh_patch_idx()")
    if builder() not in _looping:
        raise TaichiSyntaxError("ti.mesh_patch_idx() must stand in a loop over a mesh, such as `for v in mesh.verts`")
    numbering, slot = _looping[builder()]
    return Expr(numbering.patch_table.load(slot))


def require_elements(store: Store, kind: int) -> int:
    """How many there are."""
    if not (count := store.metadata.count(kind)):
        raise MeshError(f"this mesh has no {PLURALS[kind]}")
    return count
