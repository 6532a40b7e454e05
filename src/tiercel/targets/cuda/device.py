"""Compiles kernels for an NVIDIA GPU, and keeps track of those that are under way."""

from __future__ import annotations

import atexit
import contextlib
import weakref
from functools import cached_property
from typing import Any, cast

import numpy as np

from tiercel.ir import Kernel
from tiercel.ir.text import show
from tiercel.layout.remote import RemoteArray
from tiercel.targets.cuda import driver, memory
from tiercel.targets.cuda.compiler import compile_kernel
from tiercel.targets.cuda.executable import CudaExecutable
from tiercel.targets.cuda.memory import Block, CudaMemory
from tiercel.targets.cuda.plan import LOG_WORDS, SLOT, Plan
from tiercel.targets.cuda.reports import read_words
from tiercel.targets.cuda.staging import Stage
from tiercel.targets.device import Device, DeviceOptions, Executable, Storage
from tiercel.targets.llvm.disk_cache import DiskCache

_USUAL_STACK = 8192  # The driver sets this much aside for every thread that the GPU can hold.
_MOST_UNFINISHED = 256  # Different kernels. Each is kept alive, to put its failure into words.


class CudaDevice(Device):
    def __init__(self, options: DeviceOptions | None = None) -> None:
        super().__init__(options or DeviceOptions())
        self.context = driver.context(self.options.index)
        self.cache = DiskCache(self.options.cache_folder, self.options.cache_bytes)
        self.stage = Stage(self.context)
        self.status = Block(self.context, SLOT)
        self.unfinished: dict[int, CudaExecutable] = {}
        """What was launched since the last synchronisation, by the address of its frame."""
        _devices.add(self)

    @staticmethod
    def obstacle(index: int) -> str | None:
        try:
            driver.context(index)
        except (driver.DriverError, MemoryError) as error:
            return str(error)
        return None

    @cached_property
    def log(self) -> Block:
        return Block(self.context, SLOT * LOG_WORDS)

    def compile(self, kernel: Kernel) -> Executable:
        if len(self.unfinished) > _MOST_UNFINISHED:
            self.synchronize()
        executable = CudaExecutable(self, kernel)

        def translate() -> bytes:
            return compile_kernel(kernel, self.options).to_bytes()

        watched = self.options.show_stage is not None
        code = (
            translate()
            if watched
            else self.cache.get(lambda: f"cuda {self.options.block_size} {kernel.name}\n{show(kernel)}", translate)
        )
        executable.load(Plan.from_bytes(code))
        return executable

    def allocate(self, size: int) -> Storage:
        block = Block(self.context, size)
        return cast(Storage, RemoteArray(CudaMemory(self, block), block.address, np.dtype(np.uint8), [size]))

    def adopt(self, value: Any, name: str) -> Storage | None:
        return cast(Storage | None, memory.adopt(self, value, name))

    def reserve_stack(self, margin: int) -> int:
        """Makes room for recursion, and gives the bytes that it may take. The context must be entered."""
        allowed = self.options.stack_bytes or _USUAL_STACK
        limit = self.context.api.CUlimit.CU_LIMIT_STACK_SIZE
        if self.context.call("cuCtxGetLimit", limit) < allowed + margin:
            self.context.call("cuCtxSetLimit", limit, allowed + margin)
        return allowed

    def failed_frame(self) -> int:
        return read_words(self.status, 0, 1)[0]

    def synchronize(self) -> None:
        """Also raises the error of the first launch that failed. Those that followed it did not run."""
        with self.context:
            if not self.unfinished:
                return
            launched, self.unfinished = self.unfinished, {}
            if frame := self.failed_frame():
                self.context.call("cuMemsetD8", self.status.address, 0, SLOT)
                raise launched[frame].failure()


_devices: weakref.WeakSet[CudaDevice] = weakref.WeakSet()


@atexit.register
def _tell_last_failures() -> None:
    for device in list(_devices):
        with contextlib.suppress(driver.DriverError):  # A forked child cannot reach the GPU.
            device.synchronize()
