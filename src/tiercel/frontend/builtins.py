"""What Python's built-in functions mean in a kernel."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from tiercel.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from tiercel.frontend import arithmetic
from tiercel.frontend.annotations import cast
from tiercel.frontend.expr import NUMBERS, Expr, values_of
from tiercel.frontend.ranges import Range
from tiercel.frontend.staging import now
from tiercel.frontend.text import Text, join, show
from tiercel.frontend.values import Compound, Tensor, elementwise, scalars_of, truth
from tiercel.ir import DataType, Op, Site, builder, ops


def static(value: Any, *more: Any) -> Any:
    """Evaluates at compile time: unrolls a `for`, settles an `if`, or gives another name to a field or a function."""
    if more:
        return [static(x) for x in (value, *more)]
    if now.staging and isinstance(value, Expr | Range):
        try:
            return value.known()
        except TaichiCompilationError:
            raise TaichiCompilationError(
                "ti.static() needs a compile-time value, but this one is known only at run time. Annotate the "
                "argument that it comes from with ti.template(), or drop ti.static()"
            ) from None
    return value


def _extreme(op: Op, name: str) -> Callable[..., Any]:
    def of_two(x: Any, y: Any) -> Any:
        if isinstance(x, NUMBERS) and isinstance(y, NUMBERS):
            assert op.evaluate is not None
            chosen = op.evaluate(None, x, y)
            return float(chosen) if isinstance(x, float) or isinstance(y, float) else chosen
        return Expr(op(*arithmetic.alike(*values_of(x, y))))

    def extreme(*operands: Any) -> Any:
        return functools.reduce(functools.partial(elementwise, of_two), operands)

    extreme.__name__, extreme.__doc__ = name, f"The {name}imum of the operands, entry by entry. NaN is passed over."
    return extreme


minimum, maximum = _extreme(ops.MIN, "min"), _extreme(ops.MAX, "max")


def _builtin_extreme(ours: Callable[..., Any], python: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        items = args if len(args) > 1 else list(*args)
        staged = any(isinstance(item, Expr | Tensor) for item in items)
        return ours(*items, **kwargs) if staged else python(items, **kwargs)

    return extreme


def _logical_reduction(python: Callable[..., bool], combine: Callable[..., Any]) -> Callable[[Iterable[Any]], Any]:
    def reduce(items: Any) -> Any:
        items = scalars_of(items) if isinstance(items, Tensor | Expr) else list(items)
        if not any(isinstance(item, Expr) for item in items):
            return python(items)
        return Expr(functools.reduce(combine, map(truth, items)))

    return reduce


all_of, any_of = _logical_reduction(all, operator.and_), _logical_reduction(any, operator.or_)


def _conversion(python: Any) -> Callable[..., Any]:
    def convert(*args: Any) -> Any:
        if args and isinstance(args[0], Tensor):
            return elementwise(convert, *args)
        return cast(args[0], python) if args and isinstance(args[0], Expr) else python(*args)

    return convert


def _range(*args: Any) -> range | Range:
    if not 1 <= len(args) <= 3:
        raise TaichiSyntaxError(f"range() takes 1 to 3 arguments, not {len(args)}")
    if any(isinstance(arg, Expr) for arg in args):
        return Range(*args) if len(args) > 1 else Range(0, *args)
    return range(*map(int, args))


def _print(*values: Any, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    line = Text([*join([show(value) for value in values], sep), end])
    builder().print(Site(line.renderer()), *line.values)


def typed_literal(type: DataType, *args: Any, **kwargs: Any) -> Expr:
    """`ti.u64(x)`. A number keeps all the digits that the type has room for."""
    if kwargs or len(args) != 1 or isinstance(args[0], Compound):
        raise TaichiSyntaxError(f"ti.{type}() takes one scalar: for a vector or a matrix use ti.cast(x, ti.{type})")
    [x] = args
    if not isinstance(x, NUMBERS):
        result: Expr = cast(x, type)
        return result
    if not isinstance(x, bool):
        if hasattr(x, "__index__") == type.is_float:
            kind = "a float" if type.is_float else "an integer"
            raise TaichiTypeError(f"ti.{type}() marks {kind} literal: write one, or use ti.cast({x}, ti.{type})")
        if type.is_integer and not type.low <= x <= type.high:
            raise TaichiTypeError(f"{x} does not fit {type}, which holds {type.low} to {type.high}")
    return Expr(builder().const(type, float(x) if type.is_float else int(x)))


REPLACEMENTS: dict[int, Callable[..., Any]] = {
    id(getattr(builtins, name)): replacement
    for name, replacement in {
        "all": all_of,
        "any": any_of,
        "bool": _conversion(bool),
        "float": _conversion(float),
        "int": _conversion(int),
        "max": _builtin_extreme(maximum, max),
        "min": _builtin_extreme(minimum, min),
        "print": _print,
        "range": _range,
    }.items()
}
"""By identity. The other built-ins work as they are, through the operators of their arguments."""
