"""Where quantised numbers lie within a word, and how they are read from it and put into it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiercel.ir import Op, ops
from tiercel.layout.quant.types import QuantFixed, QuantFloat, QuantType, decode_sharing, encode_sharing, holder, ones


@dataclass(frozen=True)
class SharedExponent:
    """From `offset` on: the exponent, and then the rest of each float."""

    types: tuple[QuantFloat, ...]
    offset: int

    @property
    def exponent_bits(self) -> int:
        return self.types[0].exponent_bits

    def members(self) -> list[Member]:
        members, offset = [], self.offset + self.exponent_bits
        for type in self.types:
            members.append(Member(type, offset, self))
            offset += members[-1].bits
        return members


class Member(NamedTuple):
    type: QuantType
    offset: Any
    """Its lowest bit: a number or, in an array, a value of the word's type."""
    sharing: SharedExponent | None = None

    @property
    def bits(self) -> int:
        return self.type.bits - (self.sharing.exponent_bits if self.sharing else 0)


def _code(word: Any, offset: Any, bits: int) -> Any:
    return (word >> offset & ones(bits)).cast(holder(bits))


def _with_code(word: Any, offset: Any, bits: int, code: Any) -> Any:
    return word & ~(ones(bits) << offset) | (code.cast(word.type) & ones(bits)) << offset


def value_in(word: Any, member: Member) -> Any:
    code, group = _code(word, member.offset, member.bits), member.sharing
    if group is None:
        return member.type.decode(code)
    assert isinstance(member.type, QuantFloat)
    return decode_sharing(group.types, member.type, _code(word, group.offset, group.exponent_bits), code)


def with_values(word: Any, values: Mapping[Member, Any]) -> Any:
    """Floats that share an exponent with these are rounded anew."""
    for member, value in values.items():
        if member.sharing is None:
            word = _with_code(word, member.offset, member.bits, member.type.encode(value))
    for group in dict.fromkeys(member.sharing for member in values if member.sharing):
        members = group.members()
        exponent, codes = encode_sharing(
            group.types, [values[x] if x in values else value_in(word, x) for x in members]
        )
        word = _with_code(word, group.offset, group.exponent_bits, exponent)
        for member, code in zip(members, codes, strict=True):
            word = _with_code(word, member.offset, member.bits, code)
    return word


def combined(word: Any, member: Member, combine: Op, operand: Any) -> Any:
    if combine is ops.ADD and isinstance(member.type, QuantFixed):
        code = member.type.added(_code(word, member.offset, member.bits), operand)
        return _with_code(word, member.offset, member.bits, code)
    return with_values(word, {member: combine(value_in(word, member), operand)})
