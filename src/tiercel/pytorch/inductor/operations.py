"""Inductor's pointwise operations, with PyTorch's rules for NaN, division and shifts."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tiercel.ir import Value, builder, ops
from tiercel.ir.types import f32, i32, i64, u1, u8, u32, u64
from tiercel.libdevice.catalogue import CATALOGUE
from tiercel.numerics import floats, random, scaling, trigonometry
from tiercel.pytorch.inductor import special
from tiercel.pytorch.inductor.dtypes import promoted
from tiercel.pytorch.inductor.failures import DivisionByZero

Operation = Callable[..., Value]


def _promote(operands: Sequence[Value]) -> list[Value]:
    type = promoted(*(x.type for x in operands))
    return [x.cast(type) for x in operands]


def _alike(build: Operation) -> Operation:
    return lambda *operands: build(*_promote(operands))


def _numeric(build: Operation) -> Operation:
    """Truth values count as 0 and 1, and the result is one again."""

    def apply(*operands: Value) -> Value:
        if operands[0].type is not u1:
            return build(*operands)
        return build(*(x.cast(u8) for x in operands)).ne(0)

    return _alike(apply)


def _real(build: Operation) -> Operation:
    return _alike(lambda *operands: build(*(x.cast(promoted(x.type, f32)) for x in operands)))


def _rounding(op: Operation) -> Operation:
    return lambda x: op(x) if x.type.is_float else x


def _logical(op: Operation) -> Operation:
    return lambda *operands: op(*(x.cast(u1) for x in operands))


def _narrowed(x: Value) -> Value:
    if x.op is ops.CAST and x.args[0].type is i32:
        return x.args[0]
    return x.cast(i32) if x.op is ops.CONST and i32.low <= x.attr <= i32.high else x


def _comparison(op: Operation) -> Operation:
    """Inductor compares positions as i64. As i32 they take half the registers, and the passes can follow them."""
    return _alike(lambda *pair: op(*_promote([_narrowed(x) if x.type is i64 else x for x in pair])))


def _extreme(op: Operation, beats: Operation) -> Operation:
    def apply(x: Value, y: Value) -> Value:
        if not x.type.is_float:
            return op(x, y)
        x, y = (y, x) if x.op is ops.CONST else (x, y)
        return y.ne(y).select(y, beats(y, x).select(y, x))

    return _alike(apply)


def _divisor(y: Value) -> Value:
    builder().check(y.ne(0), lambda: DivisionByZero().site())
    return y


def _division(of_integers: Operation, of_floats: Operation) -> Operation:
    return _numeric(lambda x, y: of_floats(x, y) if x.type.is_float else of_integers(x, _divisor(y)))


def _float_remainder(x: Value, y: Value) -> Value:
    left = scaling.fmod(x, y)
    return (left.ne(0) & (left < 0).ne(y < 0)).select(left + y, left)


def _shift_left(x: Value, count: Value) -> Value:
    return ops.WITHIN(count, x.type.bits).select(x << count, 0)


def _shift_right(x: Value, count: Value) -> Value:
    return ops.WITHIN(count, x.type.bits).select(x >> count, x >> x.type.bits - 1 if x.type.is_signed else 0)


def _exponent(x: Value) -> Value:
    return scaling.is_ordinary(x).select(scaling.unpack(x)[1] + 1, 0)


def _ldexp(x: Value, count: Value) -> Value:
    return scaling.ldexp(x, ops.MIN(ops.MAX(count.cast(i64), i32.low), i32.high).cast(i32))


def _draws(seed: Value, position: Value) -> tuple[Value, Value]:
    counter, key = random.stream(seed.cast(u64), 0, position.cast(u32))
    first, counter = random.draw(counter, key)
    return first, random.draw(counter, key)[0]


def _normal(seed: Value, position: Value) -> Value:
    radius, turn = (random.uniform(f32, bits) for bits in _draws(seed, position))
    return ops.SQRT(-2 * ops.LOG(1 - radius)) * trigonometry.cospi(2 * turn)


def _integer_between(seed: Value, position: Value, low: Value, high: Value) -> Value:
    low, bits = low.cast(i64), random.uniform(u64, *_draws(seed, position))
    return low + ops.MULHI(bits, (high.cast(i64) - low).cast(u64)).cast(i64)


def _named(operation: Operation, names: str) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), operation)


_FROM_LIBDEVICE = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
atanh erf erfc erfcx erfinv lgamma hypot copysign nextafter"""

