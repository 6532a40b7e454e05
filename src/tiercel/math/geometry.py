"""GLSL's functions of whole vectors and matrices."""

from __future__ import annotations

from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.expr import described
from tiercel.lang import ops
from tiercel.lang.matrix import Matrix, Vector


def matrix(x: Any) -> Any:
    if not isinstance(x, Matrix | list | tuple):
        raise TaichiTypeError(f"a vector or a matrix is needed here, not {described(x)}")
    return Matrix(x)


def dot(x: Any, y: Any) -> Any:
    return matrix(x).dot(y)


def cross(x: Any, y: Any) -> Any:
    """A vector for two 3D vectors, and a scalar for two 2D ones."""
    return matrix(x).cross(y)


def length(x: Any) -> Any:
    return matrix(x).norm()


def distance(x: Any, y: Any) -> Any:
    return (matrix(x) - y).norm()


def normalize(v: Any) -> Any:
    return matrix(v).normalized()


def determinant(m: Any) -> Any:
    return matrix(m).determinant()


def inverse(mat: Any) -> Any:
    return matrix(mat).inverse()


def reflect(x: Any, n: Any) -> Any:
    """The direction `x` after a bounce off a surface with the unit normal `n`."""
    return matrix(x) - 2.0 * dot(x, n) * matrix(n)


def refract(x: Any, n: Any, eta: Any) -> Any:
    """The unit direction `x` after it crosses a surface, or zero if it cannot. `eta` is the ratio of the indices."""
    incoming = dot(x, n)
    outgoing_squared = 1.0 - eta * eta * (1.0 - incoming * incoming)
    bent = eta * matrix(x) - (eta * incoming + ops.sqrt(outgoing_squared)) * matrix(n)
    return ops.select(outgoing_squared >= 0, bent, 0.0)


def vdir(ang: Any) -> Any:
    """The 2D unit vector at this angle to the x axis."""
    return Vector([ops.cos(ang), ops.sin(ang)])
