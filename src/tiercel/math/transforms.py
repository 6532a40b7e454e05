"""Matrices that rotate, scale and move points. The 3D ones are 4x4, for homogeneous coordinates."""

from __future__ import annotations

from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.expr import described
from tiercel.lang.matrix import Matrix
from tiercel.lang.ops import cos, sin
from tiercel.math.geometry import normalize


def _affine(rows: list[list[Any]], offset: tuple[Any, ...] = (0.0, 0.0, 0.0)) -> Matrix:
    return Matrix([*([*row, shift] for row, shift in zip(rows, offset, strict=True)), [0.0, 0.0, 0.0, 1.0]])


def eye(n: int) -> Any:
    return Matrix.identity(float, n)


def translate(dx: Any, dy: Any, dz: Any) -> Matrix:
    return _affine([[1, 0, 0], [0, 1, 0], [0, 0, 1]], (dx, dy, dz))


def scale(sx: Any, sy: Any, sz: Any) -> Matrix:
    return _affine([[sx, 0, 0], [0, sy, 0], [0, 0, sz]])


def rotation2d(ang: Any) -> Matrix:
    """Turns a column vector counter-clockwise."""
    return Matrix([[cos(ang), -sin(ang)], [sin(ang), cos(ang)]])


def rot_by_axis(axis: Any, ang: Any) -> Matrix:
    """As in Taichi, this turns a row vector counter-clockwise about the axis, and so a column vector clockwise."""
    direction = normalize(axis)
    if direction.get_shape() != (3,):
        raise TaichiTypeError(f"an axis is a vector of length 3, not {described(direction)}")
    (x, y, z), c, s = direction._values(), cos(ang), sin(ang)
    k = 1 - c
    return _affine(
        [
            [k * x * x + c, k * x * y + s * z, k * x * z - s * y],
            [k * x * y - s * z, k * y * y + c, k * y * z + s * x],
            [k * x * z + s * y, k * y * z - s * x, k * z * z + c],
        ]
    )


def rot_yaw_pitch_roll(yaw: Any, pitch: Any, roll: Any) -> Matrix:
    """`rot_by_axis(z, roll) @ rot_by_axis(x, pitch) @ rot_by_axis(y, yaw)`"""
    (cy, sy), (cp, sp), (cr, sr) = ((cos(angle), sin(angle)) for angle in (yaw, pitch, roll))
    return _affine(
        [
            [cr * cy + sr * sp * sy, sr * cp, sr * sp * cy - cr * sy],
            [cr * sp * sy - sr * cy, cr * cp, cr * sp * cy + sr * sy],
            [cp * sy, -sp, cp * cy],
        ]
    )


def rotation3d(ang_x: Any, ang_y: Any, ang_z: Any) -> Matrix:
    """As in Taichi, `ang_z` is the yaw, about the y axis, and `ang_y` is the roll, about the z axis."""
    return rot_yaw_pitch_roll(ang_z, ang_x, ang_y)
