"""Small integers as bit planes: word `k` holds bit `k` of as many numbers as it has bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tiercel.ir import DataType, Op, Value, builder, ops

Span = tuple[int, int]


def _width(low: int, high: int) -> int:
    return max(high.bit_length(), 1) if low >= 0 else max(high, ~low).bit_length() + 1


@dataclass
class Planes:
    """Integers from `low` to `high`, in two's complement if they can be negative."""

    words: Sequence[Value]
    low: int
    high: int

    @staticmethod
    def made(span: Span, plane: Callable[[int], Value]) -> Planes:
        """`plane` is called from the lowest bit up."""
        return Planes([plane(k) for k in range(_width(*span))], *span)

    @staticmethod
    def constant(type: DataType, number: int) -> Planes:
        return Planes.made((number, number), lambda k: builder().const(type, -(number >> k & 1)))

    @staticmethod
    def truth(mask: Value) -> Planes:
        return Planes([mask], 0, 1)

    def __getitem__(self, k: int) -> Value:
        if 0 <= k < len(self.words):
            return self.words[k]
        return self.words[-1] if k > 0 > self.low else builder().const(self.words[0].type, 0)

    def nonzero(self) -> Value:
        mask = self.words[0]
        for word in self.words[1:]:
            mask |= word
        return mask


def _sum(span: Span, x: Callable[[int], Value], y: Callable[[int], Value], carry: Value) -> Planes:
    def plane(k: int) -> Value:
        nonlocal carry
        odd = x(k) ^ y(k)
        digit, carry = odd ^ carry, x(k) & y(k) | odd & carry
        return digit

    return Planes.made(span, plane)


def add(x: Planes, y: Planes) -> Planes:
    return _sum((x.low + y.low, x.high + y.high), x.__getitem__, y.__getitem__, x[-1])


def subtract(x: Planes, y: Planes) -> Planes:
    return _sum((x.low - y.high, x.high - y.low), x.__getitem__, lambda k: ~y[k], ~x[-1])


def multiply(x: Planes, y: Planes) -> Planes:
    corners = [a * b for a in (x.low, x.high) for b in (y.low, y.high)]
    span = min(corners), max(corners)
    total = Planes.made(span, lambda _: x[-1])
    for shift in range(_width(*span)):
        total = _sum(span, total.__getitem__, lambda k, shift=shift: x[k - shift] & y[shift], x[-1])  # type: ignore[misc]
    return total


def _bitwise(op: Op) -> Callable[[Planes, Planes], Planes]:
    def apply(x: Planes, y: Planes) -> Planes:
        low, high = min(x.low, y.low), max(x.high, y.high)
        size = 1 << _width(low, high) - (low < 0)
        return Planes.made((-size * (low < 0), size - 1), lambda k: op(x[k], y[k]))

    return apply


def differ(x: Planes, y: Planes) -> Value:
    return _bitwise(ops.XOR)(x, y).nonzero()


def less(x: Planes, y: Planes) -> Value:
    difference = subtract(x, y)
    return difference[len(difference.words)]


def select(mask: Value, x: Planes, y: Planes) -> Planes:
    return Planes.made((min(x.low, y.low), max(x.high, y.high)), lambda k: mask & x[k] | ~mask & y[k])


RULES: dict[Op, Callable[..., Planes]] = {
    ops.ADD: add,
    ops.SUB: subtract,
    ops.MUL: multiply,
    ops.NEG: lambda x: subtract(Planes([x[-1]], 0, 0), x),
    ops.NOT: lambda x: Planes.made((~x.high, ~x.low), lambda k: ~x[k]),
    **{op: _bitwise(op) for op in (ops.AND, ops.OR, ops.XOR)},
    ops.EQ: lambda x, y: Planes.truth(~differ(x, y)),
    ops.NE: lambda x, y: Planes.truth(differ(x, y)),
    ops.LT: lambda x, y: Planes.truth(less(x, y)),
    ops.LE: lambda x, y: Planes.truth(~less(y, x)),
    ops.MIN: lambda x, y: select(less(x, y), x, y),
    ops.MAX: lambda x, y: select(less(x, y), y, x),
    ops.SELECT: lambda condition, x, y: select(condition[0], x, y),
    ops.CAST: lambda x: x,
}
"""Each gives the exact result, as if integers had no limits."""
