"""Functions that apply entry by entry."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend import arithmetic
from tiercel.ir import Op, Value
from tiercel.ir import ops as ir
from tiercel.ir.types import f16, f32
from tiercel.lang import ops
from tiercel.numerics import floats, logarithm

EVERYDAY = (
    "acosh", "asinh", "atan", "atanh", "cbrt", "copysign", "cosh", "erf", "erfc", "erfinv", "exp2", "expm1", "fma",
    "fmod", "hypot", "lgamma", "log10", "log1p", "rsqrt", "sinh", "tgamma", "trunc",
)  # fmt: skip


def of_reals(name: str, build: Callable[..., Value], arity: int = 1) -> Callable[..., Any]:
    """Unlike in `ti.libdevice`, arguments are promoted to one float type, as for `ti.sin`."""

    def widened(*operands: Value) -> Value:
        return build(*(x.cast(f32) if x.type is f16 else x for x in operands)).cast(operands[0].type)

    lifted = ops.lifted(widened, real=True)

    def function(*args: Any) -> Any:
        if len(args) != arity:
            raise TaichiTypeError(
                f"ti.math.{name}() takes ({', '.join(['a number'] * arity)}), not {len(args)} arguments"
            )
        return lifted(*args)

    function.__name__, function.__doc__ = name, f"C's `{name}`, entry by entry."
    return function


def everyday(name: str) -> Callable[..., Any]:
    from tiercel.libdevice.catalogue import CATALOGUE  # It loads every special function, which few programs need.

    return of_reals(name, CATALOGUE[name].build, len(CATALOGUE[name].signatures[0]))


def _of_integers(name: str, op: Op) -> Callable[..., Any]:
    def count(x: Value) -> Value:
        if x.type.is_float:
            raise TaichiTypeError(
                f"ti.math.{name}() takes an integer, not {x.type}: convert with int() or ti.bit_cast()"
            )
        return op(arithmetic.number(x))

    return ops.lifted(count)


real = ops.lifted(lambda x: x, real=True, on_numbers=float)
isnan = ops.lifted(floats.is_nan, real=True, on_numbers=math.isnan)
isinf = ops.lifted(lambda x: abs(x).eq(math.inf), real=True, on_numbers=math.isinf)
log2 = of_reals("log2", logarithm.log2)
clz, popcnt = _of_integers("clz", ir.CLZ), _of_integers("popcnt", ir.POPCOUNT)


def mix(x: Any, y: Any, a: Any) -> Any:
    """`x` where `a` is 0, `y` where it is 1, and a straight line through them."""
    return x * (1.0 - a) + y * a


def clamp(x: Any, xmin: Any, xmax: Any) -> Any:
    """`xmax` wins if the bounds cross, so programs that pass `x` last work too."""
    return ops.min(xmax, ops.max(xmin, x))


def step(edge: Any, x: Any) -> Any:
    """0.0 below `edge`, and 1.0 from there on."""
    return ops.cast(x >= edge, float)


def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    """Rises from 0 at `edge0` to 1 at `edge1` along a cubic that is flat at both ends."""
    t = clamp((x - edge0) / (edge1 - edge0), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def sign(x: Any) -> Any:
    """-1.0, 0.0 or 1.0."""
    return ops.cast(x > 0, float) - ops.cast(x < 0, float)


def fract(x: Any) -> Any:
    return x - ops.floor(x)


def mod(x: Any, y: Any) -> Any:
    """`x - y * floor(x / y)`, as a float."""
    return real(x) % y


def _times(factor: float) -> Callable[..., Any]:
    """The factor takes the precision of the operand, where a literal would take that of `default_fp`."""
    return ops.lifted(lambda x: x * factor, real=True, on_numbers=lambda x: x * factor)


degrees, radians = _times(180 / math.pi), _times(math.pi / 180)
