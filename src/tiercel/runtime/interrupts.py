"""Cleaning up that Ctrl-C must not leave half done."""

from collections.abc import Callable


def to_the_end(action: Callable[[], None]) -> None:
    """If `action` is interrupted, it runs again before the interrupt goes on, so it must be safe to repeat."""
    try:
        action()
    except KeyboardInterrupt:
        action()
        raise
