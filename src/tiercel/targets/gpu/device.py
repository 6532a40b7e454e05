"""Compiles kernels for a GPU, and keeps track of those that are under way."""

from __future__ import annotations

import atexit
import itertools
import os
import weakref
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import cast

import numpy as np

from tiercel.ir import Kernel
from tiercel.ir.text import show
from tiercel.layout.remote import RemoteArray, RemoteMemory
from tiercel.locking import cached_property
from tiercel.targets.device import Device, DeviceOptions, Executable, Storage
from tiercel.targets.gpu.executable import GpuExecutable
from tiercel.targets.gpu.memory import Block, Gpu, GpuMemory
from tiercel.targets.gpu.plan import LOG_WORDS, SLOT, Plan
from tiercel.targets.gpu.reports import read_words
from tiercel.targets.gpu.staging import Stage
from tiercel.targets.interface import Interface
from tiercel.targets.llvm.disk_cache import DiskCache

_MOST_UNFINISHED = 256  # Different kernels. Each is kept alive, to put its failure into words.


class GpuDevice(Device):
    executable_type: type[GpuExecutable]

    def __init__(self, options: DeviceOptions, gpu: Gpu, traits: str) -> None:
        """`traits` says all that a plan depends on, apart from the kernel and the options."""
        super().__init__(options)
        self.gpu, self._traits = gpu, traits
        self.cache = DiskCache.at(options.cache_folder, options.cache_bytes)
        self.stage = Stage(gpu)
        self.status = Block(gpu, SLOT)
        self.numbers = itertools.count(1)
        self.unfinished: dict[int, GpuExecutable] = {}
        """What was launched since the last synchronisation, by its number."""
        _devices.add(self)

    @abstractmethod
    def plan(self, kernel: Kernel) -> Plan: ...

    def using(self, memories: Sequence[RemoteMemory]) -> AbstractContextManager[None]:
        """Enters the GPU for work on these memories."""
        return self.gpu

    @cached_property
    def log(self) -> Block:
        return Block(self.gpu, SLOT * LOG_WORDS)

    def compile(self, kernel: Kernel) -> Executable:
        if len(self.unfinished) > _MOST_UNFINISHED:
            self.synchronize()
        executable = self.executable_type(self, Interface.of(kernel))

        def describe() -> str:
            return f"{self._traits} {self.options.block_size} {kernel.name}\n{show(kernel)}"

        def translate() -> bytes:
            return self.plan(kernel).to_bytes()

        executable.load(
            Plan.from_bytes(translate() if self.options.show_stage else self.cache.get(describe, translate))
        )
        return executable

    def allocate(self, size: int) -> Storage:
        block = Block(self.gpu, size)
        return cast(Storage, RemoteArray(GpuMemory(self, block), block.address, np.dtype(np.uint8), [size]))

    def failed_number(self) -> int:
        return read_words(self.status, 0, 1)[0]

    def synchronize(self) -> None:
        """Also raises the error of the first launch that failed. Those that followed it did not run."""
        with self.gpu:
            number = self.failed_number()
            launched, self.unfinished = self.unfinished, {}
            if number:
                self.gpu.fill(self.status.address, SLOT, b"\0")
                raise launched[number].failure()


_devices: weakref.WeakSet[GpuDevice] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_devices.clear)  # A forked child cannot reach the GPU.


@atexit.register
def _tell_last_failures() -> None:
    for device in list(_devices):
        if device.unfinished:
            device.synchronize()
