"""Keys, buttons and the cursor, as both kinds of window report them."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

PRESS, RELEASE, MOTION = "Press", "Release", "Move"

SHIFT, ALT, CTRL, CAPSLOCK = "Shift", "Alt", "Control", "CapsLock"
ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
LMB, MMB, RMB = "LMB", "MMB", "RMB"
MOVE, WHEEL, EXIT = "Motion", "Wheel", "WMClose"

WHEEL_NOTCH = 120
_MOST_WAITING = 1024  # For programs that never look at their events.


@dataclass
class Event:
    type: str | None = None
    key: str = ""
    """A letter in lower case, another character, or a name such as `ESCAPE` or `LMB`."""
    pos: tuple[float, float] = (0.0, 0.0)
    """The cursor, from (0, 0) at the lower left to (1, 1)."""
    delta: tuple[int, int] = (0, 0)
    """How far the wheel turned."""
    modifier: list[str] = field(default_factory=list)

    @property
    def action(self) -> str | None:
        return self.type


class Inputs:
    """A display reports to it, and a window reads from it."""

    def __init__(self) -> None:
        self.waiting: deque[Event] = deque(maxlen=_MOST_WAITING)
        """The events that the program has not taken yet."""
        self.recent: list[Event] = []
        """Those since the last frame, for widgets."""
        self.typed = ""
        """The text since the last frame."""
        self.cursor = (0.0, 0.0)
        self._held: set[str] = set()

    def next_frame(self) -> None:
        self.recent, self.typed = [], ""

    def is_pressed(self, key: str) -> bool:
        """A tap that began and ended between two frames counts for one frame."""
        return key in self._held or any(event.key == key and event.type == PRESS for event in self.recent)

    def key(self, key: str, *, down: bool) -> None:
        (self._held.add if down else self._held.discard)(key)
        self.add(PRESS if down else RELEASE, key)

    def release_all(self) -> None:
        """For a window that loses the keyboard, and so will not hear its keys go up."""
        for key in sorted(self._held):
            self.key(key, down=False)

    def move(self, across: float, down: float) -> None:
        """Takes fractions of the window from its top left, as window systems count."""
        if self.cursor != (across, 1 - down):
            self.cursor = (across, 1 - down)
            if self.waiting and self.waiting[-1].key == MOVE:
                self.waiting.pop()
            self.add(MOTION, MOVE)

    def add(self, type: str, key: str, delta: tuple[int, int] = (0, 0)) -> None:
        event = Event(type, key, self.cursor, delta, [x for x in (SHIFT, CTRL, ALT) if x in self._held])
        self.waiting.append(event)
        self.recent.append(event)
