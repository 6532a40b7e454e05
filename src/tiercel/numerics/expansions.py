"""The table of ops that targets need not implement, each with its meaning in simpler ops."""

from __future__ import annotations

from collections.abc import Callable

from tiercel.ir import Op, Value

Expansion = Callable[..., Value]

EXPANSIONS: dict[Op, Expansion] = {}


def expands(op: Op) -> Callable[[Expansion], Expansion]:
    """Registers a function of the op's operands. It may use other ops that have expansions."""

    def register(expansion: Expansion) -> Expansion:
        EXPANSIONS[op] = expansion
        return expansion

    return register
