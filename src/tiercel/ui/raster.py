"""A picture that is drawn on by the CPU. Positions run from 0 to 1, and sizes are in pixels."""

from __future__ import annotations

import contextlib
import struct
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from tiercel.ui import kernels
from tiercel.ui.host_kernel import device
from tiercel.ui.pixels import Picture, peek

_MOST_STRIPS = 8  # Each thread looks at every shape, so more of them gain little.
_BATCH = 1024
_STROKE = struct.Struct("6d")  # Both ends, the radius and the colour.
_MOST_WAITING = 4096 * _STROKE.size
_BASELINE, _EM = 0.8, 0.88  # In font sizes.
_WIDE_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")


class Raster:
    def __init__(self, size: tuple[int, int]) -> None:
        self.size = width, height = size
        count = min(device().threads, _MOST_STRIPS)
        self._strips = np.zeros((count, -(-width // count), height), np.uint32)
        self._picture = self._strips.reshape(-1, height)[:width]
        self._batches = np.zeros((count, _BATCH), np.int32)
        self._background: int | None = None
        """A colour that the picture is still to be filled with."""
        self._waiting = bytearray()
        """Single lines and circles. They are drawn together, which is much faster than a launch for each."""

    def clear(self, colour: int) -> None:
        self._background = single_colour(colour)
        self._waiting.clear()

    def blank(self) -> Picture:
        """The picture, for one who will set every pixel."""
        self._background = None
        self._waiting.clear()
        return self._picture

    def picture(self) -> Picture:
        """With everything drawn."""
        if self._background is not None:
            self._picture.fill(self._background)
            self._background = None
        if self._waiting:
            rows, self._waiting = np.frombuffer(self._waiting).reshape(-1, 6), bytearray()
            self.lines(rows[:, :2], rows[:, 2:4], rows[:, 4], rows[:, 5])
        return self._picture

    def circle(self, centre: Any, radius: float, colour: int) -> None:
        # A circle is measured from the corners of pixels, and a line from their centres.
        x, y = centre[0] + 0.5 / self.size[0], centre[1] + 0.5 / self.size[1]
        self._queue(_STROKE.pack(x, y, x, y, radius, single_colour(colour)))

    def line(self, begin: Any, end: Any, radius: float, colour: int) -> None:
        self._queue(_STROKE.pack(begin[0], begin[1], end[0], end[1], radius, single_colour(colour)))

    def _queue(self, stroke: bytes) -> None:
        self._waiting += stroke
        if len(self._waiting) == _MOST_WAITING:
            self.picture()

    def circles(self, centres: Any, radius: Any, colour: Any) -> None:
        self._draw(partial(kernels.draw_circles, self._batches), [centres], radius, colour)

    def lines(self, begins: Any, ends: Any, radius: Any, colour: Any) -> None:
        self._draw(kernels.draw_lines, [begins, ends], radius, colour)

    def triangles(self, a: Any, b: Any, c: Any, colour: Any) -> None:
        self._draw(kernels.draw_triangles, [a, b, c], None, colour)

    def box(self, left: int, bottom: int, right: int, top: int, colour: int) -> None:
        """Fills these pixels."""
        self.picture()[max(left, 0) : max(right, 0), max(bottom, 0) : max(top, 0)] = colour

    def text(self, text: str, top_left: Any, size: float, colour: int) -> None:
        if not 0 < size <= 4096:
            raise ValueError(f"`font_size` must be above 0 and at most 4096 pixels, not {size}")
        x, y = top_left[0] * self.size[0], top_left[1] * self.size[1] - _BASELINE * size
        if abs(x) + abs(y) < 1e6:
            mask, left, bottom = _lettering(text, size)
            kernels.draw_mask(self.picture(), mask, round(x) + left, round(y) + bottom, single_colour(colour))

    def _draw(self, kernel: Any, corners: list[Any], radius: Any, colour: Any) -> None:
        arrays = list(map(points, corners))
        count = len(arrays[0])
        if any(len(array) != count for array in arrays):
            raise ValueError(f"the arrays of positions must be equally long, not {[len(array) for array in arrays]}")
        if radius is not None:
            arrays.append(_one_or_each(radius, count, "radius", "a number").astype(np.float32))
        colours = _one_or_each(colour, count, "color", "0xRRGGBB (see ti.rgb_to_hex)").astype(np.uint32)
        self.picture()
        kernel(self._strips, self.size, *arrays, colours)


def points(data: Any) -> NDArray[np.float32]:
    array = peek(data)
    if array.size and (array.ndim != 2 or array.shape[1] != 2):
        raise ValueError(f"positions must have shape (n, 2), not {array.shape}")
    return np.ascontiguousarray(array, np.float32).reshape(-1, 2)


def single_colour(colour: Any) -> int:
    try:
        return int(colour) & 0xFFFFFF
    except (TypeError, ValueError):
        raise TypeError(f"a colour is a number 0xRRGGBB, not {colour!r}: see ti.rgb_to_hex") from None


def _one_or_each(data: Any, count: int, name: str, kind: str) -> NDArray[Any]:
    array = np.atleast_1d(peek(data))
    if array.shape not in ((1,), (count,)) or array.dtype.kind not in "fiu":
        raise ValueError(
            f"`{name}` must be {kind}, or one for each of the {count} shapes, not {array.dtype} of shape {array.shape}"
        )
    return array


@lru_cache(64)
def _font(size: float, *, is_ascii: bool) -> Any:
    """Pillow's own font is everywhere, but has few letters beyond ASCII."""
    for name in () if is_ascii else _WIDE_FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


@lru_cache(256)
def _lettering(text: str, size: float) -> tuple[NDArray[np.uint8], int, int]:
    """Coverage indexed [x, y], and its lower left corner from the start of the first baseline."""
    style = {"font": _font(max(1, _EM * size), is_ascii=text.isascii()), "anchor": "ls"}
    left, top, right, bottom = map(round, ImageDraw.Draw(Image.new("L", (0, 0))).textbbox((0, 0), text, **style))
    image = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(image).text((-left, -top), text, fill=255, **style)
    return np.ascontiguousarray(np.asarray(image)[::-1].T), left, -bottom
