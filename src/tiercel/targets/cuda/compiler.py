"""From a kernel's IR to its plan: the passes for a GPU, then PTX for each task."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tiercel.errors import TaichiCompilationError
from tiercel.ir import Function, Kernel, Value, ops
from tiercel.ir.text import show
from tiercel.ir.verify import verify
from tiercel.passes.dependence import kernel_ranges
from tiercel.passes.expand_ops import expand_ops
from tiercel.passes.hoist_invariants import hoist_invariants
from tiercel.passes.inline_calls import inline_calls
from tiercel.passes.loops import axes, parallel_loops
from tiercel.passes.lower_random import lower_random
from tiercel.passes.pipeline import Pass, drop_retries, run_passes, simplify
from tiercel.passes.plan_loops import plan_loops
from tiercel.passes.promote_locals import promote_locals
from tiercel.passes.remove_dead_code import remove_dead_code
from tiercel.passes.split_tasks import Repeat, split_tasks
from tiercel.passes.spread_threads import LARGEST_BLOCK, spread_threads
from tiercel.passes.thread_ops import admit_thread_ops
from tiercel.targets.cuda import ptx
from tiercel.targets.cuda.codegen import CudaModule
from tiercel.targets.cuda.plan import SLOT, Plan, Task
from tiercel.targets.device import DeviceOptions
from tiercel.targets.llvm.emitter import local_size

PASSES: Sequence[Pass] = (
    admit_thread_ops,
    inline_calls,
    promote_locals,
    lower_random,
    simplify,
    remove_dead_code,
    partial(hoist_invariants, from_parallel=False),  # A load or a check that left would need a task of its own.
    plan_loops,
    drop_retries,
    expand_ops,
    remove_dead_code,
)

_CALL_OVERHEAD = 1280  # Stack bytes in which a function could save every register.


def compile_kernel(kernel: Kernel, options: DeviceOptions) -> Plan:
    show_stage = options.end_stage
    show_stage("frontend", lambda: show(kernel))
    if any(inst.op is ops.FOREIGN for inst in kernel.walk()):
        raise TaichiCompilationError(f"kernel `{kernel.name}` calls a C function, which a GPU cannot: use arch=ti.cpu")
    memories = list(kernel.memories)
    run_passes(kernel, PASSES, check=options.verify, show_stage=show_stage)
    schedule = split_tasks(kernel)
    failure_words = max((len(inst.args) for inst in kernel.walk() if inst.op is ops.CHECK), default=1)
    offsets = schedule.frame_size, schedule.frame_size + SLOT * failure_words
    module = CudaModule(kernel, memories, schedule.frame, *offsets)
    steps = [
        step if isinstance(step, Repeat) else _add_task(module, step, f"{_symbol(kernel.name)}_{k}", options)
        for k, step in enumerate(schedule.steps)
    ]
    text = module.text()
    show_stage("llvm", lambda: text)
    assembly = ptx.emit(ptx.optimise(text, check=options.verify))
    show_stage("assembly", lambda: assembly)
    return Plan(steps, *offsets, _recursion_margin(kernel), assembly)


def _symbol(name: str) -> str:
    """What profilers show."""
    return "ti_" + "".join(x if x.isascii() and x.isalnum() else "_" for x in name)


def _add_task(module: CudaModule, task: Kernel, name: str, options: DeviceOptions) -> Task:
    extents = _extents(task)
    block_size, gathers, cooperates = spread_threads(task, options.block_size)
    if block_size > LARGEST_BLOCK:
        raise TaichiCompilationError(
            f"kernel `{task.name}` asks for block_dim={block_size}, but a block has at most {LARGEST_BLOCK} threads"
        )
    if options.show_stage:
        options.show_stage(f"task {name}", lambda: show(task))
    if options.verify:
        verify(task)
    slots, shared_bytes = module.add_task(task, name, block_size)
    return Task(name, slots, block_size, shared_bytes, gathers, cooperates, extents)


def _extents(task: Kernel) -> list[list[int]] | None:
    """They only size the grid, so it does no harm that sums are taken not to overflow."""
    extents = []
    for _, loop in parallel_loops(task.body):
        ranges = kernel_ranges(task)
        for begin, end in axes(loop):
            length = ranges.form(end) - ranges.form(begin)
            if any(value.op is not ops.ARG for value in length.terms):
                return None
            extents.append([length.constant, *(length.terms.get(arg, 0) for arg in task.args)])
    return extents


def _recursion_margin(kernel: Kernel) -> int:
    functions = list(kernel.functions.values())
    callees: dict[Function, set[Function]] = {
        function: {inst.attr for inst in function.body.walk() if inst.op is ops.CALL} for function in functions
    }
    while leaves := {function for function, called in callees.items() if not called}:
        callees = {function: called - leaves for function, called in callees.items() if called}
    declared: list[Value] = [inst for inst in kernel.walk() if inst.op is ops.DECLARE]
    return 2 * _CALL_OVERHEAD + sum(local_size(inst.attr) for inst in declared) if callees else 0
