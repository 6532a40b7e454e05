"""Compiles kernels for this processor and launches them."""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tiercel.ir import DataType, Kernel, ops
from tiercel.ir.text import show
from tiercel.ir.types import i64
from tiercel.passes.interleave_gathers import workspace_size
from tiercel.passes.pipeline import cpu_passes, run_passes
from tiercel.targets.cpu import abi, machine, stack, system
from tiercel.targets.cpu.codegen import ENTRY, generate
from tiercel.targets.cpu.explain import explain
from tiercel.targets.cpu.loader import Library
from tiercel.targets.cpu.process import process
from tiercel.targets.device import (
    Device,
    DeviceOptions,
    Executable,
    Storage,
    failure_at,
    print_site,
    recursive_calls,
    too_deep,
)
from tiercel.targets.llvm.disk_cache import DiskCache
from tiercel.targets.llvm.emitter import TOO_DEEP
from tiercel.targets.routes import Dispatcher

_DATA_POINTER = object.__basicsize__  # The first field of a NumPy array.
_HEAD = struct.Struct("=3q")  # `CpuModule.quick_bytes`, then the bytes of stack and of workspace that a kernel needs.
_workspaces: weakref.WeakValueDictionary[int, Storage] = weakref.WeakValueDictionary()


class CpuDevice(Device):
    def __init__(self, options: DeviceOptions | None = None) -> None:
        super().__init__(options or DeviceOptions())
        self.machine = machine.host_machine()
        self.threads = min(self.options.threads or system.usable_cores(), abi.MOST_THREADS)
        self.cache = process().cache = DiskCache(self.options.cache_folder, self.options.cache_bytes)
        self.team = system.openmp_team(self.options.openmp) if self.options.openmp else None

    def compile(self, kernel: Kernel) -> Executable:
        executable, watched = CpuExecutable(self, kernel), self.options.show_stage is not None
        settings = f"{self.machine} {self.options.vector_width}\n"
        code = (
            self._translate(kernel)
            if watched
            else self.cache.get(lambda: settings + show(kernel), lambda: self._translate(kernel))
        )
        executable.load(code)
        return executable

    def _translate(self, kernel: Kernel) -> bytes:
        """A `_HEAD`, then the object file."""
        options, show_stage = self.options, self.options.end_stage
        show_stage("frontend", lambda: show(kernel))
        passes = cpu_passes(options.vector_width or self.machine.lanes, always=bool(options.vector_width))
        run_passes(kernel, passes, check=options.verify, show_stage=show_stage)
        stack_bytes, module = stack.bytes_needed(kernel), generate(kernel, self.machine)
        text = module.text()
        show_stage("explain", lambda: explain(kernel, module.notes))
        show_stage("llvm", lambda: text)
        show_stage("assembly", lambda: machine.assembly(self.machine, text))
        head = _HEAD.pack(module.quick_bytes, stack_bytes, workspace_size(kernel))
        return head + machine.object_code(self.machine, text, check=options.verify)

    def capacity(self) -> int | None:
        return system.usable_memory()

    def dispatcher(self, fallback: Callable[..., Any]) -> Dispatcher:
        from tiercel.targets.cpu.dispatcher import NativeDispatcher

        return NativeDispatcher(fallback)


def _codes(types: Sequence[DataType]) -> str:
    return "".join(abi.carrier(type).code for type in types)


class CpuExecutable(Executable):
    def __init__(self, device: CpuDevice, kernel: Kernel) -> None:
        super().__init__(device)
        self.name = kernel.name
        self._threads = device.threads
        self._team = ctypes.addressof(device.team) if device.team else 0
        self.sites, self._recursive_calls = kernel.sites, recursive_calls(kernel)
        self.arrays_overlap = kernel.arrays_overlap
        self.offsets, self.results_offset = abi.frame_offsets(kernel)
        self.results = struct.Struct("=" + _codes([value.type for value in kernel.body.yields]))
        self._details = {
            inst.attr: [arg.type for arg in inst.args[inst.op is ops.CHECK :]]
            for inst in kernel.walk()
            if inst.op is ops.CHECK or inst.op is ops.PRINT
        }
        self._prints = {inst.attr for inst in kernel.walk() if inst.op is ops.PRINT}
        self._inputs = struct.Struct(
            f"={abi.Frame.ARGS // abi.SLOT}Q{_codes([x.type for x in kernel.args])}{len(kernel.memories)}Q"
        )
        self._frame_type = ctypes.c_char * (self.results_offset + self.results.size)
        self._process = process()
        self._process.listeners[id(self)] = self

    def load(self, code: bytes) -> None:
        self.quick_bytes, self.stack_bytes, size = _HEAD.unpack_from(code)
        # Launches take turns, so kernels share a workspace. It is freed with the last of them.
        roomy = [space for length, space in _workspaces.items() if length >= size]
        self._workspace = roomy[0] if roomy else _workspaces.setdefault(size, self.device.allocate(size))
        seeds = (ctypes.addressof(owner.seed_cell) for owner in (self.device, self))
        self.header = (id(self), self._threads, *seeds, 0, self._workspace.ctypes.data, self._team)
        self._library = Library(code[_HEAD.size :], self._process.imports, [ENTRY])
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
        raise failure or (too_deep(self.name, self._recursive_calls) if status == TOO_DEEP else KeyboardInterrupt())

    def hear(self, site: int, details: int) -> BaseException | None:
        layout = struct.Struct("=" + _codes(self._details[site]))
        numbers = layout.unpack(ctypes.string_at(details, layout.size))
        if site in self._prints:
            print_site(self.sites[site], numbers)
            return None
        return failure_at(self.sites[site], numbers)
