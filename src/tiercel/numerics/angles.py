"""Takes whole quarter turns off an angle of any size."""

from __future__ import annotations

import math

from tiercel.ir import Value, builder
from tiercel.ir.ops import FMA, MULHI
from tiercel.ir.types import i32
from tiercel.numerics import coefficients
from tiercel.numerics.control import Values, out_of_line, shared, window
from tiercel.numerics.floats import bits_of, by_width, format_of, is_negative, times_sign
from tiercel.numerics.pairs import Pair, constant_pair, exact_product, ordered_sum


def _reduce_huge(x: Value) -> Values:
    """Payne and Hanek's method: only three words of 2/pi decide `x * 2/pi` modulo 4, and the exponent says which."""
    format, width = format_of(x), x.type.bits
    bits = bits_of(abs(x))
    mantissa = bits & (1 << format.fraction_bits) - 1 | 1 << format.fraction_bits
    first_bit = (bits >> format.fraction_bits) + (width - 2 - format.bias - format.fraction_bits)
    words = window(
        coefficients.TWO_OVER_PI_WORDS[width], format.unsigned, (first_bit >> width.bit_length() - 1).cast(i32), 4
    )
    shift = first_bit & width - 1
    top, middle, bottom = (words[k] << shift | words[k + 1] >> 1 >> ~shift for k in range(3))

    carried = MULHI(mantissa, bottom)
    low = mantissa * middle + carried
    high = mantissa * top + MULHI(mantissa, middle) + (low < carried).cast(format.unsigned)
    quarters = high + (1 << width - 3) >> width - 2

    # The signed fraction of a quarter turn, in three pieces that floats hold exactly.
    precision, spare = format.precision, width - format.precision
    high, low = high << 2 | low >> width - 2, low << 2
    pieces = (
        (high.bitcast(format.signed) >> spare, precision),
        ((high << precision | low >> spare) >> spare, 2 * precision),
        (low & (1 << 2 * spare) - 1, 2 * width),
    )
    first, second, third = (piece.bitcast(format.signed).cast(x.type) * 2.0**-place for piece, place in pieces)
    turn = ordered_sum(first, second).plus_small(third).normalised()
    angle = (turn * constant_pair(x, coefficients.HALF_PI)).plus_small(x - x).normalised()  # Infinity gives NaN.
    return is_negative(x).select(-quarters, quarters), times_sign(angle.high, x), times_sign(angle.low, x)


def _nearest_quarter(x: Value) -> tuple[Value, Value]:
    """The number of quarter turns: in the low bits of an integer, and as a float."""
    rounder = format_of(x).rounder
    total = FMA(x, 2 / math.pi, rounder)
    return bits_of(total), total - rounder


def _unless_huge(x: Value, *usual: Value) -> Values:
    types = [format_of(x).unsigned, x.type, x.type]
    huge = abs(x) > by_width(x, 2.0**21, 2.0**40)
    return builder().choose(huge, lambda: out_of_line(_reduce_huge, x, types)[: len(usual)], lambda: usual)


def reduce_modest_angle(x: Value) -> Values:
    """(q, r) with `x = q * pi/2 + r` and `|r|` at most a little over pi/4. Only the two low bits of `q` count."""
    quarters, count = _nearest_quarter(x)
    rest = x
    for part in coefficients.HALF_PI[x.type.bits]:
        rest = FMA(count, -part, rest)
    return quarters, rest


@shared
def reduce_angle(x: Value) -> Values:
    return _unless_huge(x, *reduce_modest_angle(x))


def reduce_angle_to_pair(x: Value) -> tuple[Value, Pair]:
    quarters, count = _nearest_quarter(x)
    first, second, third = coefficients.HALF_PI[x.type.bits]
    product = exact_product(count, -second)
    rest = ordered_sum(FMA(count, -first, x), product.high).plus_small(FMA(count, -third, product.low)).normalised()
    quarters, high, low = _unless_huge(x, quarters, rest.high, rest.low)
    return quarters, Pair(high, low)
