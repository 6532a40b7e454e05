"""Records values that are gone by the time the reverse kernel needs them.

    v = x[i]    =>    recording:  v = x[i]                    replaying:  v = attach(log[n, i], x[i])
                                  log[n, i] = v; n += 1                   n += 1

Each parallel loop has a log for each type, with a column for each iteration, and so has the serial code. The count
`n` is a variable like any other, so the replaying kernel can be reversed like any other. The recording kernel
returns the shapes that it needed, and leaves out what does not fit: the caller then runs it again with larger logs.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

from tiercel.autodiff.copying import Copier, types_of
from tiercel.autodiff.outline import Outline, closure
from tiercel.autodiff.refusal import NotDifferentiableError
from tiercel.autodiff.rules import ATTACH
from tiercel.ir import Block, Buffer, DataType, Function, Kernel, Memory, Space, Value, Variable, ops
from tiercel.ir.types import i32, i64

Task = Value | None
"""A parallel loop, or None for the serial code."""


@dataclass
class Journal:
    recording: Kernel
    """It takes a memory for each log and the arguments below, and returns the logs' shapes after its own results."""
    replaying: Kernel
    logs: list[Buffer]

    def split(self, numbers: Sequence[int]) -> list[tuple[int, ...]]:
        """The shapes that the recording kernel returned."""
        remaining = iter(numbers)
        return [tuple(next(remaining) for _ in log.shape) for log in self.logs]

    def arguments(self, shapes: Sequence[tuple[int, ...]]) -> list[int]:
        numbers: list[int] = []
        for log, shape in zip(self.logs, shapes, strict=True):
            numbers += [*shape, *(log.type.size * math.prod(shape[axis:]) for axis in range(1, len(shape)))]
        return numbers


