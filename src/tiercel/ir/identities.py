"""Algebraic identities, applied as instructions are built.

A rule takes the builder and the operands, and gives a simpler value or None. A commuting op has its constant on
the right. No rule turns a NaN or an infinity into a number, and none is applied to an exact instruction.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tiercel.ir import ops
from tiercel.ir.nodes import Op, Value
from tiercel.ir.ops import CONST
from tiercel.ir.types import DataType, u1

if TYPE_CHECKING:
    from tiercel.ir.builder import Builder

Rule = Callable[..., Value | None]


def _rule(*targets: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for op in targets:
            op.simplify = rule
        return rule

    return register


def _is(value: Value, number: int) -> bool:
    return value.op is CONST and bool(value.attr == number)


@_rule(ops.COPY)
def _copy(b: Builder, x: Value) -> Value:
    return x


@_rule(ops.ADD)
def _add(b: Builder, x: Value, y: Value) -> Value | None:
    if y.op is CONST:
        if y.attr == 0 and (x.type.is_integer or b.kernel.fast_math or x.type.to_bits(y.attr)):
            return x
        if x.op is ops.ADD and x.type.is_integer and x.args[1].op is CONST:
            return x.args[0] + (x.args[1] + y)
    elif y.op is ops.NEG:
        return x - y.args[0]
    return None


@_rule(ops.SUB)
def _sub(b: Builder, x: Value, y: Value) -> Value | None:
    if y.op is CONST:
        return x + -y
    if x is y and x.type.is_integer:
        return b.const(x.type, 0)
    if _is(x, 0) and (x.type.is_integer or b.kernel.fast_math):
        return -y
    return None


@_rule(ops.MUL)
def _mul(b: Builder, x: Value, y: Value) -> Value | None:
    if y.op is not CONST:
        return None
    if y.attr == 1:
        return x
    if y.attr == -1:
        return -x
    return y if y.attr == 0 and x.type.is_integer else None


@_rule(ops.DIV, ops.QUOT, ops.FLOORDIV)
def _divide(b: Builder, x: Value, y: Value) -> Value | None:
    return x if _is(y, 1) else None


@_rule(ops.SHL, ops.SHR)
def _shift(b: Builder, x: Value, y: Value) -> Value | None:
    return x if _is(y, 0) else None


@_rule(ops.NEG)
def _neg(b: Builder, x: Value) -> Value | None:
    return x.args[0] if x.op is ops.NEG else None


@_rule(ops.NOT)
def _not(b: Builder, x: Value) -> Value | None:
    return x.args[0] if x.op is ops.NOT else None


@_rule(ops.AND)
def _and(b: Builder, x: Value, y: Value) -> Value | None:
    if x is y or _is(y, 0):
        return y
    return x if y.op is CONST and y.attr == y.type.wrap(-1) else None


@_rule(ops.OR)
def _or(b: Builder, x: Value, y: Value) -> Value | None:
    if x is y or _is(y, 0):
        return x
    return y if y.op is CONST and y.attr == y.type.wrap(-1) else None


@_rule(ops.XOR)
def _xor(b: Builder, x: Value, y: Value) -> Value | None:
    return x if _is(y, 0) else None


@_rule(ops.MIN, ops.MAX)
def _extreme(b: Builder, x: Value, y: Value) -> Value | None:
    return x if x is y else None


@_rule(ops.EXCHANGED)
def _exchanged(b: Builder, x: Value, expected: Value, y: Value) -> Value | None:
    return y if x is expected else None


@_rule(ops.NE)
def _ne(b: Builder, x: Value, y: Value) -> Value | None:
    if x is y and x.type.is_integer:
        return b.const(u1, False)
    if not _is(y, 0):
        return None
    if x.op is ops.CAST and x.args[0].type is u1:
        return x.args[0]
    if x.op in (ops.AND, ops.OR) and all(a.op is ops.CAST and a.args[0].type is u1 for a in x.args):
        return x.op(*(a.args[0] for a in x.args))
    return x if x.type is u1 else None


@_rule(ops.SELECT)
def _select(b: Builder, condition: Value, x: Value, y: Value) -> Value | None:
    if condition.op is CONST:
        return x if condition.attr else y
    if x is y:
        return x
    if condition.op is ops.NOT:
        return condition.args[0].select(y, x)
    if x.type is u1 and x.op is CONST:
        return condition | y if x.attr else ~condition & y
    if x.type is u1 and y.op is CONST:
        return ~condition | x if y.attr else condition & x
    return None


def simplify_conversion(op: Op, x: Value, target: DataType) -> Value | None:
    if x.type is target:
        return x
    if op is ops.BITCAST:
        return x.args[0].bitcast(target) if x.op is ops.BITCAST else None
    if target is u1:
        return x.ne(0)
    if x.op is ops.CAST:
        source = x.args[0].type
        lossless = source.is_integer and x.type.is_integer and x.type.low <= source.low <= source.high <= x.type.high
        if lossless or (source is target and source.is_float and x.type.is_float and x.type.bits > source.bits):
            return x.args[0].cast(target)
    return None
