"""Stand-ins for ti.GUI and ti.ui that draw nothing, report no input, and call back at each frame."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import SimpleNamespace


def ignore(*args: object, **kwargs: object) -> None:
    pass


class KeyNames(type):
    def __getattr__(cls, name: str) -> str:
        if not name.isupper():
            raise AttributeError(name)
        return name


class Silent(metaclass=KeyNames):
    """A canvas, scene, camera or panel. Widgets keep their value, and every other method does nothing."""

    __init__ = ignore

    def __getattr__(self, name: str) -> object:
        if name.isupper():
            return name
        if name.startswith(("slider_", "checkbox", "color_edit_")):
            return lambda label, value, *args, **kwargs: value
        return ignore

    def sub_window(self, *args: object) -> contextlib.nullcontext:
        return contextlib.nullcontext(self)


def install(ti, on_frame: Callable[[], None]) -> None:
    class Window(Silent):
        running, frame = True, 0

        def __init__(self, name: str = "", res: int | tuple = 512, *args: object, **kwargs: object) -> None:
            self.res = (res, res) if isinstance(res, int) else res

        def show(self, *args: object) -> None:
            self.frame += 1
            on_frame()

        def is_pressed(self, *keys: object) -> bool:
            return False

        get_event = is_pressed

        def get_events(self, *kinds: object) -> list:
            return []

        def get_cursor_pos(self) -> tuple[float, float]:
            return 0.5, 0.5

        def slider(self, label: str, minimum: float, *args: object, **kwargs: object) -> SimpleNamespace:
            return SimpleNamespace(value=minimum)

        def get_canvas(self) -> Silent:
            return Silent()

        get_scene = get_gui = get_canvas

    ti.GUI = Window
    ti.ui = KeyNames("ui", (), {"Window": Window, "Camera": Silent, "Scene": Silent})
