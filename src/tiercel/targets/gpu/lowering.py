"""From a kernel's IR to that of its tasks, as each thread runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tiercel.errors import TaichiCompilationError
from tiercel.ir import Kernel, Memory, Value, ops
from tiercel.ir.text import show
from tiercel.ir.verify import verify
from tiercel.passes.dependence import kernel_ranges
from tiercel.passes.forward_stores import forward_stores
from tiercel.passes.hoist_invariants import hoist_invariants
from tiercel.passes.inline_calls import inline_calls
from tiercel.passes.loops import axes, parallel_loops
from tiercel.passes.lower_random import lower_random
from tiercel.passes.pipeline import Pass, drop_retries, run_passes, simplify, use_registers
from tiercel.passes.plan_loops import plan_loops
from tiercel.passes.promote_locals import promote_locals
from tiercel.passes.remove_dead_code import remove_dead_code
from tiercel.passes.split_tasks import Repeat, split_tasks
from tiercel.passes.spread_threads import Machine, spread_threads
from tiercel.passes.thread_ops import admit_thread_ops
from tiercel.targets.device import DeviceOptions
from tiercel.targets.gpu.plan import SLOT, Input, Task

_PASSES: Sequence[Pass] = (
    admit_thread_ops,
    inline_calls,
    promote_locals,
    lower_random,
    simplify,
    remove_dead_code,
    partial(hoist_invariants, from_parallel=False),  # A load or a check that left would need a task of its own.
    plan_loops,
    drop_retries,
    use_registers,
    forward_stores,
)


class Lowering:
    def __init__(self, kernel: Kernel, options: DeviceOptions, machine: Machine, own_passes: Sequence[Pass]) -> None:
        self.kernel, self.options, self.machine = kernel, options, machine
        self.show_stage = options.show_stage or (lambda *_: None)
        self.show_stage("frontend", lambda: show(kernel))
        if any(inst.op is ops.FOREIGN for inst in kernel.walk()):
            raise TaichiCompilationError(f"kernel `{kernel.name}` calls a C function, which a GPU cannot: use ti.cpu")
        given: list[Value | Memory] = [*kernel.args, *kernel.memories]
        passes = (*_PASSES, *own_passes, remove_dead_code)
        run_passes(kernel, passes, check=options.verify, show_stage=options.show_stage)
        self.schedule = split_tasks(kernel)
        self.slots = {x: slot for slot, x in enumerate(given, Input.ARGS)} | {self.schedule.frame: int(Input.FRAME)}
        failure_words = max((len(inst.args) for inst in kernel.walk() if inst.op is ops.CHECK), default=1)
        self.failure_offset = self.schedule.frame_size
        self.frame_size = self.failure_offset + SLOT * failure_words

    def steps(self, generate: Callable[[Kernel, Task], None]) -> list[Task | Repeat]:
        """`generate` writes a task's code, and fills in its slots and its shared bytes."""
        symbol = "ti_" + "".join(x if x.isascii() and x.isalnum() else "_" for x in self.kernel.name)
        return [
            step if isinstance(step, Repeat) else self._task(step, f"{symbol}_{k}", generate)
            for k, step in enumerate(self.schedule.steps)
        ]

    def _task(self, code: Kernel, name: str, generate: Callable[[Kernel, Task], None]) -> Task:
        extents = _extents(code)
        task = Task(name, *spread_threads(code, self.machine), extents)
        if task.block_size > self.machine.largest_block:
            raise TaichiCompilationError(
                f"kernel `{code.name}` asks for block_dim={task.block_size}, but a block of {self.machine.name} has "
                f"at most {self.machine.largest_block} threads"
            )
        self.show_stage(f"task {name}", lambda: show(code))
        if self.options.verify:
            verify(code)
        generate(code, task)
        return task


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
