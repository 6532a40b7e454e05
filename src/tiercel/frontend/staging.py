"""The compilation that is under way on this thread."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tiercel.errors import TaichiSyntaxError
from tiercel.frontend.limits import Limits
from tiercel.ir import Builder, LoopPlan
from tiercel.ir.excerpts import describe
from tiercel.ir.scopes import first_stray
from tiercel.runtime.parameters import Translation


@dataclass(frozen=True)
class LoopHints:
    """What `ti.loop_config` asks of the next loop."""

    serial: bool = False
    plan: LoopPlan = LoopPlan()  # noqa: RUF009


NO_HINTS = LoopHints()
_STRAY = (
    "a run-time value is used outside the block or the kernel that computed it, by way of a Python object. "
    "Keep it in a variable that is made before that block, or in a field"
)


class Staging:
    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        self.config = translation.config
        self.depth = 0
        """Run-time loops, branches and real functions around the present statement. At zero, loops are parallel."""
        self.hints = NO_HINTS
        self.limits = Limits()
        self._chores: dict[Hashable, Callable[[], None]] = {}

    def defer(self, key: Hashable, chore: Callable[[], None]) -> None:
        """Has `chore` built once no loop is running: after the present outermost one, or at the kernel's end."""
        self._chores[key] = chore

    def do_chores(self) -> None:
        while self._chores:
            self._chores.popitem()[1]()


class _Now(threading.local):
    staging: Staging | None = None


now = _Now()
"""`now.staging` is None in Python scope."""


def staging(what: str = "this value") -> Staging:
    if now.staging is None:
        raise TaichiSyntaxError(f"{what} can be used only inside a ti.kernel, or in a ti.func that a kernel calls")
    return now.staging


@contextmanager
def staged(translation: Translation) -> Iterator[Builder]:
    outer, now.staging = now.staging, Staging(translation)
    try:
        with Builder(translation.kernel) as b:
            yield b
            now.staging.do_chores()
        if (stray := first_stray(translation.kernel)) is not None:
            raise TaichiSyntaxError(describe(_STRAY, stray.position))
    finally:
        now.staging = outer
