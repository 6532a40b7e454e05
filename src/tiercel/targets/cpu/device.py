"""Compiles kernels for this processor and launches them."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tiercel.ir import Kernel
from tiercel.ir.types import i64
from tiercel.targets.cpu import abi, machine, stack, system
from tiercel.targets.cpu.codegen import ENTRY
from tiercel.targets.cpu.compiler import Compiled, compile_kernel
from tiercel.targets.cpu.loader import Library
from tiercel.targets.cpu.process import process
from tiercel.targets.device import (
    Device,
    DeviceOptions,
    Executable,
    Storage,
    recursive_calls,
    too_deep,
)
from tiercel.targets.interface import Interface
from tiercel.targets.llvm.disk_cache import DiskCache
from tiercel.targets.llvm.emitter import TOO_DEEP
from tiercel.targets.routes import Dispatcher

_DATA_POINTER = object.__basicsize__  # The first field of a NumPy array.
_workspaces: weakref.WeakValueDictionary[int, Storage] = weakref.WeakValueDictionary()


class CpuDevice(Device):
    def __init__(self, options: DeviceOptions | None = None) -> None:
        super().__init__(options or DeviceOptions())
        self.machine = machine.host_machine()
        self.threads = min(self.options.threads or system.usable_cores(), abi.MOST_THREADS)
        process().cache = DiskCache.at(self.options.cache_folder, self.options.cache_bytes)
        self.team = system.openmp_team(self.options.openmp) if self.options.openmp else None

    def compile(self, kernel: Kernel) -> Executable:
        executable = CpuExecutable(self, kernel)
        executable.load(compile_kernel(kernel, self.machine, self.options))
        return executable

    def capacity(self) -> int | None:
        return system.usable_memory()

    def dispatcher(self, fallback: Callable[..., Any]) -> Dispatcher:
        from tiercel.targets.cpu.dispatcher import NativeDispatcher

        return NativeDispatcher(fallback)


class CpuExecutable(Executable):
    def __init__(self, device: CpuDevice, kernel: Kernel) -> None:
        super().__init__(device)
        self.interface = interface = Interface.of(kernel)
        self._threads = device.threads
        self._team = ctypes.addressof(device.team) if device.team else 0
        self._recursive_calls = recursive_calls(kernel)
        self.arrays_overlap = kernel.arrays_overlap
        self.offsets, self.results_offset = abi.frame_offsets(kernel)
        self._inputs, self.results = abi.frame_layouts(interface)
        self._frame_type = ctypes.c_char * (self.results_offset + self.results.size)
        self._process = process()
        self._process.interfaces[id(self)] = interface

    def load(self, compiled: Compiled) -> None:
        self.quick_bytes, self.stack_bytes, size, code = compiled
        # Launches take turns, so kernels share a workspace. It is freed with the last of them.
        roomy = [space for length, space in _workspaces.items() if length >= size]
        self._workspace = roomy[0] if roomy else _workspaces.setdefault(size, self.device.allocate(size))
        seeds = (ctypes.addressof(owner.seed_cell) for owner in (self.device, self))
        self.header = (id(self), self._threads, 0, self._workspace.ctypes.data, *seeds, self._team)
        self._library = Library(code, self._process.imports, [ENTRY])
        self.entry_address: int = self._library[ENTRY]
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self.entry_address)

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        if 0 <= self.quick_bytes < i64.high and sum([array.nbytes for array in memories]) > self.quick_bytes:
            self._process.watch_interrupts()
        word_at = ctypes.c_uint64.from_address
        return self.launch_at(args, [word_at(id(array) + _DATA_POINTER).value for array in memories])

    def launch_at(self, args: Sequence[Any], addresses: Sequence[int]) -> Sequence[Any]:
        frame = self._frame_type()
        self._inputs.pack_into(frame, 0, *self.header, *args, *addresses)
        if self.quick_bytes < 0:
            self._process.watch_interrupts()
        self.run(ctypes.addressof(frame))
        return self.results.unpack_from(frame, self.results_offset)

    def run(self, frame: int) -> None:
        shared = self._process
        has_room = self.stack_bytes <= stack.ANY_THREAD_HAS or stack.has_room(self.stack_bytes)
        try:
            status = (shared.enter if has_room else shared.enter_on_a_large_stack)(self._entry, frame)
        finally:
            failure = shared.failures.pop(frame, None)
        if status or failure:
            self.fail(status, failure)

    def fail(self, status: int, failure: BaseException | None) -> NoReturn:
        raise failure or (
            too_deep(self.interface.name, self._recursive_calls) if status == TOO_DEEP else KeyboardInterrupt()
        )
