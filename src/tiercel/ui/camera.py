"""`ti.ui.Camera`."""

from __future__ import annotations

import enum
import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tiercel.lang.matrix import Vector

if TYPE_CHECKING:
    from tiercel.ui.window import Window

_STEEPEST = 0.99 * math.pi / 2
_NOMINAL_FPS = 60
_LONGEST_PAUSE = 0.25  # Seconds. A frame that took longer, as one that compiles does, is no reason to leap.


class ProjectionMode(enum.Enum):
    Perspective = 0
    Orthogonal = 1


def _unit(vector: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(vector / (math.hypot(*vector) or 1))


def _array(vector: Any) -> NDArray[Any]:
    return np.array([vector[0], vector[1], vector[2]], float)


class Camera:
    """Its matrices multiply row vectors from the right. Depth runs from 1 at the near plane to 0 at the far one."""

    def __init__(self) -> None:
        self.position(0, 0, 0)
        self.lookat(0, 0, 1)
        self.up(0, 1, 0)
        self._mode = ProjectionMode.Perspective
        self._fov, self._near, self._far = 45.0, 0.1, 1000.0
        self._left, self._right, self._top, self._bottom = -1.0, 1.0, -1.0, 1.0
        self._last_time: float | None = None
        self._last_cursor: tuple[float, float] | None = None

    def position(self, x: float, y: float, z: float) -> None:
        self.curr_position = Vector([float(x), float(y), float(z)])

    def lookat(self, x: float, y: float, z: float) -> None:
        self.curr_lookat = Vector([float(x), float(y), float(z)])

    def up(self, x: float, y: float, z: float) -> None:
        self.curr_up = Vector([float(x), float(y), float(z)])

    def projection_mode(self, mode: ProjectionMode) -> None:
        self._mode = ProjectionMode(mode)

    def fov(self, fov: float) -> None:
        """The angle from the bottom of a perspective view to its top, in degrees."""
        self._fov = fov

    def left(self, left: float) -> None:
        """An edge of an orthogonal view, as are `right`, `top` and `bottom`."""
        self._left = left

    def right(self, right: float) -> None:
        self._right = right

    def top(self, top: float) -> None:
        """As in Taichi, this is the lesser y: the picture is upright if `top` is below `bottom`."""
        self._top = top

    def bottom(self, bottom: float) -> None:
        self._bottom = bottom

    def z_near(self, z_near: float) -> None:
        self._near = z_near

    def z_far(self, z_far: float) -> None:
        self._far = z_far

    def _front(self) -> NDArray[Any]:
        return _unit(_array(self.curr_lookat) - _array(self.curr_position))

    def get_view_matrix(self) -> NDArray[np.float32]:
        front = self._front()
        right = _unit(np.cross(front, _array(self.curr_up)))
        matrix = np.eye(4, dtype=np.float32)
        matrix[:3, :3] = axes = np.stack([right, np.cross(right, front), -front], axis=1)
        matrix[3, :3] = -_array(self.curr_position) @ axes
        return matrix

    def get_projection_matrix(self, aspect: float) -> NDArray[np.float32]:
        near, far = self._near, self._far
        width, height, depth = self._right - self._left, self._bottom - self._top, far - near
        is_perspective = self._mode is ProjectionMode.Perspective
        if not (depth and (self._fov if is_perspective else width and height)):
            raise ValueError("the camera sees nothing: its opposite planes must differ, and its `fov` must not be 0")
        if is_perspective:
            zoom = 1 / math.tan(math.radians(self._fov) / 2)
            diagonal, shift = [zoom / aspect, zoom, near / depth, 0], [0, 0, near * far / depth]
        else:
            diagonal = [2 / width, 2 / height, 1 / depth, 1]
            shift = [-(self._left + self._right) / width, -(self._top + self._bottom) / height, far / depth]
        matrix = np.diag(diagonal).astype(np.float32)
        matrix[3, :3], matrix[2, 3] = shift, -int(is_perspective)
        return matrix

    def track_user_inputs(
        self,
        window: Window,
        movement_speed: float = 1.0,
        yaw_speed: float = 2.0,
        pitch_speed: float = 2.0,
        hold_key: str | None = None,
    ) -> None:
        """W, A, S and D move it, and E and Q raise and lower it, by `movement_speed` each 60th of a second.

        The mouse turns it while `hold_key` is down, by so many radians for the window's width and height.
        """
        now = time.perf_counter()
        elapsed, self._last_time = min(now - (self._last_time or now), _LONGEST_PAUSE), now
        front, up = self._front(), _unit(_array(self.curr_up))
        right = _unit(np.cross(front, up))
        axes = (("w", "s", front), ("d", "a", right), ("e", "q", up))
        push = sum((window.is_pressed(ahead) - window.is_pressed(back)) * axis for ahead, back, axis in axes)
        position = _array(self.curr_position) + push * movement_speed * _NOMINAL_FPS * elapsed

        before = self._last_cursor
        cursor = self._last_cursor = window.get_cursor_pos() if not hold_key or window.is_pressed(hold_key) else None
        if before and cursor and cursor != before:
            yaw = (cursor[0] - before[0]) * yaw_speed
            pitch = math.asin(np.clip(front @ up, -1, 1)) + (cursor[1] - before[1]) * pitch_speed
            pitch = min(max(pitch, -_STEEPEST), _STEEPEST)
            level = math.cos(yaw) * np.cross(up, right) + math.sin(yaw) * right
            front = math.cos(pitch) * level + math.sin(pitch) * up
        elif not np.any(push):
            return
        distance = math.dist(_array(self.curr_lookat), _array(self.curr_position))
        self.position(*position)
        self.lookat(*position + distance * front)
