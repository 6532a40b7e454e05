"""Gather in registers what a parallel loop combines into one fixed cell.

    parallel i:                        part = parallel i, adding:
        total[None] += x[i]      =>        yield x[i]
                                       total[None] += part

Sums of f32 and f16 are kept in f64 where `widen` asks for it, so that a long one does not drift.
Expects invariants to be hoisted.
"""

from __future__ import annotations

import dataclasses

from tiercel.ir import Block, Buffer, DataType, Kernel, Op, Value, Variable, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import f64
from tiercel.passes.bounds import in_bounds
from tiercel.passes.loops import defined_in, parallel_loops
from tiercel.passes.plan_loops import accumulators

_MOST_REDUCTIONS = 64

Target = tuple[Buffer, Op, tuple[Value, ...]]


def find_reductions(kernel: Kernel, *, widen: bool = True) -> None:
    targets: dict[Value, Target] = {}
    for _, loop in parallel_loops(kernel.body):
        inside = defined_in(loop.blocks[0])
        found = {
            atomic: (buffer, atomic.op.combine, ops.indices(atomic))
            for buffer, atomics in accumulators(kernel, loop.blocks[0]).items()
            for atomic in atomics
            if atomic.op.combine is not None and inside.isdisjoint(ops.indices(atomic))
        }
        if len(set(found.values())) <= _MOST_REDUCTIONS:
            targets |= found
    if targets:
        _Reducer(kernel, targets, widen).run()


class _Reducer(Rewriter):
    def __init__(self, kernel: Kernel, targets: dict[Value, Target], widen: bool) -> None:
        super().__init__(kernel)
        self.targets = targets
        self.widen = widen
        self.parts: dict[Target, Variable] = {}

    def kept_as(self, target: Target) -> DataType:
        buffer, combine, _ = target
        return f64 if self.widen and buffer.type.is_float and combine is ops.ADD else buffer.type

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        if inst.op is not ops.PARALLEL:
            return self.block(block)
        b = self.b
        own = dict.fromkeys(self.targets[x] for x in block.walk() if x in self.targets)
        self.parts = {t: b.variable(b.const(t[0].type, ops.neutral(t[1], t[0].type))) for t in own}
        self.block(block)
        return [part.get().cast(self.kept_as(target)) for target, part in self.parts.items()]

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        target = self.targets.get(inst)
        if target is not None:
            part, combine = self.parts[target], target[1]
            before = part.get()
            first = before.op is ops.CONST and before.attr == ops.neutral(combine, before.type)
            part.set(args[-1] if first else combine(before, args[-1]))
            return None
        result = super().visit(inst, args)
        if inst.op is ops.PARALLEL:
            loop = self.b.scope.block.body[-1]
            loop.attr = dataclasses.replace(loop.attr, reductions=tuple(target[1].name for target in self.parts))
            for target, total in zip(self.parts, loop.results, strict=True):
                self.deliver(target, total)
        return result

    def deliver(self, target: Target, total: Value) -> None:
        b, (buffer, combine, _), indices = self.b, target, self.lookup(target[2])
        # If no iteration came to the atomic, its indices were never checked.
        valid = in_bounds(buffer, indices)

        def combine_into_cell() -> None:
            b.store(buffer, indices, combine(b.load(buffer, indices).cast(total.type), total).cast(buffer.type))

        b.branch(valid, combine_into_cell, lambda: None)
