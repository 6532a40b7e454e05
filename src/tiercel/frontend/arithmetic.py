"""The language's operators on IR values: promotion, and what each asks of its operands."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tiercel.errors import DivisionByZeroError, NegativePowerError, TaichiTypeError
from tiercel.frontend.diagnostics import site_here
from tiercel.frontend.staging import staging
from tiercel.ir import DataType, Op, Site, Value, builder, ops
from tiercel.ir.excerpts import describe
from tiercel.ir.nodes import active
from tiercel.ir.types import i32, u1, unsigned
from tiercel.numerics.logarithm import by_multiplying

Binary = Callable[[Value, Value], Value]
_LONGEST_PRODUCT = 64


@functools.cache
def promote(*types: DataType) -> DataType:
    """Floats win over integers, then the wider type, then the unsigned one."""
    return max(types, key=lambda type: (type.is_float, type.bits, not type.is_signed))


def alike(x: Value, y: Value) -> tuple[Value, Value]:
    if x.type is y.type:
        return x, y
    type = promote(x.type, y.type)
    return x.cast(type), y.cast(type)


def numbers(x: Value, y: Value) -> tuple[Value, Value]:
    """Like `alike`, but two truth values count as integers."""
    x, y = alike(x, y)
    return (x.cast(i32), y.cast(i32)) if x.type is u1 else (x, y)


def number(x: Value) -> Value:
    return x.cast(i32) if x.type is u1 else x


def real(x: Value) -> Value:
    return x if x.type.is_float else x.cast(staging().config.default_fp)


def _require_integers(symbol: str, *operands: Value) -> None:
    if any(x.type.is_float for x in operands):
        types = " and ".join(x.type.name for x in operands)
        raise TaichiTypeError(f"`{symbol}` works on integers, not on {types}: convert with int() or ti.bit_cast()")


def _report_overflow(what: str, happened: Value) -> None:
    b = builder()
    position = b.position
    site = Site(lambda: describe(f"{what} overflow detected", position) + "\n")
    b.branch(happened, lambda: b.print(site), lambda: None)


def _wrapping(op: Op, what: str, overflows: Callable[[Value, Value, Value], Value]) -> Binary:
    def apply(x: Value, y: Value) -> Value:
        if x.type is not y.type or x.type is u1:
            x, y = numbers(x, y)
        result = active.builder.apply(op, x, y)
        if x.type.is_integer and staging().config.debug:
            _report_overflow(what, overflows(x, y, result))
        return result

    return apply


add = _wrapping(ops.ADD, "Addition", lambda x, y, sum: (sum < x) ^ (y < 0))
subtract = _wrapping(ops.SUB, "Subtraction", lambda x, y, difference: (difference > x) ^ (y < 0))
multiply = _wrapping(
    ops.MUL, "Multiplication", lambda x, y, low: ops.MULHI(x, y).ne(low >> x.type.bits - 1 if x.type.is_signed else 0)
)


def divide(x: Value, y: Value) -> Value:
    return ops.DIV(*alike(real(x), real(y)))


def _division(on_integers: Op, on_floats: Binary) -> Binary:
    def apply(x: Value, y: Value) -> Value:
        x, y = numbers(x, y)
        if x.type.is_float:
            return on_floats(x, y)
        message = "integer division by zero: test the divisor first"
        builder().check(y.ne(0), site_here(DivisionByZeroError, lambda: message))
        return on_integers(x, y)

    return apply


def _rounded_quotient(rounding: Op) -> Binary:
    def quotient(x: Value, y: Value) -> Value:
        with builder().exact():  # Through a reciprocal, 6.0 / 3.0 may come out just under 2.
            return rounding(x / y)

    return quotient


_floor_quotient, _truncated_quotient = _rounded_quotient(ops.FLOOR), _rounded_quotient(ops.TRUNC)
floor_divide = _division(ops.FLOORDIV, _floor_quotient)
modulo = _division(ops.MOD, lambda x, y: x - y * _floor_quotient(x, y))
raw_divide = _division(ops.QUOT, ops.DIV)
raw_modulo = _division(ops.REM, lambda x, y: x - y * _truncated_quotient(x, y))


def power(x: Value, y: Value) -> Value:
    x, y = number(x), number(y)
    known = y.attr if y.op is ops.CONST else None
    if x.type.is_integer and y.type.is_integer:
        message = "an integer cannot be raised to a negative power: make the base a float"
        builder().check(y >= 0, site_here(NegativePowerError, lambda: message))
        return _integer_power(x, y) if known is None else by_multiplying(x, abs(known))
    x, y = alike(x, y)
    if known == 0.5:
        return ops.SQRT(x)
    if known is not None and abs(known) <= _LONGEST_PRODUCT and known == int(known):
        return by_multiplying(x, int(known)) if known >= 0 else 1 / by_multiplying(x, -int(known))
    return ops.POW(x, y)


def _integer_power(x: Value, y: Value) -> Value:
    b = builder()
    result, square, rest = b.variable(b.const(x.type, 1)), b.variable(x), b.variable(y)
    with b.repeat(y > 0) as loop:
        result.set(result.get() * (rest.get() & 1).ne(0).select(square.get(), 1))
        square.set(square.get() * square.get())
        rest.set(rest.get() >> 1)
        loop.again = rest.get() > 0
    return result.get()


def _bitwise(op: Op, symbol: str) -> Binary:
    def apply(x: Value, y: Value) -> Value:
        _require_integers(symbol, x, y)
        return op(*alike(x, y))

    return apply


bit_and, bit_or, bit_xor = _bitwise(ops.AND, "&"), _bitwise(ops.OR, "|"), _bitwise(ops.XOR, "^")


def _shift_operands(symbol: str, x: Value, y: Value) -> tuple[Value, Value]:
    _require_integers(symbol, x, y)
    x = number(x)
    return x, y.cast(x.type)


def shift_left(x: Value, y: Value) -> Value:
    x, y = _shift_operands("<<", x, y)
    if staging().config.debug:
        _report_overflow("Shift left", (x << y >> y).ne(x) | ~ops.WITHIN(y, x.type.bits))
    return x << y


def shift_right(x: Value, y: Value) -> Value:
    return ops.SHR(*_shift_operands(">>", x, y))


def shift_in_zeros(x: Value, y: Value) -> Value:
    x, y = _shift_operands("ti.bit_shr", x, y)
    bits = unsigned(x.type.bits)
    return (x.cast(bits) >> y.cast(bits)).cast(x.type)


def invert(x: Value) -> Value:
    _require_integers("~", x)
    return ~x


def promoting(op: Op) -> Binary:
    return lambda x, y: op(*alike(x, y))
