"""`ti.ui.Window`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.tools.image import FilePath
from tiercel.ui import pixels
from tiercel.ui.canvas import Canvas
from tiercel.ui.displays import GLFW, TK
from tiercel.ui.displays.display import Request, Rows
from tiercel.ui.events import EXIT, MOTION, Event
from tiercel.ui.imgui import Gui
from tiercel.ui.renderer import Renderer
from tiercel.ui.scene import Scene
from tiercel.ui.screen import Screen, Windowed, window_size
from tiercel.ui.shapes import Frame, Shapes


class Window(Windowed):
    """The GPU is first needed when pixels are: to show them, save them or record them."""

    def __init__(
        self,
        name: str,
        res: Any,
        vsync: bool = False,
        show_window: bool = True,
        fps_limit: float = 1000,
        pos: tuple[int, int] = (100, 100),
    ) -> None:
        request = Request(str(name), window_size(res), resizable=True, vsync=vsync, position=(int(pos[0]), int(pos[1])))
        self._screen = Screen(request, (GLFW, TK) if show_window else (), fps_limit)
        self.event = Event()
        """The event that `get_event` found last."""
        self._is_hidden = not show_window
        self._frame, self._scene = Frame(), Scene()
        self._gui: Gui | None = None
        self._renderer: Renderer | None = None
        self._rendered_version: int | None = None

    def get_canvas(self) -> Canvas:
        return Canvas(self._frame, self._screen)

    def get_scene(self) -> Scene:
        return self._scene

    def get_gui(self) -> Gui:
        self._gui = self._gui or Gui(self._frame, self._screen)
        return self._gui

    GUI = property(get_gui)

    def get_window_shape(self) -> tuple[int, int]:
        """Its width and height now: the user may resize it."""
        return self._screen.size

    def show(self) -> None:
        """Shows the frame, takes in events, and starts the next frame."""
        self._screen.show(self._colours)
        self._frame.clear()
        self._scene._clear()
        if self._gui:
            self._gui._next_frame()

    def destroy(self) -> None:
        self._screen.close()
        self._renderer = None

    def _rendered(self) -> Renderer:
        if self._renderer is None or self._renderer.size != self._screen.size:
            self._renderer, self._rendered_version = Renderer(self._screen.size), None
        if self._rendered_version != self._frame.version:
            self._renderer.render(self._frame, self._gui._paint if self._gui else None)
            self._rendered_version = self._frame.version
        self._frame.is_read = self._is_hidden
        return self._renderer

    def _colours(self) -> Rows:
        """An image of the window's size with nothing over it, as many programs draw, needs no GPU."""
        top = self._frame.layers[-1] if self._frame.layers and not (self._gui and self._gui._has_widgets()) else None
        if top is None or isinstance(top, Shapes) or top.shape != self._screen.size:
            return self._rendered().colours()
        self._frame.is_read = self._is_hidden
        return pixels.upright(top)

    def save_image(self, filename: FilePath) -> None:
        """Saves what has been drawn since the last `show`."""
        pixels.save(self._colours(), filename)

    def get_image_buffer_as_numpy(self) -> NDArray[np.float32]:
        """RGBA from 0 to 1, indexed [x, y, channel]."""
        return pixels.as_floats(self._colours())

    def get_depth_buffer_as_numpy(self) -> NDArray[np.float32]:
        """Indexed [x, y]. It is 1 at the camera's near plane, and 0 at the far one and where there is nothing."""
        return self._rendered().depths()

    def get_depth_buffer(self, depth: Any) -> None:
        """The same, into a field or an ndarray of the window's shape."""
        depth.from_numpy(self.get_depth_buffer_as_numpy())

    def _take(self, tag: str | None, most: int | None) -> list[Event]:
        """Motion is given only to those who ask for it, and the window's closing shows in `running` alone."""
        waiting = self._screen.inputs.waiting
        wanted = (x for x in waiting if (x.type == tag if tag else x.type != MOTION) and x.key != EXIT)
        found = list(wanted)[:most]
        for event in found:
            waiting.remove(event)
        return found

    def get_events(self, tag: str | None = None) -> list[Event]:
        """Takes the events of one type, or else all presses and releases."""
        return self._take(tag, None)

    def get_event(self, tag: str | None = None) -> bool:
        """Takes the first such event, if there is one, and leaves it in `event`."""
        found = self._take(tag, 1)
        self.event = found[0] if found else self.event
        return bool(found)
