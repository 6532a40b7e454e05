"""`ti.ui.Canvas`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tiercel.ui import pixels, plots
from tiercel.ui.scene import GREY, Scene
from tiercel.ui.screen import Screen
from tiercel.ui.shapes import Frame, Shapes, Table, colours_of, corners, numbers, per_vertex, table

_TIP_SCALE, _TIP_ANGLE = 0.2, 30


def _opaque(own: Any, shared: Any, points: Table) -> Table:
    return colours_of(own, shared, points)[:, :3]


class Canvas:
    """Positions run from (0, 0) at the lower left to (1, 1). Radii and widths are fractions of the window's height.

    Each call draws over the earlier ones, until the window is shown. The alpha of a colour is ignored.
    """

    def __init__(self, frame: Frame, screen: Screen) -> None:
        self._frame, self._screen = frame, screen

    def set_background_color(self, color: Any) -> None:
        """It stays for later frames."""
        self._frame.changed()
        self._frame.background = numbers(color, "color")[:3]

    def set_image(self, img: Any) -> None:
        """Stretches a field, an array or a texture over the window."""
        channels = pixels.channels_of(img)
        picture = np.empty(channels.shape[:2], np.uint32)
        pixels.pack(picture, channels)
        self._frame.changed()
        # It hides what was there, but for the depths of a scene.
        self._frame.layers = [x for x in self._frame.layers if isinstance(x, Shapes) and x.stage.is_3d]
        self._frame.add(picture)

    def contour(self, scalar_field: Any, cmap_name: str = "plasma", normalize: bool = False) -> None:
        """Stretches a 2D field over the window, in colours for 0 to 1, or with `normalize` for its own range."""
        self.set_image(plots.contour(scalar_field, None, cmap_name, normalize=normalize))

    def triangles(self, vertices: Any, color: Any = GREY, indices: Any = None, per_vertex_color: Any = None) -> None:
        points = table(vertices, "vertices", (2, 3))
        colours = _opaque(per_vertex_color, color, points)
        self._frame.add(Shapes("triangles", points, colours, indices=corners(indices, 3, points)))

    def lines(
        self, vertices: Any, width: float, indices: Any = None, color: Any = GREY, per_vertex_color: Any = None
    ) -> None:
        points = table(vertices, "vertices", (2, 3))
        colours, widths = _opaque(per_vertex_color, color, points), per_vertex(None, width, points, "width", (1,))
        self._frame.add(Shapes("lines", points, colours, widths * self._screen.size[1], corners(indices, 2, points)))

    def circles(
        self,
        centers: Any,
        radius: float,
        color: Any = GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
    ) -> None:
        points = table(centers, "centers", (2, 3))
        radii = per_vertex(per_vertex_radius, radius, points, "radius", (1,))
        self._frame.add(Shapes("discs", points, _opaque(per_vertex_color, color, points), radii))

    def vector_field(
        self,
        vector_field: Any,
        arrow_spacing: int = 5,
        scale: float = 0.1,
        width: float = 0.002,
        color: Any = (0, 0, 0),
    ) -> None:
        """An arrow for every so many cells of a 2D field. The longest is `scale` long."""
        origins, directions = plots.sampled_arrows(vector_field, arrow_spacing, scale)
        ends = np.array(plots.arrow_lines(origins, directions, _TIP_SCALE, _TIP_ANGLE))
        self.lines(ends.swapaxes(1, 2).reshape(-1, 2), width, color=color)

    def scene(self, scene: Scene) -> None:
        """Draws the scene's shapes with its camera and lights, and empties it of shapes and point lights."""
        width, height = self._screen.size
        self._frame.add(*scene._take(width / height))
