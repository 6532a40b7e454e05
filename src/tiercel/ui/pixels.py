"""Colours and images, from the forms that programs give to pixels of 0xRRGGBB."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.lang.container import Container
from tiercel.layout.cells import component_of
from tiercel.tools.arrays import on_host
from tiercel.tools.image import FilePath, imwrite
from tiercel.ui import kernels
from tiercel.ui.displays.display import Rows

Picture = NDArray[np.uint32]
"""Indexed [x, y] from the lower left."""


def hex_to_rgb(color: Any) -> tuple[Any, Any, Any]:
    """0xRRGGBB as red, green and blue from 0 to 1."""
    return (color >> 16 & 0xFF) / 255, (color >> 8 & 0xFF) / 255, (color & 0xFF) / 255


def rgb_to_hex(c: Any) -> Any:
    """Red, green and blue from 0 to 1 as 0xRRGGBB. Each may be an array."""
    red, green, blue = (np.clip(np.asarray(c[k]) * 255.0, 0, 255).astype(np.int32) for k in range(3))
    return red << 16 | green << 8 | blue


def peek(data: Any) -> NDArray[Any]:
    """The values of a field or an array, to be read at once: they are copied only if they must be."""
    if isinstance(data, Container) and (view := data._touch(None, written=False).view()) is not None:
        return np.asarray(component_of(view, data._component))
    return on_host(data)


def channels_of(image: Any) -> NDArray[Any]:
    """[x, y, channel], in a type that `pack` takes."""
    array = image._pixels() if hasattr(image, "_pixels") else peek(image)
    if array.ndim == 4 and array.shape[3] == 1:
        array = array[..., 0]
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or not array.size:
        raise ValueError(f"an image has shape (width, height), with 1 to 4 channels or none, not {array.shape}")
    if array.dtype.kind not in "fub":
        raise ValueError(f"there is no telling what white is in {array.dtype}: give floats from 0 to 1, or ti.u8")
    return np.require(array, np.float32 if array.dtype.kind == "b" else array.dtype.newbyteorder("="), "A")


def pack(picture: Picture, channels: NDArray[Any]) -> None:
    """One channel is grey, two are red and green, and a fourth is ignored."""
    planes = [channels[..., k] for k in range(channels.shape[2])]
    planes = planes * 3 if len(planes) == 1 else [*planes, np.broadcast_to(channels.dtype.type(0), picture.shape)]
    kernels.pack_planes(picture, *planes[:3], 8 * channels.itemsize if channels.dtype.kind == "u" else 0)


def upright(picture: Picture) -> Rows:
    rows = np.empty(picture.shape[::-1], np.uint32)
    kernels.turn_upright(rows, picture)
    return rows[..., None].view(np.uint8)


def save(rows: Rows, file: FilePath) -> None:
    imwrite(np.rot90(rows[..., :3], -1), file)


def as_floats(rows: Rows) -> NDArray[np.float32]:
    """[x, y, channel] from 0 to 1."""
    turned = np.ascontiguousarray(rows.view(np.uint32)[::-1].swapaxes(0, 1))  # Whole pixels move faster than bytes.
    return np.divide(turned.view(np.uint8), np.float32(255))
