"""Arithmetic on Python numbers that never raises, for the op table's `evaluate` column."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from tiercel.ir.types import DataType, f16, f32, i32, u1


def quietly(function: Callable[..., Any]) -> Callable[..., float]:
    """A NumPy function as an evaluator that gives NaN and infinity without a warning."""

    def evaluate(_: DataType, *operands: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*operands))

    return evaluate


def divide(_: DataType, x: float, y: float) -> float:
    return x / y if y else x * math.copysign(math.inf, y)


def quotient(_: DataType, x: int, y: int) -> int:
    return 0 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def round_half_away(_: DataType, x: float) -> float:
    fraction, whole = math.modf(x)
    return whole + math.copysign(abs(fraction) >= 0.5, x)


def round_exactly(type: DataType, exact: Fraction) -> float:
    """`exact` rounded once to a float type: going through a double would round twice."""
    try:
        near = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if type.bits < 64 and near != exact and not np.float64(near).view(np.uint64) & np.uint64(1):
        near = math.nextafter(near, math.inf if exact > near else -math.inf)  # Round to odd.
    return float(type.wrap(near))


def fused_multiply_add(type: DataType, x: float, y: float, z: float) -> float:
    if not (math.isfinite(x) and math.isfinite(y)):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    return round_exactly(type, exact) if exact else x * y + z


def convert(source: DataType, target: DataType, x: Any) -> Any:
    """A float that the integer type cannot hold gives some value of that type; targets differ in which."""
    if target is u1:
        return x != 0
    if target is f16:
        return convert(source, f32, x)
    if target.is_float:
        return x if source.is_float or abs(x) < 2**53 else round_exactly(target, Fraction(x))
    if source.is_float:
        through = target if target.bits >= 32 else i32
        return x if through.low - 1 < x < through.high + 1 else through.low
    return x
