"""The error function, its relatives and inverses, and the normal distribution."""

from __future__ import annotations

import math

from tiercel.ir import Value, ops
from tiercel.ir.ops import COPYSIGN, FMA, SQRT
from tiercel.numerics import error_coefficients as coefficients
from tiercel.numerics.control import unless
from tiercel.numerics.expansions import define
from tiercel.numerics.exponential import exp_of_pair, expm1_reduced, reduce
from tiercel.numerics.floats import at_most, by_width, format_of, in_pieces, polynomial
from tiercel.numerics.pairs import Pair, exact_product, exact_sum, ordered_sum, polynomial_pair

_SLOPE = 2 / math.sqrt(math.pi)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


@define(lambda out, x: (_SLOPE * ops.EXP(-x * x),), cost=48)
def erf(x: Value) -> Value:
    near = FMA(x, polynomial(x * x, coefficients.ERF), x)
    octaves, r = reduce(polynomial(at_most(abs(x), by_width(x, 4, 6)) - 1, coefficients.LOG_ERFC))
    far = 1 - FMA(octaves.power(), expm1_reduced(r), octaves.power())
    return (abs(x) < 1).select(near, COPYSIGN(far, x))


def _scaled_tail(x: Value) -> Pair:
    """`erfc(x) * exp(x**2)` for `x >= 0`. Times `x + 1/2` it is smooth in `q`, which maps all of `x` to [-1, 1]."""
    x, pivot = at_most(x, format_of(x).largest), by_width(x, 2, 4)
    bounded = at_most(x, 2.0**64)
    reciprocal = 1 / (bounded + pivot)
    q = FMA(-2 * pivot, reciprocal, 1)
    q = FMA(FMA(-q, bounded, FMA(q + 1, -pivot, bounded)), reciprocal, q)
    # Quartered so that the reciprocal of the divisor is never denormal.
    return ordered_sum(0.125, polynomial(q, coefficients.ERFCX)) / exact_sum(x * 0.25, 0.125)


@define(lambda out, x: (-_SLOPE * ops.EXP(-x * x),), cost=80)
def erfc(x: Value) -> Value:
    tail = exp_of_pair(exact_product(x, -x), _scaled_tail(abs(x)))
    return (x < 0).select(2 - tail, tail)


def _erfcx_slope(out: Value, x: Value) -> tuple[Value]:
    """Far out the two terms cancel, and the asymptotic series takes over."""
    u = 0.5 / (x * x)
    series = 1 - 3 * u * (1 - 5 * u * (1 - 7 * u * (1 - 9 * u * (1 - 11 * u))))
    return ((x > by_width(x, 6, 25)).select(-_SLOPE * u * series, 2 * x * out - _SLOPE),)


@define(_erfcx_slope, cost=64)
def erfcx(x: Value) -> Value:
    tail = _scaled_tail(abs(x)).rounded()
    return x.eq(math.inf).select(0, unless(x < 0, tail, lambda: FMA(2, exp_of_pair(exact_product(x, x)), -tail)))


@define(lambda out, x: (ops.EXP(-0.5 * x * x) / _ROOT_TWO_PI,), cost=80)
def normcdf(x: Value) -> Value:
    tail = exp_of_pair(exact_product(x, -0.5 * x), _scaled_tail(abs(x) * math.sqrt(0.5)).scaled(0.5))
    return (x < 0).select(tail, 1 - tail)


def _inverse(x: Value, one_minus_square: Value) -> Value:
    """`erfinv(x)`. After Giles, it is `x` times a smooth function of `w = -log(1 - x**2)`."""
    w = -ops.LOG(one_minus_square)

    def centre() -> Value:
        factor = polynomial_pair(w, coefficients.ERFINV)
        return FMA(x, factor.high, x * factor.low)

    def tail() -> Value:
        return x * (SQRT(w) + in_pieces(1 / SQRT(SQRT(w)), coefficients.ERFINV_TAIL))

    return unless(w > 5, centre(), tail)


@define(lambda out, x: (ops.EXP(out * out) / _SLOPE,), cost=56)
def erfinv(x: Value) -> Value:
    return COPYSIGN(_inverse(x, FMA(x, -x, 1)), x)


@define(lambda out, y: (ops.EXP(out * out) / -_SLOPE,), cost=56)
def erfcinv(y: Value) -> Value:
    return _inverse(1 - y, y * (2 - y))


@define(lambda out, p: (_ROOT_TWO_PI * ops.EXP(0.5 * out * out),), cost=56)
def normcdfinv(p: Value) -> Value:
    return FMA(erfcinv(p + p), -math.sqrt(2), 0.0)
