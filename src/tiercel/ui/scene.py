"""`ti.ui.Scene`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from tiercel.ui import kernels
from tiercel.ui.camera import Camera
from tiercel.ui.pixels import peek
from tiercel.ui.shapes import Shapes, Stage, colours_of, corners, numbers, part, per_vertex, table

GREY = (0.5, 0.5, 0.5)
_EDGES = [[0, 1], [1, 2], [2, 0]]


class Scene:
    """Shapes and lights in 3D, for `canvas.scene`. The camera and the ambient light stay from frame to frame.

    An `_offset` and a `_count` pick a range. With `indices`, `vertex_offset` is added to each of them.
    """

    def __init__(self) -> None:
        self._camera = Camera()
        self._ambient: tuple[float, ...] = (0.1, 0.1, 0.1)
        self._clear()

    def _clear(self) -> None:
        self._shapes: list[Shapes] = []
        self._lights: list[tuple[tuple[float, ...], tuple[float, ...]]] = []

    def _take(self, aspect: float) -> list[Shapes]:
        view, taken = self._camera.get_view_matrix(), self._shapes
        lights = np.array([((*position, 1) @ view, (*colour, 1)) for position, colour in self._lights], np.float32)
        stage = Stage(view, self._camera.get_projection_matrix(aspect), True, self._ambient, lights.reshape(-1, 4))
        for shapes in taken:
            shapes.stage = stage
        self._clear()
        return taken

    def set_camera(self, camera: Camera) -> None:
        """Takes the camera as it is now."""
        self._camera = copy.copy(camera)

    def ambient_light(self, color: Any) -> None:
        self._ambient = numbers(color, "color")[:3]

    def point_light(self, pos: Any, color: Any) -> None:
        """It does not fade with distance, and casts no shadow."""
        self._lights.append((numbers(pos, "pos", (3,)), numbers(color, "color")[:3]))

    def particles(
        self,
        centers: Any,
        radius: float,
        color: Any = GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Lit spheres."""
        points = table(centers, "centers", (2, 3))
        colours = colours_of(per_vertex_color, color, points)
        radii = per_vertex(per_vertex_radius, radius, points, "radius", (1,))
        points, colours, radii = (
            part(rows, index_offset, index_count, "index") if len(rows) == len(points) else rows
            for rows in (points, colours, radii)
        )
        self._shapes.append(Shapes("spheres", points, colours, radii))

    def lines(
        self,
        vertices: Any,
        width: float,
        indices: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Unlit, and `width` pixels wide at any distance."""
        points = table(vertices, "vertices", (2, 3))
        ends = corners(indices, 2, points, (vertex_offset, vertex_count), (index_offset, index_count))
        widths = per_vertex(None, width, points, "width", (1,))
        self._shapes.append(Shapes("lines", points, colours_of(per_vertex_color, color, points), widths, ends))

    def mesh(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """Lit triangles. Without `normals`, a vertex has the mean of those of its triangles."""
        points = table(vertices, "vertices", (2, 3))
        points = np.pad(points, ((0, 0), (0, 1))) if points.shape[1] == 2 else points
        faces = corners(indices, 3, points, (vertex_offset, vertex_count), (index_offset, index_count))
        if normals is None:
            normals = np.zeros_like(points)
            kernels.add_face_normals(normals, points, faces)
        normals = per_vertex(normals, None, points, "normals", (3,))
        kind, faces = ("wires", faces[:, _EDGES].reshape(-1, 2)) if show_wireframe else ("triangles", faces)
        colours = colours_of(per_vertex_color, color, points)
        self._shapes.append(Shapes(kind, points, colours, normals, faces, two_sided=two_sided))

    def mesh_instance(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        transforms: Any = None,
        instance_offset: int = 0,
        instance_count: int | None = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """A copy of a mesh for each 4x4 matrix of `transforms`, which multiplies column vectors."""
        matrices = np.eye(4)[None] if transforms is None else peek(transforms)
        if matrices.shape[1:] != (4, 4):
            raise ValueError(f"`transforms` must be a 1D field of 4x4 matrices, not one of shape {matrices.shape}")
        matrices = part(matrices, instance_offset, instance_count, "instance")
        ranges = vertex_offset, vertex_count, index_offset, index_count
        self.mesh(vertices, indices, normals, color, per_vertex_color, two_sided, *ranges, show_wireframe)
        self._shapes[-1].transforms = matrices.astype(np.float32, order="C").reshape(-1, 4)
