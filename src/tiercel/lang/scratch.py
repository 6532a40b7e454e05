"""What library code needs to work on a user's field or ndarray without knowing which it is."""

from __future__ import annotations

from typing import Any

from tiercel.lang.creation import field, ndarray
from tiercel.lang.derivatives import following, is_followed
from tiercel.lang.matrix_types import element_type
from tiercel.lang.ndarray import Ndarray
from tiercel.lang.struct_containers import StructContainer, StructNdarray


def type_of_elements(x: Any) -> Any:
    return x._struct_type if isinstance(x, StructContainer) else element_type(x.dtype, x._element_shape)


def origin_of(x: Any) -> tuple[int, ...]:
    """The first index of each axis."""
    return origin_of(x._first) if isinstance(x, StructContainer) else tuple(x._open().origin)


def spare_for(x: Any, length: int, dtype: Any = None) -> Any:
    """A flat ndarray through which the values of `x` can pass without losing their derivatives."""
    if isinstance(x, StructContainer):
        return StructNdarray(x._struct_type, {name: spare_for(part, length) for name, part in x.field_dict.items()})
    role = following.role if is_followed(x) else None
    return ndarray(dtype or type_of_elements(x), length, needs_grad=role == "grad", needs_dual=role == "dual")


def zeros_like(x: Any) -> Any:
    """A dense field or an ndarray that takes the same indices and holds the same type."""
    if isinstance(x, Ndarray):
        return ndarray(type_of_elements(x), x.shape)
    return field(type_of_elements(x), x.shape, offset=origin_of(x))
