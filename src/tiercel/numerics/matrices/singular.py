"""Singular value and polar decompositions of 2x2 and 3x3 matrices, with no branch or loop.

Taichi's conventions differ by size. In 2D the values are never negative, and `U` and `R` are reflections where the
determinant is negative. In 3D they are always rotations, and the last value takes the determinant's sign.
"""

from __future__ import annotations

from tiercel.ir import Value, builder
from tiercel.numerics.floats import at_least, like
from tiercel.numerics.matrices.basics import Rows, Vector, cross, dot, near_one, off_zero, pick, times, transpose, unit
from tiercel.numerics.matrices.eigen import Rotation, complete_basis, diagonalise, falling, isolated_eigenvector


def _symmetrise(rows: Rows) -> tuple[Rotation, Vector]:
    """A 2x2 matrix as a rotation times [[a, b], [b, d]], whose trace is not negative. Gives (a, b, d)."""
    (a, b), (c, d) = rows
    rotation = Rotation(*unit([off_zero(a + d), c - b]))
    return rotation, [rotation.turn(a, c)[0], *rotation.turn(b, d)]


def _by_rotations(rows: Rows) -> tuple[Rotation, Value, Value, Rotation]:
    """The SVD of a 2x2 matrix in which the second value has the sign of the determinant."""
    rotation, stretch = _symmetrise(rows)
    right, larger, smaller = diagonalise(*stretch)
    return Rotation(*Rotation(rotation.cos, -rotation.sin).turn(*right)), larger, smaller, right


def _mirrored(rows: Rows, sign: Value) -> Rows:
    return [rows[0], [x * sign for x in rows[1]]]


def _handedness(rows: Rows) -> Value:
    (a, b), (c, d) = rows
    return (a * d < b * c).select(-1, like(a, 1))


def _as_matrix(rotation: Rotation) -> Rows:
    return [[rotation.cos, -rotation.sin], [rotation.sin, rotation.cos]]


def _svd_2(rows: Rows) -> tuple[Rows, Vector, Rows]:
    left, larger, smaller, right = _by_rotations(_mirrored(rows, _handedness(rows)))
    return _mirrored(_as_matrix(left), _handedness(rows)), [larger, at_least(smaller, 0)], _as_matrix(right)


def _svd_3(rows: Rows) -> tuple[Rows, Vector, Rows]:
    """Only the best separated direction is taken from `A.T @ A`, so small values keep their accuracy.

    What is left is a 2x2 problem in the planes across that direction and across its image.
    """
    columns = transpose(rows)
    v, is_least = isolated_eigenvector(
        [[dot(columns[min(i, j)], columns[max(i, j)]) for j in range(3)] for i in range(3)]
    )
    right_plane = complete_basis(v)
    image, images = times(rows, v), [times(rows, axis) for axis in right_plane]
    # The image of the weakest direction may be all rounding error, but the two strong ones fix it.
    x, y, z = pick(is_least, cross(*images), image)
    u = unit([off_zero(x), y, z])
    left_plane = complete_basis(u)

    left, larger, smaller, right = _by_rotations([times(images, axis) for axis in left_plane])
    planes = zip((larger, smaller), left.turn_axes(*left_plane), right.turn_axes(*right_plane), strict=True)
    triples = [[value, *left_axis, *right_axis] for value, left_axis, right_axis in planes]
    (first, second, third), *vectors = falling(is_least, [dot(u, image), *u, *v], *triples)
    return vectors[:3], [first, second, at_least(third, -second)], vectors[3:]


def svd(rows: Rows) -> tuple[Rows, Vector, Rows]:
    """(U, values, V) with `A = U @ diag(values) @ V.T`. The values fall in size."""
    with builder().exact():
        scaled, scale = near_one(rows)
        left, values, right = (_svd_2 if len(rows) == 2 else _svd_3)(scaled)
        return left, [value * scale for value in values], right


def polar_2(rows: Rows) -> tuple[Rows, Rows]:
    with builder().exact():
        scaled, scale = near_one(rows)
        rotation, stretch = _symmetrise(_mirrored(scaled, _handedness(scaled)))
        a, b, d = (x * scale for x in stretch)
        return _mirrored(_as_matrix(rotation), _handedness(scaled)), [[a, b], [b, d]]


def polar_from_svd(left: Rows, values: Vector, right: Rows) -> tuple[Rows, Rows]:
    size = range(len(values))
    weighted = [[x * value for x, value in zip(row, values, strict=True)] for row in right]
    stretch = [[dot(weighted[min(i, j)], right[max(i, j)]) for j in size] for i in size]
    return [times(right, row) for row in left], stretch
