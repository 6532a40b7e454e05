"""Scalar types. The IR has no others: vectors, matrices and structs are taken apart by the frontend."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

Number = int | float


class DataType:
    """A scalar type. A value of it is held in Python as the `int` or `float` that `wrap` gives."""

    def __init__(self, name: str, numpy_name: str) -> None:
        self.name = name
        self.numpy: np.dtype[Any] = np.dtype(numpy_name)
        self.size: int = self.numpy.itemsize
        self.bits = int(name[1:])
        self.is_float = name[0] == "f"
        self.is_integer = not self.is_float
        self.is_signed = name[0] != "u"
        self.code = {"u1": "?", "i64": "q", "u64": "Q"}.get(name, self.numpy.char)
        self._packer = struct.Struct("<" + self.code)
        self.low: Any = -math.inf if self.is_float else -(self.is_signed << (self.bits - 1))
        self.high: Any = math.inf if self.is_float else self.low + (1 << self.bits) - 1

    def wrap(self, number: Any) -> Any:
        """The value of this type that stands for `number`: integers wrap around, floats round."""
        if self.is_integer:
            return ((int(number) - self.low) & (self.high - self.low)) + self.low
        try:
            return float(number) if self.bits == 64 else self._packer.unpack(self._packer.pack(float(number)))[0]
        except OverflowError:
            return math.inf if number > 0 else -math.inf

    def to_bits(self, number: Number) -> int:
        return int.from_bytes(self._packer.pack(number), "little")

    def from_bits(self, bits: int) -> Any:
        """The value held in the low bits of `bits`."""
        if self.is_integer:
            return self.wrap(bits)
        return self._packer.unpack((bits & ((1 << self.bits) - 1)).to_bytes(self.size, "little"))[0]

    def to_string(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name  # Types are compared by identity, so a copy or a pickle gives the same object.


u1 = DataType("u1", "bool")
i8, i16, i32, i64 = (DataType(f"i{bits}", f"int{bits}") for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (DataType(f"u{bits}", f"uint{bits}") for bits in (8, 16, 32, 64))
f16, f32, f64 = (DataType(f"f{bits}", f"float{bits}") for bits in (16, 32, 64))

TYPES = {t.name: t for t in (u1, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64)}


def signed(bits: int) -> DataType:
    return TYPES[f"i{bits}"]


def unsigned(bits: int) -> DataType:
    return TYPES[f"u{bits}"]
