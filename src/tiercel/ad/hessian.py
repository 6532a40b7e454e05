"""Second derivatives, by forward mode over reverse mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tiercel.ad.memory import Cells, cells_of
from tiercel.ad.tape import Tape
from tiercel.ad.taped import Options
from tiercel.ad.watching import assign, values_of
from tiercel.errors import TaichiRuntimeError
from tiercel.lang.derivatives import derivative_of


def hessian_vector_product(function: Callable[[], object], loss: Any, param: Any, vector: Any) -> Any:
    """The Hessian of `loss` by `param`, times `vector`, where `function()` calls the kernels that compute the loss.

    `vector` and the result are NumPy arrays of the parameter's shape, or lists of them if `param` is a list. The
    gradient is left in `param.grad`, as a Tape leaves it.
    """
    several = isinstance(param, list | tuple)
    params, vectors = (param, vector) if several else ([param], [vector])
    gradients = [derivative_of(each, "grad") for each in params]
    if any(gradient is None for gradient in gradients) or len(vectors) != len(params):
        raise TaichiRuntimeError("each parameter must be made with needs_grad=True, and needs a vector of its own")
    tape = Tape(loss)
    tape._options = Options(tangents=True)

    def tangent(cells: Cells) -> Any:
        return tape._shadows.cells(cells).view()

    # Tangents lie in shadows of the memory. An array's own `assign` and `values_of` know its layout.
    for each, direction in zip(params, vectors, strict=True):
        values = values_of(each)
        if np.shape(direction) != values.shape:
            raise TaichiRuntimeError(
                f"a vector must have its parameter's shape {values.shape}, not {np.shape(direction)}"
            )
        assign(each, np.asarray(direction))
        for cells in cells_of(each, None):
            tangent(cells)[...] = cells.view()
        assign(each, values)
    with tape:
        function()
    products = []
    for gradient in gradients:
        values = values_of(gradient)
        for cells in cells_of(gradient, None):
            cells.view()[...] = tangent(cells)
        products.append(values_of(gradient))
        assign(gradient, values)
    return products if several else products[0]
