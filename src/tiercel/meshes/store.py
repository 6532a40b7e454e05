"""All that one mesh holds on the device. Nothing in it leads back to the mesh, so a dropped mesh is freed at once."""

from __future__ import annotations

from typing import Any, NamedTuple

from tiercel.meshes.relations import Relation
from tiercel.meshes.tables import Numbering, Table
from tiercel.meshes.topology import PARTS, PLURALS, MeshMetadata


class Rows(NamedTuple):
    """A relation, by slots."""

    values: Table
    """Indexed [k, slot] if every element has `width` neighbours, and otherwise from `starts[slot]` on."""
    width: int
    starts: Table | None


class Store:
    def __init__(self, metadata: MeshMetadata) -> None:
        self.metadata = metadata
        self.attributes: list[dict[str, Any]] = [{} for _ in PLURALS]
        self._numberings: dict[int, Numbering] = {}
        self._rows: dict[tuple[int, int], Rows] = {}

    def numbering(self, kind: int) -> Numbering:
        if kind not in self._numberings:
            self._numberings[kind] = Numbering(self.metadata.patches(kind), PLURALS[kind])
        return self._numberings[kind]

    def rows(self, source: int, target: int) -> Rows:
        if (source, target) not in self._rows:
            relation, name = self._by_slots(source, target), f"{PLURALS[source]}.{PLURALS[target]}"
            if width := len(PARTS.get((source, target), ())):
                rows = Rows(Table(relation.values.reshape(-1, width).T, name), width, None)
            else:
                rows = Rows(Table(relation.values, name), 0, Table(relation.starts, f"{name}.size"))
            self._rows[source, target] = rows
        return self._rows[source, target]

    def _by_slots(self, source: int, target: int) -> Relation:
        relation, own, other = self.metadata.relation(source, target), self.numbering(source), self.numbering(target)
        relation = relation if own.is_plain else relation.picked(own.ids)
        return relation if other.is_plain else Relation(relation.starts, other.slots[relation.values])
