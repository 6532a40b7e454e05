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


def _mix64(x: Value) -> Value:
    """The same for 64 bits (SplitMix64's constants)."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31


def stream(seed: Value, loop: int, iteration: Value) -> tuple[Value, Value]:
    """The (counter, key) of one iteration's draws. No two iterations of a loop get the same pair."""
    salt = _mix64(_mix64(seed) + (loop + 1) * _GOLDEN_64)
    key = _mix32(iteration.cast(u32) ^ salt.cast(u32))
    counter = _mix32(key + (salt >> 32).cast(u32))
    if iteration.type.bits == 64:
        counter ^= (iteration >> 32).cast(u32)
    return counter, key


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
