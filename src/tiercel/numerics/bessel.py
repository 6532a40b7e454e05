"""Bessel functions of the first and second kinds, and modified ones of the first kind."""

from __future__ import annotations

import math
from collections.abc import Callable

from tiercel.ir import Op, Value, ops
from tiercel.ir.ops import FMA, SQRT
from tiercel.ir.types import i32
from tiercel.numerics import bessel_coefficients as coefficients
from tiercel.numerics.angles import reduce_angle, reduce_modest_angle
from tiercel.numerics.control import Values, either, iterate
from tiercel.numerics.expansions import define
from tiercel.numerics.exponential import exp_of_pair
from tiercel.numerics.floats import Pieces, Table, at_most, horner, in_pieces, is_finite, like, polynomial, times_sign
from tiercel.numerics.pairs import exact_product, pair_of
from tiercel.numerics.trigonometry import sine_after

_WAVES_FROM = 8
_SERIES_UP_TO = 0.5
_GROWTH_FROM = 10
_WAVES = [(coefficients.MODULUS_0, coefficients.PHASE_0), (coefficients.MODULUS_1, coefficients.PHASE_1)]


def _wave(x: Value, order: int, kind: int) -> Value:
    """Far out, J is `modulus * cos(phase)` and Y is `modulus * sin(phase)`."""
    modulus, phase = _WAVES[order]
    u = 1 / x
    quarters, r = reduce_angle(x)
    more_quarters, r = reduce_modest_angle(r + FMA(u, polynomial(u * u, phase), -math.pi / 4))
    sine = sine_after(quarters + more_quarters + (2 - kind - order), r)
    return x.eq(math.inf).select(0, polynomial(u * u, modulus) / SQRT(x) * sine)


def _first_kind(x: Value, order: int, pieces: Pieces) -> Value:
    return either(x < _WAVES_FROM, lambda: in_pieces(x, pieces), lambda: _wave(x, order, 1))


def _second_kind(x: Value, order: int, pieces: Pieces, near_zero: Callable[[], Value]) -> Value:
    def near() -> Value:
        return either(x < _SERIES_UP_TO, near_zero, lambda: in_pieces(x, pieces))

    return either(x < _WAVES_FROM, near, lambda: _wave(x, order, 2))


def _with_logarithm(x: Value, factor: Table, rest: Table) -> Value:
    return FMA(ops.LOG(x), polynomial(x * x, factor), polynomial(x * x, rest))


def _first_order_slope(zeroth: Value, first: Value, x: Value) -> tuple[Value]:
    return (x.eq(0).select(0.5, zeroth - first / x),)


@define(lambda out, x: (-j1(x),), cost=100)  # type: ignore[has-type]
def j0(x: Value) -> Value:
    return _first_kind(abs(x), 0, coefficients.J0)


@define(lambda out, x: _first_order_slope(j0(x), out, x), cost=100)
def j1(x: Value) -> Value:
    return times_sign(_first_kind(abs(x), 1, coefficients.J1), x)


@define(lambda out, x: (-y1(x),), cost=130)  # type: ignore[has-type]
def y0(x: Value) -> Value:
    return _second_kind(x, 0, coefficients.Y0, lambda: _with_logarithm(x, coefficients.Y0_LOG, coefficients.Y0_REST))


@define(lambda out, x: (y0(x) - out / x,), cost=130)
def y1(x: Value) -> Value:
    def near_zero() -> Value:
        regular = _with_logarithm(x, coefficients.Y1_LOG, coefficients.Y1_REST)
        return x.eq(0).select(-math.inf, FMA(x, regular, (-2 / math.pi) / x))

    return _second_kind(x, 1, coefficients.Y1, near_zero)


def _recur_upward(x: Value, order: Value, zeroth: Value, first: Value) -> Value:
    def raise_order(k: Value, previous: Value, current: Value) -> Values:
        return k + 1, current, FMA(2 * k.cast(x.type) / x, current, -previous)

    def go_on(k: Value, previous: Value, current: Value) -> Value:
        return (k < order) & is_finite(current)

    return order.eq(0).select(zeroth, iterate([like(order, 1), zeroth, first], go_on, raise_order, order)[2])


def _slope_by_neighbours(function: Op, x: Value, n: Value) -> tuple[Value, None]:
    above = function(x, n + 1)
    return n.eq(0).select(-above, 0.5 * (function(x, abs(n - 1)) - above)), None


@define(lambda out, x, n: _slope_by_neighbours(jn, x, n), cost=400, last=i32)  # type: ignore[has-type]
def jn(x: Value, n: Value) -> Value:
    """The recurrence is stable upward as far as order `|x|`. Past that, a continued fraction gives each ratio."""
    size = abs(x)
    # (e * x / 2n)**n bounds the result: where that underflows, there is nothing to work out.
    vanishes = (n > 1100) & (size < n.cast(x.type) * 0.36)
    order = (vanishes | x.ne(x)).select(0, n)
    turn = (size < order.cast(x.type)).select(size.cast(i32), order)

    def lower_order(ahead: Value, ratio: Value, product: Value) -> Values:
        ratio = size / FMA(-size, ratio, 2 * (turn.cast(x.type) + ahead.cast(x.type)))
        return ahead - 1, ratio, (ahead <= order - turn).select(product * ratio, product)

    start = (turn < order).select(order - turn + FMA(3, SQRT(size), 14).cast(i32), 0)
    product = iterate([start, like(x, 0), like(x, 1)], lambda ahead, *_: ahead > 0, lower_order)[2]
    value = vanishes.select(0, _recur_upward(size, turn, j0(size), j1(size)) * product)
    return (n < 0).select(math.nan, (n & 1).eq(0).select(value, times_sign(value, x)))


@define(lambda out, x, n: _slope_by_neighbours(yn, x, n), cost=400, last=i32)  # type: ignore[has-type]
def yn(x: Value, n: Value) -> Value:
    return (n < 0).select(math.nan, _recur_upward(x, n, y0(x), y1(x)))


def _modified(x: Value, series: Table, growth: Table, factor: Value | float) -> Value:
    def near() -> Value:
        square = exact_product(x, x)
        value = horner(square.high, series[x.type.bits])
        # The series magnifies the rounding of the square, at about this rate where it matters.
        return FMA(value * (1 / 18), square.low, value) * factor

    def far() -> Value:
        bounded = at_most(x, 1000)
        return exp_of_pair(pair_of(bounded), pair_of(polynomial(1 / bounded - 0.0625, growth) / SQRT(bounded)))

    return either(x < _GROWTH_FROM, near, far)


@define(lambda out, x: (i1(x),), cost=64)  # type: ignore[has-type]
def i0(x: Value) -> Value:
    return _modified(abs(x), coefficients.I0, coefficients.I0_GROWTH, 1)


@define(lambda out, x: _first_order_slope(i0(x), out, x), cost=64)
def i1(x: Value) -> Value:
    return times_sign(_modified(abs(x), coefficients.I1, coefficients.I1_GROWTH, abs(x)), x)
