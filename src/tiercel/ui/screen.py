"""The life of a window of either kind: its display, its pace, its recording and its end."""

from __future__ import annotations

import numbers
import time
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from tiercel.ui import recording
from tiercel.ui.displays import open_display
from tiercel.ui.displays.display import Request, Rows
from tiercel.ui.events import EXIT, PRESS, Inputs

LONGEST_SIDE = 16384


def window_size(res: Any) -> tuple[int, int]:
    """From one number or two."""
    sides: Any = (res, res) if isinstance(res, numbers.Real) else tuple(res)
    if len(sides) != 2 or not all(
        isinstance(side, numbers.Real) and 1 <= float(side) <= LONGEST_SIDE for side in sides
    ):
        raise ValueError(f"`res` must be a width and a height from 1 to {LONGEST_SIDE} pixels, not {res!r}")
    return int(sides[0]), int(sides[1])


class Screen:
    def __init__(self, request: Request, displays: Sequence[str], fps_limit: float | None) -> None:
        """With no `displays` it stays off screen."""
        self.request, self.fps_limit = request, fps_limit
        self.inputs = Inputs()
        self.frames = 0
        self.wanted = True
        """The program's own say in whether it is running."""
        self._ended_at: int | None = None
        self._display = open_display(request, self.inputs, displays) if displays else None
        self._close_display = weakref.finalize(self, self._display.close if self._display else lambda: None)
        self._due = self._counted_since = time.perf_counter()
        self._counted = 0

    @property
    def size(self) -> tuple[int, int]:
        return self._display.size if self._display and self.request.resizable else self.request.size

    @property
    def running(self) -> bool:
        return self.wanted and self._ended_at is None

    def show(self, draw: Callable[[], Rows]) -> None:
        """Ends a frame. `draw` is called only if someone will see it."""
        if self._ended_at is not None and self.frames > self._ended_at:
            # The program has had a frame to notice, so it is one that would go on for ever.
            raise SystemExit
        self.frames += 1
        self.inputs.next_frame()
        if self._ended_at is not None:
            return
        draw = cache(draw)
        if self._display:
            self._display.present(draw())
            self._keep_pace()
            self._display.poll()
        is_last = recording.current is not None and recording.current.add(self, self.frames, draw)
        if is_last or (self._display and self._display.closed_by_user):
            self._ended_at = self.frames
            self.inputs.add(PRESS, EXIT)
            self.close()

    def _keep_pace(self) -> None:
        now = time.perf_counter()
        self._due = max(now, self._due + (1 / self.fps_limit if self.fps_limit else 0))
        time.sleep(self._due - now)
        self._counted += 1
        if self._display and now - self._counted_since >= 1:
            self._display.set_title(f"{self.request.title} ({self._counted / (now - self._counted_since):.0f} FPS)")
            self._counted, self._counted_since = 0, now

    def close(self) -> None:
        self.wanted, self._display = False, None
        self._close_display()


class Windowed:
    """What `ti.GUI` and `ti.ui.Window` have in common."""

    _screen: Screen

    @property
    def running(self) -> bool:
        """False once the window is closed, or this is set so."""
        return self._screen.running

    @running.setter
    def running(self, value: bool) -> None:
        self._screen.wanted = bool(value)

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of these keys or buttons is down."""
        return any(map(self._screen.inputs.is_pressed, keys))

    def get_cursor_pos(self) -> tuple[float, float]:
        return self._screen.inputs.cursor
