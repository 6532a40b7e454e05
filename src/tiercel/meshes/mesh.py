"""`ti.Mesh`, and the meshes that it makes."""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tiercel.errors import TaichiSyntaxError
from tiercel.frontend.expr import Expr
from tiercel.frontend.ranges import Loopable
from tiercel.frontend.staging import staging
from tiercel.ir import builder
from tiercel.ir.types import i32
from tiercel.lang.creation import _plain_fields, field
from tiercel.lang.matrix import Layout
from tiercel.lang.stored import record
from tiercel.layout.domains import Domain
from tiercel.meshes import files
from tiercel.meshes.arrays import ArrayMetadata
from tiercel.meshes.elements import Element, MeshFor, attribute, checked_index, element_with, require_elements
from tiercel.meshes.patched import PatchedMetadata
from tiercel.meshes.store import Store
from tiercel.meshes.tables import ReorderedCells
from tiercel.meshes.topology import LETTERS, NOUNS, PARTS, PLURALS, MeshError, MeshMetadata

FilePath = str | os.PathLike[str]


class MeshElementField(Loopable):
    """All of a mesh's elements of one kind, such as `mesh.verts`. Each attribute is a field that is indexed by `id`."""

    def __init__(self, store: Store, kind: int) -> None:
        self._store, self._kind = store, kind

    def place(
        self,
        members: Mapping[str, Any],
        reorder: bool = True,
        needs_grad: bool = False,
        layout: Layout | None = None,
        needs_dual: bool = False,
    ) -> None:
        """Adds attributes, by name and type. They lie in the order of mesh-for loops, or without `reorder`, of ids."""
        store, kind = self._store, self._kind
        for name in members:
            if name in store.attributes[kind] or name in ("id", *PLURALS, *dir(self)):
                raise TaichiSyntaxError(f"the name `{name}` is taken on the {PLURALS[kind]} of this mesh: use another")
        count, numbering = require_elements(store, kind), store.numbering(kind)
        made = {
            name: field(type, count, name=name, needs_grad=needs_grad, needs_dual=needs_dual, layout=layout)
            for name, type in members.items()
        }
        if reorder and not numbering.is_plain:
            for plain in (plain for member in made.values() for plain in _plain_fields(member)):
                for each in filter(None, (plain, plain.grad, plain.dual)):
                    each._leaf.adapt = partial(ReorderedCells, numbering)
        store.attributes[kind] |= made

    def __getattr__(self, name: str) -> Any:
        return self.get_member_field(name)

    def __reduce__(self) -> tuple[Any, ...]:
        raise pickle.PicklingError(f"the {PLURALS[self._kind]} of a mesh cannot be pickled alone: pickle the mesh")

    def get_member_field(self, key: str) -> Any:
        return attribute(self._store, self._kind, key)

    @property
    def keys(self) -> list[str]:
        return list(self._store.attributes[self._kind])

    def ids_in_order(self) -> NDArray[Any]:
        """The ids, in the order of mesh-for loops and of reordered attributes."""
        return self._store.numbering(self._kind).ids.astype(i32.numpy)

    def __len__(self) -> int:
        return self._store.metadata.count(self._kind)

    def __getitem__(self, id: Any) -> Element:
        """In a kernel, the element with this id."""
        staging("an element of a mesh")
        noun, count = NOUNS[self._kind], builder().const(i32, require_elements(self._store, self._kind))
        checked = checked_index(id, count, lambda k, n: f"the mesh has no {noun} {k}: the ids run from 0 to {n - 1}")
        return element_with(self._store, self._kind, checked)

    def _domain(self) -> Domain:
        require_elements(self._store, self._kind)
        return MeshFor(self._store.numbering(self._kind))

    def _group(self, indices: list[Expr]) -> Element:
        return element_with(self._store, self._kind, indices[0].value)

    def _described(self) -> str:
        return f"all the {PLURALS[self._kind]} of a mesh: loop over them, or name an attribute"


