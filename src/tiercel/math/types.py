"""GLSL's names for small vectors and matrices. Their element types follow `default_fp` and `default_ip`."""

from __future__ import annotations

from typing import Any

from tiercel.frontend.annotations import scalar_type
from tiercel.ir.types import unsigned
from tiercel.lang.matrix_types import MatrixType, VectorType


class _UnsignedVectorType(VectorType):
    @property
    def dtype(self) -> Any:
        return unsigned(scalar_type(int).bits)


vec2, vec3, vec4 = (VectorType(n, float) for n in (2, 3, 4))
ivec2, ivec3, ivec4 = (VectorType(n, int) for n in (2, 3, 4))
uvec2, uvec3, uvec4 = (_UnsignedVectorType(n) for n in (2, 3, 4))
mat2, mat3, mat4 = (MatrixType(n, n, float) for n in (2, 3, 4))
