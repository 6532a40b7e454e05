"""`ti.GUI`: a 2D window that needs no GPU driver."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tiercel.config import parse_option
from tiercel.tools.image import FilePath
from tiercel.ui import events, pixels, plots
from tiercel.ui.displays import GLFW, TK
from tiercel.ui.displays.display import Request
from tiercel.ui.panel import Button, Panel, Slider, Widget
from tiercel.ui.raster import Raster, points
from tiercel.ui.screen import Screen, Windowed, window_size

WHITE = 0xFFFFFF


def _setting(name: str, given: bool) -> bool:
    text = os.environ.get(f"TI_{name.upper()}")
    return bool(parse_option(name, text, False) if text else given)


class GUI(Windowed):
    """Positions run from (0, 0) at the lower left to (1, 1). Radii are in pixels, and colours are 0xRRGGBB.

    Where a method draws many shapes, `radius` and `color` are one value for all, or an array with one for each.
    """

    Event = events.Event
    PRESS, RELEASE, MOTION = events.PRESS, events.RELEASE, events.MOTION
    SHIFT, ALT, CTRL, CAPSLOCK = events.SHIFT, events.ALT, events.CTRL, events.CAPSLOCK
    ESCAPE, RETURN, TAB = events.ESCAPE, events.RETURN, events.TAB
    BACKSPACE, SPACE = events.BACKSPACE, events.SPACE
    UP, DOWN, LEFT, RIGHT = events.UP, events.DOWN, events.LEFT, events.RIGHT
    LMB, MMB, RMB = events.LMB, events.MMB, events.RMB
    MOVE, WHEEL, EXIT = events.MOVE, events.WHEEL, events.EXIT

    def __init__(
        self,
        name: str = "Taichi",
        res: Any = 512,
        background_color: int = 0x0,
        show_gui: bool = True,
        fullscreen: bool = False,
        fast_gui: bool = False,
    ) -> None:
        self.name, self.res, self.background_color = name, window_size(res), background_color
        self.fast_gui = _setting("gui_fast", fast_gui)
        self.event: events.Event | None = None
        """The event that `get_event` found last."""
        self.frame = 0
        self._raster, self._panel = Raster(self.res), Panel(self.res)
        self.clear()
        self._is_shown = _setting("gui_show", show_gui)
        request = Request(str(name), self.res, fullscreen=_setting("gui_fullscreen", fullscreen))
        self._screen = Screen(request, (TK, GLFW) if self._is_shown else (), fps_limit=60)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._screen.close()

    @property
    def fps_limit(self) -> float | None:
        """`show` waits so as to keep below it, unless the window is off screen. None is no limit."""
        return self._screen.fps_limit

    @fps_limit.setter
    def fps_limit(self, value: float | None) -> None:
        self._screen.fps_limit = value

    def show(self, file: FilePath | None = None) -> None:
        """Shows the frame, saves it if given a file, takes in events, and starts the next frame."""
        inputs = self._screen.inputs
        if self._is_shown:
            self._panel.draw(self._raster, inputs.cursor)
        picture = self._raster.picture()
        if file:
            pixels.save(pixels.upright(picture), file)
        self._screen.show(lambda: pixels.upright(picture))
        self._panel.respond(inputs)
        self.frame += 1
        if not self.fast_gui:
            self.clear()

    # Whole images.

    def clear(self, color: int | None = None) -> None:
        self._raster.clear(self.background_color if color is None else color)

    def set_image(self, img: Any) -> None:
        """Fills the window from a field or an array of its size: 1 to 4 channels of floats or unsigned integers."""
        channels = pixels.channels_of(img)
        if channels.shape[:2] != self.res:
            raise ValueError(
                f"the image is {channels.shape[:2]} but the window is {self.res}: "
                "give ti.GUI the image's shape as `res`, or use ti.tools.imresize"
            )
        pixels.pack(self._raster.blank(), channels)

    def get_image(self) -> NDArray[np.float32]:
        """What has been drawn, as RGBA from 0 to 1, indexed [x, y, channel]."""
        return pixels.as_floats(pixels.upright(self._raster.picture()))

    @property
    def img(self) -> NDArray[Any]:
        """A copy of the frame: that of `get_image` or, with `fast_gui`, 0xRRGGBB in one run of rows from the top."""
        return np.rot90(self._raster.picture()).flatten() if self.fast_gui else self.get_image()

    def contour(self, scalar_field: Any, normalize: bool = False) -> None:
        """Stretches a 2D field over the window, in colours for 0 to 1, or with `normalize` for its own range."""
        self.set_image(plots.contour(scalar_field, self.res, "plasma", normalize=normalize))

    # Shapes.

    def circle(self, pos: Any, color: int = WHITE, radius: float = 1) -> None:
        self._raster.circle(pos, radius, color)

    def circles(
        self, pos: Any, radius: Any = 1, color: Any = WHITE, palette: Any = None, palette_indices: Any = None
    ) -> None:
        """With a `palette`, each circle has the colour that its entry of `palette_indices` picks."""
        if palette is not None:
            if palette_indices is None:
                raise ValueError("a `palette` needs `palette_indices`, with one index for each circle")
            indices = pixels.peek(palette_indices).astype(np.intp)
            if indices.size and not 0 <= indices.min() <= indices.max() < len(palette):
                raise IndexError(
                    f"`palette_indices` run from {indices.min()} to {indices.max()}, "
                    f"but the palette has {len(palette)} colours"
                )
            color = np.asarray(palette, np.uint32).take(indices)
        self._raster.circles(pos, radius, color)

    def line(self, begin: Any, end: Any, radius: float = 1, color: int = WHITE) -> None:
        self._raster.line(begin, end, radius, color)

    def lines(self, begin: Any, end: Any, radius: Any = 1, color: Any = WHITE) -> None:
        self._raster.lines(begin, end, radius, color)

    def triangle(self, a: Any, b: Any, c: Any, color: int = WHITE) -> None:
        self.triangles([(a[0], a[1])], [(b[0], b[1])], [(c[0], c[1])], color)

    def triangles(self, a: Any, b: Any, c: Any, color: Any = WHITE) -> None:
        self._raster.triangles(a, b, c, color)

    def rect(self, topleft: Any, bottomright: Any, radius: float = 1, color: int = WHITE) -> None:
        """The outline."""
        for corner in (topleft[0], bottomright[1]), (bottomright[0], topleft[1]):
            self.line(topleft, corner, radius, color)
            self.line(corner, bottomright, radius, color)

    def arrow(self, orig: Any, direction: Any, radius: float = 1, color: int = WHITE, **tip: float) -> None:
        self.arrows([(orig[0], orig[1])], [(direction[0], direction[1])], radius, color, **tip)

    def arrows(
        self, orig: Any, direction: Any, radius: Any = 1, color: Any = WHITE, tip_scale: float = 0.2, angle: float = 45
    ) -> None:
        """The barbs are `tip_scale` times as long as the shaft, and at `angle` degrees to it."""
        for begin, end in plots.arrow_lines(points(orig), points(direction), tip_scale, angle):
            self.lines(begin, end, radius, color)

    def text(self, content: str, pos: Any, font_size: float = 15, color: int = WHITE) -> None:
        """`pos` is the top left corner."""
        self._raster.text(str(content), pos, font_size, color)

    def point_field(self, radius: Any, color: Any = WHITE, bound: float = 0.5) -> None:
        """A grid of circles, from a 2D array of their radii."""
        radii = pixels.peek(radius)
        if radii.ndim != 2:
            raise ValueError(f"`radius` must have shape (columns, rows), not {radii.shape}")
        self.circles(plots.grid(radii.shape, bound), radii.ravel(), np.ravel(color))

    def arrow_field(
        self, direction: Any, radius: Any = 1, color: Any = WHITE, bound: float = 0.5, **tip: float
    ) -> None:
        """A grid of arrows, from a 2D array of their directions."""
        vectors = pixels.peek(direction)
        if vectors.shape[2:] != (2,):
            raise ValueError(f"`direction` must have shape (columns, rows, 2), not {vectors.shape}")
        origins = plots.grid(vectors.shape[:2], bound)
        self.arrows(origins, vectors.reshape(-1, 2), np.ravel(radius), np.ravel(color), **tip)

    def vector_field(self, vector_field: Any, arrow_spacing: int = 5, color: Any = WHITE) -> None:
        """An arrow for every so many cells of a 2D field. The longest is a tenth of the window."""
        self.arrows(*plots.sampled_arrows(vector_field, arrow_spacing, 0.1), color=color)

    # Widgets.

    def slider(self, text: str, minimum: float, maximum: float, step: float = 1) -> Widget:
        """Read or set the `value` of what it gives."""
        self._panel.widgets.append(Slider(text, float(minimum), minimum, maximum, step))
        return self._panel.widgets[-1]

    def label(self, text: str) -> Widget:
        """Shows the `value` of what it gives."""
        self._panel.widgets.append(Widget(text))
        return self._panel.widgets[-1]

    def button(self, text: str, event_name: str | None = None) -> str:
        """Gives the key of the `PRESS` event that a click on it makes."""
        button = Button(text, event=event_name or f"WidgetButton_{text}")
        self._panel.widgets.append(button)
        return button.event

    # Events.

    def has_key_event(self) -> bool:
        return bool(self._screen.inputs.waiting)

    def get_key_event(self) -> events.Event:
        """Takes the next event. If there is none, this one has no type and no key."""
        return self._screen.inputs.waiting.popleft() if self.has_key_event() else events.Event()

    def get_events(self, *e_filter: Any) -> Iterator[events.Event]:
        """Takes the events, and yields those that match any given type, key, or (type, key). With none, all do."""
        wanted = [tuple(each) if isinstance(each, list) else each for each in e_filter]
        while self.has_key_event():
            event = self.get_key_event()
            if not wanted or any(each in wanted for each in (event.type, event.key, (event.type, event.key))):
                yield event

    def get_event(self, *e_filter: Any) -> bool:
        """Takes events up to the first that matches, if there is one, and leaves that in `event`."""
        found = next(self.get_events(*e_filter), None)
        self.event = found or self.event
        return found is not None
