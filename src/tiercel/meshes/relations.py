"""Which elements lie next to which, as NumPy arrays."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.signedinteger[Any]]


def starts_of(sizes: Ids) -> Ids:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def runs(firsts: Ids, sizes: Ids) -> Ids:
    """The ranges from each of `firsts`, one after another."""
    starts = starts_of(sizes)
    indices: Ids = np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1])
    return indices


def inverse(permutation: Ids) -> Ids:
    result = np.empty_like(permutation)
    result[permutation] = np.arange(len(permutation))
    return result


@dataclass(frozen=True)
class Relation:
    """The neighbours of element `i` are `values[starts[i]:starts[i + 1]]`."""

    starts: Ids
    values: Ids

    @staticmethod
    def of_rows(rows: Ids) -> Relation:
        return Relation(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel())

    @staticmethod
    def _of_keys(keys: Ids, count: int, span: int) -> Relation:
        """From sorted keys of `element * span + neighbour`."""
        return Relation(np.searchsorted(keys, np.arange(count + 1) * span), keys % max(span, 1))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Ids:
        return np.diff(self.starts)

    @property
    def owners(self) -> Ids:
        """The element that each of `values` is a neighbour of."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def picked(self, elements: Ids) -> Relation:
        sizes = self.sizes[elements]
        return Relation(starts_of(sizes), self.values[runs(self.starts[elements], sizes)])

    def reversed(self, count: int) -> Relation:
        """From each of the `count` neighbours to the elements that have it."""
        return Relation._of_keys(np.sort(self.values * len(self) + self.owners), count, len(self))

    def through(self, back: Relation) -> Relation:
        """From each element to the others that share a neighbour with it. `back` is the reverse of this relation."""
        reached = back.picked(self.values)
        owners = np.repeat(self.owners, reached.sizes)
        keys = np.sort((owners * len(self) + reached.values)[owners != reached.values])
        return Relation._of_keys(keys[np.diff(keys, prepend=-1) != 0], len(self), len(self))


def sorted_columns(rows: Ids) -> list[Ids]:
    """Those of `np.sort(rows)`, which is several times slower on such short rows."""
    columns = list(rows.T)
    for j, k in itertools.combinations(range(len(columns)), 2):
        columns[j], columns[k] = np.minimum(columns[j], columns[k]), np.maximum(columns[j], columns[k])
    return columns


def label_sets(rows: Ids) -> tuple[Ids, Ids]:
    """Numbers the distinct sets among the rows as they first appear. Gives each row's number, and each set's row."""
    (keys, *others), span = sorted_columns(rows), int(rows.max()) + 1
    for column in others:
        if int(keys.max()) * span >= 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * span + column
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    firsts = np.minimum.reduceat(order, starts)
    by_appearance, labels = np.argsort(firsts), np.empty_like(order)
    labels[order] = np.repeat(inverse(by_appearance), np.diff(starts, append=len(order)))
    return labels, firsts[by_appearance]
