"""What can be done with any value in a kernel: scalars, the compound values of `lang`, and Python's containers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tiercel.errors import TaichiTypeError
from tiercel.frontend import arithmetic
from tiercel.frontend.expr import NUMBERS, SCALARS, Expr, converted, described, literal, value_of, values_of
from tiercel.frontend.places import Local, Place, not_assignable
from tiercel.ir import Op, Value, ops
from tiercel.ir.nodes import active
from tiercel.ir.types import u1


class Compound:
    """A value that is made of others."""

    __slots__ = ()

    def _parts(self) -> Sequence[Any]:
        raise NotImplementedError

    def _like(self, parts: list[Any]) -> Any:
        """A value of the same form, with these parts."""
        raise NotImplementedError

    def _form(self) -> Hashable:
        """Equal for values whose parts correspond."""
        raise NotImplementedError

    def _matching(self, value: Any) -> Sequence[Any]:
        """For each part, what an assignment of `value` gives it."""
        raise NotImplementedError

    def _declared(self) -> Any:
        return self._like([declare(part) for part in self._parts()])


class Tensor(Compound):
    """A compound to whose entries scalar functions apply one by one."""

    __slots__ = ()
    from_list: ClassVar[Callable[[Any], Any]]
    """Set by the class that users see."""


def _parts(value: Any) -> Sequence[Any] | None:
    if isinstance(value, Compound):
        return value._parts()
    if isinstance(value, tuple | list):
        return value
    return list(value.values()) if value.__class__ is dict else None


def _like(value: Any, parts: list[Any]) -> Any:
    if isinstance(value, Compound):
        return value._like(parts)
    if isinstance(value, tuple):
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    return parts if isinstance(value, list) else dict(zip(value, parts, strict=True))


def load(value: Any) -> Any:
    """What the value holds now: later assignments do not change the result."""
    if isinstance(value, Expr):
        return value if value.__class__ is Expr else Expr(value.value)
    parts = _parts(value)
    return value if parts is None else _like(value, [load(part) for part in parts])


def declare(value: Any) -> Any:
    """A copy that can be assigned. What is not made of numbers stays as it is."""
    if isinstance(value, SCALARS):
        return Local(active.builder.variable(value_of(value)))
    if isinstance(value, Compound):
        return value._declared()
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return declare(value.item())
    parts = _parts(value)
    return value if parts is None else _like(value, [declare(part) for part in parts])


def _pairs(target: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(target, Compound):
        return zip(target._parts(), target._matching(value), strict=True)
    parts, given = _parts(target), _parts(value)
    if parts is None:
        raise not_assignable()
    if given is None or len(given) != len(parts):
        raise TaichiTypeError(f"a variable that holds {len(parts)} values cannot take {described(value)}")
    return zip(parts, given, strict=True)


def assign(target: Any, value: Any) -> None:
    """`value` must have been loaded."""
    if isinstance(target, Place):
        target.store(converted(value, target.dtype))
    elif target is not value or isinstance(target, (Compound, *SCALARS)):
        for part, given in _pairs(target, value):
            assign(part, given)


_ON_TRUTH = {ops.ADD: ops.OR, ops.SUB: ops.XOR, ops.MUL: ops.AND}


def update(target: Any, combine: Op, operand: Any) -> Any:
    """Atomically combines the loaded `operand` into each scalar of `target`. Gives what it held before."""
    if not isinstance(target, Place):
        return _like(target, [update(part, combine, given) for part, given in _pairs(target, operand)])
    type = target.dtype
    if type.is_float and combine in (ops.AND, ops.OR, ops.XOR):
        raise TaichiTypeError(f"a bitwise update works on integers, not on {type}")
    value = converted(operand, type)
    if type is u1:
        combine = _ON_TRUTH.get(combine, combine)
    return Expr(target.update(ops.ADD, -value) if combine is ops.SUB else target.update(combine, value))


def scalars_of(value: Any) -> list[Any]:
    parts = _parts(value)
    if parts is None:
        return [value] if isinstance(value, SCALARS) else []
    return [scalar for part in parts for scalar in scalars_of(part)]


def with_scalars(value: Any, scalars: Iterator[Any]) -> Any:
    """The inverse of `scalars_of`."""
    parts = _parts(value)
    if parts is None:
        return next(scalars) if isinstance(value, SCALARS) else value
    return _like(value, [with_scalars(part, scalars) for part in parts])


def form_of(value: Any) -> Hashable:
    """Equal for values that differ only in their scalars."""
    parts = _parts(value)
    if parts is None:
        return None if isinstance(value, SCALARS) else id(value)
    return (value._form() if isinstance(value, Compound) else None, *map(form_of, parts))


def is_static(value: Any) -> bool:
    return not any(isinstance(scalar, Expr) for scalar in scalars_of(value))


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies a function of scalars to each entry of the matrices among the operands."""
    for operand in operands:
        if isinstance(operand, Tensor):
            columns = [operand._matching(load(x)) for x in operands]
            return operand._like(list(map(function, *columns)))
    return function(*operands)


def truth(value: Any) -> Value:
    if isinstance(value, Expr):
        return value.value.cast(u1)
    if isinstance(value, Tensor):
        raise TaichiTypeError("a vector or a matrix is not a condition: reduce it with .any() or .all()")
    return literal(bool(value))


def logical_not(x: Any) -> Any:
    """`not x`, entry by entry."""
    return elementwise(lambda entry: Expr(~truth(entry)) if isinstance(entry, Expr) else not entry, x)


def _select(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(if_true, NUMBERS) and isinstance(if_false, NUMBERS) and not isinstance(condition, Expr):
        chosen = if_true if condition else if_false
        return float(chosen) if isinstance(if_true + if_false, float) else chosen
    return Expr(truth(condition).select(*arithmetic.alike(*values_of(if_true, if_false))))


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true` where `condition` holds, and `if_false` elsewhere. Both are evaluated."""
    operands = (condition, if_true, if_false)
    if any(isinstance(x, Tensor) for x in operands) or all(isinstance(x, SCALARS) for x in operands):
        return elementwise(_select, *operands)
    if if_true is if_false:
        return if_true
    first, second = _parts(if_true), _parts(if_false)
    if first is None or second is None or len(first) != len(second):
        raise TaichiTypeError(
            f"a run-time condition cannot choose between {described(if_true)} and {described(if_false)}: "
            "make both numbers, or both matrices or structs of one shape, or wrap the condition in ti.static()"
        )
    return _like(if_true, [select(condition, *pair) for pair in _pairs(if_true, if_false)])
