"""The device that `ti.ui` draws with, whatever arch the kernels run on."""

from __future__ import annotations

from functools import cache
from typing import Any

from tiercel.extras import require
from tiercel.targets.webgpu.adapters import adapters, open_device


class NoDriverError(RuntimeError):
    """Nothing on this machine implements WebGPU."""


@cache
def gpu_device() -> Any:
    require("wgpu", "ui")
    if not adapters():
        raise NoDriverError(
            "ti.ui needs a Vulkan, Metal or Direct3D 12 driver. Without a GPU, install a software one "
            "(apt install mesa-vulkan-drivers), or use ti.GUI, which needs none"
        )
    return open_device(adapters()[0])


def is_opengl() -> bool:
    """It is wgpu's last resort. It draws, but can neither paint a window nor give depths back."""
    return bool(gpu_device().adapter.info["backend_type"].startswith("OpenGL"))


def check_ggui_availability() -> None:
    """Raises an error that says what to install, unless `ti.ui` can draw."""
    gpu_device()
