"""The hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from tiercel.ir import Value, ops
from tiercel.ir.ops import COPYSIGN, FMA, SQRT
from tiercel.ir.types import i32
from tiercel.numerics import coefficients
from tiercel.numerics.expansions import define, expands
from tiercel.numerics.exponential import LN2, Octaves, exp_parts, exp_reduced
from tiercel.numerics.floats import at_most, format_of, odd_series
from tiercel.numerics.logarithm import log1p, log_of_pair
from tiercel.numerics.pairs import Pair, ordered_sum


def _half_sum(size: Value, sign: int) -> Value:
    """`(exp(size) + sign * exp(-size)) / 2`, which overflows later than `exp` does."""
    octaves, mantissa = exp_parts(at_most(size, (format_of(size).bias + 2.25) * LN2))
    quarter = octaves.power(-2)
    falling = sign / 16 / (quarter * mantissa.rounded())
    return 2 * FMA(quarter, mantissa.high, FMA(quarter, mantissa.low, falling))


@define(lambda out, x: (sinh(x),), cost=32)  # type: ignore[has-type]
def cosh(x: Value) -> Value:
    return _half_sum(abs(x), 1)


@define(lambda out, x: (cosh(x),), cost=40)
def sinh(x: Value) -> Value:
    return COPYSIGN((abs(x) < 1).select(odd_series(x, coefficients.SINH), _half_sum(abs(x), -1)), x)


@expands(ops.TANH)
def _tanh(x: Value) -> Value:
    twice = at_most(2 * abs(x), (format_of(x).precision + 4) * LN2)
    octaves = Octaves(twice)
    # The error of a rounded log(2) grows with the octaves, but its effect shrinks faster.
    far = 1 - 2 / FMA(octaves.power(), exp_reduced(FMA(octaves.count, -LN2, twice)), 1)
    return COPYSIGN((abs(x) < 0.625).select(odd_series(x, coefficients.TANH), far), x)


def _log_one_plus(size: Value, excess: Value) -> Value:
    """`log(1 + excess)`. Where `size` is so large that `excess` might overflow, that is `log(2 * size)`."""
    huge = size > 1 / format_of(size).epsilon
    total = ordered_sum(1, excess)
    return log_of_pair(Pair(huge.select(size, total.high), huge.select(0, total.low)), huge.cast(i32))


@define(lambda out, x: (1 / cosh(out),), cost=48)
def asinh(x: Value) -> Value:
    size = abs(x)
    return COPYSIGN(_log_one_plus(size, FMA(size, size / (1 + SQRT(FMA(x, x, 1))), size)), x)


@define(lambda out, x: (1 / (SQRT(x - 1) * SQRT(x + 1)),), cost=44)
def acosh(x: Value) -> Value:
    t = x - 1
    return (x < 1).select(math.nan, _log_one_plus(x, t + SQRT(FMA(t, t, t + t))))


@define(lambda out, x: (1 / ((1 - x) * (1 + x)),), cost=40)
def atanh(x: Value) -> Value:
    size = abs(x)
    ratio = (size + size) / (1 - size)
    return COPYSIGN(0.5 * log1p((size < 0.5).select(FMA(ratio, size, size + size), ratio)), x)