CHEAP: dict[str, Operation] = {
    "identity": lambda x: x,
    "add": _numeric(ops.ADD),
    "sub": _numeric(ops.SUB),
    **_named(_numeric(ops.MUL), "mul mul_rn"),
    "square": _numeric(lambda x: x * x),
    "fma": _numeric(lambda x, y, z: ops.FMA(x, y, z) if x.type.is_float else x * y + z),
    "neg": _numeric(ops.NEG),
    "abs": _numeric(ops.ABS),
    "sign": _numeric(lambda x: (x > 0).cast(x.type) - (x < 0).cast(x.type)),
    "minimum": _extreme(ops.MIN, operator.lt),
    "maximum": _extreme(ops.MAX, operator.gt),
    "relu": lambda x: floats.at_least(x, 0),
    "where": lambda condition, x, y: condition.cast(u1).select(*_promote([x, y])),
    **{op.name: _rounding(op) for op in (ops.FLOOR, ops.CEIL, ops.TRUNC)},
    "round": _rounding(ops.RINT),
    **{op.name: _comparison(op) for op in (ops.EQ, ops.NE, ops.LT, ops.LE)},
    "gt": _comparison(operator.gt),
    "ge": _comparison(operator.ge),
    "isnan": floats.is_nan,
    "isinf": _real(lambda x: abs(x).eq(math.inf)),
    "signbit": lambda x: floats.is_negative(x) if x.type.is_float else x < 0,
    **{f"logical_{op.name}": _logical(op) for op in (ops.AND, ops.OR, ops.XOR, ops.NOT)},
    **_named(_alike(ops.AND), "bitwise_and and_"),
    **_named(_alike(ops.OR), "bitwise_or or_"),
    **_named(_alike(ops.XOR), "bitwise_xor xor"),
    "bitwise_not": ops.NOT,
    **_named(_numeric(_shift_left), "bitwise_left_shift lshift"),
    **_named(_numeric(_shift_right), "bitwise_right_shift rshift"),
}
"""Those that are quicker to do again than to keep."""

OPERATIONS: dict[str, Any] = {
    **CHEAP,
    **_named(_real(ops.DIV), "truediv div_rn int_truediv"),
    "reciprocal": _real(lambda x: 1 / x),
    "floordiv": _division(ops.FLOORDIV, lambda x, y: ops.FLOOR(x / y)),
    "truncdiv": _division(ops.QUOT, lambda x, y: ops.TRUNC(x / y)),
    **_named(_division(ops.REM, scaling.fmod), "mod fmod"),
    "remainder": _division(ops.MOD, _float_remainder),
    "sqrt": _real(ops.SQRT),
    "rsqrt": _real(lambda x: 1 / ops.SQRT(x)),
    "pow": _real(ops.POW),
    "sigmoid": _real(lambda x: 1 / (1 + ops.EXP(-x))),
    "mantissa": _real(lambda x: scaling.unpack(x)[0] * 0.5),
    "exponent": _real(_exponent),
    "ldexp": _ldexp,
    **{name: _real(CATALOGUE[name].build) for name in _FROM_LIBDEVICE.split()},
    **{name: _real(function) for name, function in special.FUNCTIONS.items()},
    "rand": lambda seed, position: random.uniform(f32, _draws(seed, position)[0]),
    "randn": _normal,
    "randint64": _integer_between,
}
