"""The sliders, buttons and labels of a `ti.GUI`, stacked in its top right corner."""

from __future__ import annotations

from dataclasses import dataclass

from tiercel.ui.events import LMB, MOVE, PRESS, RELEASE, Inputs
from tiercel.ui.raster import Raster

WIDTH, HEIGHT, MARGIN = 200, 30, 8
_FONT_SIZE = 15
_BACK, _BACK_LIT, _TRACK, _ACCENT, _INK = 0x232A36, 0x364155, 0x5A667A, 0x4FB3FF, 0xF2F4F8


@dataclass
class Widget:
    text: str
    value: float = 0.0

    def caption(self) -> str:
        return f"{self.text}: {self.value:.4g}"


@dataclass
class Slider(Widget):
    minimum: float = 0.0
    maximum: float = 1.0
    step: float = 1

    def slide_to(self, fraction: float) -> None:
        span = self.maximum - self.minimum
        offset = span * min(max(fraction, 0), 1)
        # A step that spans the whole range, as the default often does, would leave nothing in between.
        if 0 < 2 * self.step <= abs(span) and 0 < fraction < 1:
            offset = self.step * round(offset / self.step)
        self.value = float(self.minimum + (offset if abs(offset) < abs(span) else span))

    def fraction(self) -> float:
        return min(max((self.value - self.minimum) / ((self.maximum - self.minimum) or 1), 0), 1)


@dataclass
class Button(Widget):
    event: str = ""

    def caption(self) -> str:
        return self.text


class Panel:
    def __init__(self, size: tuple[int, int]) -> None:
        self.widgets: list[Widget] = []
        self._size = size
        self._left = max(size[0] - WIDTH, 0)
        self._track = self._left + MARGIN, size[0] - MARGIN
        self._held: Widget | None = None

    def _under(self, cursor: tuple[float, float]) -> Widget | None:
        row = (1 - cursor[1]) * self._size[1] // HEIGHT
        is_inside = self._left <= cursor[0] * self._size[0] <= self._size[0] and 0 <= row < len(self.widgets)
        return self.widgets[int(row)] if is_inside else None

    def respond(self, inputs: Inputs) -> None:
        for event in list(inputs.recent):
            if (event.type, event.key) == (PRESS, LMB):
                self._held = self._under(event.pos)
            if isinstance(self._held, Slider) and event.key in (LMB, MOVE):
                start, end = self._track
                self._held.slide_to((event.pos[0] * self._size[0] - start) / max(end - start, 1))
            if (event.type, event.key) == (RELEASE, LMB):
                if isinstance(self._held, Button) and self._under(event.pos) is self._held:
                    inputs.add(PRESS, self._held.event)
                self._held = None

    def draw(self, raster: Raster, cursor: tuple[float, float]) -> None:
        (width, height), (start, end), lit = self._size, self._track, self._held or self._under(cursor)
        for row, widget in enumerate(self.widgets):
            top = height - row * HEIGHT
            bottom = top - HEIGHT + 1
            raster.box(self._left, bottom, width, top, _BACK_LIT if widget is lit else _BACK)
            if isinstance(widget, Slider):
                knob = start + round(widget.fraction() * (end - start))
                raster.box(start, bottom + 5, end, bottom + 7, _TRACK)
                raster.box(start, bottom + 5, knob, bottom + 7, _ACCENT)
                raster.circle((knob / width, (bottom + 5.5) / height), 5, _ACCENT)
            elif isinstance(widget, Button):
                raster.box(self._left, bottom, self._left + 3, top, _ACCENT)
            inset = 2 if isinstance(widget, Slider) else 7
            raster.text(widget.caption(), (start / width, (top - inset) / height), _FONT_SIZE, _INK)
