"""From a kernel's IR to its plan, with WGSL for each task."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import partial

from tiercel.errors import TaichiCompilationError
from tiercel.ir import Kernel, ops
from tiercel.ir.types import f32
from tiercel.passes.expand_ops import expand_ops
from tiercel.passes.inline_calls import inline_calls
from tiercel.passes.remove_dead_code import remove_dead_code
from tiercel.passes.spread_threads import Machine
from tiercel.targets.device import DeviceOptions
from tiercel.targets.gpu.lowering import Lowering
from tiercel.targets.gpu.plan import Plan, Task
from tiercel.targets.webgpu.adapters import FLOAT_ATOMICS
from tiercel.targets.webgpu.arithmetic import lower_arithmetic
from tiercel.targets.webgpu.guards import guard_effects
from tiercel.targets.webgpu.wgsl import Shader
from tiercel.targets.webgpu.words import lower_memory

_QUICK = frozenset((op, f32) for op in (ops.EXP, ops.LOG, ops.SIN, ops.COS))


def compile_kernel(kernel: Kernel, options: DeviceOptions, machine: Machine, features: Set[str]) -> Plan:
    passes: list[Callable[[Kernel], None]] = [
        partial(expand_ops, native=_QUICK if kernel.fast_math else ()),
        _inline_everything,
    ]
    lowering, texts = Lowering(kernel, options, machine, passes), []

    def generate(code: Kernel, task: Task) -> None:
        slots = guard_effects(code, lowering)
        lower_memory(code, slots, has_float_atomics=FLOAT_ATOMICS in features)
        lower_arithmetic(code)
        remove_dead_code(code)
        shader = Shader(code, slots, task.block_size, features, machine.name)
        task.slots, task.shared_bytes = sorted(shader.used_slots), shader.shared_bytes
        texts.append(shader.text)
        lowering.show_stage("assembly", lambda: shader.text)

    return Plan(lowering.steps(generate), lowering.failure_offset, lowering.frame_size, texts)


def _inline_everything(kernel: Kernel) -> None:
    """Drivers do so in any case."""
    inline_calls(kernel, everything=True)
    if kernel.functions:
        raise TaichiCompilationError(
            f"a ti.real_func in kernel `{kernel.name}` calls itself, which WebGPU cannot do: write it as a loop, "
            "or use ti.cpu or ti.cuda"
        )
