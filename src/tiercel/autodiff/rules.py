"""The derivative of one pure instruction, which forward and reverse mode share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from tiercel.ir import Builder, DataType, Kernel, Op, Value, builder, ops
from tiercel.numerics.expansions import expands

DETACH = Op("detach", ops.same_float, lambda _, x: x, lambda out, x: (None,), cost=0)
"""Its operand, as a constant."""
ATTACH = Op("attach", ops.same_float, lambda _, x, y: x, lambda out, x, y: (None, 1), cost=0)
"""The value of its first operand with the derivative of its second."""
FOLLOW = Op("follow", ATTACH.typing, ATTACH.evaluate, ATTACH.partials, cost=0)
"""The same, but a reverse kernel keeps it, for the sake of second derivatives."""
SCALE = Op("scale", ops.same_float, lambda _, x, y: x * y if x else 0.0, lambda out, x, y: (y, x), cost=2)
"""A product that is zero whenever its first operand is, even if the second is infinite or NaN."""

expands(DETACH)(lambda x: x)
expands(ATTACH)(lambda x, y: x)
expands(FOLLOW)(lambda x, y: x)
expands(SCALE)(lambda x, y: x.eq(0).select(0, x * y))

_POLYNOMIAL = frozenset({ops.MUL, ops.FMA})


class _Partial:
    """An op's derivative by one operand, traced so that it can be built alone and says which values it needs."""

    def __init__(self, expression: Value, inputs: list[Value]) -> None:
        self.expression = expression
        self.slots = {value: k for k, value in enumerate(inputs)}
        found, pending = {expression}, [expression]
        while pending:
            fresh = set(pending.pop().args) - found
            found |= fresh
            pending += fresh
        self.needs = [k for value, k in self.slots.items() if value in found]

    def build(self, given: Callable[[int], Value]) -> Value:
        b = builder()

        @cache
        def copy(value: Value) -> Value:
            if value in self.slots:
                return given(self.slots[value])
            if value.op is ops.CONST:
                return b.const(value.type, value.attr)
            return b.apply(value.op, *map(copy, value.args), attr=value.attr)

        return copy(self.expression)


@cache
def _traced(op: Op, type: DataType, operand_types: tuple[DataType, ...]) -> list[_Partial | None]:
    assert op.partials is not None
    with Builder(Kernel(op.name)) as b:
        inputs = [b.arg(each) for each in (type, *operand_types)]
        return [None if x is None else _Partial(b.value(x, type), inputs) for x in op.partials(*inputs)]


def _partials(inst: Value) -> list[_Partial | None]:
    return _traced(inst.op, inst.type, tuple([arg.type for arg in inst.args]))


def has_rule(inst: Value) -> bool:
    if inst.op is ops.CAST:
        return inst.type.is_float
    return inst.type.is_float and (inst.op is ops.SELECT or inst.op.partials is not None)


def sensitive_operands(inst: Value) -> list[int]:
    """The operands by which an instruction that has a rule may have a derivative other than zero."""
    if inst.op is ops.SELECT:
        return [1, 2]
    if inst.op is ops.CAST:
        return [0] if inst.args[0].type.is_float else []
    return [k for k, partial in enumerate(_partials(inst)) if partial is not None]


def needs(inst: Value, operand: int) -> list[Value]:
    """The values that `chain` looks up."""
    if inst.op is ops.SELECT or inst.op is ops.CAST:
        return [inst.args[0]] if inst.op is ops.SELECT else []
    partial = _partials(inst)[operand]
    assert partial is not None
    return [(inst, *inst.args)[k] for k in partial.needs]


def chain(
    inst: Value, operand: int, change: Value, lookup: Callable[[Value], Value], *, guarded: bool = False
) -> tuple[Value, bool]:
    """`change` times the derivative of `inst` by an operand, and whether a condition may have made that zero.

    A zero stays zero at a singularity. If `guarded`, it does so whatever it meets: it may stand for a branch not taken.
    """
    op = inst.op
    if op is ops.CAST:
        return change, False
    if op is ops.SELECT:
        condition = lookup(inst.args[0])
        return condition.select(change, 0) if operand == 1 else condition.select(0, change), True
    partial, values = _partials(inst)[operand], (inst, *inst.args)
    assert partial is not None
    factor = partial.build(lambda k: lookup(values[k]))
    if factor.op is ops.CONST:
        return change * factor, False
    if factor.op is ops.CAST and factor.args[0].type.bits == 1:
        return factor.args[0].select(change, 0), True
    if op is SCALE and operand == 1:
        return SCALE(factor, change), False
    if factor.op is ops.ARG or not (guarded or op not in _POLYNOMIAL or factor.op is ops.DIV):
        return change * factor, False
    return SCALE(change, factor), False
