"""Arrays that other libraries keep on the GPU."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from tiercel.errors import TaichiRuntimeTypeError
from tiercel.layout.remote import RemoteArray
from tiercel.targets.cuda.driver import STREAM
from tiercel.targets.gpu.memory import GpuMemory

if TYPE_CHECKING:
    from tiercel.targets.cuda.device import CudaDevice

_LEGACY_STREAM = 1


class StreamMemory(GpuMemory):
    """Its library may have work on it under way in a stream of its own."""

    def __init__(self, device: CudaDevice, owner: object, stream: int) -> None:
        super().__init__(device, owner)
        self.stream = stream


def memory_on(device: CudaDevice, owner: object, stream: int) -> GpuMemory:
    return GpuMemory(device, owner) if stream in (STREAM, _LEGACY_STREAM) else StreamMemory(device, owner, stream)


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
    memory = memory_on(device, value, stream or STREAM)
    (address, is_read_only), context = described["data"], device.gpu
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
