"""The gamma function and its logarithm. Both come from the logarithm held as a pair."""

from __future__ import annotations

import math

from tiercel.ir import Value, builder, ops
from tiercel.ir.ops import FLOOR, MAX, MIN, RINT
from tiercel.numerics import gamma_coefficients as coefficients
from tiercel.numerics.control import Values, iterate
from tiercel.numerics.expansions import define
from tiercel.numerics.exponential import exp_of_pair
from tiercel.numerics.floats import is_finite, like, polynomial
from tiercel.numerics.logarithm import long_log
from tiercel.numerics.pairs import Pair, constant_pair, ordered_sum, polynomial_pair, select_pair
from tiercel.numerics.trigonometry import cospi, sinpi

_STIRLING_FROM = 4.5


def _shift_to_two(x: Value) -> tuple[Value, Pair]:
    """`t` in [-1/2, 1/2] and the size of the product that leads from `gamma(2 + t)` to `gamma(x)`, or back."""
    whole = RINT(x)
    t, end = x - whole, MAX(whole, 2)

    def times_next(k: Value, high: Value, low: Value) -> Values:
        product = Pair(high, low) * ordered_sum(k, t)
        return k + 1, product.high, product.low

    _, high, low = iterate([MIN(whole, 2), like(x, 1), like(x, 0)], lambda k, *_: k < end, times_next)
    return t, Pair(abs(high), (high < 0).select(-low, low))


def _log_gamma(x: Value) -> Pair:
    """`log|gamma(x)|`, away from the poles. Both ranges need one logarithm, and they share it."""
    size = abs(x)
    near = size < _STIRLING_FROM
    t, product = _shift_to_two(near.select(x, 2))
    logarithm = long_log(near.select(product.high, size)).plus_small(product.low / product.high)
    around_two = polynomial_pair(t, coefficients.LGAMMA).normalised() * t
    shifted = around_two + select_pair(x < 2, -logarithm, logarithm)

    u = 1 / size
    correction = constant_pair(x, coefficients.STIRLING_CONSTANT)
    correction = ordered_sum(correction.high, u * polynomial(u * u, coefficients.STIRLING)).plus_small(correction.low)
    stirling = (Pair(logarithm.high - 1, logarithm.low) * ordered_sum(size, like(x, -0.5))).plus_smaller(correction)
    usual = select_pair(near, shifted, stirling)

    def reflected() -> Values:
        total = constant_pair(x, coefficients.LOG_PI) + -(usual + long_log(abs(x * sinpi(x))))
        return total.high, total.low

    return Pair(*builder().choose(x <= -_STIRLING_FROM, reflected, lambda: (usual.high, usual.low)))


def _is_pole(x: Value) -> Value:
    return (x <= 0) & FLOOR(x).eq(x)


def _digamma(x: Value) -> Value:
    """In ordinary ops, so that it has derivatives of its own."""
    right = (x < 0).select(1 - x, x)
    far = right + 5
    u = 1 / far
    value = ops.LOG(far) - u * (0.5 + u * polynomial(u * u, coefficients.DIGAMMA))
    for k in reversed(range(5)):
        value -= 1 / (right + k)
    return (x < 0).select(value - math.pi * cospi(x) / sinpi(x), value)


@define(lambda out, x: (_digamma(x),), cost=140)
def lgamma(x: Value) -> Value:
    result = _log_gamma(x)
    return _is_pole(x).select(math.inf, is_finite(result.high).select(result.rounded(), result.high))


@define(lambda out, x: (out * _digamma(x),), cost=170)
def tgamma(x: Value) -> Value:
    size = exp_of_pair(_log_gamma(x))
    negative = (x < 0) & FLOOR(FLOOR(x) * 0.5).ne(FLOOR(x) * 0.5)
    return _is_pole(x).select(x.eq(0).select(1 / x, math.nan), negative.select(-size, size))
