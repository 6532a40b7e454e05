"""The CUDA driver, through NVIDIA's `cuda-bindings`.

All work goes to the legacy default stream of a GPU's primary context, which is where torch and CuPy put theirs
unless told otherwise.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
import weakref
from collections.abc import Collection, Iterator
from typing import Any

from tiercel.errors import OutOfMemoryError, TaichiRuntimeError
from tiercel.locking import cached_property
from tiercel.targets.cuda.ptx import OLDEST_GPU
from tiercel.targets.gpu.memory import Gpu

STREAM = 0
_GRAIN = 16  # An atomic on a byte touches the whole word around it.
_FILLS = {1: "cuMemsetD8", 2: "cuMemsetD16", 4: "cuMemsetD32"}
_OLDEST_DRIVER = 12000


class DriverError(TaichiRuntimeError):
    """The driver is missing, or refuses a call."""


def load_bindings() -> Any:
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise DriverError("it takes `pip install 'tiercel[cuda]'`") from None


def _checked(name: str, status: Any, *results: Any) -> Any:
    if not status:
        return results[0] if results else None
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        raise OutOfMemoryError(f"the GPU has no memory left for {name}: free some, or use smaller fields")
    raise DriverError(f"the CUDA driver's {name} gave {status.name}")


@functools.cache
def context(index: int) -> Context:
    """It is kept to the end of the process, since opening one takes a good part of a second."""
    return Context(index)


class Context(Gpu):
    def __init__(self, index: int) -> None:
        self.api = load_bindings()
        self.index = index
        self._lock = threading.RLock()
        self._start_driver()
        if not 0 <= index < (count := self.call("cuDeviceGetCount")):
            raise DriverError(f"there is no GPU number {index}: the driver lists {count}")
        self._device = self.call("cuDeviceGet", index)
        self.capability = self._attribute("COMPUTE_CAPABILITY_MAJOR"), self._attribute("COMPUTE_CAPABILITY_MINOR")
        if self.capability < OLDEST_GPU:
            found, needed = ("{}.{}".format(*version) for version in (self.capability, OLDEST_GPU))
            raise DriverError(f"GPU {index} has compute capability {found}, and {needed} is needed")
        self.processors = self._attribute("MULTIPROCESSOR_COUNT")
        self.most_shared_bytes = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self._handle = self.call("cuDevicePrimaryCtxRetain", self._device)

    def _start_driver(self) -> None:
        try:
            version = self.api.cuDriverGetVersion()[1]
        except RuntimeError:  # What the bindings raise if the library is missing, or lacks their way in.
            raise DriverError("no NVIDIA driver for CUDA 12 or later is installed") from None
        if version < _OLDEST_DRIVER:
            raise DriverError(f"the NVIDIA driver is for CUDA {version // 1000}, and 12 or later is needed: update it")
        self.call("cuInit", 0)

    def _attribute(self, name: str) -> int:
        attribute = getattr(self.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.call("cuDeviceGetAttribute", attribute, self._device))

    def call(self, name: str, *args: Any) -> Any:
        """Gives the function's first result, if any."""
        return _checked(name, *getattr(self.api, name)(*args))

    def __enter__(self) -> None:
        # Pushing leaves the GPU that other libraries chose for this thread as it was.
        self.call("cuCtxPushCurrent", self._handle)
        try:
            self._lock.acquire()
        except BaseException:
            self.api.cuCtxPopCurrent()
            raise

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        self.api.cuCtxPopCurrent()

    def release_with(self, owner: object, name: str, handle: Any) -> None:
        """Calls the driver's function `name` on `handle` once `owner` is gone, and no launch can still be using it."""
        weakref.finalize(owner, self._release, name, handle).atexit = False

    def _release(self, name: str, handle: Any) -> None:
        # This can run anywhere, so it takes no lock. After a fork or a fatal fault there is nothing to release.
        with contextlib.suppress(TaichiRuntimeError):
            self.call("cuCtxPushCurrent", self._handle)
            self.api.cuStreamSynchronize(STREAM)
            getattr(self.api, name)(handle)
            self.api.cuCtxPopCurrent()

    def reserve(self, owner: object, size: int, *, zeroed: bool) -> int:
        padded = (size // _GRAIN + 1) * _GRAIN
        try:
            address = int(self.call("cuMemAlloc", min(padded, 2**62)))
        except OutOfMemoryError:
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes on the GPU, where {self.call('cuMemGetInfo'):,} are free: "
                "use a smaller shape or a sparse field"
            ) from None
        self.release_with(owner, "cuMemFree", address)
        if zeroed:
            self.fill(address, padded, b"\0")
        return address

    def upload(self, address: int, host_address: int, size: int) -> None:
        self.call("cuMemcpyHtoD", address, host_address, size)

    def download(self, host_address: int, address: int, size: int) -> None:
        self.call("cuMemcpyDtoH", host_address, address, size)

    def fill(self, address: int, count: int, pattern: bytes) -> None:
        if len(pattern) == 8 and pattern[:4] == pattern[4:]:
            count, pattern = 2 * count, pattern[:4]
        if len(pattern) in _FILLS:
            self.call(_FILLS[len(pattern)], address, int.from_bytes(pattern, "little"), count)
        else:
            self.fill_from_host(address, count, pattern)

    def copy(self, address: int, source_address: int, size: int) -> None:
        self.call("cuMemcpyDtoD", address, source_address, size)

    @contextlib.contextmanager
    def ordered_with(self, streams: Collection[int]) -> Iterator[None]:
        """Enters the GPU, for work that follows what these streams hold now and precedes what they get later."""
        with self:
            for stream in streams:
                self._order(stream, STREAM)
            try:
                yield
            finally:
                for stream in streams:
                    self._order(STREAM, stream)

    def _order(self, first: int, then: int) -> None:
        """Makes later work on the stream `then` wait for the work that is on `first` now."""
        self.call("cuEventRecord", self._event, first)
        self.call("cuStreamWaitEvent", then, self._event, 0)

    @cached_property
    def _event(self) -> Any:
        return self.call("cuEventCreate", int(self.api.CUevent_flags.CU_EVENT_DISABLE_TIMING))
