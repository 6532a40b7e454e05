"""What the bits of a quantised number mean.

The conversions take IR values or `HostNumbers`, so kernels and Python share them. A real number is rounded to the
nearest that the type holds, with ties away from zero, and stops at the ends of the type's range.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiercel.ir.types import DataType, f32, f64, signed, unsigned
from tiercel.locking import cached_property


def ones(count: int) -> int:
    return (1 << count) - 1


def holder(bits: int) -> DataType:
    """The unsigned type in which codes of this many bits are worked on."""
    return unsigned(32 if bits <= 32 else 64)


def _at_most(x: Any, limit: Any) -> Any:
    return (x > limit).select(limit, x)


def _at_least(x: Any, limit: Any) -> Any:
    return (x < limit).select(limit, x)


def _extended(code: Any, bits: int, is_signed: bool) -> Any:
    spare = code.type.bits - bits
    return (code << spare).bitcast(signed(code.type.bits)) >> spare if is_signed else code


@dataclass(frozen=True)
class QuantType(ABC):
    bits: int
    is_signed: bool
    compute: DataType
    """The type that its values have once they are read."""

    @abstractmethod
    def decode(self, code: Any) -> Any:
        """`code` is of the `holder` type, and has no bits but its own."""

    @abstractmethod
    def encode(self, value: Any) -> Any:
        """Gives an integer whose low bits are the code."""

    @property
    def span(self) -> tuple[int, int]:
        """The lowest and the highest integer that its bits hold."""
        low = -(self.is_signed << self.bits - 1)
        return low, low + ones(self.bits)


@dataclass(frozen=True)
class QuantInt(QuantType):
    """It wraps around, as other integers do."""

    def decode(self, code: Any) -> Any:
        return _extended(code, self.bits, self.is_signed).cast(self.compute)

    def encode(self, value: Any) -> Any:
        return value


@dataclass(frozen=True)
class QuantFixed(QuantType):
    scale: float

    @property
    def _real(self) -> DataType:
        return f64 if self.compute is f64 or not 1e-30 < self.scale < 1e30 else f32

    def decode(self, code: Any) -> Any:
        steps = _extended(code, self.bits, self.is_signed)
        if self.bits < steps.type.bits:
            steps = steps.bitcast(signed(steps.type.bits))  # Processors convert these more quickly.
        return (steps.cast(self._real) * self.scale).cast(self.compute)

    def encode(self, value: Any) -> Any:
        return self._steps(value, *self.span)

    def added(self, code: Any, value: Any) -> Any:
        """Sums whole steps, so that a total does not depend on the order of its parts."""
        if self.bits > 62:
            return self.encode(self.decode(code) + value)
        change, (low, high) = self._steps(value, -(1 << self.bits), ones(self.bits)), self.span
        type = signed(holder(self.bits + 2).bits)
        return _at_most(_at_least(_extended(code, self.bits, self.is_signed).cast(type) + change.cast(type), low), high)

    def _steps(self, value: Any, low: int, high: int) -> Any:
        real, bits = self._real, (high - low).bit_length()
        whole = (signed if low or bits not in (32, 64) else unsigned)(holder(bits).bits)
        top = real.numpy.type(high)
        top = np.nextafter(top, real.numpy.type(0)) if int(top) > high else top
        exact = value.cast(real) * (1 / self.scale)
        exact = _at_most(_at_least(exact.eq(exact).select(exact, 0), float(low)), float(top))
        steps = exact.cast(whole)
        rest = exact - steps.cast(real)
        return steps + (rest >= 0.5).cast(whole) - (rest <= -0.5).cast(whole)


class _Native(NamedTuple):
    """The IEEE type that a quantised float is cut from."""

    real: DataType
    exponent_bits: int
    fraction_bits: int

    @property
    def raw(self) -> DataType:
        return signed(self.real.bits)

    @property
    def infinity(self) -> int:
        return ones(self.exponent_bits) << self.fraction_bits


_SINGLE, _DOUBLE = _Native(f32, 8, 23), _Native(f64, 11, 52)


@dataclass(frozen=True)
class QuantFloat(QuantType):
    """From the low end: digits, exponent, sign. The leading one is implied, and an exponent of zero means zero."""

    exponent_bits: int

    @property
    def digits(self) -> int:
        return self.bits - self.exponent_bits - self.is_signed

    @cached_property
    def _native(self) -> _Native:
        return _native_for([self])

    def decode(self, code: Any) -> Any:
        native = self._native
        size = (code & ones(self.bits - self.is_signed)).cast(native.raw)
        bias = _bias_gap(self, native) << native.fraction_bits
        raw = size.eq(0).select(size, (size << native.fraction_bits - self.digits) + bias)
        return _with_sign(self, native, raw, code >> self.bits - 1)

    def encode(self, value: Any) -> Any:
        native = self._native
        size, sign = _size_and_sign(self, native, value)
        dropped = native.fraction_bits - self.digits
        # With the exponent of the native type it has that type's infinity and NaN too.
        size = _at_most(size, native.infinity | 1 << native.fraction_bits - 1)
        code = (size + (1 << dropped >> 1) >> dropped) - (_bias_gap(self, native) << self.digits)
        code = (code >> self.digits > 0).select(_at_most(code, ones(self.bits - self.is_signed)), 0)
        return code | sign << self.bits - 1


def _native_for(types: Sequence[QuantFloat]) -> _Native:
    fits = all(x.compute is not f64 and x.exponent_bits <= 8 and x.digits <= 23 for x in types)
    return _SINGLE if fits else _DOUBLE


def _bias_gap(type: QuantFloat, native: _Native) -> int:
    return (1 << native.exponent_bits - 1) - (1 << type.exponent_bits - 1)


def _size_and_sign(type: QuantFloat, native: _Native, value: Any) -> tuple[Any, Any]:
    """The native bits of the magnitude, and the sign bit. A negative value is zero to an unsigned type."""
    raw = value.cast(native.real).bitcast(native.raw)
    size, is_negative = raw & native.raw.high, raw < 0
    if type.is_signed:
        return size, is_negative.cast(native.raw)
    return (is_negative & (size <= native.infinity)).select(0, size), raw & 0


def _with_sign(type: QuantFloat, native: _Native, raw: Any, sign: Any) -> Any:
    if type.is_signed:
        raw = raw | sign.cast(native.raw) << native.raw.bits - 1
    return raw.bitcast(native.real).cast(type.compute)


def decode_sharing(types: Sequence[QuantFloat], type: QuantFloat, exponent: Any, code: Any) -> Any:
    """One of several floats that share an exponent. Its code is its digits, the leading one too, and then its sign."""
    native = _native_for(types)
    power = (exponent.cast(native.raw) + _bias_gap(type, native) << native.fraction_bits).bitcast(native.real)
    digits = (code & ones(type.digits)).cast(native.raw).cast(native.real)
    size = digits * math.ldexp(1, 1 - type.digits) * power
    return _with_sign(type, native, size.bitcast(native.raw), code >> type.digits)


def encode_sharing(types: Sequence[QuantFloat], values: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The exponent of the largest value, and the code of each."""
    native = _native_for(types)
    point, gap = native.fraction_bits, _bias_gap(types[0], native)
    highest = min(gap + ones(types[0].exponent_bits), ones(native.exponent_bits) - 1)
    parts, exponent = [], None
    for type, value in zip(types, values, strict=True):
        size, sign = _size_and_sign(type, native, value)
        dropped = point + 1 - type.digits
        size = _at_most(size, (highest + 1 << point) - (1 << dropped))
        needed = size + (1 << dropped - 1) >> point
        exponent = needed if exponent is None else _at_least(exponent, needed)
        parts.append((type, size, sign, dropped))
    assert exponent is not None
    codes = []
    for type, size, sign, dropped in parts:
        own = size >> point
        shift = _at_most(exponent - own + dropped, point + 2)
        digits = ((size & ones(point) | 1 << point) >> shift - 1) + 1 >> 1
        codes.append(((own > 0) & (exponent > gap)).select(digits | sign << type.digits, 0))
    return _at_least(exponent - gap, 0), codes
