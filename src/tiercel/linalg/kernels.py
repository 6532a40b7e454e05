"""The passes over memory that the iterative solvers make. Each does all that can be done with the vectors it reads."""

import functools
from typing import Any

from tiercel.config import Extension
from tiercel.frontend.annotations import Template, cast
from tiercel.frontend.builtins import static
from tiercel.ir import DataType
from tiercel.ir.types import f32, f64
from tiercel.lang.kernel import data_oriented, kernel
from tiercel.lang.loops import grouped
from tiercel.lang.matrix import Matrix
from tiercel.runtime.backends import is_extension_supported
from tiercel.runtime.program import program


def kernels() -> Any:
    """Sums are kept in f64 where the device has it: squares of small f32 residuals would vanish."""
    return _kernels(f64 if is_extension_supported(program().config.arch, Extension.data64) else f32)


@functools.cache
def _kernels(wide: DataType) -> Any:
    def inner(a: Any, b: Any) -> Any:
        product = cast(a, wide) * cast(b, wide)
        return product.sum() if isinstance(product, Matrix) else product

    def weighted(weights: Any, r: Any, index: Any) -> Any:
        return r[index] if weights is None else weights[index] * r[index]

    @data_oriented
    class Kernels:
        @kernel
        def multiply(
            self, starts: Template, columns: Template, values: Template, x: Template, y: Template, dot: Template
        ) -> wide:
            """y = A x. With `dot`, gives x . y."""
            total = cast(0, wide)
            for row in y:
                entry = cast(0, y.dtype)
                for k in range(starts[row], starts[row + 1]):
                    entry += values[k] * x[columns[k]]
                y[row] = entry
                if static(dot):
                    total += inner(x[row], entry)
            return total

        @kernel
        def dots(self, x: Template, y: Template) -> tuple[wide, wide]:
            """x . y and x . x."""
            across, along = cast(0, wide), cast(0, wide)
            for i in grouped(x):
                across += inner(x[i], y[i])
                along += inner(x[i], x[i])
            return across, along

        @kernel
        def subtract(self, r: Template, start: Template, a: wide, q: Template, weights: Template) -> tuple[wide, wide]:
            """r = start - a q, where a `start` of None is r itself. Gives r . r and r . weights r."""
            plain, scaled = cast(0, wide), cast(0, wide)
            for i in grouped(r):
                r[i] = (r if static(start is None) else start)[i] - cast(a, r.dtype) * q[i]
                plain += inner(r[i], r[i])
                scaled += inner(r[i], weighted(weights, r, i))
            return plain, scaled

        @kernel
        def advance(self, x: Template, a: wide, p: Template, b: wide, r: Template, weights: Template) -> None:
            """x += a p, and then p = weights r + b p."""
            for i in grouped(p):
                x[i] += cast(a, p.dtype) * p[i]
                p[i] = weighted(weights, r, i) + cast(b, p.dtype) * p[i]

        @kernel
        def add(self, x: Template, a: wide, p: Template) -> None:
            for i in grouped(p):
                x[i] += cast(a, p.dtype) * p[i]

    return Kernels()
