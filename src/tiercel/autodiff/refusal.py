"""The error for code that has no derivative."""

from __future__ import annotations

from tiercel.errors import TaichiCompilationError
from tiercel.ir import Position
from tiercel.ir.excerpts import describe


class NotDifferentiableError(TaichiCompilationError, RuntimeError):
    """A kernel holds something that a gradient cannot pass through."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(describe(message, position))
        self.position = position
