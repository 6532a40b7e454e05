"""Draws a `Frame` with WebGPU, off screen. The shaders are in shapes.wgsl."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.ui.displays.display import Rows
from tiercel.ui.gpu import NoDriverError, gpu_device, is_opengl
from tiercel.ui.pixels import Picture
from tiercel.ui.shapes import Frame, Shapes

COLOUR_FORMAT, _DEPTH_FORMAT = "rgba8unorm", "depth32float"
_DRAW = struct.Struct("64s64s8f24I")  # `Draw` in the shaders. Its 256 bytes are also the alignment that it needs.
_SHADERS = {"discs": "disc", "spheres": "sphere", "lines": "line", "triangles": "mesh", "wires": "mesh"}
_OVER = {"src_factor": "src-alpha", "dst_factor": "one-minus-src-alpha", "operation": "add"}
_KEEP = {"src_factor": "zero", "dst_factor": "one", "operation": "add"}


@cache
def _layouts() -> list[Any]:
    shapes = [{"buffer": {"type": "uniform", "has_dynamic_offset": True}}, {"buffer": {"type": "read-only-storage"}}]
    picture = [{"texture": {"sample_type": "float"}}, {"sampler": {"type": "filtering"}}]
    groups: list[list[Any]] = [shapes, picture]
    return [
        gpu_device().create_bind_group_layout(
            entries=[{"binding": k, "visibility": "VERTEX|FRAGMENT", **entry} for k, entry in enumerate(group)]
        )
        for group in groups
    ]


def _bound(group: int, *resources: Any) -> Any:
    entries = [{"binding": k, "resource": resource} for k, resource in enumerate(resources)]
    return gpu_device().create_bind_group(layout=_layouts()[group], entries=entries)


@cache
def _module() -> Any:
    return gpu_device().create_shader_module(code=(resources.files(__package__) / "shapes.wgsl").read_text("utf-8"))


@cache
def _pipeline(kind: str, *, is_3d: bool) -> Any:
    device, shader = gpu_device(), _SHADERS.get(kind, kind)
    target = {"format": COLOUR_FORMAT, "blend": {"color": _OVER, "alpha": _KEEP}}
    return device.create_render_pipeline(
        layout=device.create_pipeline_layout(bind_group_layouts=_layouts()[: 2 if kind == "picture" else 1]),
        vertex={"module": _module(), "entry_point": f"{shader}_vertex"},
        fragment={"module": _module(), "entry_point": f"{shader}_fragment", "targets": [target]},
        primitive={"topology": "line-list" if kind == "wires" else "triangle-list"},
        depth_stencil={
            "format": _DEPTH_FORMAT,
            "depth_write_enabled": is_3d,
            "depth_compare": "greater-equal" if is_3d else "always",
        },
    )


def _texture(size: tuple[int, ...], format: str, usage: str) -> Any:
    if max(size) > (limit := gpu_device().limits["max-texture-dimension-2d"]):
        raise ValueError(f"this GPU takes windows and images up to {limit} pixels a side, not {max(size)}")
    return gpu_device().create_texture(size=(*size, 1), format=format, usage=usage)


class Renderer:
    def __init__(self, size: tuple[int, int]) -> None:
        self.size, self._device = size, gpu_device()
        self._colour, self._depth = (
            _texture(size, format, "RENDER_ATTACHMENT|COPY_SRC") for format in (COLOUR_FORMAT, _DEPTH_FORMAT)
        )
        self._buffer: Any = None
        self._picture: Any = None

    def render(self, frame: Frame, overlay: Callable[[Any], None] | None) -> None:
        """`overlay` is given a render pass over the finished frame."""
        first_indices = self._upload([layer for layer in frame.layers if isinstance(layer, Shapes)])
        encoder = self._device.create_command_encoder()
        colour = {"view": self._colour.create_view(), "store_op": "store"}
        drawing = encoder.begin_render_pass(
            color_attachments=[{**colour, "load_op": "clear", "clear_value": (*frame.background, 1)}],
            depth_stencil_attachment={
                "view": self._depth.create_view(),
                "depth_clear_value": 0,
                "depth_load_op": "clear",
                "depth_store_op": "store",
            },
        )
        drawing.set_index_buffer(self._buffer, "uint32")
        drawing.set_bind_group(0, self._buffer_group, [0])
        numbered = enumerate(first_indices)
        for layer in frame.layers:
            if isinstance(layer, Shapes):
                self._draw_shapes(drawing, layer, *next(numbered))
            else:
                self._draw_picture(drawing, layer)
        drawing.end()
        if overlay:
            drawing = encoder.begin_render_pass(color_attachments=[{**colour, "load_op": "load"}])
            overlay(drawing)
            drawing.end()
        self._device.queue.submit([encoder.finish()])

    def _upload(self, layers: list[Shapes]) -> list[int]:
        """Fills the buffer with a `Draw` for each layer, and then their arrays. Gives where the indices start."""
        draws, arrays, first_indices = [], [], []
        end = _DRAW.size // 4 * len(layers)
        for shapes in layers:
            stage, tables = shapes.stage, []
            indices = np.zeros((0, 1), np.int32) if shapes.indices is None else shapes.indices
            for array in (shapes.points, shapes.colours, shapes.extras, indices, shapes.transforms, stage.lights):
                tables.append((end, array.shape[1], len(array), 0))
                arrays.append(array.ravel().view(np.uint32))
                end += array.size
            first_indices.append(tables[3][0])
            settings = *stage.ambient, shapes.two_sided, *self.size, 0, 0
            draws.append(_DRAW.pack(stage.view.tobytes(), stage.projection.tobytes(), *settings, *sum(tables, ())))
        self._reserve(4 * end + _DRAW.size)
        if layers:
            words = np.concatenate([np.frombuffer(b"".join(draws), np.uint32), *arrays])
            self._device.queue.write_buffer(self._buffer, 0, words)
        return first_indices

    def _reserve(self, size: int) -> None:
        if self._buffer is not None and self._buffer.size >= size:
            return
        limit = min(self._device.limits[name] for name in ("max-storage-buffer-binding-size", "max-buffer-size"))
        if size > limit:
            raise ValueError(f"this frame's shapes take {size:,} bytes, but the GPU takes {limit:,}: draw fewer")
        room = min(size * 3 // 2, limit) // 4 * 4
        self._buffer = self._device.create_buffer(size=room, usage="UNIFORM|STORAGE|INDEX|COPY_DST")
        self._buffer_group = _bound(0, {"buffer": self._buffer, "offset": 0, "size": _DRAW.size}, self._buffer)

    def _draw_shapes(self, drawing: Any, shapes: Shapes, number: int, first_index: int) -> None:
        drawing.set_pipeline(_pipeline(shapes.kind, is_3d=shapes.stage.is_3d))
        drawing.set_bind_group(0, self._buffer_group, [number * _DRAW.size])
        if shapes.indices is None:
            drawing.draw(3 * len(shapes.points))
        elif shapes.kind == "lines":
            drawing.draw(6 * len(shapes.indices))
        else:
            drawing.draw_indexed(shapes.indices.size, len(shapes.transforms) // 4, first_index)

    def _draw_picture(self, drawing: Any, picture: Picture) -> None:
        """A frame has at most one."""
        if self._picture is None or self._picture.size[:2] != picture.shape[::-1]:
            self._picture = _texture(picture.shape[::-1], "bgra8unorm", "TEXTURE_BINDING|COPY_DST")
            sampler = self._device.create_sampler(mag_filter="linear", min_filter="linear")
            self._picture_group = _bound(1, self._picture.create_view(), sampler)
        layout = {"bytes_per_row": picture.strides[0]}
        self._device.queue.write_texture({"texture": self._picture}, picture, layout, self._picture.size)
        drawing.set_pipeline(_pipeline("picture", is_3d=False))
        drawing.set_bind_group(1, self._picture_group)
        drawing.draw(6)

    def _read(self, texture: Any, type: Any) -> NDArray[Any]:
        data = self._device.queue.read_texture({"texture": texture}, {"bytes_per_row": 4 * self.size[0]}, texture.size)
        return np.frombuffer(data, type).reshape(*self.size[::-1], -1)

    def colours(self) -> Rows:
        return self._read(self._colour, np.uint8)

    def depths(self) -> NDArray[np.float32]:
        """Indexed [x, y] from the lower left."""
        if is_opengl():
            raise NoDriverError("OpenGL cannot read depths: install a Vulkan driver (apt install mesa-vulkan-drivers)")
        return np.ascontiguousarray(self._read(self._depth, np.float32)[::-1, :, 0].T)
