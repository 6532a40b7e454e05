"""`ti.ui.Gui`: immediate-mode widgets, from Dear ImGui."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from tiercel.extras import require
from tiercel.ui import events
from tiercel.ui.gpu import gpu_device
from tiercel.ui.renderer import COLOUR_FORMAT
from tiercel.ui.screen import Screen
from tiercel.ui.shapes import Frame, numbers

_BUTTONS = (events.LMB, events.RMB, events.MMB)
_KEYS = {
    events.CTRL: "mod_ctrl",
    events.SHIFT: "mod_shift",
    events.ALT: "mod_alt",
    events.RETURN: "enter",
    events.SPACE: "space",
    **{key: f"{key.lower()}_arrow" for key in (events.UP, events.DOWN, events.LEFT, events.RIGHT)},
}


class Gui:
    """Call its widgets at every frame. Each takes its value as it was, and gives it back as the user has left it."""

    def __init__(self, frame: Frame, screen: Screen) -> None:
        self._frame, self._screen = frame, screen
        self._imgui = imgui = require("imgui_bundle", "ui").imgui
        self._context = imgui.create_context()
        weakref.finalize(self, imgui.destroy_context, self._context).atexit = False
        io = self._current().get_io()
        io.set_ini_filename("")
        io.backend_flags |= imgui.BackendFlags_.renderer_has_textures
        io.config_debug_highlight_id_conflicts = False
        self._painter: Any = None
        self._is_open = self._has_drawing = False
        self._depth = 0
        self._opened_at = time.perf_counter()

    def _current(self) -> Any:
        self._imgui.set_current_context(self._context)
        return self._imgui

    def _open(self) -> Any:
        """The library, within a frame."""
        imgui = self._current()
        self._frame.changed()
        if not self._is_open:
            io, now = imgui.get_io(), time.perf_counter()
            io.display_size, io.delta_time = self._screen.size, max(now - self._opened_at, 1e-6)
            imgui.new_frame()
            self._is_open, self._opened_at = True, now
        return imgui

    def _has_widgets(self) -> bool:
        return self._is_open or self._has_drawing

    def _finish(self) -> None:
        if self._is_open:
            while self._depth:
                self.end()
            self._current().render()
            self._is_open, self._has_drawing = False, True

    def _paint(self, render_pass: Any) -> None:
        self._finish()
        imgui = self._current()
        if self._has_drawing:
            if self._painter is None:
                self._painter = require("wgpu.utils.imgui", "ui").ImguiWgpuBackend(gpu_device(), COLOUR_FORMAT)
            self._painter.render(imgui.get_draw_data(), render_pass)

    def _next_frame(self) -> None:
        """Passes on what the user has done."""
        self._finish()
        was_used, self._has_drawing = self._has_drawing, False
        io, (width, height), inputs = self._current().get_io(), self._screen.size, self._screen.inputs
        if not was_used:  # Or input would pile up while there are no widgets, and act on the next to appear.
            io.clear_events_queue()
            io.clear_input_keys()
            io.clear_input_mouse()
        io.add_input_characters_utf8(inputs.typed)
        for event in inputs.recent:
            io.add_mouse_pos_event(event.pos[0] * width, (1 - event.pos[1]) * height)
            if event.key == events.WHEEL:
                io.add_mouse_wheel_event(*(turn / events.WHEEL_NOTCH for turn in event.delta))
            elif event.key in _BUTTONS:
                io.add_mouse_button_event(_BUTTONS.index(event.key), event.type == events.PRESS)
            elif key := self._imgui.Key.__members__.get(_KEYS.get(event.key, event.key.lower())):
                io.add_key_event(key, event.type == events.PRESS)

    @contextmanager
    def sub_window(self, name: str, x: float, y: float, width: float, height: float) -> Iterator[Self]:
        """`begin` and `end` as a `with` block."""
        self.begin(name, x, y, width, height)
        try:
            yield self
        finally:
            self.end()

    def begin(self, name: str, x: float, y: float, width: float, height: float) -> None:
        """Starts a panel. Its first place and size are fractions of the window, from the top left."""
        imgui, (across, down) = self._open(), self._screen.size
        imgui.set_next_window_pos((x * across, y * down), imgui.Cond_.once)
        imgui.set_next_window_size((width * across, height * down), imgui.Cond_.once)
        imgui.begin(str(name) or "##unnamed")
        self._depth += 1

    def end(self) -> None:
        if not self._depth:
            raise RuntimeError("gui.end() has no gui.begin() to match: `with gui.sub_window(...)` pairs them")
        self._depth -= 1
        self._current().end()

    def text(self, text: str, color: Any = None) -> None:
        imgui = self._open()
        if color is not None:
            imgui.push_style_color(imgui.Col_.text, imgui.ImVec4(*numbers(color, "color")[:3], 1))
        imgui.text_unformatted(str(text))
        if color is not None:
            imgui.pop_style_color()

    def button(self, text: str) -> bool:
        """Whether it was clicked."""
        return bool(self._open().button(text))

    def checkbox(self, text: str, old_value: bool) -> bool:
        return bool(self._open().checkbox(text, bool(old_value))[1])

    def slider_int(self, text: str, old_value: int, minimum: int, maximum: int) -> int:
        return int(self._open().slider_int(text, int(old_value), int(minimum), int(maximum))[1])

    def slider_float(self, text: str, old_value: float, minimum: float, maximum: float) -> float:
        moved, value = self._open().slider_float(text, float(old_value), float(minimum), float(maximum))
        return float(value if moved else old_value)  # Not rounded to 32 bits by merely being shown.

    def color_edit_3(self, text: str, old_value: Any) -> tuple[float, ...]:
        colour = numbers(old_value, "old_value", (3,))
        edited, value = self._open().color_edit3(text, list(colour))
        return tuple(value)[:3] if edited else colour
