"""What library code needs to work on a user's field or ndarray without knowing which it is."""

from __future__ import annotations

from typing import Any

from tiercel.lang.creation import field, ndarray
from tiercel.lang.matrix_types import element_type
from tiercel.lang.ndarray import Ndarray
from tiercel.lang.struct_containers import StructContainer


def type_of_elements(x: Any) -> Any:
    return x._struct_type if isinstance(x, StructContainer) else element_type(x.dtype, x._element_shape)


def origin_of(x: Any) -> tuple[int, ...]:
    """The first index of each axis."""
    return origin_of(x._first) if isinstance(x, StructContainer) else tuple(x._open().origin)


def zeros_like(x: Any) -> Any:
    """A dense field or an ndarray that takes the same indices and holds the same type."""
    if isinstance(x, Ndarray):
        return ndarray(type_of_elements(x), x.shape)
    return field(type_of_elements(x), x.shape, offset=origin_of(x))