class MeshInstance:
    """A mesh: `verts`, `edges`, `faces` and, of tetrahedra, `cells`."""

    def __init__(self, metadata: MeshMetadata) -> None:
        self.metadata = metadata
        self._store = store = Store(metadata)
        self.verts, self.edges, self.faces, self.cells = (MeshElementField(store, kind) for kind in range(4))

    def __reduce__(self) -> tuple[Any, ...]:
        return record("mesh", source=self.metadata.source(), attributes=self._store.attributes)

    def get_position_as_numpy(self) -> NDArray[Any]:
        """The positions that it was made from, by id."""
        return self.metadata.positions.copy()

    def get_relation_as_numpy(self, name: str) -> Any:
        """For parts, such as "CV", a row of ids for each element. Otherwise `starts, ids`, as in a CSR matrix."""
        if len(name) != 2 or not set(name.upper()) <= set(LETTERS):
            raise MeshError(f"a relation is named by two of the letters {LETTERS}, as in 'FV', not by {name!r}")
        source, target = map(LETTERS.index, name.upper())
        relation = self.metadata.relation(source, target)
        ids = relation.values.astype(i32.numpy)
        return ids.reshape(len(relation), -1) if (source, target) in PARTS else (relation.starts.copy(), ids)


def restore(source: Mapping[str, Any], attributes: list[dict[str, Any]]) -> MeshInstance:
    mesh = MeshInstance(PatchedMetadata(source) if "num_patches" in source else ArrayMetadata(**source))
    mesh._store.attributes = attributes
    return mesh


class Mesh:
    """The ways to make a mesh."""

    @staticmethod
    def from_numpy(positions: Any, elements: Any) -> MeshInstance:
        """From a row of 2 or 3 numbers for each vertex, and of 3 or 4 vertex ids for each triangle or tetrahedron."""
        return MeshInstance(ArrayMetadata(positions, elements))

    @staticmethod
    def load(source: Any) -> MeshInstance:
        """From a file that meshio reads, or from a `meshio.Mesh`."""
        is_path = isinstance(source, str | os.PathLike)
        mesh = files.read(Path(source)) if is_path else source
        if not hasattr(mesh, "points"):
            raise TypeError(f"ti.Mesh.load() takes a path or a meshio.Mesh, not a {type(source).__name__}")
        try:
            return Mesh.from_numpy(*files.arrays_of(mesh))
        except MeshError as error:
            raise MeshError(f"{source if is_path else 'this meshio.Mesh'} cannot be used: {error}") from None

    @staticmethod
    def load_meta(filename: FilePath) -> MeshMetadata:
        """Reads MeshTaichi's metadata from JSON. `ti.MeshInstance(metadata)` makes a mesh of it."""
        try:
            return PatchedMetadata(json.loads(Path(filename).read_bytes()))
        except (ValueError, TypeError) as error:
            raise MeshError(f"{filename} cannot be read as MeshTaichi's JSON metadata: {error}") from None

    @staticmethod
    def generate_meta(data: Mapping[str, Any]) -> MeshMetadata:
        """The same from a dictionary, as a patcher gives it."""
        return PatchedMetadata(data)

    _create_instance = MeshInstance


class _Declarations:
    def __init__(self) -> None:
        self.AOS = False
        self.groups: list[tuple[Mapping[str, Any], bool, bool]] = []

    def place(self, members: Mapping[str, Any], reorder: bool = True, needs_grad: bool = False) -> None:
        self.groups.append((dict(members), reorder, needs_grad))


class MeshBuilder:
    """Collects attributes, to give them to each mesh that it builds."""

    def __init__(self) -> None:
        self.verts, self.edges, self.faces, self.cells = (_Declarations() for _ in PLURALS)

    def build(self, metadata: MeshMetadata) -> MeshInstance:
        mesh = MeshInstance(metadata)
        for plural in PLURALS:
            declared = getattr(self, plural)
            for group in declared.groups:
                getattr(mesh, plural).place(*group, Layout.AOS if declared.AOS else None)
        return mesh
