"""A mesh's shape apart from any device: its elements, their relations and their order in memory.

An element's `id` is the number that users know it by. Its slot is its place in loops and in memory.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import TaichiRuntimeError
from tiercel.meshes.relations import Ids, Relation, label_sets

VERTEX, EDGE, FACE, CELL = range(4)
"""The kinds of element, by their dimension."""
LETTERS = "VEFC"
NOUNS = ("vertex", "edge", "face", "cell")
PLURALS = ("verts", "edges", "faces", "cells")

PARTS = {
    (EDGE, VERTEX): [[0], [1]],
    (FACE, VERTEX): [[0], [1], [2]],
    (FACE, EDGE): [[0, 1], [1, 2], [2, 0]],
    (CELL, VERTEX): [[0], [1], [2], [3]],
    (CELL, EDGE): [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]],
    (CELL, FACE): [[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]],
}
"""Which of an element's vertices make up each of its parts."""


class MeshError(TaichiRuntimeError, ValueError):
    """Arrays or a file do not describe a mesh, or a mesh lacks what is asked of it."""


class Patches(NamedTuple):
    """The elements of one kind in the order of their slots, patch after patch."""

    ids: Ids
    starts: Ids


class MeshMetadata(ABC):
    """Any number of meshes can be built from it, before and after `ti.init`."""

    def __init__(self, positions: NDArray[Any], top: int) -> None:
        self.positions = positions
        self.top = top
        """The highest kind that it has."""
        self._relations: dict[tuple[int, int], Relation] = {}

    @abstractmethod
    def source(self) -> dict[str, Any]:
        """What it can be made from again."""

    @abstractmethod
    def count(self, kind: int) -> int: ...

    @abstractmethod
    def patches(self, kind: int) -> Patches: ...

    @abstractmethod
    def corners(self, kind: int) -> Ids:
        """A row of vertices for each element."""

    def relation(self, source: int, target: int) -> Relation:
        """By ids. It is worked out at its first use."""
        if max(source, target) > self.top:
            raise MeshError(f"this mesh has no {PLURALS[max(source, target)]}")
        if (source, target) not in self._relations:
            self._relations[source, target] = self._derive(source, target)
        return self._relations[source, target]

    def _derive(self, source: int, target: int) -> Relation:
        if source < target:
            return self.relation(target, source).reversed(self.count(source))
        if source == target:
            shared = EDGE if source == VERTEX else source - 1
            return self.relation(source, shared).through(self.relation(shared, source))
        if target == VERTEX:
            return Relation.of_rows(self.corners(source))
        known, parts = self.corners(target), self.corners(source).take(PARTS[source, target], axis=1)
        labels, firsts = label_sets(np.concatenate([known, parts.reshape(-1, target + 1)]))
        if firsts[-1] >= len(known):
            element = (firsts[-1] - len(known)) // parts.shape[1]
            raise MeshError(f"{NOUNS[source]} {element} has {PLURALS[target]} that the mesh does not list")
        return Relation.of_rows(firsts[labels[len(known) :]].reshape(parts.shape[:2]))
