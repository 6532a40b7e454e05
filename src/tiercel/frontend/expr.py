"""A scalar that is known only when the kernel runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tiercel.errors import TaichiCompilationError, TaichiTypeError
from tiercel.frontend import arithmetic
from tiercel.frontend.staging import staging
from tiercel.ir import DataType, Value, ops
from tiercel.ir.nodes import active
from tiercel.ir.types import f32, u1

NUMBERS = (int, float, np.number, np.bool_)
_SMALLEST_NORMAL_F32 = 2.0**-126


def literal(number: Any, beside: DataType | None = None) -> Value:
    """A Python number as a constant of the default type. An integer too large for it may take the type `beside`."""
    config = staging().config
    kind = number.__class__
    if kind is float:
        flushed = config.fast_math and config.default_fp is f32 and abs(number) < _SMALLEST_NORMAL_F32
        return active.builder.const(config.default_fp, number * 0 if flushed else number)
    if kind is int:
        type = config.default_ip
        if not type.low <= number <= type.high:
            if beside is None or not beside.low <= number <= beside.high:
                raise TaichiTypeError(
                    f"the integer {number} does not fit {beside or type}: give it a type, as in ti.i64({number})"
                )
            type = beside
        return active.builder.const(type, number)
    if kind is bool:
        return active.builder.const(u1, number)
    if isinstance(number, np.generic | np.ndarray) and number.ndim == 0 and number.dtype.kind in "biuf":
        return literal(number.item(), beside)
    if isinstance(number, int | float):
        return literal(int(number) if isinstance(number, int) else float(number), beside)
    raise TaichiTypeError(f"a single number is needed here, not {described(number)}")


def described(value: Any) -> str:
    """What to call a value in a message."""
    if hasattr(type(value), "_described"):
        return str(value._described())
    if isinstance(value, np.ndarray):
        return "a NumPy array: pass it to the kernel as an argument, or wrap a small one in ti.Vector or ti.Matrix"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def value_of(x: Any, beside: DataType | None = None) -> Value:
    return x.value if isinstance(x, Expr) else literal(x, beside)


def converted(x: Any, type: DataType) -> Value:
    return value_of(x, type).cast(type)


def values_of(x: Any, y: Any) -> tuple[Value, Value]:
    if isinstance(x, Expr):
        first = x.value
        return first, value_of(y, first.type)
    second = value_of(y)
    return literal(x, second.type), second


def _operators(function: arithmetic.Binary) -> tuple[Callable[[Expr, Any], Any], Callable[[Expr, Any], Any]]:
    def forward(self: Expr, other: Any) -> Any:
        if isinstance(other, Expr):
            return Expr(function(self.value, other.value))
        return Expr(function(*values_of(self, other))) if isinstance(other, _OPERANDS) else NotImplemented

    def backward(self: Expr, other: Any) -> Any:
        return Expr(function(*values_of(other, self))) if isinstance(other, _OPERANDS) else NotImplemented

    return forward, backward


_OPERANDS = (*NUMBERS, np.ndarray)


class Expr:
    __slots__ = ("value",)
    __array_ufunc__ = None  # Makes NumPy's scalars defer to the operators below.

    def __init__(self, value: Value) -> None:
        self.value = value

    @property
    def dtype(self) -> DataType:
        return self.value.type

    __add__, __radd__ = _operators(arithmetic.add)
    __sub__, __rsub__ = _operators(arithmetic.subtract)
    __mul__, __rmul__ = _operators(arithmetic.multiply)
    __truediv__, __rtruediv__ = _operators(arithmetic.divide)
    __floordiv__, __rfloordiv__ = _operators(arithmetic.floor_divide)
    __mod__, __rmod__ = _operators(arithmetic.modulo)
    __pow__, __rpow__ = _operators(arithmetic.power)
    __and__, __rand__ = _operators(arithmetic.bit_and)
    __or__, __ror__ = _operators(arithmetic.bit_or)
    __xor__, __rxor__ = _operators(arithmetic.bit_xor)
    __lshift__, __rlshift__ = _operators(arithmetic.shift_left)
    __rshift__, __rrshift__ = _operators(arithmetic.shift_right)
    __lt__, __gt__ = _operators(arithmetic.promoting(ops.LT))
    __le__, __ge__ = _operators(arithmetic.promoting(ops.LE))
    __eq__ = _operators(arithmetic.promoting(ops.EQ))[0]
    __ne__ = _operators(arithmetic.promoting(ops.NE))[0]
    __hash__ = object.__hash__

    def __pos__(self) -> Expr:
        return Expr(self.value)

    def __neg__(self) -> Expr:
        return Expr(-arithmetic.number(self.value))

    def __abs__(self) -> Expr:
        value = self.value
        return Expr(abs(value) if value.type.is_signed else value)

    def __invert__(self) -> Expr:
        return Expr(arithmetic.invert(self.value))

    def __round__(self) -> Expr:
        value = self.value
        return Expr(ops.RINT(value).cast(staging().config.default_ip) if value.type.is_float else value)

    def __divmod__(self, other: Any) -> tuple[Expr, Expr]:
        return self // other, self % other

    def known(self) -> Any:
        """The number, if that is known at compile time after all."""
        if self.__class__ is Expr and self.value.op is ops.CONST:
            return self.value.attr
        raise TaichiCompilationError(
            "a value that is known only at run time stands where Python needs one at compile time. "
            "Use a ti.template() argument or a ti.static() loop to fix it, ti.Vector for a list with a run-time "
            "index, and ti's own functions in place of those of `math` or NumPy"
        )

    def __bool__(self) -> bool:
        return bool(self.known())

    def __float__(self) -> float:
        return float(self.known())

    def __index__(self) -> int:
        return int(self.known().__index__())

    def _described(self) -> str:
        return f"a scalar of type {self.dtype}"

    def __repr__(self) -> str:
        return f"<run-time {self.dtype}>"


SCALARS = (Expr, *NUMBERS)
