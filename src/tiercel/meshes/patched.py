"""Meshes from MeshTaichi's metadata, which lists relations patch by patch, in each patch's own indices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tiercel.meshes.relations import Ids, Relation, inverse, runs, starts_of
from tiercel.meshes.topology import CELL, LETTERS, NOUNS, PARTS, PLURALS, VERTEX, MeshError, MeshMetadata, Patches


def _entry(record: Any, key: str, where: str) -> Any:
    if not isinstance(record, Mapping) or key not in record:
        raise MeshError(f"this is not MeshTaichi's metadata: {where} has no `{key}`")
    return record[key]


def _integers(record: Any, key: str, where: str, rank: int = 1) -> Any:
    array = np.asarray(_entry(record, key, where))
    if array.ndim != rank or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
        raise MeshError(f"`{key}` of {where} must be {'a list of integers' if rank else 'an integer'} from 0 up")
    return array.astype(np.int64) if rank else int(array)


def _kind(record: Any, key: str, where: str) -> int:
    kind: int = _integers(record, key, where, 0)
    if kind > CELL:
        raise MeshError(f"`{key}` of {where} must be 0, 1, 2 or 3, not {kind}")
    return kind


def _require_agreement(holds: Any, where: str) -> None:
    if not holds:
        raise MeshError(f"the offsets and the lengths of the lists of {where} do not agree: patch the mesh again")


class _Elements(NamedTuple):
    """A patch lists the elements that it owns, and then those of other patches that they touch."""

    owned: Patches
    listed: Patches

    @staticmethod
    def of(record: Any, kind: int, patches: int) -> _Elements:
        where = f"the {PLURALS[kind]}"
        count = _integers(record, "num", where, 0)
        owned, total, ids = (_integers(record, x, where) for x in ("owned_offsets", "total_offsets", "l2g_mapping"))
        _require_agreement(len(owned) == len(total) == patches + 1, where)
        _require_agreement(owned[0] == 0 and owned[-1] == count and total[-1] <= len(ids), where)
        _require_agreement(((np.diff(owned) >= 0) & (np.diff(owned) <= np.diff(total))).all(), where)
        if ids.max(initial=-1) >= count:
            raise MeshError(f"a patch lists {NOUNS[kind]} {ids.max()}, but the mesh has {count} {PLURALS[kind]}")
        own = ids[runs(total[:-1], np.diff(owned))]
        if len(odd := np.flatnonzero(np.bincount(own, minlength=count) != 1)):
            raise MeshError(f"{NOUNS[kind]} {odd[0]} does not belong to exactly one patch: patch the mesh again")
        return _Elements(Patches(own, owned), Patches(ids, total))


class PatchedMetadata(MeshMetadata):
    def __init__(self, data: Any) -> None:
        patches = _integers(data, "num_patches", "the top level", 0)
        kinds = {_kind(x, "order", "an element"): x for x in _entry(data, "elements", "the top level")}
        self._elements = {kind: _Elements.of(record, kind, patches) for kind, record in kinds.items()}
        positions = np.array(_entry(_entry(data, "attrs", "the top level"), "x", "`attrs`"), np.float64)
        if positions.size != 3 * self.count(VERTEX):
            raise MeshError(f"`x` has {positions.size} numbers, not 3 for each of {self.count(VERTEX)} vertices")
        super().__init__(positions.reshape(-1, 3), max(filter(self.count, kinds), default=VERTEX))
        for record in _entry(data, "relations", "the top level"):
            source, target = _kind(record, "from_order", "a relation"), _kind(record, "to_order", "a relation")
            self._relations[source, target] = self._by_ids(record, source, target)
        self._source = {"num_patches": patches, "attrs": {"x": positions}} | {
            part: [{key: np.array(value) for key, value in record.items()} for record in data[part]]
            for part in ("elements", "relations")
        }

    def source(self) -> dict[str, Any]:
        return self._source

    def _by_ids(self, record: Any, source: int, target: int) -> Relation:
        where = f"the relation {LETTERS[source]}{LETTERS[target]}"
        if not {source, target} <= self._elements.keys():
            raise MeshError(f"{where} joins elements that the metadata does not list")
        (owned, listed), reached = self._elements[source], self._elements[target].listed
        values, counts = _integers(record, "value", where), np.diff(owned.starts)
        patch = np.repeat(np.arange(len(counts)), counts)
        if source > target:
            width = len(PARTS[source, target])
            firsts, sizes = runs(listed.starts[:-1], counts) * width, np.full(len(patch), width)
        else:
            offsets, bases = _integers(record, "offset", where), _integers(record, "patch_offset", where)
            _require_agreement(len(offsets) >= len(patch) + len(counts) and len(bases) >= len(counts), where)
            at = np.arange(len(patch)) + patch
            firsts, sizes = bases[patch] + offsets[at], offsets[at + 1] - offsets[at]
        _require_agreement(((sizes >= 0) & (firsts + sizes <= len(values))).all() and sizes.sum() <= len(values), where)
        local, patch = Relation(starts_of(sizes), values[runs(firsts, sizes)]), np.repeat(patch, sizes)
        if len(odd := np.flatnonzero(local.values >= np.diff(reached.starts)[patch])):
            raise MeshError(
                f"{NOUNS[source]} {owned.ids[local.owners[odd[0]]]} names {NOUNS[target]} {local.values[odd[0]]} of "
                f"patch {patch[odd[0]]}, which has no such {NOUNS[target]}: patch the mesh again"
            )
        return Relation(local.starts, reached.ids[reached.starts[patch] + local.values]).picked(inverse(owned.ids))

    def count(self, kind: int) -> int:
        return len(self.patches(kind).ids)

    def patches(self, kind: int) -> Patches:
        return self._elements[kind].owned if kind in self._elements else Patches(np.arange(0), np.arange(1))

    def corners(self, kind: int) -> Ids:
        if (kind, VERTEX) not in self._relations:
            raise MeshError(
                f"this needs the relation {LETTERS[kind]}V, which the metadata lacks: patch the mesh with it, or "
                "build the mesh with ti.Mesh.load() or ti.Mesh.from_numpy(), which give every relation"
            )
        return self._relations[kind, VERTEX].values.reshape(-1, kind + 1)
