"""GLSL-style types and functions."""

from __future__ import annotations

from math import e, inf, nan, pi
from typing import Any

from tiercel.ir.types import u32
from tiercel.lang import ops
from tiercel.lang.matrix_types import MatrixType, VectorType

vec2, vec3, vec4 = (VectorType(n, float) for n in (2, 3, 4))
ivec2, ivec3, ivec4 = (VectorType(n, int) for n in (2, 3, 4))
uvec2, uvec3, uvec4 = (VectorType(n, u32) for n in (2, 3, 4))
mat2, mat3, mat4 = (MatrixType(n, n, float) for n in (2, 3, 4))

isnan = ops.lifted(lambda x: x.ne(x), real=True)
isinf = ops.lifted(lambda x: abs(x).eq(inf), real=True)

__all__ = ["e", "inf", "nan", "pi"]


def mix(x: Any, y: Any, a: Any) -> Any:
    return x * (1.0 - a) + y * a


def clamp(x: Any, xmin: Any, xmax: Any) -> Any:
    return ops.max(xmin, ops.min(xmax, x))
