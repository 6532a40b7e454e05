"""How each target puts its code into a module."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from tiercel.aot.format import Form, Library, Step, System, Target
from tiercel.aot.linking import link
from tiercel.config import HOST, Arch
from tiercel.errors import TaichiRuntimeError
from tiercel.ir import DataType, Kernel
from tiercel.ir.text import parse, show
from tiercel.passes.split_tasks import Repeat
from tiercel.targets.cpu import abi, pool
from tiercel.targets.cpu.compiler import compile_kernel
from tiercel.targets.cpu.machine import host_machine, object_code, portable_machines
from tiercel.targets.cpu.native import NativeFunction, native_module
from tiercel.targets.device import DeviceOptions
from tiercel.targets.gpu.plan import Plan, Task

SYSTEMS = {"linux": System.LINUX, "darwin": System.MACOS}
_PROCESSORS = {Arch.x64: "x86_64", Arch.arm64: "aarch64"}


class Backend(ABC):
    target: Target
    system = System.ANY

    def sent_as(self, type: DataType) -> DataType:
        """The type in which a print or a check sends a number."""
        return type

    @abstractmethod
    def compile(self, kernel: Kernel, form: Form, options: DeviceOptions) -> None:
        """Fills in the form's code."""

    def libraries(self, forms: Sequence[Form]) -> list[Library]:
        return []


def backend_for(arch: Arch, lowest_level: int) -> Backend:
    if arch is Arch.cuda:
        return _Cuda()
    if arch not in _PROCESSORS:
        raise TaichiRuntimeError(f"a module cannot hold code for ti.{arch.name}: use ti.aot.Module(ti.cpu), or ti.cuda")
    return _Cpu(arch, lowest_level)


class _Cpu(Backend):
    def __init__(self, arch: Arch, lowest_level: int) -> None:
        if arch is HOST and sys.platform not in SYSTEMS:
            raise TaichiRuntimeError("CPU modules can be made for Linux and macOS only")
        self._foreign_triple = "" if arch is HOST else f"{_PROCESSORS[arch]}-linux-gnu"
        self.target, self.system = Target[arch.name.upper()], SYSTEMS[sys.platform if arch is HOST else "linux"]
        machines = portable_machines(self._foreign_triple or host_machine().triple)
        self._machines = {level: x for level, x in machines.items() if level >= lowest_level or not x.is_x86}
        self._objects: dict[str, dict[int, bytes]] = {}

    def sent_as(self, type: DataType) -> DataType:
        return abi.carrier(type)

    def compile(self, kernel: Kernel, form: Form, options: DeviceOptions) -> None:
        form.code, text = f"tiercel_kernel_{len(self._objects)}", show(kernel)
        objects = self._objects[form.code] = {}
        for level, machine in self._machines.items():
            compiled = compile_kernel(parse(text) if objects else kernel, machine, options, form.code)
            objects[level] = compiled.code
            form.stack_bytes = max(form.stack_bytes, compiled.stack_bytes)
            form.workspace_bytes = max(form.workspace_bytes, compiled.workspace_bytes)

    def libraries(self, forms: Sequence[Form]) -> list[Library]:
        ends: list[NativeFunction] = [pool.tiercel_open, pool.tiercel_close]
        libraries = []
        for level, machine in self._machines.items():
            text = native_module(machine, [*pool.POOL, *ends], [x.__name__ for x in ends], holds_shared=True)
            objects = [object_code(machine, text), *(self._objects[form.code][level] for form in forms)]
            libraries.append(Library(level, link(objects, self._foreign_triple)))
        return libraries


class _Cuda(Backend):
    target = Target.CUDA

    def compile(self, kernel: Kernel, form: Form, options: DeviceOptions) -> None:
        from tiercel.targets.cuda import compiler

        plan = compiler.compile_kernel(kernel, options)
        (form.code,), form.stack_bytes = plan.code, plan.recursion_margin
        form.workspace_bytes, form.failure_offset = plan.frame_size, plan.failure_offset
        form.steps = [
            Step(**vars(x))
            if isinstance(x, Repeat)
            else Step(knows_extents=x.extents is not None, **vars(replace(x, extents=x.extents or [])))
            for x in plan.steps
        ]


def plan_of(form: Form) -> Plan:
    steps = [
        Task(
            x.name,
            x.block_size,
            x.gathers,
            x.cooperates,
            x.extents if x.knows_extents else None,
            x.slots,
            x.shared_bytes,
        )
        if x.name
        else Repeat(x.flag, x.count)
        for x in form.steps
    ]
    return Plan(steps, form.failure_offset, form.workspace_bytes, [form.code], form.stack_bytes)
