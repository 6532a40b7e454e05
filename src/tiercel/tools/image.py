"""Images as arrays that are indexed [x, y, channel], with y upwards."""

from __future__ import annotations

import importlib
import io
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from tiercel.tools.arrays import on_host

FilePath = str | os.PathLike[str]

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_DEEP_GREY = ("I", "F")


def to_bytes(img: Any) -> NDArray[np.uint8]:
    """[x, y, channel] in 0 to 255. Floats run from 0 to 1, and unsigned integers over their type's range."""
    array = on_host(img)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in _MODES or not array.size:
        raise ValueError(f"an image has shape (width, height) or (width, height, 1 to 4 channels), not {array.shape}")
    if array.dtype.kind in "fb":
        array = np.fmin(np.fmax(array, np.float32(0)), 1) * 255 + 0.5  # These two turn NaN into black.
    elif array.dtype.kind != "u":
        raise ValueError(f"pixels of type {array.dtype} have no agreed white: use ti.u8, or floats from 0 to 1")
    elif array.itemsize > 1:
        array = np.minimum(array // (np.iinfo(array.dtype).max // 256), 255)
    return array.astype(np.uint8, copy=False)


def to_pillow(img: Any) -> Image.Image:
    rows = to_bytes(img).swapaxes(0, 1)[::-1]
    return Image.fromarray(rows[..., 0] if rows.shape[2] == 1 else rows)


def imwrite(img: Any, filename: FilePath) -> None:
    """Saves a field or an array with 8 bits a channel, in the format that the file's suffix names."""
    picture, suffix = to_pillow(img), os.path.splitext(filename)[1].lower()
    if suffix in (".jpg", ".jpeg"):
        picture.convert(picture.mode.removesuffix("A")).save(filename, quality=95)
    elif suffix == ".png":
        picture.save(filename, compress_level=3)  # Twice as fast as the default, and hardly larger.
    elif suffix in Image.registered_extensions():
        picture.save(filename)
    else:
        raise ValueError(f"`{filename}` does not end in the suffix of an image format, such as .png, .jpg or .bmp")


def imread(filename: FilePath, channels: int = 0, dtype: Any = np.uint8) -> NDArray[Any]:
    """An array of shape (width, height, channels). With `channels=0`, it has as many as the file needs.

    White is the largest value of an unsigned `dtype`, and 1 for a float.
    """
    wanted = np.dtype(getattr(dtype, "numpy", dtype))
    if channels not in (0, *_MODES):
        raise ValueError(f"`channels` is 1 (grey), 2 (grey, alpha), 3 (RGB), 4 (RGBA) or 0 (as saved), not {channels}")
    if wanted.kind != "f" and wanted not in (np.uint8, np.uint16):
        raise ValueError(f"`dtype` must be ti.u8, ti.u16 or a float type, not {dtype}")
    picture = open_upright(filename)
    if picture.mode.startswith(_DEEP_GREY):
        rows = _deep_grey(picture, channels, wanted, filename)
    else:
        picture = _in_plain_colours(picture)
        rows = np.atleast_3d(np.asarray(picture.convert(_MODES.get(channels, picture.mode))))
        rows = rows if wanted == np.uint8 else _scaled(rows / 255, wanted)
    return np.array(rows[::-1].swapaxes(0, 1), order="C")


def open_upright(filename: FilePath) -> Image.Image:
    """The file's first frame, turned as its camera asks."""
    with open(filename, "rb") as file:
        try:
            return ImageOps.exif_transpose(Image.open(file))
        except UnidentifiedImageError:
            raise OSError(f"`{filename}` is not an image in a format that Pillow reads: save it as PNG") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise OSError(f"the image `{filename}` is damaged: {error}") from None


def _in_plain_colours(picture: Image.Image) -> Image.Image:
    """Grey or RGB, with alpha if anything in the file is transparent."""
    if picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        from PIL import ImageCms

        managed: Any = ImageCms.profileToProfile(
            picture, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
        picture = managed
    base = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    return picture.convert(base + "A" * picture.has_transparency_data)


def _deep_grey(picture: Image.Image, channels: int, wanted: np.dtype[Any], filename: FilePath) -> NDArray[Any]:
    """Pillow's own conversion would clip these to 255."""
    stored = np.asarray(picture)
    white = 1 if picture.mode == "F" else 65535
    if wanted.kind != "f" and (stored.min() < 0 or stored.max() > white):
        raise ValueError(
            f"`{filename}` holds values from {stored.min()} to {stored.max()}, past 0 to {white}: pass dtype=ti.f32"
        )
    clear = picture.info.get("transparency")
    channels = channels or (1 if clear is None else 2)
    grey = _scaled(stored / white, wanted)
    planes = [grey] * (1 if channels < 3 else 3)
    if channels % 2 == 0:
        planes.append(_scaled(np.ones(stored.shape) if clear is None else 1.0 * (stored != clear), wanted))
    return np.stack(planes, -1)


def _scaled(fractions: NDArray[Any], wanted: np.dtype[Any]) -> NDArray[Any]:
    return (fractions if wanted.kind == "f" else np.nan_to_num(fractions) * np.iinfo(wanted).max + 0.5).astype(wanted)


def imresize(img: Any, w: int, h: int | None = None) -> NDArray[Any]:
    """The image at `w` by `h` pixels, or square without `h`. Pixels are repeated or dropped, never blended."""
    array, h = on_host(img), w if h is None else h
    if array.ndim < 2 or w < 1 or h < 1:
        raise ValueError(f"an array of shape {array.shape} cannot become an image of {w} by {h} pixels")
    resized: NDArray[Any] = array[np.ix_(np.arange(w) * array.shape[0] // w, np.arange(h) * array.shape[1] // h)]
    return resized


def imshow(img: Any, title: str = "imshow") -> None:
    """Shows the image in a window until that is closed, or Escape is pressed. In a notebook it appears inline."""
    pixels = to_bytes(img)
    if in_notebook():
        importlib.import_module("IPython.display").display(to_pillow(pixels))
        return
    with importlib.import_module("tiercel").GUI(title, res=pixels.shape[:2]) as gui:
        while gui.running and not gui.get_event(gui.ESCAPE):
            gui.set_image(pixels)
            gui.show()


def in_notebook() -> bool:
    import builtins

    return hasattr(getattr(builtins, "get_ipython", object)(), "kernel")
