"""Turn checks and prints into stores for the host, without ever leaving a thread's code early.

    check i < n                 x = load a[i]
    x = load a[i]        =>     if alive and not i < n: tell the host
    store b[i], x               alive &= i < n
                                if alive: store b[i], x

A thread that left could make a barrier hang. WebGPU itself keeps every load within its buffer, so a check may wait
until the next effect, and several share one branch. What a bad load gave is never stored.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from tiercel.ir import Block, Buffer, Kernel, Memory, Space, Value, Variable, ops
from tiercel.ir.nodes import Effect, Function
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import i32, u1, u32, unsigned
from tiercel.passes import thread_ops as threads
from tiercel.targets.gpu.lowering import Lowering
from tiercel.targets.gpu.plan import LOG_WORDS, SLOT, Input

Slots = dict[Value | Memory, int]


def guard_effects(task: Kernel, lowering: Lowering) -> Slots:
    """Gives the slots, with those of the inputs that it adds."""
    guard = _Guard(task, lowering)
    guard.run()
    added: Slots = {guard.status.memory: Input.STATUS, guard.log.memory: Input.LOG, guard.number: Input.NUMBER}
    return lowering.slots | added


def _has_barrier(block: Block) -> bool:
    return any(inst.op in threads.BLOCK_BARRIERS for inst in block.walk())


def _halves(memory: Memory, offset: int = 0) -> Buffer:
    """The host's words, each as its low and its high half."""
    return Buffer(memory, u32, (LOG_WORDS, 2), (SLOT, u32.size), offset)


class _Check(NamedTuple):
    holds: Value
    words: list[Value]


class _Guard(Rewriter):
    alive: Variable

    def __init__(self, task: Kernel, lowering: Lowering) -> None:
        super().__init__(task)
        self.status, self.log = Buffer(Memory(Space.FIELD), u32, (), ()), _halves(Memory(Space.FIELD))
        self.record = _halves(lowering.schedule.frame, lowering.failure_offset)
        self.number = Value(ops.ARG, u32)
        self.waiting: list[_Check] = []
        self.counter: Buffer | None = None

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        b = self.b
        self.alive = b.variable(b.const(u1, True))
        # A later task may rely on a check that an earlier one made, so none runs once one has failed.
        failed = b.load(self.status)
        if _has_barrier(owner.body):  # Its threads must agree.
            seen = threads.shared_buffer(u32, ())
            with b.when(threads.THREAD().eq(0)):
                b.store(seen, (), failed)
            threads.BARRIER()
            failed = b.load(seen)
        with b.when(failed.eq(0)):
            self.block(owner.body)
        return []

    def block(self, block: Block) -> list[Value]:
        yields = super().block(block)
        self.settle()
        return yields

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        op, b = inst.op, self.b
        if op is ops.CHECK:
            self.waiting.append(_Check(args[0], self.words(inst.attr, args[1:])))
            return None
        if op is ops.FOREIGN or op is threads.SHARE:  # Neither needs code.
            return None
        is_private = isinstance(inst.attr, Buffer) and inst.attr.memory.space is Space.LOCAL
        if op.pure or op.effect is Effect.READ or is_private:
            return super().visit(inst, args)
        self.settle()
        alive = self.alive.get()
        if op is ops.FOR or op is ops.WHILE:
            self.loop(inst, args, alive)
        elif op is ops.IF or op is threads.BARRIER:
            return super().visit(inst, args)
        elif op is threads.ATTEND:
            self.alive.set(alive & args[0])
        elif op is threads.COUNTING_BARRIER:
            return self.count(alive & args[0])
        elif op is ops.PRINT:
            b.branch(alive, lambda: self.print(self.words(inst.attr, args)), lambda: None)
        elif inst.type is None:
            b.branch(alive, lambda: b.emit(op, None, args, inst.attr), lambda: None)
        else:
            return b.choose(alive, lambda: [b.emit(op, inst.type, args, inst.attr)], lambda: [b.const(inst.type, 0)])[0]
        return None

    # Loops. A thread that has failed runs none, unless the others need it at a barrier.

    def loop(self, loop: Value, args: list[Value], alive: Value) -> None:
        body = loop.blocks[0]
        if _has_barrier(body):
            super().visit(loop, args)
            return
        if loop.op is ops.WHILE:
            args[0] &= alive
        else:
            args[1] = alive.select(args[1], args[0])
        super().visit(loop, args)
        if all(inst.op is not ops.CHECK for inst in body.walk()):
            self.alive.set(alive)

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        if inst.op is ops.IF or _has_barrier(block):
            return self.block(block)
        self.alive.set(True)
        again, *following = self.block(block)
        return [again & self.alive.get(), *following]

    def count(self, condition: Value) -> Value:
        b = self.b
        counter = self.counter = self.counter or threads.shared_buffer(i32, ())  # Shared memory starts as zero.
        with b.when(condition):
            b.atomic(ops.ADD, counter, (), 1)
        threads.BARRIER()
        total = b.load(counter)
        threads.BARRIER()
        b.store(counter, (), 0)
        threads.BARRIER()
        return total

    # The host.

    def words(self, site: int, details: Sequence[Value]) -> list[Value]:
        return [self.b.const(u32, site), *details]

    def halves(self, words: Sequence[Value]) -> dict[tuple[int, int], Value]:
        """The host reads a high half only where the type has one, and for the site."""
        halves = {(0, 1): self.b.const(u32, 0)}
        for k, word in enumerate(words):
            bits = word.bitcast(unsigned(word.type.bits))
            halves[k, 0] = bits.cast(u32)
            if word.type.bits == 64:
                halves[k, 1] = (bits >> 32).cast(u32)
        return halves

    def settle(self) -> None:
        b, checks, self.waiting = self.b, self.waiting, []
        if not checks:
            return
        all_hold = functools.reduce(operator.and_, (check.holds for check in checks))
        # The first thread to fail is the one that tells.
        with b.when(self.alive.get() & ~all_hold), b.when(b.atomic(ops.MAX, self.status, (), self.number).eq(0)):
            record: dict[tuple[int, int], Value] = {}
            for check in reversed(checks):
                halves = self.halves(check.words)
                record |= {place: check.holds.select(record.get(place, x), x) for place, x in halves.items()}
            del record[0, 1]  # It is never written, and so stays zero.
            for place, half in record.items():
                b.store(self.record, place, half)
        self.alive.set(self.alive.get() & all_hold)

    def print(self, words: list[Value]) -> None:
        b = self.b
        with b.when(b.load(self.log, (0, 0)) < LOG_WORDS):  # The count must not wrap around.
            start = b.atomic(ops.ADD, self.log, (0, 0), len(words))
            with b.when(start < LOG_WORDS - len(words)):
                for (k, half), value in self.halves(words).items():
                    b.store(self.log, (start.bitcast(i32) + (1 + k), half), value)
