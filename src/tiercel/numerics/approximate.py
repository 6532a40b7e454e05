"""Functions that promise less, so that a target may use its quickest instruction for them."""

from __future__ import annotations

from collections.abc import Callable

from tiercel.ir import Op, Value, ops
from tiercel.ir.types import f64
from tiercel.numerics.angles import reduce_modest_angle
from tiercel.numerics.expansions import define
from tiercel.numerics.exponential import LN10, exp2, exp10
from tiercel.numerics.floats import bits_of, format_of, is_nan
from tiercel.numerics.logarithm import log2, log10
from tiercel.numerics.trigonometry import sine_after


def _quick(full: Op, expansion: Callable[..., Value] | None = None) -> Op:
    """By default it is the full function, where that has no cheaper form worth having."""
    return define(full.partials, cost=full.cost, name=f"fast_{full.name}")(expansion or (lambda *xs: full(*xs)))


def _sine(x: Value, more_quarters: int = 0) -> Value:
    quarters, r = reduce_modest_angle(x)
    # Far out, the reduction fails: the result is then meaningless, but stays a sine's size.
    return sine_after(quarters + more_quarters, (abs(r) > 1).select(x - x, r))


def _reciprocal(x: Value) -> Value:
    """Flushed to zero where it would be denormal."""
    return (abs(x) > 1 / format_of(x).smallest_normal).select(ops.COPYSIGN(0, x), 1 / x)


def _upper_half(x: Value) -> Value:
    return (bits_of(x) & -1 << 32).bitcast(f64)


fast_sin = _quick(ops.SIN, _sine)
fast_cos = _quick(ops.COS, lambda x: _sine(x, 1))
fast_tan = _quick(ops.TAN, lambda x: _sine(x) / _sine(x, 1))
fast_tanh = _quick(ops.TANH)
fast_exp = _quick(ops.EXP)
fast_exp10 = _quick(exp10, lambda x: ops.EXP(x * LN10))
fast_log = _quick(ops.LOG)
fast_log2 = _quick(log2)
fast_log10 = _quick(log10)
fast_pow = _quick(ops.POW, lambda x, y: exp2(y * log2(x)))
fast_divide = _quick(ops.DIV, lambda x, y: (abs(y) > 2.0**126).select(x * ops.COPYSIGN(0, y), x / y))


@define(lambda out, x: (-out * out,), cost=12)
def rcp64h(x: Value) -> Value:
    """A reciprocal that reads and fills only the upper 32 bits of an f64, and takes denormals for zero."""
    upper = (abs(x) < format_of(x).smallest_normal).select(ops.COPYSIGN(0, x), _upper_half(x))
    return is_nan(x).select(x, _upper_half(_reciprocal(upper)))
