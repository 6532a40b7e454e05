"""Replace `random` by arithmetic on a counter.

    parallel i:                   parallel i:
        a = random          =>        counter, key = stream(seed, loop number, i)
        b = random                    a, counter = draw(counter, key)
                                      b, counter = draw(counter, key)

The numbers then depend on neither threads nor lanes. A function that draws takes the counter and the key as two
more parameters, and gives the counter back.
"""

from __future__ import annotations

import math

from tiercel.ir import Block, DataType, Function, Kernel, Value, Variable, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import i64, u32, u64
from tiercel.numerics import random
from tiercel.passes.loops import extent


def lower_random(kernel: Kernel) -> None:
    if any(inst.op is ops.RANDOM for inst in kernel.walk()):
        _Lowering(kernel).run()


def _draws(block: Block) -> bool:
    return ops.RANDOM in effects_of(block).others


class _Lowering(Rewriter):
    counter: Variable
    key: Value

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.streams = 0
        self.drawing_loops = {x for x in kernel.body.walk() if x.op is ops.PARALLEL and _draws(x.blocks[0])}
        self.drawing = {function for function in kernel.functions.values() if _draws(function.body)}
        for function in self.drawing:
            function.body.params += [Value(ops.PARAM, u32), Value(ops.PARAM, u32)]
            function.result_types += (u32,)

    def start_stream(self, *iteration: Value) -> None:
        counter, self.key = random.stream(self.b.apply(ops.SEED, attr=u64), self.streams, *iteration)
        self.counter = self.b.variable(counter)
        self.streams += 1

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        if owner in self.drawing:
            self.counter, self.key = self.b.variable(owner.body.params[-2]), owner.body.params[-1]
            return [*self.block(owner.body), self.counter.get()]
        if owner is self.kernel:
            self.start_stream(self.b.const(u32, 0))
        return self.block(owner.body)

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        if inst not in self.drawing_loops:
            return self.block(block)
        outer = self.counter, self.key
        self.start_stream(*self.iteration_number(args, self.lookup(block.params)))
        yields = self.block(block)
        self.counter, self.key = outer
        return yields

    def iteration_number(self, bounds: list[Value], indices: list[Value]) -> list[Value]:
        """As one or two u32s."""
        if len(indices) == 1:
            return random.halves(indices[0])
        axes = list(zip(bounds[::2], bounds[1::2], indices, strict=True))

        def number(some: list[tuple[Value, Value, Value]], type: DataType) -> Value:
            total = self.b.const(type, 0)
            for begin, end, index in some:
                total = total * (end.cast(type) - begin.cast(type)) + (index.cast(type) - begin.cast(type))
            return total

        lengths = [extent(begin, end) for begin, end, _ in axes]
        if math.prod(2**32 if n is None else n for n in lengths) < 2**32:
            return [number(axes, u32)]
        if any(index.type is i64 for index in indices):
            return random.halves(number(axes, i64))
        return [number(axes[-1:], u32), number(axes[:-1], u32)]

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is ops.RANDOM:
            bits, counter = random.draw(self.counter.get(), self.key)
        elif inst.op is ops.CALL and inst.attr in self.drawing:
            *results, counter = self.b.call(inst.attr, [*args, self.counter.get(), self.key])
            self.bind(inst.results, results)
            bits = None
        else:
            return super().visit(inst, args)
        self.counter.set(counter)
        return bits
