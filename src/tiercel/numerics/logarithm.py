"""Logarithms and powers. With `x = 2**e * (1 + f)` and `s = f / (2 + f)`, `log(1 + f)` is `2 * atanh(s)`."""

from __future__ import annotations

import math

from tiercel.ir import Value, builder, ops
from tiercel.ir.ops import FMA, TRUNC
from tiercel.ir.types import f32, i32
from tiercel.numerics import coefficients
from tiercel.numerics.control import is_constant, unless
from tiercel.numerics.expansions import define, expands
from tiercel.numerics.exponential import LN2, LN10, exp_of_pair, normal_exp
from tiercel.numerics.floats import Table, bits_of, format_of, like, polynomial, split, split_normal, times_sign
from tiercel.numerics.pairs import Pair, constant_pair, exact_product, ordered_sum

_LOWEST_MANTISSA = math.sqrt(0.5)
_MOST_FACTORS = 16


def _log_mantissa(mantissa: Value, addend: Value | float = -0.0) -> Pair:
    """`log(mantissa) + addend`, as an exact first term and a correction of up to a fifth of it."""
    f = mantissa - 1
    s = f / (mantissa + 1)
    return Pair(f, FMA(s, FMA(s * s, polynomial(s * s, coefficients.LOG), -f), addend))


def _split(x: Value) -> tuple[Value, Value]:
    """`fast_math` takes denormals for zero, which saves scaling them."""
    return (split_normal if builder().kernel.fast_math else split)(x, _LOWEST_MANTISSA)


def _with_edges(x: Value, logarithm: Value) -> Value:
    ordinary = x >= format_of(x).smallest_normal if builder().kernel.fast_math else x > 0
    return (x < math.inf).select(ordinary.select(logarithm, (x < 0).select(math.nan, like(x, -math.inf))), x)


def _natural(mantissa: Value, exponent: Value, addend: Value | None = None) -> Value:
    octaves, ln2 = exponent.cast(mantissa.type), constant_pair(mantissa, coefficients.LN2)
    small = octaves * ln2.low if addend is None else FMA(octaves, ln2.low, addend)
    return FMA(octaves, ln2.high, _log_mantissa(mantissa, small).rounded())


def log_of_pair(x: Pair, octaves: Value | int = 0) -> Value:
    """`log(x * 2**octaves)`, for an `x` that is not denormal."""
    mantissa, exponent = split_normal(x.high, _LOWEST_MANTISSA)
    return _with_edges(x.high, _natural(mantissa, exponent + octaves, x.low / x.high))


@expands(ops.LOG)
def _log(x: Value) -> Value:
    return _with_edges(x, _natural(*_split(x)))


@define(lambda out, x: (1 / (1 + x),), cost=32)
def log1p(x: Value) -> Value:
    return x.eq(0).select(x, log_of_pair(Pair(1 + x, x - ((1 + x) - 1))))


def _log_in_base(x: Value, log_of_e: Table, log_of_two: Table | None) -> Value:
    mantissa, exponent = _split(x)
    natural, unit, octaves = _log_mantissa(mantissa), constant_pair(x, log_of_e), exponent.cast(x.type)
    small = FMA(natural.low, unit.high, natural.high * unit.low)
    if log_of_two is None:
        return _with_edges(x, octaves + FMA(natural.high, unit.high, small))
    octave = constant_pair(x, log_of_two)
    return _with_edges(x, FMA(octaves, octave.high, FMA(natural.high, unit.high, FMA(octaves, octave.low, small))))


@define(lambda out, x: (1 / LN2 / x,), cost=26)
def log2(x: Value) -> Value:
    return _log_in_base(x, coefficients.LOG2_E, None)


@define(lambda out, x: (1 / LN10 / x,), cost=26)
def log10(x: Value) -> Value:
    return _log_in_base(x, coefficients.LOG10_E, coefficients.LOG10_2)


def long_log(x: Value) -> Pair:
    """The logarithm, with the extra bits that raising it to the top of the range will use up."""
    total = _long_log_of_parts(*_split(x))
    return Pair(_with_edges(x, total.high), total.low)


def _long_log_of_parts(mantissa: Value, exponent: Value) -> Pair:
    f, reciprocal = mantissa - 1, 2 / (mantissa + 1)
    u = f * reciprocal  # 2 * s, so that the series is u + u**3 / 12 + ...
    u_low = FMA(u * -0.5, f, f - u) * reciprocal
    z, twelfth = u * u, constant_pair(f, coefficients.TWELFTH)
    slope = 1 / 4 if f.type is f32 else FMA(z, 1 / 16, 1 / 4)
    tail, first = polynomial(z, coefficients.LONG_LOG), Pair(u, FMA(u_low, z * slope, u_low))
    if f.type is f32:  # Its range is short enough for the cubic term to do without a low part.
        factor = FMA(z, tail, twelfth.low) + twelfth.high
        high = FMA(u * z, factor, u)
        series = Pair(high, FMA(u * z, factor, u - high) + first.low)
    else:
        factor = FMA(z, tail, twelfth.high)
        low_factor = FMA(z, tail, twelfth.high - factor) + twelfth.low
        series = first.plus_smaller(exact_product(u, u) * u * Pair(factor, low_factor))
    return (constant_pair(f, coefficients.LN2) * exponent.cast(f.type)).plus_smaller(series)


def by_multiplying(x: Value, count: int) -> Value:
    if count <= 1:
        return x if count else like(x, 1)
    half = by_multiplying(x, count // 2)
    return half * half * x if count % 2 else half * half


def _constant_power(x: Value, y: float) -> Value | None:
    if y == 0.5:
        return x.eq(-math.inf).select(math.inf, abs(ops.SQRT(x)))
    if y in (-1, 0, 1, 2) or (builder().kernel.fast_math and y.is_integer() and abs(y) <= _MOST_FACTORS):
        product = by_multiplying(x, int(abs(y)))
        return 1 / product if y < 0 else product
    return None


def _size_of_power(x: Value, y: Pair | Value, y_is_zero: Value) -> Value:
    return (abs(x).eq(1) | y_is_zero).select(1, exp_of_pair(long_log(abs(x)) * y))


@expands(ops.POW)
def _pow(x: Value, y: Value) -> Value:
    if is_constant(y) and (simple := _constant_power(x, y.attr)) is not None:
        return simple
    format, logarithm = format_of(x), _long_log_of_parts(*split_normal(x, _LOWEST_MANTISSA)) * y
    least, beyond = map(x.type.to_bits, (format.smallest_normal, math.inf))
    is_usual = (bits_of(x) - least < beyond - least) & (abs(logarithm.high) < (format.bias - 2) * LN2)
    return unless(~is_usual, normal_exp(logarithm), lambda: _any_power(x, y))


def _any_power(x: Value, y: Value) -> Value:
    size = _size_of_power(x, y, y.eq(0))
    whole, even = TRUNC(y).eq(y), TRUNC(y * 0.5).eq(y * 0.5)
    fractional = ((x < 0) & (x > -math.inf)).select(math.nan, size)
    return whole.select(even.select(size, times_sign(size, x)), fractional)


@define(lambda out, x, n: (n.eq(0).select(0, n.cast(x.type) * powi(x, n - 1)), None), cost=64, last=i32)  # type: ignore[has-type]
def powi(x: Value, n: Value) -> Value:
    if is_constant(n) and (simple := _constant_power(x, float(n.attr))) is not None:
        return simple
    size = _size_of_power(x, ordered_sum((n & -256).cast(x.type), (n & 255).cast(x.type)), n.eq(0))
    return (n & 1).eq(0).select(size, times_sign(size, x))
