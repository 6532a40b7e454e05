"""The types that annotate arguments and describe elements."""

from __future__ import annotations

from typing import Any

from tiercel.frontend.annotations import Ref as ref
from tiercel.frontend.annotations import Template, scalar_type
from tiercel.ir.types import f16, f32, f64, i8, i16, i32, i64, u1, u8, u16, u32, u64
from tiercel.lang.arguments import ArgPackType as argpack
from tiercel.lang.array_arguments import NdarrayType
from tiercel.lang.matrix_types import MatrixType, VectorType
from tiercel.lang.struct import StructType as struct
from tiercel.types import quant

float16, float32, float64 = f16, f32, f64
int8, int16, int32, int64 = i8, i16, i32, i64
uint1, uint8, uint16, uint32, uint64 = u1, u8, u16, u32, u64
real_types = [f16, f32, f64, float]
integer_types = [i8, i16, i32, i64, u1, u8, u16, u32, u64, int, bool]
all_types = real_types + integer_types

template = Template
ndarray = NDArray = NdarrayType
matrix = MatrixType
vector = VectorType


def is_real(dtype: Any) -> bool:
    return scalar_type(dtype).is_float


def is_integral(dtype: Any) -> bool:
    return scalar_type(dtype).is_integer


def is_signed(dtype: Any) -> bool:
    return scalar_type(dtype).is_signed


def is_tensor(dtype: Any) -> bool:
    return isinstance(dtype, MatrixType)


def sparse_matrix_builder() -> Any:
    """Marks an argument that is a `ti.linalg.SparseMatrixBuilder`."""
    from tiercel.linalg.builder import BuilderType

    return BuilderType()


def texture(num_dimensions: int | None = None) -> Any:
    """Marks an argument that is a `ti.Texture`, to read and to sample."""
    from tiercel.textures import TextureType

    return TextureType(num_dimensions)


def rw_texture(num_dimensions: int | None = None, lod: int = 0, fmt: Any = None) -> Any:
    """Marks an argument that is a `ti.Texture`, to store to as well."""
    from tiercel.textures import RWTextureType

    return RWTextureType(num_dimensions, lod, fmt)
