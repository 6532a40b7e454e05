"""Visits the iterations of a serial loop from last to first, in a fixed amount of memory.

A stack holds the loop's state at some iterations, and any other is reached by running forward from the nearest.
The binomial schedule of Griewank (1992) places them: with `s` slots, `C(s + t, t)` iterations can be reversed while
running none of them more than `t` times. With 128 slots, two runs serve 8,385 iterations and four serve 12 million.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tiercel.autodiff.copying import each_cell, fixed_shape, size_of
from tiercel.ir import Buffer, Value, Variable, builder, ops
from tiercel.ir.types import f32, i32

STACK_BYTES = 2048
FEWEST_SLOTS, MOST_SLOTS = 4, 128

Iteration = Callable[[Value], None]


class _Stack:
    def __init__(self, variables: Sequence[Variable], buffers: Sequence[Buffer], slots: int) -> None:
        self.b = b = builder()
        self.variables = [(variable, b.declare(variable.type, [slots])) for variable in variables]
        self.buffers = [(buffer, b.declare(buffer.type, [slots, *fixed_shape(buffer)])) for buffer in buffers]

    def save(self, slot: Value | int) -> None:
        for variable, saved in self.variables:
            self.b.store(saved, [slot], variable.get())
        for buffer, saved in self.buffers:
            with each_cell(buffer) as cell:
                self.b.store(saved, [slot, *cell], self.b.load(buffer, cell))

    def restore(self, slot: Value) -> None:
        for variable, saved in self.variables:
            variable.set(self.b.load(saved, [slot]))
        for buffer, saved in self.buffers:
            with each_cell(buffer) as cell:
                self.b.store(buffer, cell, self.b.load(saved, [slot, *cell]))


def last_to_first(
    count: Value,
    limit: int | None,
    variables: Sequence[Variable],
    buffers: Sequence[Buffer],
    advance: Iteration,
    visit: Iteration,
) -> None:
    """Builds `visit(k)` for `k` from `count - 1` down to 0, each time with the state that iteration `k` began with.

    The variables and buffers are that state, and `advance(k)` runs iteration `k` on them. `count` is at most `limit`.
    """
    b = builder()
    size = sum(variable.type.size for variable in variables) + sum(map(size_of, buffers))
    slots = max(FEWEST_SLOTS, min(STACK_BYTES // max(size, 1), MOST_SLOTS))
    if size and (limit is None or limit > slots):
        _with_checkpoints(count, _Stack(variables, buffers, slots), slots, advance, visit)
        return
    stack = _Stack(variables, buffers, max(limit or 1, 1))
    if size:
        with b.loop(0, count) as loop:
            stack.save(loop.index)
            advance(loop.index)
    with b.loop(0, count) as loop:
        k = count - 1 - loop.index
        stack.restore(k)
        visit(k)


def _with_checkpoints(count: Value, stack: _Stack, slots: int, advance: Iteration, visit: Iteration) -> None:
    b = builder()
    iteration_in = b.declare(count.type, [slots])
    top = b.variable(b.const(i32, 0))
    b.store(iteration_in, [0], 0)
    stack.save(0)
    with b.loop(0, count) as loop:
        k = count - 1 - loop.index
        start = b.load(iteration_in, [top.get()])
        stack.restore(top.get())
        reached = b.variable(start)
        with b.repeat(start < k) as approach:
            stop = reached.get() + _stride(k - reached.get(), slots - top.get())
            with b.loop(reached.get(), stop) as run:
                advance(run.index)
            reached.set(stop)
            approach.again = stop < k
            with b.when(stop < k):
                top.set(top.get() + 1)
                b.store(iteration_in, [top.get()], stop)
                stack.save(top.get())
        visit(k)
        top.set(top.get() - start.eq(k).cast(i32))


def _stride(distance: Value, slots: Value) -> Value:
    """How far to run before the next checkpoint, if `slots` of them, the present one included, are left."""
    b = builder()

    def binomial() -> list[Value]:
        length, s = distance.cast(f32) + 1, slots.cast(f32)
        # The iterations that can be reversed with t, t - 1 and t - 2 runs.
        t, reach, less, least = (b.variable(b.value(x, f32)) for x in (1, s + 1, 1, 0))
        with b.repeat() as search:
            t.set(t.get() + 1)
            least.set(less.get())
            less.set(reach.get())
            reach.set(ops.RINT(reach.get() * (s + t.get()) / t.get()))
            search.again = reach.get() < length
        stride = ops.MAX(least.get(), length - (reach.get() - less.get())).cast(distance.type)
        return [ops.MAX(ops.MIN(stride, distance), 1)]

    full, roomy = slots.eq(1), distance <= slots.cast(distance.type)
    return b.choose(full | roomy, lambda: [full.select(distance, 1)], binomial)[0]
