"""Functions of scalars. Each applies to a matrix entry by entry, and works in Python scope too, atomics excepted."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend import arithmetic
from tiercel.frontend.annotations import cast, scalar_type
from tiercel.frontend.builtins import maximum as max
from tiercel.frontend.builtins import minimum as min
from tiercel.frontend.expr import NUMBERS, Expr, described, value_of
from tiercel.frontend.staging import now, staged, staging
from tiercel.frontend.values import elementwise, load, logical_not, select, update
from tiercel.ir import Builder, Kernel, Op, Value, builder, ops
from tiercel.ir.types import f64, i32, i64, u1, unsigned
from tiercel.numerics.random import uniform
from tiercel.runtime.parameters import Translation
from tiercel.runtime.program import program

__all__ = ["cast", "logical_not", "max", "min", "select"]


def lifted(
    build: Callable[..., Value], *, real: bool = False, on_numbers: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    """Turns a function of IR values into one for users, which takes numbers, run-time scalars and matrices.

    With `real`, the operands are promoted to one float type; otherwise they come as they are. Given only Python
    numbers it gives a Python number: from `on_numbers`, or else by folding `build` on f64 and i32 or i64 constants.
    """

    def of_scalars(*operands: Any) -> Any:
        if all(isinstance(x, NUMBERS) for x in operands):
            return on_numbers(*operands) if on_numbers else _folded(build, operands, real=real)
        beside = next((x.dtype for x in operands if isinstance(x, Expr)), None)
        if beside is None:
            raise TaichiTypeError(f"a number or a matrix is needed here, not {described(operands[0])}")
        values = [value_of(x, beside) for x in operands]
        if real:
            type = arithmetic.promote(*[x.type for x in values])
            values = [x.cast(type if type.is_float else staging().config.default_fp) for x in values]
        return Expr(build(*values))

    @functools.wraps(build, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    def function(*operands: Any) -> Any:
        return elementwise(of_scalars, *operands)

    return function


def _folded(build: Callable[..., Value], numbers: tuple[Any, ...], *, real: bool) -> Any:
    with staged(Translation(Kernel("constant"), program().config)) as b:
        result = build(*[_constant(b, number, real=real) for number in numbers])
    if result.op is not ops.CONST:
        raise TaichiTypeError("this function cannot be evaluated in Python scope: call it in a kernel")
    return bool(result.attr) if result.type is u1 else result.attr


def _constant(b: Builder, number: Any, *, real: bool) -> Value:
    if real or not hasattr(number, "__index__"):
        return b.const(f64, float(number))
    return b.const(i32 if i32.low <= number <= i32.high else i64, int(number))


def _real_function(op: Op, doc: str, quick: Callable[..., float] | None = None) -> Callable[..., Any]:
    def on_numbers(*numbers: Any) -> Any:
        try:
            if quick:
                return quick(*numbers)
        except (ValueError, OverflowError):
            pass
        return ops.evaluate(op, f64, f64, list(map(float, numbers)))

    function = lifted(op, real=True, on_numbers=on_numbers)
    function.__name__, function.__doc__ = op.name, doc
    return function


sqrt = _real_function(ops.SQRT, "The square root.", math.sqrt)
exp = _real_function(ops.EXP, "e to the power of the operand.", math.exp)
log = _real_function(ops.LOG, "The natural logarithm.", math.log)
sin = _real_function(ops.SIN, "The sine of an angle in radians.", math.sin)
cos = _real_function(ops.COS, "The cosine of an angle in radians.", math.cos)
tan = _real_function(ops.TAN, "The tangent of an angle in radians.", math.tan)
asin = _real_function(ops.ASIN, "The angle in [-pi/2, pi/2] with this sine.", math.asin)
acos = _real_function(ops.ACOS, "The angle in [0, pi] with this cosine.", math.acos)
tanh = _real_function(ops.TANH, "The hyperbolic tangent.", math.tanh)
atan2 = _real_function(ops.ATAN2, "`atan2(y, x)` is the angle of the point (x, y), in [-pi, pi].", math.atan2)
rsqrt = lifted(lambda x: 1 / ops.SQRT(x), real=True)
raw_div = lifted(arithmetic.raw_divide)
raw_mod = lifted(arithmetic.raw_modulo)
bit_shr = lifted(arithmetic.shift_in_zeros)


def _rounding(op: Op, doc: str) -> Callable[..., Any]:
    whole = _real_function(op, doc)

    def of_scalar(x: Any) -> Any:
        if isinstance(x, Expr) and x.dtype.is_integer:
            raise TaichiTypeError(f"ti.{op.name}() rounds floats, and this is an integer already: drop the call")
        return whole(x)

    def function(x: Any, dtype: Any = None) -> Any:
        result = elementwise(of_scalar, x)
        return result if dtype is None else cast(result, dtype)

    function.__name__, function.__doc__ = op.name, f"{doc} It stays a float unless `dtype` is given."
    return function


floor = _rounding(ops.FLOOR, "The nearest whole number below.")
ceil = _rounding(ops.CEIL, "The nearest whole number above.")
round = _rounding(ops.ROUND, "The nearest whole number; a tie goes away from zero.")


def abs(x: Any) -> Any:
    """The absolute value."""
    return operator.abs(x)


def pow(base: Any, exponent: Any) -> Any:
    """`base ** exponent`."""
    return base**exponent


def logical_and(x: Any, y: Any) -> Any:
    return (x != 0) & (y != 0)


def logical_or(x: Any, y: Any) -> Any:
    return (x != 0) | (y != 0)


def bit_cast(x: Any, dtype: Any) -> Any:
    """The value of type `dtype` that has the same bits."""
    target = scalar_type(dtype)

    def of_scalar(scalar: Any) -> Any:
        if now.staging:
            return Expr(value_of(scalar).bitcast(target))
        source = scalar_type(int if hasattr(scalar, "__index__") else float)
        if source.bits != target.bits:
            raise TaichiTypeError(f"{source} and {target} differ in size, so one cannot be read as the other")
        return target.from_bits(source.to_bits(source.wrap(scalar)))

    return elementwise(of_scalar, x)


def _split(x: Value) -> tuple[Value, Value]:
    """The fraction and the exponent of a float."""
    bits = unsigned(x.type.bits)
    digits = {16: 10, 32: 23, 64: 52}[bits.bits]
    all_ones = (1 << bits.bits - 1 - digits) - 1
    is_tiny = (x.bitcast(bits) >> digits & all_ones).eq(0)
    raw = is_tiny.select(x * 2.0**digits, x).bitcast(bits)
    stored = raw >> digits & all_ones
    is_special = stored.eq(0) | stored.eq(all_ones)
    fraction = (raw & ~(all_ones << digits) | (all_ones // 2 - 1) << digits).bitcast(x.type)
    exponent = stored.cast(i32) - (all_ones // 2 - 1) - is_tiny.cast(i32) * digits
    return is_special.select(x, fraction), is_special.select(0, exponent)


def frexp(x: Any) -> tuple[Any, Any]:
    """`(m, e)` with `x == m * 2**e`, where `0.5 <= abs(m) < 1` unless x is zero, infinite or NaN."""
    return lifted(lambda x: _split(x)[0], real=True)(x), lifted(lambda x: _split(x)[1], real=True)(x)


def random(dtype: Any = float) -> Expr:
    """A float in [0, 1), or an integer from the whole range of its type."""
    staging("ti.random()")
    type, b = scalar_type(dtype), builder()
    return Expr(uniform(type, b.random(), b.random() if type.bits == 64 else None))


def _atomic(combine: Op) -> Callable[[Any, Any], Any]:
    name = f"atomic_{combine.name}"

    def atomic(target: Any, operand: Any) -> Any:
        staging(f"ti.{name}()")
        return update(target, combine, load(operand))

    atomic.__name__ = name
    atomic.__doc__ = f"Sets `target` to {combine.name}(target, operand) in one step. Gives what it held before."
    return atomic


atomic_add, atomic_sub, atomic_mul = _atomic(ops.ADD), _atomic(ops.SUB), _atomic(ops.MUL)
atomic_min, atomic_max = _atomic(ops.MIN), _atomic(ops.MAX)
atomic_and, atomic_or, atomic_xor = _atomic(ops.AND), _atomic(ops.OR), _atomic(ops.XOR)


def _like(x: Any, number: int) -> Any:
    return elementwise(lambda entry: cast(number, entry.dtype) if isinstance(entry, Expr) else type(entry)(number), x)


def zero(x: Any) -> Any:
    """Zero, with the type and the shape of `x`."""
    return _like(x, 0)


def one(x: Any) -> Any:
    """One, with the type and the shape of `x`."""
    return _like(x, 1)
