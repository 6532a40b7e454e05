"""The table of ops that targets need not implement, each with its meaning in simpler ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tiercel.ir import Builder, DataType, Kernel, Op, Value, builder, ops
from tiercel.ir.types import f16, f32

Expansion = Callable[..., Value]

EXPANSIONS: dict[Op, Expansion] = {}


def expands(op: Op) -> Callable[[Expansion], Expansion]:
    """Registers a function of the op's operands. It may use other ops that have expansions.

    Its arithmetic is rounded as written, so `fast_math` changes a result only by flushing denormals.
    """

    def register(expansion: Expansion) -> Expansion:
        @functools.wraps(expansion)
        def exactly(*operands: Value) -> Value:
            with builder().exact():
                return expansion(*operands)

        EXPANSIONS[op] = exactly
        return expansion

    return register


expands(ops.EXCHANGED)(lambda x, expected, y: x.eq(expected).select(y, x))


def define(
    partials: Callable[..., Sequence[Any]] | None,
    *,
    cost: int,
    name: str = "",
    typing: Callable[..., DataType] = ops.same_float,
    last: DataType | None = None,
) -> Callable[[Expansion], Op]:
    """Makes a new op from its expansion. Its operands have one type, unless `last` gives that of the last one."""

    def mixed_typing(*types: DataType) -> DataType:
        if types[-1] is not last:
            raise TypeError(f"needs a last operand of type {last}, not {types[-1]}")
        return typing(*types[:-1])

    def make(expansion: Expansion) -> Op:
        def evaluate(type: DataType, *numbers: Any) -> Any:
            type = f32 if type is f16 else type
            types = [type] * (len(numbers) - 1) + [last or type]
            return fold(EXPANSIONS[op], types, numbers).attr

        op = Op(name or expansion.__name__, mixed_typing if last else typing, evaluate, partials, cost=cost)
        expands(op)(expansion)
        return op

    return make


def fold(function: Callable[..., Value], types: Sequence[DataType], numbers: Sequence[Any]) -> Value:
    """The constant that `function` builds from constants. Its control flow must come from `numerics.control`."""
    with Builder(Kernel("fold", fast_math=False)) as b:
        result = function(*(b.const(type, number) for type, number in zip(types, numbers, strict=True)))
    assert result.op is ops.CONST
    return result
