"""Copies between a field and a NumPy array of another layout, by a kernel. That is several times quicker."""

import functools
from typing import Any

from tiercel.config import HOST
from tiercel.frontend.annotations import Template
from tiercel.frontend.builtins import static
from tiercel.lang.array_arguments import NdarrayType
from tiercel.lang.field import PlainField
from tiercel.lang.kernel import kernel
from tiercel.lang.loops import grouped
from tiercel.lang.matrix import Vector
from tiercel.lang.matrix_types import MatrixType, VectorType
from tiercel.layout.cells import DenseCells
from tiercel.runtime.program import program


@functools.cache
def _mover(element_axes: int) -> Any:
    array = NdarrayType([None, VectorType(), MatrixType()][element_axes])

    @kernel
    def copy_field(x: Template, values: array, origin: Template, inwards: Template) -> None:
        for index in grouped(x):
            if static(inwards):
                x[index] = values[index - Vector(origin)]
            else:
                values[index - Vector(origin)] = x[index]

    return copy_field.launcher


def try_copy(x: Any, array: Any, *, inwards: bool) -> bool:
    """Tells whether it has made the copy. The array has the field's shape."""
    cells = x._open()
    if type(cells) is not DenseCells or not isinstance(x, PlainField) or x._component or not x.shape:
        return False
    view, flags = cells.view(), array.flags
    if program().config.arch is not HOST or (view is not None and view.flags.c_contiguous):
        return False
    if array.dtype != x.dtype.numpy or not (flags.c_contiguous and flags.aligned):
        return False
    _mover(len(x._element_shape)).launch((x, array, tuple(cells.origin), inwards))
    return True
