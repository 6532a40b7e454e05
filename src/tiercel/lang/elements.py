"""From a subscript to an element of a field or an array."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tiercel.errors import OutOfBoundsError, TaichiIndexError, TaichiTypeError
from tiercel.frontend.expr import described
from tiercel.frontend.places import Bounds, Cell
from tiercel.ir import builder
from tiercel.ir.types import i32
from tiercel.lang.matrix import Matrix
from tiercel.lang.matrix_views import StoredMatrix
from tiercel.layout.cells import Cells, Index


def indices_of(key: Any, rank: int) -> Sequence[Any]:
    """One scalar for each axis. A vector or a tuple within the subscript gives several."""
    indices: list[Any] = []
    for part in key if isinstance(key, tuple) else () if key is None else (key,):
        if isinstance(part, Matrix):
            indices += part._values()
        elif isinstance(part, tuple | list) or getattr(part, "ndim", False):
            indices += list(part)
        elif isinstance(part, slice):
            raise TaichiTypeError("only Python can slice a field or an ndarray: in a kernel, loop over it")
        else:
            indices.append(part)
    if len(indices) != rank:
        cure = "" if rank else ": write x[None]"
        raise TaichiIndexError(f"this takes {rank} index(es), one for each axis, but is given {len(indices)}{cure}")
    return indices


def element(
    cells: Cells, indices: Sequence[Any], component: Index = (), *, clamps: bool = False
) -> Cell | StoredMatrix:
    """In a kernel."""
    bounds = Bounds(clamps=clamps)
    index = bounds.admit(indices, cells.shape, cells.origin)
    if len(component) < len(cells.element_shape):
        return StoredMatrix(cells, index, bounds)
    return Cell(cells, index + [builder().const(i32, k) for k in component], bounds)


def host_index(cells: Cells, key: Any) -> Index:
    """In Python scope."""
    shape, origin = cells.shape, cells.origin
    if key.__class__ is int and len(shape) == 1 and 0 <= key - origin[0] < shape[0]:
        return (key - origin[0],)
    index = []
    for given, low, extent in zip(indices_of(key, len(shape)), origin, shape, strict=True):
        if not hasattr(given, "__index__"):
            raise TaichiTypeError(f"an index must be an integer, not {described(given)}")
        index.append(operator.index(given) - low)
        if not 0 <= index[-1] < extent:
            offset = f" and offset {origin}" if any(origin) else ""
            raise OutOfBoundsError(f"index {key} is out of bounds for shape {shape}{offset}")
    return tuple(index)
