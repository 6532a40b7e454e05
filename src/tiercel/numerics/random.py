"""Counter-based random numbers: a draw is a hash of the launch, the loop, the iteration and the draw's number."""

from __future__ import annotations

from tiercel.ir import Value
from tiercel.ir.types import DataType, f32, f64, i32, i64, u32, u64

_GOLDEN_32, _GOLDEN_64 = 0x9E3779B9, 0x9E3779B97F4A7C15


def _mix32(x: Value) -> Value:
    """A bijection in which every input bit flips about half of the output bits (MurmurHash3's constants)."""
    x = (x ^ x >> 16) * 0x85EBCA6B
    x = (x ^ x >> 13) * 0xC2B2AE35
    return x ^ x >> 16


def halves(x: Value) -> list[Value]:
    """An integer as u32s, the low one first."""
    return [x.cast(u32), (x >> 32).cast(u32)] if x.type.bits == 64 else [x.cast(u32)]


def stream(seed: Value, loop: int, low: Value, high: Value | None = None) -> tuple[Value, Value]:
    """The (counter, key) of the iteration that two u32s name. No two iterations of a loop get the same pair.

    All the arithmetic has 32 bits, since some GPUs have no more.
    """
    first, second = halves(seed)
    first = _mix32(first + (loop + 1) * _GOLDEN_32 % 2**32)
    second = _mix32(second ^ first)
    key = _mix32(low ^ _mix32(first + second))
    return _mix32(key + second if high is None else key + second + high * _GOLDEN_32), key


def draw(counter: Value, key: Value) -> tuple[Value, Value]:
    """32 random bits, and the next counter."""
    return _mix32(_mix32(counter) ^ key), counter + _GOLDEN_32


def uniform(type: DataType, low: Value, high: Value | None = None) -> Value:
    """A float in [0, 1), or any integer, from one u32 draw; 64-bit types need two."""
    bits = low if high is None else high.cast(u64) << 32 | low.cast(u64)
    if type is f64:
        return (bits >> 11).cast(i64).cast(f64) * 2.0**-53
    if type.is_float:
        precision = 24 if type is f32 else 11
        return ((bits >> (32 - precision)).cast(i32).cast(f32) * 2.0**-precision).cast(type)
    return (bits >> (bits.type.bits - type.bits)).cast(type)


def first_seed(random_seed: int) -> int:
    """The `seed` of a program's first launch. Each launch that draws numbers adds one."""
    return (random_seed * _GOLDEN_64) % 2**64
