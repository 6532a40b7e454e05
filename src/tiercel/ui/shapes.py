"""What a frame of `ti.ui` is made of: copies of the user's arrays, checked and ready for the GPU."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.runtime import log
from tiercel.ui.pixels import Picture, peek

Table = NDArray[np.float32]
"""A row of up to four numbers for each vertex, or one row for all."""
Indices = NDArray[np.int32]

_NO_ROWS: Any = functools.partial(np.zeros, (0, 4), np.float32)
_IDENTITY: Any = functools.partial(np.eye, 4, dtype=np.float32)


@dataclass
class Stage:
    """A camera and lights. By default, the canvas: flat, with 0 to 1 across the window."""

    view: Table = field(default_factory=_IDENTITY)
    projection: Table = field(
        default_factory=lambda: np.array([[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 0], [-1, -1, 0.5, 1]], np.float32)
    )
    is_3d: bool = False
    ambient: tuple[float, ...] = (1.0, 1.0, 1.0)
    lights: Table = field(default_factory=_NO_ROWS)
    """A position as the camera sees it, then a colour, for each."""


@dataclass
class Shapes:
    kind: str
    """ "discs", "spheres", "lines", "triangles" or "wires"."""
    points: Table
    colours: Table
    extras: Table = field(default_factory=_NO_ROWS)
    """Radii, widths or normals."""
    indices: Indices | None = None
    """The corners of each line or triangle."""
    transforms: Table = field(default_factory=_IDENTITY)
    """Four rows for each instance."""
    two_sided: bool = False
    stage: Stage = field(default_factory=Stage)


@dataclass
class Frame:
    background: tuple[float, ...] = (0.0, 0.0, 0.0)
    layers: list[Shapes | Picture] = field(default_factory=list)
    is_read: bool = False
    """Its pixels were fetched from a hidden window. Such programs need not call `show`, so drawing starts afresh."""
    version: int = 0

    def changed(self) -> None:
        if self.is_read:
            self.clear()
        self.version += 1

    def add(self, *layers: Shapes | Picture) -> None:
        self.changed()
        self.layers += layers

    def clear(self) -> None:
        self.layers, self.is_read = [], False
        self.version += 1


def table(data: Any, name: str, widths: tuple[int, ...]) -> Table:
    array = peek(data)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.shape[1] not in widths:
        kind = "numbers" if widths == (1,) else f"vectors of {' or '.join(map(str, widths))}"
        raise ValueError(f"`{name}` must be a 1D field or array of {kind}, not one of shape {array.shape}")
    return array.astype(np.float32, order="C")


def per_vertex(own: Any, shared: Any, points: Table, name: str, widths: tuple[int, ...]) -> Table:
    """`own` if it is given, and else the one row `shared`."""
    if own is None:
        return table(np.reshape(numbers(shared, name, widths), (1, -1)), name, widths)
    rows = table(own, f"per_vertex_{name}" if shared is not None else name, widths)
    if len(rows) < len(points):
        raise ValueError(f"there are {len(points)} vertices, but `{name}` is given for only {len(rows)}")
    return rows[: len(points)]


def colours_of(own: Any, shared: Any, points: Table) -> Table:
    return per_vertex(own, shared, points, "color", (3, 4))


def numbers(value: Any, name: str, counts: tuple[int, ...] = (3, 4)) -> tuple[float, ...]:
    array = np.ravel(peek(value))
    if array.size not in counts or array.dtype.kind not in "fiub":
        raise ValueError(f"`{name}` must be {' or '.join(map(str, counts))} number(s), not {value!r}")
    return tuple(map(float, array))


def part(rows: NDArray[Any], offset: int, count: int | None, name: str) -> NDArray[Any]:
    """As much of a range as there is."""
    if offset < 0 or (count or 0) < 0:
        raise ValueError(f"`{name}_offset` and `{name}_count` cannot be negative, but are {offset} and {count}")
    return rows[offset:][:count]


Range = tuple[int, int | None]


def corners(
    indices: Any, sides: int, points: Table, vertex_range: Range = (0, None), index_range: Range = (0, None)
) -> Indices:
    """A row for each line or triangle. Without `indices`, they are consecutive vertices."""
    if indices is None:
        flat = part(np.arange(len(points), dtype=np.int32), *vertex_range, "vertex")
    else:
        given = peek(indices)
        if given.dtype.kind not in "iu":
            raise ValueError(f"`indices` must be integers, not {given.dtype}")
        flat = part(given.ravel(), *index_range, "index").astype(np.int32) + np.int32(vertex_range[0])
    rows = flat[: len(flat) - len(flat) % sides].reshape(-1, sides)
    if rows.size and not 0 <= rows.min() <= rows.max() < len(points):
        _say_left_out(len(points))
        rows = rows[((rows >= 0) & (rows < len(points))).all(axis=1)]
    return rows


@functools.lru_cache(16)  # Not at every frame.
def _say_left_out(count: int) -> None:
    log.log(log.WARN, f"some `indices` point outside the {count} vertices, so those lines or triangles are left out")
