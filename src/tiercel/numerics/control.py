"""Control flow that disappears when its inputs are constants, so that an expansion is also its op's evaluator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tiercel.ir import DataType, Value, builder, ops

Values = Sequence[Value]


def is_constant(*values: Value) -> bool:
    return all(value.op is ops.CONST for value in values)


def either(condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
    """A real branch: an arm costs nothing when no lane takes it."""
    return builder().choose(condition, lambda: [then()], lambda: [otherwise()])[0]


def unless(rare: Value, usual: Value, instead: Callable[[], Value]) -> Value:
    """`usual`, but what `instead` builds where `rare` holds."""
    return either(rare, instead, lambda: usual)


def iterate(state: Values, go_on: Callable[..., Value], step: Callable[..., Values], *inputs: Value) -> Values:
    """`while go_on(*state): state = step(*state)`. `inputs` are the other values that the two functions use."""
    if is_constant(*state, *inputs):
        while go_on(*state).attr:
            state = step(*state)
        return state
    b = builder()
    variables = [b.variable(value) for value in state]
    with b.repeat(go_on(*state)) as loop:
        state = step(*(variable.get() for variable in variables))
        for variable, value in zip(variables, state, strict=True):
            variable.set(value)
        loop.again = go_on(*state)
    return [variable.get() for variable in variables]


def out_of_line(function: Callable[[Value], Values], x: Value, result_types: Sequence[DataType]) -> Values:
    """`function(x)`, compiled once a kernel and run one lane at a time: for paths that are large and rare."""
    if is_constant(x):
        return function(x)

    def exactly(param: Value) -> Values:
        with builder().exact():
            return function(param)

    b = builder()
    return b.call(b.function((function.__name__, x.type), [x.type], result_types, exactly), [x])


def window(table: Sequence[int], type: DataType, start: Value, count: int) -> Values:
    """`table[start : start + count]`, which must lie within the table."""
    b = builder()
    if is_constant(start):
        return [b.const(type, number) for number in table[start.attr : start.attr + count]]
    cells = b.declare(type, [len(table)])
    for index, number in enumerate(table):
        b.store(cells, [index], number)
    return [b.load(cells, [start + offset]) for offset in range(count)]


def shared(function: Callable[[Value], Values]) -> Callable[[Value], Values]:
    """Calls with one argument share one result, as pure instructions do, although the function holds a branch."""
    return functools.wraps(function)(lambda x: builder().once((function, x), lambda: function(x)))
