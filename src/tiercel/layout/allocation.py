"""Memory on a device, and the only way in which Python reaches it."""

from __future__ import annotations

import weakref
from typing import Any, Protocol

from numpy.typing import NDArray

from tiercel.errors import TaichiRuntimeError
from tiercel.ir import Buffer, Memory
from tiercel.layout.remote import view_of


class Watcher(Protocol):
    def _released(self) -> None:
        """Lets go of everything that points into the allocation."""


class Allocation:
    """The bytes behind one `Memory`. They are freed with the last reference to it, or by `release`."""

    def __init__(self, memory: Memory, storage: NDArray[Any]) -> None:
        self.memory = memory
        self.is_table = False
        """Whether it holds constants, which belong to the kernels that read them."""
        self.watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()
        self._storage: NDArray[Any] | None = storage

    @property
    def storage(self) -> NDArray[Any]:
        if self._storage is None:
            raise freed()
        return self._storage

    def view(self, buffer: Buffer) -> NDArray[Any]:
        """The buffer's cells as an array that Python may read and write."""
        return view_of(self.storage, buffer)

    def release(self) -> None:
        for watcher in list(self.watchers):
            watcher._released()
        self._storage = None


def freed() -> Exception:
    return TaichiRuntimeError(
        "this field or ndarray was freed by ti.init(), ti.reset() or destroy(): make a new one after that call"
    )


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
