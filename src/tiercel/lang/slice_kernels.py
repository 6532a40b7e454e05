"""Slices and pickles of cells that do not form one array."""

from tiercel.frontend.annotations import Template
from tiercel.frontend.builtins import static
from tiercel.ir.types import i32
from tiercel.lang.kernel import kernel
from tiercel.lang.loops import grouped, loop_config
from tiercel.lang.matrix_types import VectorType
from tiercel.lang.sparsity import activate


@kernel
def move_window(
    x: Template, start: VectorType(None, i32), step: VectorType(None, i32), values: Template, inwards: Template
) -> None:
    for own in grouped(values):
        if static(inwards):
            x[start + step * own] = values[own]
        else:
            values[own] = x[start + step * own]


@kernel
def move_blocks(x: Template, corners: Template, offsets: Template, values: Template, inwards: Template) -> None:
    for block, cell in values:
        if static(inwards):
            x[corners[block] + offsets[cell]] = values[block, cell]
        else:
            values[block, cell] = x[corners[block] + offsets[cell]]


@kernel
def activate_in_order(node: Template, cells: Template) -> None:
    loop_config(serialize=True)  # Loops visit blocks in the order of their making, and sums of floats follow suit.
    for k in range(cells.shape[0]):
        activate(node, cells[k])
