"""The formats of texels."""

import enum

_CHANNELS = ("r", "rg", "rgb", "rgba")
Format = enum.Enum(  # type: ignore[misc]
    "Format",
    [
        "unknown",
        *(f"{channels}8{kind}" for kind in ("", "u", "i") for channels in _CHANNELS if channels != "rgb"),
        *(f"{channels}{kind}" for kind in ("16", "16u", "16i", "16f", "32u", "32i", "32f") for channels in _CHANNELS),
        *("rgba8srgb", "bgra8", "bgra8srgb", "depth16", "depth24stencil8", "depth32f"),
    ],
)
