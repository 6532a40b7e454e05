"""What a run-time `for` loop can run over."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tiercel.errors import TaichiRuntimeError, TaichiTypeError
from tiercel.frontend.diagnostics import site_here
from tiercel.frontend.expr import Expr, value_of
from tiercel.ir import Value, builder, ops
from tiercel.ir.types import i32, i64, u32, u64
from tiercel.layout.domains import Box, Domain, Mapped


class Loopable:
    __slots__ = ()
    _may_shadow = False
    """Whether the loop's variables may have the names of others."""

    def _domain(self) -> Domain:
        raise NotImplementedError

    def _group(self, indices: list[Expr]) -> Any:
        """One value for the loop's one variable, or None to give each index a variable of its own."""
        return None


def loop_bound(x: Any) -> Value:
    """Indices have 32 bits unless a bound has 64."""
    if not isinstance(x, Expr):
        if not i64.low <= x <= i64.high:
            raise TaichiTypeError(f"the bound of a loop must fit i64, which {x} does not")
        return builder().const(i32 if i32.low <= x <= i32.high else i64, int(x))
    value = value_of(x)
    if value.type in (u32, u64):
        message = "the bound {} is too large for this loop's signed index: make it a ti.i64, below 2**63".format
        builder().check(value <= value.type.high >> 1, site_here(TaichiRuntimeError, message), value)
    return value.cast(i64 if value.type.is_integer and value.type.bits == 64 else i32)


class Range(Loopable):
    def __init__(self, start: Any, stop: Any, step: Any = 1) -> None:
        bounds = [loop_bound(x) for x in (start, stop, step)]
        type = i64 if any(x.type is i64 for x in bounds) else i32
        self.start, self.stop, self.step = (x.cast(type) for x in bounds)

    def known(self) -> range:
        return range(Expr(self.start), Expr(self.stop), Expr(self.step))

    def __iter__(self) -> Iterator[int]:
        return iter(self.known())

    def __reversed__(self) -> Any:
        return Range(Expr(self.start + (self._count() - 1) * self.step), Expr(self.start - self.step), Expr(-self.step))

    def _count(self) -> Value:
        start, stop, step = (x.cast(i64) for x in (self.start, self.stop, self.step))
        builder().check(step.ne(0), site_here(TaichiRuntimeError, lambda: "the step of a range must not be zero"))
        count = ops.MIN(ops.MAX(-((start - stop) // step), 0), self.step.type.high)
        return count.cast(self.step.type)

    def _domain(self) -> Domain:
        if self.step.op is ops.CONST and self.step.attr == 1:
            return Box([(self.start, self.stop)])
        return Mapped(Box([(0, self._count())]), lambda indices: [self.start + indices[0] * self.step])
