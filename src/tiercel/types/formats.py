"""The formats of texels. Their numbers are those of Taichi's C API."""

import enum

_CHANNELS = ("r", "rg", "rgb", "rgba")
Format = enum.Enum(  # type: ignore[misc]
    "Format",
    [
        *("unknown", "r8", "rg8", "rgba8", "rgba8srgb", "bgra8", "bgra8srgb"),
        *(f"{channels}8{kind}" for kind in ("u", "i") for channels in _CHANNELS if channels != "rgb"),
        *(f"{channels}{kind}" for kind in ("16", "16u", "16i", "16f", "32u", "32i", "32f") for channels in _CHANNELS),
        *("depth16", "depth24stencil8", "depth32f"),
    ],
    start=0,
)
