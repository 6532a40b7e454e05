"""An NVIDIA GPU as a device."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

from tiercel.ir import Kernel
from tiercel.layout.remote import RemoteMemory
from tiercel.targets.cuda import driver, foreign
from tiercel.targets.cuda.compiler import compile_kernel
from tiercel.targets.cuda.executable import CudaExecutable
from tiercel.targets.device import DeviceOptions, Request, Storage
from tiercel.targets.gpu.device import GpuDevice
from tiercel.targets.gpu.plan import Plan


class CudaDevice(GpuDevice):
    gpu: driver.Context
    executable_type = CudaExecutable

    def __init__(self, options: DeviceOptions | None = None) -> None:
        options = options or DeviceOptions()
        super().__init__(options, driver.context(options.index), "cuda")

    @staticmethod
    def obstacle(request: Request) -> str | None:
        try:
            driver.context(request.index)
        except (driver.DriverError, MemoryError) as error:
            return str(error)
        return None

    def plan(self, kernel: Kernel) -> Plan:
        return compile_kernel(kernel, self.options)

    def adopt(self, value: Any, name: str) -> Storage | None:
        return cast(Storage | None, foreign.adopt(self, value, name))

    def using(self, memories: Sequence[RemoteMemory]) -> AbstractContextManager[None]:
        streams = {memory.stream for memory in memories if isinstance(memory, foreign.StreamMemory)}
        return self.gpu.ordered_with(streams) if streams else self.gpu
