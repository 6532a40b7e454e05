"""Memory on a GPU, whatever interface reaches it."""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import OutOfMemoryError
from tiercel.layout.remote import RemoteMemory

if TYPE_CHECKING:
    from tiercel.targets.gpu.device import GpuDevice


class Gpu(ABC):
    """One GPU, which does its work in order. Calls go inside `with gpu:`, which admits one thread at a time."""

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, *_: object) -> None: ...

    @abstractmethod
    def reserve(self, owner: object, size: int, *, zeroed: bool) -> int:
        """The address of bytes that are freed once `owner` is gone. Raises `OutOfMemoryError`."""

    @abstractmethod
    def upload(self, address: int, host_address: int, size: int) -> None: ...

    @abstractmethod
    def download(self, host_address: int, address: int, size: int) -> None:
        """Waits for the work so far."""

    @abstractmethod
    def fill(self, address: int, count: int, pattern: bytes) -> None: ...

    @abstractmethod
    def copy(self, address: int, source_address: int, size: int) -> None:
        """The two ranges do not overlap."""

    def expect_download(self, address: int, size: int) -> None:  # noqa: B027
        """A hint that these bytes are wanted after the next wait, so that they may come along with others."""

    def fill_from_host(self, address: int, count: int, pattern: bytes) -> None:
        source = np.frombuffer(pattern * count, np.uint8)
        self.upload(address, source.ctypes.data, source.size)


class Block:
    """Bytes on a GPU, which are freed with this object."""

    def __init__(self, gpu: Gpu, size: int, *, zeroed: bool = True) -> None:
        self.gpu, self.size = gpu, size
        with gpu:
            try:
                self.address = gpu.reserve(self, size, zeroed=zeroed)
            except OutOfMemoryError:
                gc.collect()  # Dropped fields may be waiting in a cycle.
                self.address = gpu.reserve(self, size, zeroed=zeroed)

    def read(self, offset: int, size: int) -> bytes:
        """Waits for the launches so far. The GPU must be entered."""
        target = np.empty(size, np.uint8)
        self.gpu.download(target.ctypes.data, self.address + offset, size)
        return target.tobytes()


class GpuMemory(RemoteMemory):
    def __init__(self, device: GpuDevice, owner: object) -> None:
        self.device, self.gpu = device, device.gpu
        self.owner = owner
        """What keeps the bytes allocated."""

    def read(self, address: int, target: NDArray[np.uint8]) -> None:
        with self.device.using([self]):
            self.gpu.download(target.ctypes.data, address, target.size)
            if self.device.unfinished:
                self.device.synchronize()

    def write(self, address: int, source: NDArray[np.uint8]) -> None:
        with self.device.using([self]):
            self.gpu.upload(address, source.ctypes.data, source.size)

    def fill(self, address: int, count: int, pattern: bytes) -> None:
        with self.device.using([self]):
            self.gpu.fill(address, count, pattern)

    def copy(self, address: int, source: RemoteMemory, source_address: int, size: int) -> None:
        if isinstance(source, GpuMemory) and abs(address - source_address) >= size:
            with self.device.using([self, source]):
                self.gpu.copy(address, source_address, size)
        else:
            super().copy(address, source, source_address, size)