def journal(outline: Outline, logged: Collection[Value]) -> Journal:
    source = outline.kernel
    kernel = dataclasses.replace(source, args=list(source.args), memories=list(source.memories))
    logs: dict[Task, dict[DataType, Buffer]] = {}
    for value in sorted(logged, key=outline.number.__getitem__):
        for task in _tasks(outline, value):
            if value.type not in logs.setdefault(task, {}):
                logs[task][value.type] = _new_log(kernel, value.type, 0 if task is None else len(task.args) // 2)
    holders = closure(logged, outline.entrances)
    recording, replaying = (kind(kernel, logged, holders, logs).copy() for kind in (_Recording, _Replaying))
    for function in replaying.functions.values():
        function.outlined = False  # What it found is in the log, so it need not act again.
    by_memory = {log.memory: log for each in logs.values() for log in each.values()}
    return Journal(recording, replaying, [by_memory[memory] for memory in kernel.memories[len(source.memories) :]])


def _tasks(outline: Outline, value: Value) -> list[Task]:
    reached = closure([value], lambda inst: () if inst.op is ops.PARALLEL else outline.entrances(inst))
    loops = [inst for inst in reached if inst.op is ops.PARALLEL]
    if any(isinstance(x, Value) and x.op is not ops.IF for loop in loops for x in outline.holders(loop)):
        raise NotDifferentiableError(
            "a parallel loop that runs repeatedly overwrites values that its gradient needs. Repeat it from Python",
            value.position,
        )
    serial = any(outline.parent[inst] is None and inst.op is not ops.PARALLEL for inst in reached)
    return [*loops, *[None] * serial]


def _new_log(kernel: Kernel, type: DataType, rank: int) -> Buffer:
    shape = tuple(Value(ops.ARG, i32, (), (0, i32.high)) for _ in range(rank + 1))
    strides = tuple(Value(ops.ARG, i64, (), (0, i64.high)) for _ in range(rank))
    kernel.args += [*shape, *strides]
    kernel.memories.append(Memory(Space.FIELD, huge=True))
    return Buffer(kernel.memories[-1], type, shape, (*strides, type.size), solid=True, name="the tape's log")


class _Logging(Copier):
    def __init__(
        self,
        source: Kernel,
        logged: Collection[Value],
        holders: Collection[Value],
        logs: dict[Task, dict[DataType, Buffer]],
    ) -> None:
        super().__init__(source)
        self.logged, self.holders, self.logs = logged, holders, logs
        self.task: Task = None
        self.column: Sequence[Value] = ()
        self.counts: dict[DataType, Variable] = {}

    def entry(self, value: Value, log: Buffer, cell: list[Value]) -> Value:
        """What stands for a logged value, given its cell in the log."""
        raise NotImplementedError

    def finish(self, log: Buffer, count: Value) -> None:
        """Called at the end of an iteration, or of the serial code."""

    def run_task(self, task: Task, block: Block, column: Sequence[Value]) -> list[Value]:
        outer, logs = (self.task, self.column, self.counts), self.logs.get(task, {})
        self.task, self.column = task, column
        self.counts = {type: self.b.variable(self.b.const(i32, 0)) for type in logs}
        yields = self.block(block)
        for type, log in logs.items():
            self.finish(log, self.counts[type].get())
        self.task, self.column, self.counts = outer
        return yields

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        return self.run_task(None, owner.body, ())

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        if inst not in self.logs:
            return self.block(block)
        column = [(index - begin).cast(i32) for index, begin in zip(self.lookup(block.params), args[::2], strict=True)]
        return self.run_task(inst, block, column)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        value = super().visit(inst, args)
        if inst not in self.logged:
            return value
        assert value is not None
        row = self.counts[inst.type].update(ops.ADD, self.b.const(i32, 1))
        return self.entry(value, self.logs[self.task][inst.type], [row, *self.column])

    def call(self, inst: Value, args: list[Value]) -> Sequence[Value]:
        if inst not in self.holders:
            return super().call(inst, args)
        function, rank = inst.attr, len(self.column)

        def build(added: Sequence[Value]) -> list[Value]:
            outer = self.column, self.counts
            self.column, self.counts = (
                added[:rank],
                dict(zip(self.counts, map(self.b.variable, added[rank:]), strict=True)),
            )
            results = [*self.block(function.body), *(count.get() for count in self.counts.values())]
            self.column, self.counts = outer
            return results

        counts = [count.get() for count in self.counts.values()]
        types = [*function.result_types, *types_of(counts)]
        results = self.call_variant(function, ("logging", self.task), [*args, *self.column, *counts], types, build)
        for count, value in zip(self.counts.values(), results[len(inst.results) :], strict=True):
            count.set(value)
        return results[: len(inst.results)]


class _Replaying(_Logging):
    def entry(self, value: Value, log: Buffer, cell: list[Value]) -> Value:
        recorded = self.b.load(log, cell)
        return ATTACH(recorded, value) if value.op is ops.LOAD and value.type.is_float else recorded


class _Recording(_Logging):
    shapes: dict[Memory, list[Variable]]

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        zero = self.b.const(i32, 0)
        logs = [log for each in self.logs.values() for log in each.values()]
        self.shapes = {log.memory: [self.b.variable(zero) for _ in log.shape] for log in logs}
        yields = super().rewrite_body(owner)
        return [*yields, *(extent.get() for memory in self.kernel.memories for extent in self.shapes.get(memory, ()))]

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        for log in self.logs[inst].values() if inst in self.logs else ():
            for extent, begin, end in zip(self.shapes[log.memory][1:], args[::2], args[1::2], strict=True):
                extent.set((ops.MAX(begin, end) - begin).cast(i32))
        return super().visit(inst, args)

    def entry(self, value: Value, log: Buffer, cell: list[Value]) -> Value:
        with self.b.when(reduce(ops.AND, map(ops.WITHIN, cell, log.shape))):
            self.b.store(log, cell, value)
        return value

    def finish(self, log: Buffer, count: Value) -> None:
        rows = self.shapes[log.memory][0]
        rows.update(ops.MAX, count)
