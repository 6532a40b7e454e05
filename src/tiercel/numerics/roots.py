"""Reciprocal and cube roots, and lengths that neither overflow nor underflow on the way."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from tiercel.ir import Op, Value
from tiercel.ir.ops import COPYSIGN, FMA, SQRT
from tiercel.ir.types import f64, i32
from tiercel.numerics.expansions import define
from tiercel.numerics.floats import bits_of, format_of, horner, like
from tiercel.numerics.pairs import exact_product
from tiercel.numerics.scaling import binade, inverse_binade, is_ordinary, largest_size

_LIFT = 2.0**36  # Its cube takes a tiny number to where no rounding error is denormal.


@define(lambda out, x: (-0.5 * out / x,), cost=14)
def rsqrt(x: Value) -> Value:
    return 1 / SQRT(x)


def _cube_root_start(x: Value) -> tuple[Value, Value, Value]:
    """(a, is_tiny, y): `a` is `x`, lifted if it is tiny, and `y` its reciprocal cube root to over half its bits."""
    format = format_of(x)
    is_tiny = abs(x) < format.smallest_normal / format.epsilon**2
    a = is_tiny.select(x * _LIFT**3, x)
    # A float's bits are nearly its logarithm, so a third of them, negated, is within 3.5% of the answer.
    start = int(4 / 3 * (format.bias - 0.0496) * 2**format.fraction_bits)
    bits = bits_of(abs(a))
    if x.type is f64:
        guess = start - ((bits >> 32) * (2**32 // 3) & 2**64 - 2**32)
    else:
        guess = FMA(bits.bitcast(i32).cast(x.type), -1 / 3, start).cast(i32)
    y = COPYSIGN(guess.bitcast(x.type), x)
    for terms in (3, 1)[: 1 + (x.type is f64)]:
        shortfall = FMA(-a * y, y * y, 1)
        y = FMA(shortfall * y, horner(shortfall, (1 / 3, 2 / 9, 14 / 81)[:terms]), y)  # The series of (1 - s)**(-1/3).
    return a, is_tiny, y


@define(lambda out, x: (1 / (3 * out * out),), cost=26)
def cbrt(x: Value) -> Value:
    a, is_tiny, y = _cube_root_start(x)
    root = a * (y * y)
    root = FMA(FMA(-root * root, root, a), y * y * (1 / 3), root)
    return is_ordinary(x).select(is_tiny.select(root * (1 / _LIFT), root), x)


@define(lambda out, x: (out / (-3 * x),), cost=32)
def rcbrt(x: Value) -> Value:
    a, is_tiny, y = _cube_root_start(x)
    near_one = exact_product(a, y) * exact_product(y, y)
    y = FMA((1 - near_one.high) - near_one.low, y * (1 / 3), y)
    return is_ordinary(x).select(is_tiny.select(y * _LIFT, y), 1 / x)


def _length(*components: Value) -> Value:
    largest = largest_size(components)
    down = inverse_binade(largest)
    total = like(largest, -0.0)
    for x in components:
        total = FMA(x * down, x * down, total)
    return largest.eq(math.inf).select(largest, SQRT(total) * binade(largest))


def _reciprocal_length(*components: Value) -> Value:
    largest = largest_size(components)
    down = inverse_binade(largest)
    total = functools.reduce(operator.add, (exact_product(x * down, x * down) for x in components))
    y = 1 / SQRT(total.high)
    near_one = exact_product(y, y) * total
    refined = FMA((1 - near_one.high) - near_one.low, 0.5 * y, y)
    return largest.eq(math.inf).select(0, total.high.eq(0).select(y, refined * down))


def _norm_op(name: str, expansion: Callable[..., Value], slope: Callable[[Value, Value], Value]) -> Op:
    return define(lambda out, *xs: [slope(out, x) for x in xs], cost=32, name=name)(expansion)


# Each takes any number of operands.
norm = _norm_op("norm", _length, lambda out, x: out.eq(0).select(0, x / out))
rnorm = _norm_op("rnorm", _reciprocal_length, lambda out, x: -(x * out) * out * out)
