"""Sets of indices that a `for` loop visits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from tiercel.ir import LoopPlan, Value, builder
from tiercel.ir.types import i32, i64, u1

Body = Callable[[list[Value]], Value]
"""Builds one iteration from its indices, and tells whether the loop may go on."""


class Domain(ABC):
    rank: int

    @abstractmethod
    def visit(self, body: Body, plan: LoopPlan | None) -> None:
        """Builds the loop: a parallel one if there is a plan for it."""


class Box(Domain):
    """A range of indices on each axis. `order` lists the axes from the outermost loop to the innermost."""

    def __init__(self, bounds: Sequence[tuple[int | Value, int | Value]], order: Sequence[int] | None = None) -> None:
        self.rank = len(bounds)
        self.order = order or range(self.rank)
        self.bounds = [_alike(*bounds[axis]) for axis in self.order] or [_alike(0, 1)]

    def visit(self, body: Body, plan: LoopPlan | None) -> None:
        def iteration(indices: list[Value]) -> Value:
            return body([index for _, index in sorted(zip(self.order, indices, strict=False))])

        if plan is None:
            self._nest(iteration, [])
        else:
            with builder().parallel(self.bounds, plan) as indices:
                iteration(indices)

    def _nest(self, iteration: Body, outer: list[Value]) -> None:
        b = builder()
        with b.loop(*self.bounds[len(outer)]) as loop:
            indices = [*outer, loop.index]
            if len(indices) == len(self.bounds):
                loop.again = iteration(indices)
                return
            going = b.variable(b.const(u1, 1))

            def inner(indices: list[Value]) -> Value:
                again = iteration(indices)
                if again is not b.const(u1, 1):
                    going.set(again)
                return again

            self._nest(inner, indices)
            loop.again = going.get()


class Mapped(Domain):
    """The image of another domain."""

    def __init__(self, inner: Domain, function: Callable[[list[Value]], list[Value]]) -> None:
        self.rank, self.inner, self.function = inner.rank, inner, function

    def visit(self, body: Body, plan: LoopPlan | None) -> None:
        self.inner.visit(lambda indices: body(self.function(indices)), plan)


def _alike(*bounds: int | Value) -> tuple[Value, Value]:
    wide = any(x.type is i64 if isinstance(x, Value) else not i32.low <= x <= i32.high for x in bounds)
    type = i64 if wide else i32
    begin, end = (builder().value(x, type).cast(type) for x in bounds)
    return begin, end
