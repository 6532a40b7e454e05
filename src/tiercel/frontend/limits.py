"""How large and how deep one kernel may grow."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tiercel.errors import TaichiCompilationError

MOST_STEPS = 250_000
DEEPEST_INLINING = 64
DEEPEST_NESTING = 600
LARGEST_CONSTANT = 2**20
"""Bits of an integer, or items of a sequence."""
_FRAMES_FOR_A_BLOCK = 20
_SEQUENCES = frozenset({list, tuple, str})


class Limits:
    """Counts one compilation's work, and refuses more past a limit."""

    def __init__(self) -> None:
        self._steps = self._calls = self._blocks = self._deepest = 0
        self._copies = 1

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise _too_many_steps()

    def unrolled(self, items: Iterable[Any]) -> Iterator[Any]:
        """The items of a loop that runs at compile time. One that is bound to pass the limit is refused at once."""
        outer = self._copies
        try:
            self._copies *= max(1, operator.length_hint(items))
        except OverflowError:
            raise _too_many_steps() from None
        try:
            if self._copies > MOST_STEPS:
                raise _too_many_steps()
            for item in items:
                self._step()
                yield item
        finally:
            self._copies = outer

    def enter_call(self) -> None:
        if self._calls > DEEPEST_INLINING:
            raise TaichiCompilationError(
                f"calls nest more than {DEEPEST_INLINING} deep. A ti.func is inlined, so it can call itself only "
                "under a ti.static() condition: use ti.real_func for recursion"
            )
        self._step()
        self._calls += 1

    def leave_call(self) -> None:
        self._calls -= 1

    def enter_block(self) -> None:
        self._blocks += 1
        if self._blocks > self._deepest:
            if self._blocks > DEEPEST_NESTING:
                raise TaichiCompilationError(
                    f"blocks nest more than {DEEPEST_NESTING} deep, where each `elif` and each early exit counts as "
                    "one: look the cases up in a field, or use a loop"
                )
            # Every stage recurses over blocks. The launcher puts Python's limit back after the last.
            self._deepest = self._blocks
            sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES_FOR_A_BLOCK)

    def leave_block(self) -> None:
        self._blocks -= 1


def power(x: Any, y: Any) -> Any:
    if x.__class__ is int and y.__class__ is int:
        _require_small((abs(x).bit_length() - 1) * y if x else 0)
    return x**y


def shift_left(x: Any, y: Any) -> Any:
    if x.__class__ is int and y.__class__ is int:
        _require_small(y)
    return x << y


def multiply(x: Any, y: Any) -> Any:
    if x.__class__ in _SEQUENCES or y.__class__ in _SEQUENCES:
        _require_small(
            math.prod(len(z) if z.__class__ in _SEQUENCES else z if isinstance(z, int) else 0 for z in (x, y))
        )
    return x * y


def _require_small(size: int) -> None:
    """Python would try, until time or memory ran out."""
    if size > LARGEST_CONSTANT:
        raise TaichiCompilationError(
            f"this constant would have more than {LARGEST_CONSTANT:,} bits or items: check the operands, or use a field"
        )


def _too_many_steps() -> Exception:
    return TaichiCompilationError(
        f"this cannot be unrolled: a kernel may take {MOST_STEPS:,} steps of ti.static() loops, comprehensions and "
        "inlined calls in all. Drop ti.static(), or use ti.real_func"
    )
