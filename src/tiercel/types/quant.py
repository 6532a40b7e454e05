"""`ti.types.quant`: types of a few bits, for fields in a `ti.BitpackedFields` or under a `quant_array`."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.annotations import scalar_type
from tiercel.ir.types import TYPES, DataType, u1
from tiercel.layout.quant.types import QuantFixed, QuantFloat, QuantInt, holder

__all__ = ["fixed", "float", "int"]


def _count(name: str, given: Any, least: builtins.int, most: builtins.int) -> builtins.int:
    if not hasattr(given, "__index__") or not least <= given <= most:
        raise TaichiTypeError(f"`{name}` must be an integer from {least} to {most} here, not {given!r}")
    return operator.index(given)


def _real(compute: Any) -> DataType:
    type = scalar_type(builtins.float if compute is None else compute)
    if not type.is_float:
        raise TaichiTypeError(f"`compute` must be a float type here, such as ti.f32, not {type}")
    return type


def int(bits: builtins.int, signed: bool = True, compute: Any = None) -> QuantInt:
    """An integer of this many bits. It is read as `compute`: by default, the default integer or its unsigned twin."""
    bits = _count("bits", bits, 1, 64)
    if compute is None:
        width = max(scalar_type(builtins.int).bits, holder(bits).bits)
        compute = TYPES[f"i{width}" if signed else f"u{width}"]
    type = scalar_type(compute)
    if type.is_float or type is u1 or type.bits < bits:
        raise TaichiTypeError(f"`compute` must be an integer type of at least {max(bits, 8)} bits here, not {type}")
    return QuantInt(bits, bool(signed), type)


def fixed(
    bits: builtins.int,
    signed: bool = True,
    max_value: builtins.float = 1.0,
    compute: Any = None,
    scale: builtins.float | None = None,
) -> QuantFixed:
    """A whole number of steps of size `scale`. Without a `scale`, they reach to one step short of `max_value`."""
    bits = _count("bits", bits, 1, 64)
    step = max_value / 2 ** (bits - bool(signed)) if scale is None else scale
    if not 0 < step < math.inf:
        raise TaichiTypeError(f"`scale` and `max_value` must be positive and finite, but give steps of {step}")
    return QuantFixed(bits, bool(signed), _real(compute), builtins.float(step))


def float(exp: builtins.int, frac: builtins.int, signed: bool = True, compute: Any = None) -> QuantFloat:
    """A float with `exp` bits of exponent and `frac` further bits, of which the sign takes one."""
    exp, frac = _count("exp", exp, 1, 11), _count("frac", frac, 1 + bool(signed), 52 + bool(signed))
    return QuantFloat(exp + frac, bool(signed), _real(compute), exp)
