"""A kernel on split fields runs as a series of tasks, with messages between them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiercel.distributed.ownership import Messages, Slab, take_own_share
from tiercel.distributed.ranks import Ranks
from tiercel.errors import TaichiCompilationError, TaichiRuntimeError
from tiercel.ir import Block, Buffer, Builder, Kernel, Site, Space, ops
from tiercel.ir.types import u1
from tiercel.layout.remote import view_of
from tiercel.passes.inline_calls import inline_calls
from tiercel.passes.lower_random import lower_random
from tiercel.passes.promote_locals import promote_locals
from tiercel.passes.remove_dead_code import remove_dead_code
from tiercel.passes.split_tasks import Repeat, split_tasks
from tiercel.runtime.parameters import Translation
from tiercel.runtime.program import program
from tiercel.targets.device import Executable, Storage

_UFUNCS = {
    ops.ADD: np.add,
    ops.MUL: np.multiply,
    ops.MIN: np.fmin,
    ops.MAX: np.fmax,
    ops.AND: np.bitwise_and,
    ops.OR: np.bitwise_or,
    ops.XOR: np.bitwise_xor,
}


class Planner:
    """Compiles a kernel that reaches split fields."""

    def __init__(self, kernel: Kernel, ranks: Ranks) -> None:
        self.ranks = ranks
        self.slabs: dict[Buffer, Slab] = {}
        # Whoever compiles this IR by another way gets an error, and not an access past the slab.
        refusal = Site(lambda: "a kernel on split fields can only be called, not exported", TaichiRuntimeError)
        with Builder(kernel, guard := Block()) as b:
            b.check(b.const(u1, False), lambda: refusal)
        kernel.body.body[:0] = guard.body

    @staticmethod
    def of(translation: Translation, ranks: Ranks) -> Planner:
        if translation.kernel.differentiated:
            raise TaichiCompilationError("a kernel on split fields has no gradient: run it outside the tape")
        planner = translation.compile = translation.compile or Planner(translation.kernel, ranks)
        if not isinstance(planner, Planner) or planner.ranks is not ranks:
            raise TaichiCompilationError("the split fields of one kernel must all be made by one Grid")
        return planner

    def __call__(self, kernel: Kernel) -> Executable:
        del kernel.body.body[0]
        # Random numbers are tied to their iterations first, so that they do not depend on the ranks.
        for step in inline_calls, promote_locals, lower_random, remove_dead_code:
            step(kernel)
        return _Series(kernel, self.ranks, self.slabs)


class _Task(NamedTuple):
    messages: Messages
    executable: Executable


class _Series(Executable):
    def __init__(self, kernel: Kernel, ranks: Ranks, slabs: dict[Buffer, Slab]) -> None:
        super().__init__(program().device)
        self.ranks, self.draws = ranks, any(inst.op is ops.SEED for inst in kernel.walk())
        self.result_types = [value.type for value in kernel.body.yields]
        schedule = split_tasks(kernel)
        self.frame = self.device.allocate(max(schedule.frame_size, 8))
        self.places = {memory: k for k, memory in enumerate([*kernel.memories, schedule.frame])}
        self.steps: list[_Task | Repeat] = []
        for step in schedule.steps:
            if isinstance(step, Kernel):
                task = dataclasses.replace(step, functions=dict(step.functions), sites=list(step.sites))
                self.steps.append(_Task(take_own_share(task, ranks, slabs), self.device.compile(task)))
            else:
                self.steps.append(step)

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        seed = self.device.next_seed() if self.draws else None
        self._run(self.steps, args, [*memories, self.frame], seed)
        frame = np.asarray(self.frame[: 8 * len(self.result_types)]) if self.result_types else self.frame
        return [type.wrap(frame[8 * k :].view(type.numpy)[0]) for k, type in enumerate(self.result_types)]

    def _run(self, steps: list[_Task | Repeat], args: Sequence[Any], memories: list[Any], seed: int | None) -> None:
        k = 0
        while k < len(steps):
            step, k = steps[k], k + 1
            if isinstance(step, Repeat):
                while self.frame.item((step.flag,)):
                    self._run(steps[k : k + step.count], args, memories, seed)
                k += step.count
            else:
                self._run_task(step, args, memories, seed)

    def _run_task(self, task: _Task, args: Sequence[Any], memories: list[Any], seed: int | None) -> None:
        for buffer in task.messages.halos:
            self.ranks.exchange(self._view(buffer, memories))
        totals = [(self._view(buffer, memories), buffer.type, op) for buffer, op in task.messages.totals.items()]
        for view, type, op in totals if self.ranks.rank else ():  # What it held before is counted once.
            view[...] = ops.neutral(op, type)
        if seed is not None:
            self.device.seed_cell.value = seed
        task.executable.launch(args, memories)
        if seed is not None:
            self.device.seed_cell.value = seed + 1
        for view, _, op in totals:
            view[...] = self.ranks.combined(view, _UFUNCS[op])

    def _view(self, buffer: Buffer, memories: list[Any]) -> Any:
        storage = memories[self.places[buffer.memory]]
        return storage if buffer.memory.space is Space.ARRAY else view_of(storage, buffer)
