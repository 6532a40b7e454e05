"""An adapter's memory, and the order of all work on it.

A wait for the GPU takes as long as copying many pages. So a small read fetches its whole page, along with those that
were said to be wanted, and pages are kept until the GPU may have changed them.
"""

from __future__ import annotations

import collections
import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import OutOfMemoryError
from tiercel.extras import require
from tiercel.locking import cached_property
from tiercel.targets.gpu.memory import Gpu
from tiercel.targets.webgpu.adapters import open_device
from tiercel.targets.webgpu.batch import MOST_STASHED, PIECE, Batch, Wanted, host_bytes
from tiercel.targets.webgpu.heap import PAGE, Heap, split

_FEW_PAGES = 4 * PAGE
_MOST_PAGES = 256
_LARGEST_OFFSET = 2**31  # Shaders compute addresses in 32 bits, with signed strides.


def _pages(address: int, size: int) -> range:
    return range(address - address % PAGE, address + size, PAGE)


def _pieces(size: int) -> Iterator[tuple[int, int]]:
    return ((start, min(PIECE, size - start)) for start in range(0, size, PIECE))


@functools.cache
def gpu_of(adapter: Any) -> WebGpu:
    return WebGpu(adapter)


class WebGpu(Gpu):
    def __init__(self, adapter: Any) -> None:
        self.adapter, self.name, self.device = adapter, adapter.summary, open_device(adapter)
        limits = self.device.limits
        largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], _LARGEST_OFFSET)
        self.largest_allocation: int = largest // PAGE * PAGE
        self.heap, self.batch = Heap(self._create, self.largest_allocation), Batch(self.device)
        self._kept: dict[int, NDArray[np.uint8]] = {}
        self._expected: set[int] = set()
        self._dropped: collections.deque[tuple[int, int]] = collections.deque()
        self._lock, self._depth, self._process = threading.RLock(), 0, os.getpid()

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        try:
            if self._dropped and self._depth == 1:
                self._free_dropped()
        finally:
            self._depth -= 1
            self._lock.release()

    def dispatch(self, pipeline: Any, group: Any, inputs: bytes, blocks: int) -> None:
        self._kept.clear()
        self.batch.dispatch(pipeline, group, inputs, blocks)

    # Allocation.

    def _create(self, size: int) -> Any:
        try:
            return self.device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST")
        except require("wgpu", "gpu").GPUError:
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes on {self.name}: use a smaller shape or a sparse field"
            ) from None

    def reserve(self, owner: object, size: int, *, zeroed: bool) -> int:
        if size > self.largest_allocation:
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes on {self.name}, whose limit max-storage-buffer-binding-size allows "
                f"{self.largest_allocation:,} in one field tree or array: use several smaller ones"
            )
        self._free_dropped()
        address, size = self.heap.take(size)
        weakref.finalize(owner, self._drop, address, size).atexit = False
        if zeroed:
            self.fill(address, size, b"\0")
        return address

    def _drop(self, address: int, size: int) -> None:
        """The collector may call this in the midst of anything. Whoever leaves the GPU next does the work."""
        self._dropped.append((address, size))
        if os.getpid() == self._process and self._lock.acquire(blocking=False):
            try:
                with self:
                    pass
            finally:
                self._lock.release()

    def _free_dropped(self) -> None:
        while self._dropped:
            for buffer in self.heap.give_back(*self._dropped.popleft()):
                self.batch.submit()
                buffer.destroy()  # Bind groups would keep it alive.

    # Transfers.

    def expect_download(self, address: int, size: int) -> None:
        if size <= _FEW_PAGES:
            if len(self._expected) > _MOST_PAGES:
                self._expected.clear()
            self._expected.update(_pages(address, size))

    def _fetch(self, *wanted: Wanted) -> None:
        """Fetches the expected pages too."""
        expected = [page for page in self._expected if page not in self._kept and split(page)[0] in self.heap.chunks]
        pages = {page: np.empty(PAGE, np.uint8) for page in expected}
        self.batch.read([*wanted, *(Wanted(*self.heap.locate(x), PAGE, y.ctypes.data) for x, y in pages.items())])
        self._expected.clear()
        self._kept |= pages

    def download(self, host_address: int, address: int, size: int) -> None:
        if size > _FEW_PAGES:
            for start, length in _pieces(size):
                self._fetch(Wanted(*self.heap.locate(address + start), length, host_address + start))
            return
        if any(page not in self._kept for page in _pages(address, size)):
            if len(self._kept) > _MOST_PAGES:
                self._kept.clear()
            self._expected.update(_pages(address, size))
            self._fetch()
        for kept, start, length in self._kept_parts(address, size):
            ctypes.memmove(host_address + start, kept, length)

    def _kept_parts(self, address: int, size: int) -> Iterator[tuple[int, int, int]]:
        """For each: where it lies on the host, where it starts within the range, and its length."""
        for page in _pages(address, size):
            if page in self._kept:
                low, high = max(page, address), min(page + PAGE, address + size)
                yield self._kept[page].ctypes.data + low - page, low - address, high - low

    def upload(self, address: int, host_address: int, size: int) -> None:
        # WebGPU copies only whole words, so a word at either end is read first.
        head = min(-address % 4, size)
        tail = (size - head) % 4
        for start, length in ((0, head), (size - tail, tail)):
            if length:
                word, lead = np.empty(4, np.uint8), (address + start) % 4
                self.download(word.ctypes.data, address + start - lead, 4)
                ctypes.memmove(word.ctypes.data + lead, host_address + start, length)
                self.upload(address + start - lead, word.ctypes.data, 4)
        address, host_address, size = address + head, host_address + head, size - head - tail
        if size:
            self.batch.write(*self.heap.locate(address), host_bytes(host_address, size))
            for kept, start, length in self._kept_parts(address, size) if self._kept else ():
                ctypes.memmove(kept, host_address + start, length)

    def fill(self, address: int, count: int, pattern: bytes) -> None:
        size = count * len(pattern)
        if (address | size) % 4:
            self.fill_from_host(address, count, pattern)
        elif not any(pattern):
            self._kept.clear()
            self.batch.encoder.clear_buffer(*self.heap.locate(address), size)
        else:
            done = min(size, MOST_STASHED)
            self.fill_from_host(address, done // len(pattern), pattern)
            while done < size:
                self.copy(address + done, address, min(done, size - done))
                done *= 2

    @cached_property
    def _between(self) -> Any:
        return self._create(PIECE)

    def copy(self, address: int, source_address: int, size: int) -> None:
        if (address | source_address | size) % 4:
            room = np.empty(size, np.uint8)
            self.download(room.ctypes.data, source_address, size)
            self.upload(address, room.ctypes.data, size)
            return
        self._kept.clear()
        (target, offset), (source, source_offset) = map(self.heap.locate, (address, source_address))
        copy = self.batch.encoder.copy_buffer_to_buffer
        if source is not target:
            copy(source, source_offset, target, offset, size)
            return
        for start, length in _pieces(size):  # WebGPU makes no copy within one buffer.
            copy(source, source_offset + start, self._between, 0, length)
            copy(self._between, 0, target, offset + start, length)
