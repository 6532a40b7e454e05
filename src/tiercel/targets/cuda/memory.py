"""Memory on the GPU: Tiercel's own, and that of other libraries."""

from __future__ import annotations

import gc
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import OutOfMemoryError, TaichiRuntimeTypeError
from tiercel.layout.remote import RemoteArray, RemoteMemory
from tiercel.targets.cuda.driver import STREAM, Context

if TYPE_CHECKING:
    from tiercel.targets.cuda.device import CudaDevice

_GRAIN = 16  # An atomic on a byte touches the whole word around it.
_LEGACY_STREAM = 1
_FILLS = {1: "cuMemsetD8", 2: "cuMemsetD16", 4: "cuMemsetD32"}


class Block:
    """Bytes from the driver, which go back to it with this object."""

    def __init__(self, context: Context, size: int, *, zeroed: bool = True) -> None:
        self.context, self.size = context, size
        padded = (size // _GRAIN + 1) * _GRAIN
        with context:
            self.address = self._allocate(padded)
            context.release_with(self, "cuMemFree", self.address)
            if zeroed:
                context.call("cuMemsetD8", self.address, 0, padded)

    def _allocate(self, size: int) -> int:
        for is_last_try in (False, True):
            try:
                return int(self.context.call("cuMemAlloc", min(size, 2**62)))
            except OutOfMemoryError:
                if not is_last_try:
                    gc.collect()  # Dropped fields may be waiting in a cycle.
        raise OutOfMemoryError(
            f"cannot allocate {self.size:,} bytes on the GPU, where {self.context.call('cuMemGetInfo'):,} are free: "
            "use a smaller shape or a sparse field"
        )

    def read(self, offset: int, size: int) -> bytes:
        """Waits for the launches so far. The context must be entered."""
        target = np.empty(size, np.uint8)
        self.context.call("cuMemcpyDtoH", target.ctypes.data, self.address + offset, size)
        return target.tobytes()


class CudaMemory(RemoteMemory):
    def __init__(self, device: CudaDevice, owner: object, stream: int = STREAM) -> None:
        self.device, self.context = device, device.context
        self.owner = owner
        """What keeps the bytes allocated."""
        self.stream = stream
        """Where its library may have work on it under way."""

    def _transfer(self, name: str, *args: int) -> None:
        with self.context:
            self.device.synchronize()
            if self.stream != STREAM:
                self.context.order(self.stream, STREAM)
            self.context.call(name, *args)
            if self.stream != STREAM:
                self.context.order(STREAM, self.stream)

    def read(self, address: int, target: NDArray[np.uint8]) -> None:
        self._transfer("cuMemcpyDtoH", target.ctypes.data, address, target.size)

    def write(self, address: int, source: NDArray[np.uint8]) -> None:
        self._transfer("cuMemcpyHtoD", address, source.ctypes.data, source.size)

    def fill(self, address: int, count: int, pattern: bytes) -> None:
        if len(pattern) == 8 and pattern[:4] == pattern[4:]:
            count, pattern = 2 * count, pattern[:4]
        if len(pattern) in _FILLS:
            self._transfer(_FILLS[len(pattern)], address, int.from_bytes(pattern, "little"), count)
        else:
            super().fill(address, count, pattern)

    def copy(self, address: int, source: RemoteMemory, source_address: int, size: int) -> None:
        if isinstance(source, CudaMemory) and source.stream == STREAM and abs(address - source_address) >= size:
            self._transfer("cuMemcpyDtoD", address, source_address, size)
        else:
            super().copy(address, source, source_address, size)


def adopt(device: CudaDevice, value: Any, name: str) -> RemoteArray | None:
    """Another library's array as it lies, if it has the CUDA array interface."""
    described = getattr(value, "__cuda_array_interface__", None)
    if described is None:
        return None
    if described.get("mask") is not None:
        raise TaichiRuntimeTypeError(f"`{name}` has a mask, which kernels cannot heed: pass its data alone")
    stream, torch = described.get("stream"), sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):  # It leaves its stream out of the interface.
        stream = torch.cuda.current_stream(value.device).cuda_stream
    memory = CudaMemory(device, value, STREAM if stream in (None, _LEGACY_STREAM) else stream)
    (address, is_read_only), context = described["data"], device.context
    layout = np.dtype(described["typestr"]), described["shape"], described.get("strides")
    array = RemoteArray(memory, address, *layout, writeable=not is_read_only)
    if array.size:
        with context:
            attribute = context.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
            home = context.call("cuPointerGetAttribute", attribute, address)
        if home != context.index:
            raise TaichiRuntimeTypeError(
                f"`{name}` is on GPU {home}, but kernels run on GPU {context.index}: move it, "
                f"or call ti.init(arch=ti.cuda, device_index={home})"
            )
    return array
