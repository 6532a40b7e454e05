"""Messages to the user, on standard error."""

from __future__ import annotations

import sys

TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = LEVELS = ("trace", "debug", "info", "warn", "error", "critical")
_least = LEVELS.index(INFO)


def _rank(level: str) -> int:
    if level not in LEVELS:
        raise ValueError(f"there is no logging level {level!r}: choose from {', '.join(LEVELS)}")
    return LEVELS.index(level)


def set_logging_level(level: str) -> None:
    """Hides messages that are less severe than `level`."""
    global _least
    _least = _rank(level)


def is_logging_effective(level: str) -> bool:
    """Whether messages of this level are shown."""
    return _rank(level) >= _least


def log(level: str, message: str) -> None:
    if is_logging_effective(level):
        print(f"[Tiercel {level}] {message}", file=sys.stderr)
