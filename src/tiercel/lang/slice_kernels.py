"""Slices of cells that do not form one array."""

from tiercel.frontend.annotations import Template
from tiercel.frontend.builtins import static
from tiercel.ir.types import i32
from tiercel.lang.kernel import kernel
from tiercel.lang.loops import grouped
from tiercel.lang.matrix_types import VectorType


@kernel
def move_window(
    x: Template, start: VectorType(None, i32), step: VectorType(None, i32), values: Template, inwards: Template
) -> None:
    for own in grouped(values):
        if static(inwards):
            x[start + step * own] = values[own]
        else:
            values[own] = x[start + step * own]
