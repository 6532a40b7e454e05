"""How each format keeps a texel in memory, and the conversions both ways, in IR."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiercel.errors import TaichiRuntimeTypeError
from tiercel.ir import DataType, Value, builder, ops
from tiercel.ir.types import f16, f32, i32, signed, u16, u32, unsigned
from tiercel.types.formats import Format

_DEPTHS = {"depth16": "r16", "depth24stencil8": "r24", "depth32f": "r32f"}
_ALPHA = 3


@dataclass(frozen=True)
class Encoding:
    order: tuple[int, ...]
    """For each channel in memory, its place in (r, g, b, a)."""
    bits: int
    kind: str
    """"u", "i", "f", or "" for a fraction from 0 to 1."""
    is_srgb: bool

    @property
    def channel(self) -> DataType:
        """What a channel is in memory."""
        if self.kind == "f":
            return f16 if self.bits == 16 else f32
        return signed(self.bits) if self.kind == "i" else unsigned(32 if self.bits == 24 else self.bits)

    @property
    def size(self) -> int:
        return len(self.order) * self.channel.size

    @property
    def word(self) -> DataType:
        """Texels move in the widest words that fit, since one gather of four bytes costs less than four of one."""
        return f32 if self.channel is f32 else unsigned(8 * math.gcd(self.size, 4))

    @property
    def words(self) -> int:
        return self.size // self.word.size

    @property
    def value_type(self) -> DataType:
        """Of what a kernel reads."""
        return f32 if self.kind in ("", "f") else u32 if self.channel is u32 else i32

    def _place(self, k: int) -> tuple[int, int]:
        """The word of a channel, and its lowest bit there."""
        return divmod(k * self.channel.bits, self.word.bits)

    def decode(self, words: Sequence[Value]) -> list[Value]:
        """Red, green, blue and alpha. Those that the format lacks are 0, 0, 0 and 1."""
        rgba = [builder().const(self.value_type, k == _ALPHA) for k in range(4)]
        for k, colour in enumerate(self.order):
            word, shift = self._place(k)
            rgba[colour] = self._decode_channel(words[word], shift)
            if self.is_srgb and colour != _ALPHA:
                rgba[colour] = _from_srgb(rgba[colour])
        return rgba

    def _decode_channel(self, word: Value, shift: int) -> Value:
        if self.bits == 32:
            return word.cast(self.value_type)
        wide, spare, highest = word.cast(i32), 32 - self.bits, (1 << self.bits) - 1
        if self.kind == "i":
            return ops.SHR(ops.SHL(wide, spare - shift), spare)
        bits = ops.AND(ops.SHR(wide, shift), highest)
        if self.kind == "f":
            return bits.cast(u16).bitcast(f16).cast(f32)
        return bits if self.kind == "u" else ops.DIV(bits.cast(f32), highest)

    def encode(self, rgba: Sequence[Value]) -> list[Value]:
        """A value that a channel cannot hold becomes the nearest that it can; NaN becomes zero if it must."""
        channels = [rgba[colour] for colour in self.order]
        if self.is_srgb:
            channels[:_ALPHA] = [_to_srgb(x.cast(f32)) for x in channels[:_ALPHA]]
        return self.pack([self._encode_channel(x) for x in channels])

    def _encode_channel(self, value: Value) -> Value:
        if self.kind == "f":
            return value.cast(self.channel)
        if self.kind:
            return _saturated(value, self.channel)
        return ops.RINT(ops.MIN(ops.MAX(value.cast(f32), 0), 1) * (2**self.bits - 1)).cast(i32)

    def pack(self, channels: Sequence[Value]) -> list[Value]:
        """The words for channels as they are in memory."""
        if self.word is f32:
            return list(channels)
        words = [builder().const(u32, 0)] * self.words
        for k, channel in enumerate(channels):
            word, shift = self._place(k)
            bits = channel.bitcast(u16) if self.kind == "f" else channel
            words[word] |= (bits.cast(u32) & 2**self.bits - 1) << shift
        return [word.cast(self.word) for word in words]


def _saturated(value: Value, type: DataType) -> Value:
    wide = u32 if type is u32 else i32
    if value.type.is_integer:
        low, high = max(type.low, value.type.low), min(type.high, value.type.high)
        return ops.MIN(ops.MAX(value, low), high).cast(wide)
    value = value.cast(f32) if value.type is f16 else value
    inside = ops.MAX(value.eq(value).select(value, 0), type.low)
    too_high = ops.LE(type.high, inside)  # As a float, the limit may be one more than the type holds.
    return too_high.select(builder().const(wide, type.high), too_high.select(0, inside).cast(wide))


def _from_srgb(x: Value) -> Value:
    return ops.LE(x, 0.04045).select(x / 12.92, ops.EXP(2.4 * ops.LOG((x + 0.055) / 1.055)))


def _to_srgb(x: Value) -> Value:
    return ops.LT(0.0031308, x).select(1.055 * ops.EXP(ops.LOG(x) / 2.4) - 0.055, x * 12.92)


@functools.cache
def encoding_of(fmt: Any) -> Encoding:
    name = _DEPTHS.get(fmt.name, fmt.name) if isinstance(fmt, Format) else ""
    if not (parts := re.fullmatch(r"([rgba]+)(\d+)([uif]?)(srgb)?", name)):
        raise TaichiRuntimeTypeError(f"a texture needs a format such as ti.Format.rgba8 or ti.Format.r32f, not {fmt}")
    return Encoding(tuple(map("rgba".index, parts[1])), int(parts[2]), parts[3], bool(parts[4]))
