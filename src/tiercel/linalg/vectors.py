"""Vectors on their way into and out of a sparse product or solve."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import ArrayMismatchError
from tiercel.frontend.expr import described
from tiercel.ir import DataType
from tiercel.lang.container import Container
from tiercel.lang.creation import ndarray
from tiercel.lang.derivatives import refuse_followed
from tiercel.lang.ndarray import Ndarray, ScalarNdarray


def on_host(vector: Any, length: int, dtype: DataType) -> NDArray[Any]:
    """A flat array of the values of a field, an ndarray or an array."""
    refuse_followed(vector)
    values = vector.to_numpy() if isinstance(vector, Container) else np.asarray(vector)
    if values.dtype.kind not in "biuf":
        raise ArrayMismatchError(f"a vector of real numbers is needed here, not {described(vector)}")
    if values.size != length:
        raise ArrayMismatchError(f"the matrix needs a vector of {length} values, not one of shape {values.shape}")
    return values.astype(dtype.numpy, copy=False).reshape(length)


def uploaded(values: NDArray[Any], dtype: DataType) -> Any:
    """An ndarray of the values. It has one spare element if there are none."""
    array = ndarray(dtype, max(len(values), 1))
    if len(values):
        array.from_numpy(values)
    return array


def on_device(vector: Any, length: int, dtype: DataType) -> Any:
    """A flat ndarray, which may be the one given."""
    refuse_followed(vector)
    if isinstance(vector, ScalarNdarray) and (vector.shape, vector.dtype) == ((length,), dtype):
        return vector
    return uploaded(on_host(vector, length, dtype), dtype)


def in_kind(result: Any, given: Any, dtype: DataType) -> Any:
    """An ndarray in answer to an ndarray, and otherwise a NumPy array."""
    if isinstance(result, Ndarray):
        return result if isinstance(given, Ndarray) else result.to_numpy()
    return uploaded(result, dtype) if isinstance(given, Ndarray) else result
