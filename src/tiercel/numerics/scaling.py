"""Exact functions of a float's representation: its exponent, its neighbours and its remainders."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from tiercel.ir import Value, builder
from tiercel.ir.ops import COPYSIGN, FMA, MAX, MIN, RINT
from tiercel.ir.types import i32
from tiercel.numerics.control import Values, iterate
from tiercel.numerics.expansions import define
from tiercel.numerics.floats import (
    at_least,
    at_most,
    bits_of,
    format_of,
    is_finite,
    is_nan,
    like,
    power_of_two,
    split,
    times_sign,
)


def is_ordinary(x: Value) -> Value:
    """Neither zero, infinite nor NaN."""
    return is_finite(x) & x.ne(0)


def unpack(x: Value) -> tuple[Value, Value]:
    """(m, e) with `x = m * 2**e` and `1 <= |m| < 2`. Zero, infinity and NaN are their own `m`."""
    mantissa, exponent = split(abs(x))
    return is_ordinary(x).select(times_sign(mantissa, x), x), exponent


def _clamp(n: Value, limit: int) -> Value:
    return MIN(MAX(n, -limit), limit)


def pack(mantissa: Value, exponent: Value) -> Value:
    """`mantissa * 2**exponent`, rounded once, for a mantissa that is not far from 1."""
    exponent = _clamp(exponent, 2 * format_of(mantissa).bias - 4)
    half = exponent >> 1
    return mantissa * power_of_two(mantissa.type, half) * power_of_two(mantissa.type, exponent - half)


@define(lambda out, x, n: (ldexp(like(x, 1), n), None), cost=20, last=i32)  # type: ignore[has-type]
def ldexp(x: Value, n: Value) -> Value:
    mantissa, exponent = unpack(x)
    return pack(mantissa, exponent + _clamp(n, 1 << 20))


def ilogb(x: Value) -> Value:
    return is_ordinary(x).select(split(abs(x))[1], abs(x).eq(math.inf).select(i32.high, builder().const(i32, i32.low)))


@define(lambda out, x: (None,), cost=12)
def logb(x: Value) -> Value:
    return is_ordinary(x).select(split(abs(x))[1].cast(x.type), x.eq(0).select(-math.inf, abs(x)))


def largest_size(values: Iterable[Value]) -> Value:
    """NaN is ignored."""
    return functools.reduce(MAX, map(abs, values))


def _binade_bits(size: Value) -> Value:
    format = format_of(size)
    return (
        bits_of(at_most(at_least(size, format.smallest_normal), 1 / format.smallest_normal))
        & -1 << format.fraction_bits
    )


@define(lambda out, size: (None,), cost=3)
def binade(size: Value) -> Value:
    """The power of two at or below `size`, kept where both it and its reciprocal are normal numbers."""
    return _binade_bits(size).bitcast(size.type)


@define(lambda out, size: (None,), cost=2)
def inverse_binade(size: Value) -> Value:
    return (size.type.to_bits(1.0) * 2 - _binade_bits(size)).bitcast(size.type)


def step(x: Value, outward: Value, inward: Value) -> Value:
    """The neighbour of `x` away from zero or toward it, or `x` if neither is asked for."""
    bits = bits_of(x)
    return (bits + outward.cast(bits.type) - inward.cast(bits.type)).bitcast(x.type)


@define(lambda out, x, y: (1, None), cost=10)
def nextafter(x: Value, y: Value) -> Value:
    start = x.eq(0).select(COPYSIGN(0, y), x)
    goal = times_sign(y, start)
    moved = step(start, goal > abs(x), goal < abs(x))
    return (is_nan(x) | is_nan(y)).select(x + y, x.eq(y).select(y, moved))


def _leftover(x: Value, y: Value) -> Values:
    """Takes a multiple of `|y|` off `|x|`, which leaves under `|y|` of either sign. Each round divides many bits.

    Gives what is left and `|y|`, both over a power of two, that power, and a number with the multiple's parity.
    """
    (dividend, dividend_exponent), (divisor, exponent) = split(abs(x)), split(abs(y))
    reciprocal = 1 / divisor

    def divide(left: Value, gap: Value, _: Value | None = None) -> Values:
        shift = MIN(gap, format_of(x).precision - 4)
        left = left * power_of_two(x.type, shift)
        quotient = RINT(left * reciprocal)
        return FMA(-quotient, divisor, left), gap - shift, quotient

    gap = (is_ordinary(x) & is_ordinary(y)).select(MAX(dividend_exponent - exponent, -1), 0)
    left, _, quotient = iterate(divide(dividend, gap), lambda left, gap, quotient: gap > 0, divide)
    return left, divisor, exponent, quotient


def _remainder_from(x: Value, y: Value, unchanged: Value, size: Value) -> Value:
    return (is_finite(x) & (abs(y) > 0)).select(unchanged.select(x, times_sign(size, x)), math.nan)


def _remainder_partials(out: Value, x: Value, y: Value) -> tuple[int, Value]:
    return 1, RINT((out - x) / y)


@define(_remainder_partials, cost=48)
def fmod(x: Value, y: Value) -> Value:
    left, divisor, exponent, _ = _leftover(x, y)
    return _remainder_from(x, y, abs(x) < abs(y), pack((left < 0).select(left + divisor, left), exponent))


@define(_remainder_partials, cost=56)
def remainder(x: Value, y: Value) -> Value:
    left, divisor, exponent, quotient = _leftover(x, y)
    twice, odd = 2 * abs(left), RINT(quotient * 0.5).ne(quotient * 0.5)
    nearest = ((twice > divisor) | twice.eq(divisor) & odd).select(left - COPYSIGN(divisor, left), left)
    return _remainder_from(x, y, (2 * abs(x) <= abs(y)) | ~is_finite(y), pack(nearest, exponent))
