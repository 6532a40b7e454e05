"""From a kernel's IR to its plan, with PTX for each task."""

from __future__ import annotations

from tiercel.ir import Function, Kernel, Value, ops
from tiercel.passes.expand_ops import expand_ops
from tiercel.passes.spread_threads import Machine
from tiercel.targets.cuda import ptx
from tiercel.targets.cuda.codegen import CudaModule
from tiercel.targets.device import DeviceOptions
from tiercel.targets.gpu.lowering import Lowering
from tiercel.targets.gpu.plan import Plan
from tiercel.targets.llvm.emitter import local_size

LARGEST_BLOCK = 1024
_CALL_OVERHEAD = 1280  # Stack bytes in which a function could save every register.


def compile_kernel(kernel: Kernel, options: DeviceOptions) -> Plan:
    machine = Machine("an NVIDIA GPU", options.block_size, LARGEST_BLOCK, has_whole_warps=True)
    lowering = Lowering(kernel, options, machine, [expand_ops])
    module = CudaModule(lowering)
    steps = lowering.steps(module.add_task)
    text = module.text()
    lowering.show_stage("llvm", lambda: text)
    with ptx.optimised(text, check=options.verify) as optimised:
        assembly = ptx.emit(optimised)
    lowering.show_stage("assembly", lambda: assembly)
    return Plan(steps, lowering.failure_offset, lowering.frame_size, [assembly], _recursion_margin(kernel))


def _recursion_margin(kernel: Kernel) -> int:
    functions = list(kernel.functions.values())
    callees: dict[Function, set[Function]] = {
        function: {inst.attr for inst in function.body.walk() if inst.op is ops.CALL} for function in functions
    }
    while leaves := {function for function, called in callees.items() if not called}:
        callees = {function: called - leaves for function, called in callees.items() if called}
    declared: list[Value] = [inst for inst in kernel.walk() if inst.op is ops.DECLARE]
    return 2 * _CALL_OVERHEAD + sum(local_size(inst.attr) for inst in declared) if callees else 0
