"""Where frames go: a window, a notebook cell, or nowhere."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Sequence

from tiercel.runtime import log
from tiercel.tools.image import in_notebook
from tiercel.ui.displays.display import Display, NoDisplayError, Request
from tiercel.ui.events import Inputs

TK, GLFW, _NOTEBOOK = "tk:TkDisplay", "glfw:GlfwDisplay", "notebook:NotebookDisplay"


def open_display(request: Request, inputs: Inputs, choices: Sequence[str]) -> Display | None:
    """The first of `choices` that works here. If none does, the user is told why."""
    if in_notebook():
        choices = [_NOTEBOOK]
    elif sys.platform not in ("win32", "darwin") and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        _say_off_screen("there is no display")
        return None
    reasons = []
    for choice in choices:
        module, _, name = choice.partition(":")
        try:
            display: Display = getattr(importlib.import_module(f"{__name__}.{module}"), name)(request, inputs)
        except (ImportError, NoDisplayError) as error:
            reasons.append(str(error))
        else:
            return display
    _say_off_screen(f"no window can be opened ({'; '.join(reasons)})")
    return None


@functools.cache  # Once is enough.
def _say_off_screen(reason: str) -> None:
    log.log(
        log.WARN,
        f"{reason}, so frames are drawn off screen. To see them: tiercel run --frames 100 --record out.gif SCRIPT",
    )
