"""Arrows and colour maps, as plain shapes and images."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tiercel.ui.pixels import hex_to_rgb, peek

Floats = NDArray[np.floating[Any]]

# Evenly spaced stops of Matplotlib's map of that name, which is in the public domain.
_PLASMA = np.array([
    0x0C0786, 0x310496, 0x4C02A1, 0x6500A7, 0x7E03A7, 0x9511A1, 0xA92395, 0xBB3586, 0xCB4777,
    0xD95969, 0xE56C5B, 0xF0804D, 0xF89540, 0xFCAC32, 0xFDC427, 0xF8DF24, 0xEFF821,
])  # fmt: skip


def arrow_lines(origins: Floats, directions: Floats, tip_scale: float, angle: float) -> list[tuple[Floats, Floats]]:
    """Where the shafts begin and end, and then the barbs on either side, which are at `angle` degrees to them."""
    tips, cos, sin = origins + directions, math.cos(math.radians(angle)), math.sin(math.radians(angle))
    turns = (np.array([[cos, side * sin], [-side * sin, cos]], np.float32) for side in (-1, 1))
    return [(origins, tips), *((tips, tips - tip_scale * directions @ turn) for turn in turns)]


def grid(shape: tuple[int, ...], bound: float) -> Floats:
    """A point for each cell of a 2D array. The outer ones lie `bound` cells in from the window's edges."""
    xs, ys = (np.linspace(bound / count, 1 - bound / count, count) for count in shape)
    return np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1).reshape(-1, 2)


def sampled_arrows(field: Any, spacing: int, longest: float) -> tuple[Floats, Floats]:
    """The origins and directions of every so many vectors of a 2D field."""
    vectors = peek(field)
    if vectors.ndim != 3 or vectors.shape[2] < 2 or spacing < 1:
        raise ValueError(
            f"arrows need a 2D field of vectors and a spacing from 1 up, not shape {vectors.shape} and {spacing}"
        )
    lengths = np.hypot(vectors[..., 0], vectors[..., 1])
    scale = longest / (np.max(lengths, where=np.isfinite(lengths), initial=0) or 1)
    cells = np.mgrid[: vectors.shape[0] : spacing, : vectors.shape[1] : spacing].reshape(2, -1)
    return cells.T / vectors.shape[:2], scale * vectors[*cells, :2]


def contour(field: Any, size: tuple[int, int] | None, colour_map: str, *, normalize: bool) -> NDArray[np.uint8]:
    """An image, by default a pixel a cell, of values from 0 to 1 or, with `normalize`, from least to greatest."""
    values = peek(field).astype(np.float32, order="C")
    if values.ndim != 2:
        raise ValueError(f"a contour needs a 2D field of scalars, not one of shape {values.shape}")
    if normalize and (finite := values[np.isfinite(values)]).size:
        values = (values - finite.min()) / (np.ptp(finite) or 1)
    values = np.nan_to_num(values)
    if size and size != values.shape:
        # The corner cells lie on the window's corners, so they are half outside it.
        inner = (0.5, 0.5, values.shape[1] - 0.5, values.shape[0] - 0.5) if min(values.shape) > 1 else None
        values = np.asarray(Image.fromarray(values).resize(size[::-1], Image.Resampling.BILINEAR, inner))
    image: NDArray[np.uint8] = _colour_table(colour_map).take((255 * values.clip(0, 1)).astype(np.uint8), axis=0)
    return image


def _colour_table(name: str) -> NDArray[np.uint8]:
    levels = np.linspace(0, 1, 256)
    if name == "plasma":
        stops = np.linspace(0, 1, len(_PLASMA))
        colours = np.stack([np.interp(levels, stops, channel) for channel in hex_to_rgb(_PLASMA)], axis=-1)
    else:
        try:
            colours = importlib.import_module("matplotlib").colormaps[name](levels)[:, :3]
        except ModuleNotFoundError:
            raise ModuleNotFoundError(f"only 'plasma' is built in. For {name!r}: pip install matplotlib") from None
    return np.asarray(np.rint(255 * colours), np.uint8)
