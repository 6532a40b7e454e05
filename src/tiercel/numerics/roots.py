"""Reciprocal and cube roots, and lengths that neither overflow nor underflow on the way."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from tiercel.ir import Op, Value
from tiercel.ir.ops import FMA, SQRT
from tiercel.ir.types import f64
from tiercel.numerics import coefficients
from tiercel.numerics.expansions import define
from tiercel.numerics.floats import like, polynomial, power_of_two, split, times_sign
from tiercel.numerics.pairs import exact_product
from tiercel.numerics.scaling import binade, inverse_binade, is_ordinary, largest_size


@define(lambda out, x: (-0.5 * out / x,), cost=14)
def rsqrt(x: Value) -> Value:
    return 1 / SQRT(x)


def _cube_root_start(x: Value) -> tuple[Value, Value, Value]:
    """(a, k, y) with `|x| = a * 8**k`, and `y` the reciprocal cube root of `a` to over half its bits."""
    mantissa, exponent = split(abs(x))
    thirds = ((exponent + 1200) * 21846 >> 16) - 400  # Division by 3, rounding down.
    octave = power_of_two(x.type, exponent - 3 * thirds)
    a = mantissa * octave
    y = polynomial(mantissa, coefficients.RCBRT) * (octave > 3).select(
        4 ** (-1 / 3), (octave > 1).select(2 ** (-1 / 3), octave)
    )
    if x.type is f64:
        y = FMA(FMA(-a * y, y * y, 1), y * (1 / 3), y)
    return a, thirds, y


@define(lambda out, x: (1 / (3 * out * out),), cost=36)
def cbrt(x: Value) -> Value:
    a, thirds, y = _cube_root_start(x)
    root = a * (y * y)
    square = exact_product(root, root)
    root = FMA(FMA(-square.low, root, FMA(-square.high, root, a)), y * y * (1 / 3), root)
    return is_ordinary(x).select(times_sign(root * power_of_two(x.type, thirds), x), x)


@define(lambda out, x: (out / (-3 * x),), cost=40)
def rcbrt(x: Value) -> Value:
    a, thirds, y = _cube_root_start(x)
    cube = exact_product(y, y) * y
    y = FMA(FMA(-cube.low, a, FMA(-cube.high, a, 1)), y * (1 / 3), y)
    return is_ordinary(x).select(times_sign(y * power_of_two(x.type, -thirds), x), 1 / x)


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
