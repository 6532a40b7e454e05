"""Functions of the bits of integers."""

from __future__ import annotations

from tiercel.ir import Value
from tiercel.ir.ops import CLZ, MAX, MIN
from tiercel.ir.types import f64, i32, u32, u64
from tiercel.numerics.floats import bits_of


def first_set(x: Value) -> Value:
    """The place of the lowest set bit, counted from 1, or 0."""
    return (x.type.bits - CLZ(x & -x)).cast(i32)


def reverse(x: Value) -> Value:
    bits, width = bits_of(x), x.type.bits
    for shift in (1 << k for k in range(width.bit_length() - 1)):
        lower_halves = ((1 << width) - 1) // ((1 << shift) + 1)
        bits = (bits & lower_halves) << shift | bits >> shift & lower_halves
    return bits.bitcast(x.type)


def permute_bytes(x: Value, y: Value, selector: Value) -> Value:
    """Byte `k` of the result is the byte of `y:x` that the low three bits of the selector's nibble `k` name."""

    def byte(k: int) -> Value:
        choice = selector >> 4 * k
        return ((choice & 4).ne(0).select(y, x) >> ((choice & 3) << 3) & 255) << 8 * k

    return byte(0) | byte(1) | byte(2) | byte(3)


def multiply_24(x: Value, y: Value) -> Value:
    return (x << 8 >> 8) * (y << 8 >> 8)


def add_distance(x: Value, y: Value, total: Value) -> Value:
    return MAX(x, y) - MIN(x, y) + total.cast(x.type)


def mean_down(x: Value, y: Value) -> Value:
    return (x & y) + ((x ^ y) >> 1)


def mean_up(x: Value, y: Value) -> Value:
    return (x | y) - ((x ^ y) >> 1)


def join_halves(high: Value, low: Value) -> Value:
    return (high.cast(u64) << 32 | low.cast(u32).cast(u64)).bitcast(f64)
