"""A window from GLFW, by way of rendercanvas, that is painted by the GPU."""

from __future__ import annotations

import warnings
from typing import Any

from tiercel.extras import require
from tiercel.ui import events
from tiercel.ui.displays.display import Display, NoDisplayError, Request, Rows
from tiercel.ui.gpu import NoDriverError, is_opengl

_BUTTONS = {1: events.LMB, 2: events.RMB, 3: events.MMB}
_KEYS = {"Enter": events.RETURN, "Backspace": events.BACKSPACE}
_WHEEL_NOTCH = 100
_HEARD = ("key_down", "key_up", "char", "pointer_down", "pointer_up", "pointer_move", "wheel")


class GlfwDisplay(Display):
    def __init__(self, request: Request, inputs: events.Inputs) -> None:
        super().__init__(request, inputs)
        glfw = require("glfw", "ui")
        with warnings.catch_warnings(action="ignore"):
            if not glfw.init():
                raise NoDisplayError("GLFW cannot reach the display")
        try:
            if is_opengl():  # wgpu would abort the process.
                raise NoDisplayError("the only GPU driver is OpenGL")
        except NoDriverError as error:
            raise NoDisplayError(str(error)) from None
        self._canvas = require("rendercanvas.glfw", "ui").RenderCanvas(
            size=request.size, title=request.title, update_mode="manual", vsync=request.vsync
        )
        self._context = self._canvas.get_bitmap_context()
        self._canvas.add_event_handler(self._hear, *_HEARD)
        self._canvas.request_draw(lambda: None)
        # rendercanvas has no public way to these, nor to polling: hence its pinned version.
        window = self._canvas._window
        glfw.set_window_attrib(window, glfw.RESIZABLE, request.resizable)
        if request.fullscreen:
            glfw.maximize_window(window)
        elif request.position and glfw.get_platform() != glfw.PLATFORM_WAYLAND:
            glfw.set_window_pos(window, *request.position)

    def _hear(self, event: dict[str, Any]) -> None:
        kind = event["event_type"]
        if "x" in event:
            self.inputs.move(event["x"] / self.size[0], event["y"] / self.size[1])
        if kind == "char":
            self.inputs.typed += event["data"]
        elif kind == "wheel":
            scale = events.WHEEL_NOTCH / _WHEEL_NOTCH
            self.inputs.add(events.MOTION, events.WHEEL, (round(scale * event["dx"]), round(-scale * event["dy"])))
        elif "key" in event:
            key = event["key"]
            key = key.lower() if len(key) == 1 else _KEYS.get(key, key.removeprefix("Arrow"))
            self.inputs.key(key, down=kind == "key_down")
        elif event["button"] in _BUTTONS:
            self.inputs.key(_BUTTONS[event["button"]], down=kind == "pointer_down")

    def present(self, rows: Rows) -> None:
        self._context.set_bitmap(rows)
        self._canvas.force_draw()

    def poll(self) -> None:
        self._canvas._process_events()
        self.closed_by_user = self._canvas.get_closed()
        width, height = map(round, self._canvas.get_logical_size())
        if width and height:  # Not while it is minimised.
            self.size = width, height

    def set_title(self, title: str) -> None:
        self._canvas.set_title(title)

    def close(self) -> None:
        self._canvas.close()
