"""Puts the user's own lines into error messages."""

from __future__ import annotations

import traceback
from collections.abc import Callable

from tiercel import errors
from tiercel.ir import Position, Site, builder
from tiercel.ir.excerpts import describe, is_ours

_KINDS = (errors.TaichiTypeError, errors.TaichiNameError, errors.TaichiIndexError, errors.TaichiSyntaxError)


def site_here(error: type[BaseException], message: Callable[..., str]) -> Callable[[], Site]:
    """For `Builder.check`: a failure at the present position, whose message is a function of the details."""
    position = builder().position
    return lambda: Site(lambda *details: describe(message(*details), position), error)


def located(error: Exception, position: Position | None) -> Exception:
    """What the user sees of an exception that stopped a compilation at this position."""
    if isinstance(error, errors.InternalError) or getattr(error, "position", None):
        return error
    for frame, line in traceback.walk_tb(error.__traceback__):  # Plain Python functions that the kernel called.
        if not is_ours(frame.f_code.co_filename) and frame.f_globals.get("__name__") != "contextlib":
            position = Position(frame.f_code.co_filename, line, 0, 0, frame.f_code.co_name, position)
    kind: type[Exception]
    if isinstance(error, errors.TaichiCompilationError | errors.TaichiRuntimeError):
        kind, message = type(error), str(error)
    else:
        kind = next((x for x in _KINDS if isinstance(error, x.__bases__[1])), errors.TaichiCompilationError)
        message = str(error) if kind in _KINDS else f"{type(error).__name__}: {error}"
    result = kind(describe(message, position))
    result.__dict__["position"] = position
    return result
