"""The layout of f32 and f64, and the small steps that every approximation is made of."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from tiercel.ir import DataType, Value, builder
from tiercel.ir.builder import Operand
from tiercel.ir.ops import FMA
from tiercel.ir.types import f32, f64, i32, signed, unsigned
from tiercel.numerics.control import either

Table = Mapping[int, Sequence[float]]
"""Numbers for each width of float."""
Pieces = Mapping[int, Sequence[Sequence[float]]]
"""For each width, rows that hold where a piece ends, its centre as two floats, and a polynomial."""
T = TypeVar("T")


class Format:
    def __init__(self, type: DataType, fraction_bits: int) -> None:
        self.fraction_bits = fraction_bits
        self.precision = fraction_bits + 1
        self.bias = (1 << type.bits - self.precision - 1) - 1
        self.signed, self.unsigned = signed(type.bits), unsigned(type.bits)
        self.epsilon = 2.0**-fraction_bits
        self.smallest_normal = 2.0 ** (1 - self.bias)
        self.largest = (2 - self.epsilon) * 2.0**self.bias
        self.rounder = 1.5 * 2.0**fraction_bits
        """Adding this rounds a small float to an integer, which is then found in the low bits of the sum."""


FORMATS = {f32: Format(f32, 23), f64: Format(f64, 52)}


def format_of(x: Value) -> Format:
    return FORMATS[x.type]


def by_width(x: Value, single: T, double: T) -> T:
    return single if x.type is f32 else double


def like(x: Value, operand: Operand) -> Value:
    return builder().value(operand, x.type)


def bits_of(x: Value) -> Value:
    return x.bitcast(unsigned(x.type.bits))


def is_negative(x: Value) -> Value:
    """The sign bit, which tells -0 from 0."""
    return x.bitcast(signed(x.type.bits)) < 0


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def is_nan(x: Value) -> Value:
    return x.ne(x)


def flip_sign(x: Value, bits: Value) -> Value:
    """`x`, negated where the top bit of `bits` is set."""
    return (bits_of(x) ^ bits & 1 << x.type.bits - 1).bitcast(x.type)


def times_sign(x: Value, source: Value) -> Value:
    return flip_sign(x, bits_of(source))


def at_most(x: Value, high: Operand) -> Value:
    """Unlike `min`, this keeps a NaN in `x`, and is one instruction on x86."""
    return (x > high).select(high, x)


def at_least(x: Value, low: Operand) -> Value:
    return (x < low).select(low, x)


def power_of_two(type: DataType, exponent: Value) -> Value:
    """For an integer in the range of normal numbers."""
    format = FORMATS[type]
    return ((exponent + format.bias).cast(format.signed) << format.fraction_bits).bitcast(type)


def split_normal(x: Value, start: float = 1) -> tuple[Value, Value]:
    """(m, e) with `x = m * 2**e` and `start <= m < 2 * start`, for a positive normal `x`. `e` is an i32."""
    format = format_of(x)
    bits = x.bitcast(format.signed)
    offset = bits - x.type.to_bits(start)
    return (bits - (offset & -1 << format.fraction_bits)).bitcast(x.type), (offset >> format.fraction_bits).cast(i32)


def split(x: Value, start: float = 1) -> tuple[Value, Value]:
    """The same for any positive finite `x`."""
    format = format_of(x)
    denormal = x < format.smallest_normal
    mantissa, exponent = split_normal(denormal.select(x * 2.0**format.precision, x), start)
    return mantissa, denormal.select(exponent - format.precision, exponent)


def horner(x: Value, coefficients: Sequence[Operand]) -> Value:
    """The constant term comes first."""
    total = like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = FMA(total, x, coefficient)
    return total


def evaluate(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Horner's rule, but a long tail takes two terms a step. The first terms set the rounding error."""
    if len(coefficients) < 10:
        return horner(x, coefficients)
    pairs = [horner(x, coefficients[k : k + 2]) for k in range(3, len(coefficients), 2)]
    return horner(x, [*coefficients[:3], horner(x * x, pairs)])


def polynomial(x: Value, table: Table) -> Value:
    return evaluate(x, table[x.type.bits])


def odd_series(x: Value, table: Table) -> Value:
    """`x + x**3 * P(x**2)`"""
    return FMA(x * (x * x), polynomial(x * x, table), x)


def in_pieces(x: Value, table: Pieces, first: int = 0) -> Value:
    (end, centre, centre_low, *terms), *later = table[x.type.bits][first:]

    def here() -> Value:
        return evaluate(x - centre - centre_low if centre_low else x - centre, terms)

    return either(x < end, here, lambda: in_pieces(x, table, first + 1)) if later else here()
