"""Inductor's sympy expressions as IR, in 32 bits wherever the sizes show that to be enough."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import sympy

from tiercel.ir import DataType, Value, builder, ops
from tiercel.ir.types import f64, i32, i64, u1
from tiercel.pytorch.inductor.dtypes import promoted
from tiercel.pytorch.inductor.operations import OPERATIONS
from tiercel.pytorch.inductor.terms import Expr


def _chained(name: str) -> Callable[..., Value]:
    return lambda *operands: functools.reduce(OPERATIONS[name], operands)


def _whole(rounding: str) -> Callable[[Value], Value]:
    return lambda x: OPERATIONS[rounding](x).cast(i64)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Add": _chained("add"),
    "Mul": _chained("mul"),
    "Min": _chained("minimum"),
    "Max": _chained("maximum"),
    "And": _chained("logical_and"),
    "Or": _chained("logical_or"),
    "Not": OPERATIONS["logical_not"],
    "Abs": ops.ABS,
    "Where": OPERATIONS["where"],
    "Identity": ops.COPY,
    "Equality": ops.EQ,
    "Unequality": ops.NE,
    "StrictLessThan": ops.LT,
    "LessThan": ops.LE,
    "StrictGreaterThan": OPERATIONS["gt"],
    "GreaterThan": OPERATIONS["ge"],
    "FloorDiv": ops.FLOORDIV,
    "CleanDiv": ops.FLOORDIV,
    "Mod": ops.MOD,
    "PythonMod": ops.MOD,
    "ModularIndexing": lambda x, divisor, period: x // divisor % period,
    "ToFloat": lambda x: x.cast(f64),
    "IntTrueDiv": lambda x, y: x.cast(f64) / y.cast(f64),
    "FloatTrueDiv": lambda x, y: x.cast(f64) / y.cast(f64),
    "FloatPow": lambda x, y: ops.POW(x.cast(f64), y.cast(f64)),
    "TruncToFloat": OPERATIONS["trunc"],
    "TruncToInt": _whole("trunc"),
    "RoundToInt": _whole("round"),
    **dict.fromkeys(["FloorToInt", "floor"], _whole("floor")),
    **dict.fromkeys(["CeilToInt", "ceiling"], _whole("ceil")),
}
"""By the name of the class."""


def magnitude(expr: Expr, sizes: Mapping[Expr, Expr]) -> Any:
    """A bound on the absolute value, or infinity. `sizes` bounds the variables."""
    if expr.is_Integer:
        return abs(int(expr))
    if expr in sizes:
        return max(1, magnitude(sizes[expr], sizes) - 1)
    name, parts = type(expr).__name__, [magnitude(arg, sizes) for arg in expr.args]
    if name in ("Add", "Mul"):
        return sum(parts) if name == "Add" else math.prod(parts)
    if name in ("Mod", "PythonMod", "ModularIndexing"):
        return parts[-1]
    if name in ("FloorDiv", "CleanDiv") and expr.args[1].is_Integer and math.isfinite(parts[0]):
        return parts[0] // parts[1] + 1
    return max(parts) if name in ("Min", "Max", "Abs", "Identity") else math.inf


def index_type(size: Expr) -> DataType:
    """For a variable that stays below `size`, with room to step a little past it."""
    return i32 if size.is_Integer and size < 1 << 30 else i64


class Indices:
    def __init__(self, scalar: Callable[[Expr], Value]) -> None:
        """`scalar` gives an expression without variables as an argument of the kernel."""
        self._scalar = scalar
        self.sizes: dict[Expr, Expr] = {}
        self.values: dict[Expr, Value] = {}

    def bind(self, variable: Expr, size: Expr, value: Value) -> None:
        self.sizes[variable], self.values[variable] = size, value

    def __call__(self, expr: Expr) -> Value:
        b = builder()
        if expr.is_Symbol and expr in self.values:
            return self.values[expr]
        if expr.is_Integer:
            return b.const(i32 if abs(int(expr)) <= i32.high else i64, int(expr))
        if expr.is_number:
            return b.const(f64, float(expr))
        if expr in (sympy.true, sympy.false):
            return b.const(u1, bool(expr))
        if expr.free_symbols.isdisjoint(self.values):
            return self._scalar(expr)
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            name, args = "Mul", [expr.base] * int(expr.exp)
        else:
            name, args = type(expr).__name__, expr.args
        if name not in _FUNCTIONS:
            raise NotImplementedError(f"Tiercel cannot compute the index `{expr}`: compile with dynamic=False")
        # A constant goes last, where the passes look for it.
        operands = [self(arg) for arg in (sorted(args, key=lambda x: x.is_number) if expr.is_Add else args)]
        type_ = promoted(*(x.type for x in operands), i32 if magnitude(expr, self.sizes) <= i32.high else i64)
        return _FUNCTIONS[name](*(x.cast(type_) for x in operands))
