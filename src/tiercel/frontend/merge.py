"""Joins the values of the arms of a conditional expression, or of the `return` statements of a function."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from tiercel.frontend.arithmetic import promote
from tiercel.frontend.expr import Expr, value_of
from tiercel.frontend.places import Local
from tiercel.frontend.values import form_of, is_static, load, scalars_of, select, with_scalars
from tiercel.ir import Value, Variable, builder, ops
from tiercel.ir.types import u1


class _Outcome(NamedTuple):
    value: Any
    form: Hashable
    slots: list[Variable] | None
    taken: Variable | None


class Merge:
    """At most one offer is reached at run time. Offers of different types are promoted at the end."""

    def __init__(self) -> None:
        self._scope = builder().scope
        self._outcomes: list[_Outcome] = []

    def __bool__(self) -> bool:
        return bool(self._outcomes)

    def offer(self, value: Any) -> None:
        """`value` must have been loaded."""
        b = builder()
        if b.scope is self._scope and not self._outcomes:
            self._outcomes.append(_Outcome(value, None, None, None))
            return
        form, scalars = form_of(value), scalars_of(value)
        outcome = next((x for x in self._outcomes if x.form == form and _can_hold(x.slots, scalars)), None)
        if outcome is None:
            slots = None
            if not is_static(value):
                slots = [b.variable(b.const(value_of(x).type, 0), self._scope) for x in scalars]
                value = with_scalars(value, map(Local, slots))
            taken = b.variable(b.const(u1, 0), self._scope) if self._outcomes else None
            self._outcomes.append(outcome := _Outcome(value, form, slots, taken))
        for slot, scalar in zip(outcome.slots or (), scalars, strict=False):
            slot.set(value_of(scalar, slot.type).cast(slot.type))
        if outcome.taken:
            outcome.taken.set(1)

    def result(self) -> Any:
        result = None
        for value, _, slots, taken in self._outcomes:
            loaded = load(value) if slots else value
            result = select(Expr(taken.get()), loaded, result) if taken else loaded
        return result


def _can_hold(slots: list[Variable] | None, scalars: list[Any]) -> bool:
    return slots is not None and all(
        promote(slot.type, value_of(x, slot.type).type) is slot.type for slot, x in zip(slots, scalars, strict=True)
    )


def choose(condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`. Only the arm that is chosen runs."""
    b, merge = builder(), Merge()
    if condition.op is ops.CONST:  # Both arms are still built: the type must not depend on what happens to fold.
        for holds, arm in ((condition, then), (~condition, otherwise)):
            with b.when(holds):
                merge.offer(load(arm()))
    else:
        b.branch(condition, lambda: merge.offer(load(then())), lambda: merge.offer(load(otherwise())))
    return merge.result()
