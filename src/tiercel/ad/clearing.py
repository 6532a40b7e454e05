"""Sets the derivatives of fields to zero."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from tiercel.ad.kinds import SNodeGradType
from tiercel.errors import TaichiRuntimeError
from tiercel.lang.derivatives import derivative_of
from tiercel.locking import lock
from tiercel.runtime.program import program


def clear_all_gradients(gradient_type: SNodeGradType = SNodeGradType.ADJOINT) -> None:
    """Sets the `grad` of every field to zero, or its `dual`. Ndarrays and tensors keep theirs."""
    for derivative in _derivatives(gradient_type.value):
        _clear(derivative)


def _derivatives(role: str) -> Iterator[Any]:
    for field in program().fields():
        if role in vars(field) and (derivative := derivative_of(field, role)) is not None:
            yield derivative


def _clear(derivative: Any) -> None:
    with suppress(TaichiRuntimeError):  # Its tree was destroyed.
        derivative.fill(0)


class Claims:
    """Clears for one Tape or FwdMode. It spares what another thread is differentiating, unless it needs that too."""

    def __init__(self) -> None:
        self._spared: set[int] = set()

    def clear(self, role: str) -> None:
        me = threading.current_thread()
        with lock:
            for derivative in _derivatives(role):
                user = vars(derivative).get("_differentiating_thread", me)
                if user is me or not user.is_alive():
                    _clear(derivative)
                else:
                    self._spared.add(id(derivative))

    def claim(self, derivatives: Iterable[Any]) -> None:
        with lock:
            for derivative in derivatives:
                derivative._differentiating_thread = threading.current_thread()
                if id(derivative) in self._spared:
                    self._spared.remove(id(derivative))
                    _clear(derivative)
