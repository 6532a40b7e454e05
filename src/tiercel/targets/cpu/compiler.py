"""From a kernel's IR to an object file."""

from __future__ import annotations

import struct
from typing import NamedTuple

from tiercel.ir import Kernel
from tiercel.ir.text import show
from tiercel.passes.interleave_gathers import workspace_size
from tiercel.passes.pipeline import cpu_passes, run_passes
from tiercel.targets.cpu import stack
from tiercel.targets.cpu.codegen import generate
from tiercel.targets.cpu.explain import explain
from tiercel.targets.cpu.machine import Machine, assembly, object_code
from tiercel.targets.device import DeviceOptions
from tiercel.targets.llvm.disk_cache import DiskCache

_NUMBERS = struct.Struct("=3q")


class Compiled(NamedTuple):
    quick_bytes: int
    """See `CpuModule`."""
    stack_bytes: int
    workspace_bytes: int
    code: bytes


def compile_kernel(kernel: Kernel, machine: Machine, options: DeviceOptions, exported_as: str = "") -> Compiled:
    """See `generate` for `exported_as`."""

    def translate() -> bytes:
        show_stage = options.end_stage
        show_stage("frontend", lambda: show(kernel))
        passes = cpu_passes(options.vector_width or machine.lanes, always=bool(options.vector_width))
        run_passes(kernel, passes, check=options.verify, show_stage=show_stage)
        stack_bytes, module = stack.bytes_needed(kernel), generate(kernel, machine, exported_as)
        text = module.text()
        show_stage("explain", lambda: explain(kernel, module.notes))
        show_stage("llvm", lambda: text)
        show_stage("assembly", lambda: assembly(machine, text))
        numbers = _NUMBERS.pack(module.quick_bytes, stack_bytes, workspace_size(kernel))
        return numbers + object_code(machine, text, check=options.verify)

    cache = DiskCache.at(None if options.show_stage else options.cache_folder, options.cache_bytes)
    packed = cache.get(lambda: f"{machine} {options.vector_width} {exported_as}\n{show(kernel)}", translate)
    return Compiled._make([*_NUMBERS.unpack_from(packed), packed[_NUMBERS.size :]])
