"""Arithmetic and conversions in the four rounding modes, with no change to the processor's mode.

Each takes the nearest result, finds exactly on which side of it the true one lies, and moves by one float if the
mode asks. Residuals are worked out near 1, where they can neither underflow nor be flushed.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from tiercel.ir import DataType, Op, Value, ops
from tiercel.ir.builder import Operand
from tiercel.ir.ops import FMA, MAX, SQRT
from tiercel.ir.types import f32, f64
from tiercel.numerics.expansions import define
from tiercel.numerics.floats import format_of, is_nan, is_negative, like, power_of_two, times_sign
from tiercel.numerics.pairs import exact_product, exact_sum
from tiercel.numerics.scaling import ldexp, step, unpack


class Mode(enum.Enum):
    NEAREST = "rn"
    TOWARD_ZERO = "rz"
    DOWN = "rd"
    UP = "ru"


class Side(NamedTuple):
    """Where the true result lies, seen from the nearest float. Neither holds if that is exact, or NaN."""

    above: Value
    below: Value


def _side(true: Value, nearest: Operand) -> Side:
    return Side(true > nearest, true < nearest)


def _move(mode: Mode, nearest: Value, side: Side) -> Value:
    negative = is_negative(nearest)
    if mode is Mode.UP:
        return step(nearest, side.above & ~negative, side.above & negative)
    if mode is Mode.DOWN:
        return step(nearest, side.below & negative, side.below & ~negative)
    return step(nearest, like(negative, 0), negative.select(side.above, side.below))


def _sum_side(nearest: Value, x: Value, y: Value) -> Side:
    first = abs(x) > abs(y)
    return _side(first.select(y, x), nearest - first.select(x, y))


def _product_side(nearest: Value, x: Value, y: Value) -> Side:
    (x, x_exponent), (y, y_exponent) = unpack(x), unpack(y)
    return _side(FMA(x, y, -ldexp(nearest, -x_exponent - y_exponent)), 0)


def _quotient_side(nearest: Value, x: Value, y: Value) -> Side:
    (x, x_exponent), (y, y_exponent) = unpack(x), unpack(y)
    return _side(FMA(-ldexp(nearest, y_exponent - x_exponent), abs(y), times_sign(x, y)), 0)


def _root_side(nearest: Value, x: Value) -> Side:
    scale = (x < 1).select(4.0 ** format_of(x).precision, like(x, 1))
    return _side(FMA(-nearest * scale, nearest * scale, x * scale * scale), 0)


def _fused_side(nearest: Value, x: Value, y: Value, z: Value) -> Side:
    (x, x_exponent), (y, y_exponent), (z, z_exponent) = unpack(x), unpack(y), unpack(z)
    exponents = [term.eq(0).select(-9999, e) for term, e in ((x * y, x_exponent + y_exponent), (z, z_exponent))]
    common = MAX(*exponents)
    # A term below the last bit of the other counts only by its sign, so it need not shrink further.
    floor = -2 * format_of(x).precision - 4
    x, z = (term * power_of_two(x.type, MAX(e - common, floor)) for term, e in zip((x, z), exponents, strict=True))
    total, scaled = FMA(x, y, z), ldexp(nearest, -common)

    # The error of a fused multiply-add, after Boldo and Muller. `scaled` differs only at the ends of the range.
    product = exact_product(x, y)
    small = exact_sum(z, product.low)
    large = exact_sum(product.high, small.high)
    return _side(total.eq(scaled).select((large.high - total) + large.low + small.low, total - scaled), 0)


def _in_each_mode(
    name: str, partials: Any, nearest: Callable[..., Value], side: Callable[..., Side], negated: tuple[int, ...] = ()
) -> dict[Mode, Op]:
    """`negated` are the operands whose signs flip a sum: terms that cancel give -0 when rounding down."""

    def make(mode: Mode) -> Op:
        @define(partials, cost=2 if mode is Mode.NEAREST else 40, name=f"{name}_{mode.value}")
        def rounded(*operands: Value) -> Value:
            if mode is Mode.DOWN and negated:
                result = -nearest(*(-x if k in negated else x for k, x in enumerate(operands)))
            else:
                result = nearest(*operands)
            return result if mode is Mode.NEAREST else _move(mode, result, side(result, *operands))

        return rounded

    return {mode: make(mode) for mode in Mode}


ADD = _in_each_mode("add", ops.ADD.partials, ops.ADD, _sum_side, negated=(0, 1))
MULTIPLY = _in_each_mode("mul", ops.MUL.partials, ops.MUL, _product_side)
DIVIDE = _in_each_mode("div", ops.DIV.partials, ops.DIV, _quotient_side)
ROOT = _in_each_mode("sqrt", SQRT.partials, SQRT, _root_side)
FUSED = _in_each_mode("fma", FMA.partials, FMA, _fused_side, negated=(0, 2))


def _narrowing(mode: Mode) -> Op:
    """Its result is still an f64, so that its derivative is that of a copy."""

    @define(ops.COPY.partials, cost=8, name=f"to_f32_{mode.value}")
    def narrow(x: Value) -> Value:
        return _move(mode, x.cast(f32), _side(x, x.cast(f32).cast(f64))).cast(f64)

    return narrow


_NARROW = {mode: _narrowing(mode) for mode in Mode if mode is not Mode.NEAREST}
_TO_WHOLE = {Mode.NEAREST: ops.RINT, Mode.TOWARD_ZERO: ops.TRUNC, Mode.DOWN: ops.FLOOR, Mode.UP: ops.CEIL}


def saturate(whole: Value, type: DataType) -> Value:
    """A whole number as an integer, clamped to its range. NaN gives what it does on NVIDIA's hardware."""
    inside = (whole >= type.high + 1).select(type.high, (whole < type.low).select(type.low, whole.cast(type)))
    return is_nan(whole).select(1 << type.bits - 1 if 64 in (whole.type.bits, type.bits) else 0, inside)


def convert(mode: Mode, type: DataType, x: Value) -> Value:
    if type.is_integer:
        return saturate(_TO_WHOLE[mode](x), type)
    nearest = x.cast(type)
    if mode is Mode.NEAREST:
        return nearest
    if x.type.is_float:
        return _NARROW[mode](x).cast(type)
    overshot, side = nearest >= x.type.high + 1, _side(x, nearest.cast(x.type))
    return _move(mode, nearest, Side(side.above & ~overshot, side.below | overshot))
