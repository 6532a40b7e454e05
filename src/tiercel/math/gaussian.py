"""`ti.randn`."""

from __future__ import annotations

from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.annotations import scalar_type
from tiercel.frontend.arithmetic import promote
from tiercel.frontend.expr import Expr
from tiercel.frontend.staging import staging
from tiercel.ir.ops import LOG, SQRT
from tiercel.ir.types import f32
from tiercel.lang.ops import random
from tiercel.numerics.trigonometry import cospi


def randn(dt: Any = None) -> Expr:
    """A draw from the normal distribution with mean 0 and variance 1, by Box and Muller's method."""
    staging("ti.randn()")
    type = scalar_type(float if dt is None else dt)
    if not type.is_float:
        raise TaichiTypeError(f"ti.randn() gives a float, not {type}: pass ti.f32 or ti.f64")
    radius, turn = (random(promote(type, f32)).value for _ in range(2))
    return Expr((SQRT(-2 * LOG(1 - radius)) * cospi(2 * turn)).cast(type))
