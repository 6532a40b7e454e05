"""The circular functions and their inverses."""

from __future__ import annotations

import math

from tiercel.ir import Value, ops
from tiercel.ir.ops import COPYSIGN, FMA, RINT, SQRT
from tiercel.ir.types import f64
from tiercel.numerics import coefficients
from tiercel.numerics.angles import reduce_angle, reduce_angle_to_pair
from tiercel.numerics.expansions import define, expands
from tiercel.numerics.floats import (
    bits_of,
    evaluate,
    flip_sign,
    format_of,
    is_negative,
    like,
    odd_series,
    polynomial,
    times_sign,
)
from tiercel.numerics.pairs import constant_pair, ordered_sum


def _is_odd(quarters: Value) -> Value:
    return (quarters & 1).ne(0)


def _turned(quarters: Value, sine: Value, cosine: Value) -> Value:
    """The sine of an angle that is `quarters` quarter turns further on."""
    return flip_sign(_is_odd(quarters).select(cosine, sine), quarters << quarters.type.bits - 2)


def sine_after(quarters: Value, r: Value) -> Value:
    """`sin(quarters * pi/2 + r)` for a reduced `r`."""
    return _turned(quarters, odd_series(r, coefficients.SIN), evaluate(r * r, [1, *coefficients.COS[r.type.bits]]))


@expands(ops.SIN)
def _sin(x: Value) -> Value:
    return x.eq(0).select(x, sine_after(*reduce_angle(x)))


@expands(ops.COS)
def _cos(x: Value) -> Value:
    quarters, r = reduce_angle(x)
    return sine_after(quarters + 1, r)


@expands(ops.TAN)
def _tan(x: Value) -> Value:
    quarters, r = reduce_angle_to_pair(x)
    z = r.high * r.high
    tangent = ordered_sum(r.high, FMA(r.high * z, polynomial(z, coefficients.TAN), FMA(r.low, z, r.low)))
    inverse = -1 / tangent.high
    if x.type is f64:  # An f32 keeps its bound without this step.
        inverse = FMA(FMA(inverse, tangent.low, FMA(inverse, tangent.high, 1)), inverse, inverse)
    return x.eq(0).select(x, _is_odd(quarters).select(inverse, tangent.high))


def _sine_of_half_turns(x: Value, more_quarters: int) -> Value:
    """`sin(pi * x + more_quarters * pi/2)`, where a zero is positive."""
    rounder = format_of(x).rounder
    x = FMA(RINT(x * 0.5), -2, x)
    total = FMA(x, 2, rounder)
    r = FMA(total - rounder, -0.5, x)
    pi, z = constant_pair(x, coefficients.HALF_PI).scaled(2), r * r
    sine = FMA(r, pi.high, r * FMA(z, polynomial(z, coefficients.SINPI), pi.low))
    cosine = evaluate(z, [1, *coefficients.COSPI[x.type.bits]])
    return _turned(bits_of(total) + more_quarters, sine, cosine) + 0.0


@define(lambda out, x: (math.pi * cospi(x),), cost=24)  # type: ignore[has-type]
def sinpi(x: Value) -> Value:
    return times_sign(_sine_of_half_turns(abs(x), 0), x)


@define(lambda out, x: (-math.pi * sinpi(x),), cost=24)
def cospi(x: Value) -> Value:
    return _sine_of_half_turns(x, 1)


def _quarters_plus_series(quarters: Value, t: Value, z: Value, series: Value) -> Value:
    """`quarters * pi/2 + t + t * z * series`"""
    half_pi = constant_pair(t, coefficients.HALF_PI)
    return FMA(quarters, half_pi.high, t) + FMA(t * z, series, quarters * half_pi.low)


def _arcsine_parts(x: Value) -> tuple[Value, Value, Value]:
    """Past a half, `acos(|x|)` is `2 * asin(sqrt(z))`. Gives whether that is so, `z`, and the series in it."""
    far = abs(x) > 0.5
    z = far.select(FMA(abs(x), -0.5, 0.5), x * x)
    return far, z, polynomial(z, coefficients.ASIN)


@expands(ops.ASIN)
def _asin(x: Value) -> Value:
    far, z, series = _arcsine_parts(x)
    return times_sign(_quarters_plus_series(far.cast(x.type), far.select(-2 * SQRT(z), abs(x)), z, series), x)


@expands(ops.ACOS)
def _acos(x: Value) -> Value:
    far, z, series = _arcsine_parts(x)
    quarters = far.select((x < 0).select(2, like(x, 0)), 1)
    return _quarters_plus_series(quarters, far.select(times_sign(2 * SQRT(z), x), -x), z, series)


def _quarters_plus_arctangent(quarters: Value, t: Value) -> Value:
    half_pi = constant_pair(t, coefficients.HALF_PI)
    return FMA(quarters, half_pi.high, FMA(quarters, half_pi.low, odd_series(t, coefficients.ATAN)))


@define(lambda out, x: (1 / (1 + x * x),), cost=32)
def atan(x: Value) -> Value:
    steep = abs(x) > 1
    return COPYSIGN(_quarters_plus_arctangent(steep.cast(x.type), steep.select(-1 / abs(x), abs(x))), x)


@expands(ops.ATAN2)
def _atan2(y: Value, x: Value) -> Value:
    steep = abs(y) > abs(x)
    small, large = steep.select(abs(x), abs(y)), steep.select(abs(y), abs(x))
    slope = small.eq(large).select(large.ne(0).cast(x.type), small / large)  # Two zeros or two infinities.
    quarters = steep.select(1, is_negative(x).select(2, like(x, 0)))
    return COPYSIGN(_quarters_plus_arctangent(quarters, times_sign(steep.select(-slope, slope), x)), y)
