"""The error for code that has no derivative."""

from __future__ import annotations

import linecache

from tiercel.errors import TaichiCompilationError
from tiercel.ir import Position


class NotDifferentiableError(TaichiCompilationError, RuntimeError):
    """A kernel holds something that a gradient cannot pass through."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(message)
        self.position = position


def describe(position: Position | None) -> str:
    """The user's line, to follow a message."""
    if position is None:
        return ""
    line = linecache.getline(position.file, position.line).strip()
    return f'\n  File "{position.file}", line {position.line}\n    {line}'
