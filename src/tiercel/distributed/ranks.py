"""Which rows each rank owns, and every message between ranks."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.extras import require


@functools.cache
def mpi() -> Any:
    """From its first use, an uncaught error on one rank ends the job: the others would wait for that rank for ever."""
    module, report = require("mpi4py.MPI", "mpi"), sys.excepthook

    def report_and_abort(*error: Any) -> None:
        report(*error)
        require("mpi4py.run", "mpi").set_abort_status(1)

    if module.COMM_WORLD.size > 1:
        sys.excepthook = report_and_abort
    return module


def _bytes(array: Any) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Ranks:
    """Each rank owns a run of rows, and holds copies of `halo` more on each side. The two ends are neighbours."""

    def __init__(self, comm: Any, rows: int, halo: int) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.halo = halo if self.size > 1 else 0
        self.starts = [rows * rank // self.size for rank in range(self.size)]
        self.low: int | None = self.starts[self.rank] if self.rank else None
        self.high: int | None = self.starts[self.rank + 1] if self.rank + 1 < self.size else None
        """The rows of this rank. The first and the last are open-ended, since fields may differ in length."""

    def all_rows(self, extent: int) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise([*self.starts, extent])))

    def exchange(self, held: Any) -> None:
        """Brings the halo of an array of held rows up to date."""
        h, received = self.halo, np.empty((self.halo, *held.shape[1:]), held.dtype)
        for sent, filled, step in (held[-2 * h : -h], slice(h), 1), (held[h : 2 * h], slice(-h, None), -1):
            target, source = (self.rank + step) % self.size, (self.rank - step) % self.size
            self.comm.Sendrecv(_bytes(sent), target, 0, _bytes(received), source, 0)
            held[filled] = received

    def joined(self, own: Any, lengths: Sequence[int], root: int | None = None) -> Any:
        """Each rank's array, end to end on the first axis. With a `root`, the other ranks get None."""
        if root is not None and root != self.rank:
            return self.comm.Gatherv(_bytes(own), None, root)
        whole = np.empty((sum(lengths), *own.shape[1:]), own.dtype)
        target = [_bytes(whole), [n * whole[:1].nbytes for n in lengths]]
        if root is None:
            self.comm.Allgatherv(_bytes(own), target)
        else:
            self.comm.Gatherv(_bytes(own), target, root)
        return whole

    def combined(self, own: Any, combine: np.ufunc) -> Any:
        """The ranks' arrays combined in the order of the ranks, so that all get the same bits."""
        own = np.asarray(own)
        return combine.reduce(self.joined(own[None], [1] * self.size), dtype=own.dtype)
