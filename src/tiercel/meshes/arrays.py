"""Meshes from an array of positions and one of triangles or tetrahedra."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.meshes.relations import Ids, Relation, inverse, label_sets, sorted_columns
from tiercel.meshes.topology import NOUNS, PARTS, VERTEX, MeshError, MeshMetadata, Patches

_PATCH_SIZE = 256
_SAMPLED_PATCHES = 64
_VERTICES_IN_A_CACHE_LINE = 16
_WORTH_RENUMBERING = 2.0


class ArrayMetadata(MeshMetadata):
    def __init__(self, positions: Any, elements: Any) -> None:
        positions = _checked_positions(np.array(positions))
        elements = _checked_elements(np.asarray(elements), len(positions))
        super().__init__(positions, elements.shape[1] - 1)
        self._corners: dict[int, Ids] = {self.top: elements}
        self._order = _better_order(positions, elements)

    def source(self) -> dict[str, Any]:
        return {"positions": self.positions, "elements": self._corners[self.top]}

    def count(self, kind: int) -> int:
        return len(self.positions) if kind == VERTEX else len(self.corners(kind)) if kind <= self.top else 0

    def corners(self, kind: int) -> Ids:
        if kind not in self._corners:
            parts = self._corners[self.top].take(PARTS[self.top, kind], axis=1)
            rows = parts.reshape(-1, kind + 1)
            labels, firsts = label_sets(rows)
            self._relations[self.top, kind] = Relation.of_rows(labels.reshape(parts.shape[:2]))
            self._corners[kind] = rows[firsts]
        return self._corners[kind]

    def patches(self, kind: int) -> Patches:
        ids, top_count = np.arange(self.count(kind)), self.count(self.top)
        firsts = np.arange(0, top_count, _PATCH_SIZE)
        if kind == self.top and self._order is not None:
            ids = self._order
        elif len(ids) and self._order is not None:
            parts = self.relation(self.top, kind).values.reshape(top_count, -1)
            ids = _by_first_use(parts.take(self._order, axis=0), len(ids))
        return Patches(ids, np.append(firsts * len(ids) // top_count, len(ids)))

    def _derive(self, source: int, target: int) -> Relation:
        if source == self.top and VERTEX < target < source:
            self.corners(target)
            return self._relations[source, target]
        return super()._derive(source, target)


def _checked_positions(positions: NDArray[Any]) -> NDArray[Any]:
    if positions.ndim != 2 or positions.shape[1] not in (2, 3) or positions.dtype.kind not in "fiu":
        raise MeshError(
            f"the positions must be numbers of shape (n, 2) or (n, 3), not {positions.dtype} of shape {positions.shape}"
        )
    if len(odd := np.flatnonzero(~np.isfinite(positions).all(axis=1))):
        raise MeshError(f"vertex {odd[0]} is at {positions[odd[0]].tolist()}: give it a finite position")
    return positions if positions.dtype.kind == "f" else positions.astype(np.float64)


def _checked_elements(elements: NDArray[Any], vertices: int) -> Ids:
    if elements.ndim != 2 or elements.shape[1] not in (3, 4) or elements.dtype.kind not in "iu" or not len(elements):
        raise MeshError(
            "the elements must be integers of shape (n, 3) for triangles or (n, 4) for tetrahedra, with n above 0, "
            f"not {elements.dtype} of shape {elements.shape}"
        )

    def refuse(bad: NDArray[np.bool_], why: str) -> None:
        if bad.any():
            first = bad.any(axis=1).argmax()
            raise MeshError(f"{NOUNS[elements.shape[1] - 1]} {first} has the vertices {elements[first].tolist()}{why}")

    hint = ": if the indices count from 1, subtract 1" if (elements.min(), elements.max()) == (1, vertices) else ""
    refuse((elements < 0) | (elements >= vertices), f", but those of the mesh run from 0 to {vertices - 1}{hint}")
    refuse(np.diff(sorted_columns(elements), axis=0).T == 0, ", of which two are the same: remove it")
    return elements.astype(np.int64)


def _better_order(positions: NDArray[Any], elements: Ids) -> Ids | None:
    """The elements along a space-filling curve, if neighbours then lie much closer in memory."""
    if len(elements) < _PATCH_SIZE * _SAMPLED_PATCHES:
        return None  # Such a mesh fits in the cache.
    order = np.argsort(_curve_distances(positions)[elements.T.copy()].min(axis=0), kind="stable")
    moved = elements.take(order, axis=0)
    renumbered = inverse(_by_first_use(moved, len(positions)))[moved]
    return order if _lines_touched(elements) > _WORTH_RENUMBERING * _lines_touched(renumbered) else None


def _curve_distances(positions: NDArray[Any]) -> Ids:
    """Morton codes."""
    bits, rank = 16, positions.shape[1]
    offsets = positions - positions.min(axis=0).astype(np.float64)
    cells = (offsets * ((2**bits - 1) / (offsets.max() or 1))).astype(np.int64)
    spread = sum((np.arange(2**bits) >> bit & 1) << bit * rank for bit in range(bits))
    codes: Ids = (np.asarray(spread)[cells] << np.arange(rank)).sum(axis=1)
    return codes


def _by_first_use(rows: Ids, count: int) -> Ids:
    first = np.full(count, rows.size)
    np.minimum.at(first, rows.ravel(), np.arange(rows.size))
    return np.argsort(first, kind="stable")


def _lines_touched(elements: Ids) -> int:
    """By the vertices of some patches, patch by patch."""
    firsts = np.linspace(0, len(elements) - _PATCH_SIZE, _SAMPLED_PATCHES).astype(int)
    return sum(len(np.unique(elements[k : k + _PATCH_SIZE] // _VERTICES_IN_A_CACHE_LINE)) for k in firsts)
