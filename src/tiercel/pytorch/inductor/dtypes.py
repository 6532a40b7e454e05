"""How each of PyTorch's types is stored, and what it is computed in. Floats of 16 bits are computed in f32."""

from __future__ import annotations

from typing import Any

import torch

from tiercel.ir import DataType, Value
from tiercel.ir.types import f16, f32, f64, i8, i16, i32, i64, u1, u8, u16, u32, u64

STORED: dict[Any, DataType] = {
    torch.bool: u1,
    torch.int8: i8,
    torch.int16: i16,
    torch.int32: i32,
    torch.int64: i64,
    torch.uint8: u8,
    torch.uint16: u16,
    torch.uint32: u32,
    torch.uint64: u64,
    torch.float16: f16,
    torch.bfloat16: u16,
    torch.float32: f32,
    torch.float64: f64,
}
_QUIET_NAN = 0x7FC0


def computed(dtype: Any) -> DataType:
    return f32 if dtype in (torch.float16, torch.bfloat16) else STORED[dtype]


def from_stored(cell: Value, dtype: Any) -> Value:
    return (cell.cast(u32) << 16).bitcast(f32) if dtype is torch.bfloat16 else cell.cast(computed(dtype))


def to_stored(x: Value, dtype: Any) -> Value:
    if dtype is not torch.bfloat16:
        return convert(x, computed(dtype)).cast(STORED[dtype])
    x = x.cast(f32)
    bits = x.bitcast(u32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return x.ne(x).select(_QUIET_NAN, nearest_even).cast(u16)


def convert(x: Value, type: DataType) -> Value:
    # A negative float wraps around, as the integer would.
    return x.cast(i64).cast(type) if x.type.is_float and type is u32 else x.cast(type)


def promoted(*types: DataType) -> DataType:
    """Inductor has promoted tensors already, but mixes them with constants of any type."""
    return max(types, key=lambda type: (type.is_float, type.bits))
