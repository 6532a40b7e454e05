"""`ti.svd`, `ti.polar_decompose`, `ti.eig`, `ti.sym_eig` and `ti.solve`.

Each computes in `dt` if that is given, and otherwise in the matrix's own float type.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.annotations import scalar_type
from tiercel.frontend.arithmetic import promote
from tiercel.frontend.expr import described
from tiercel.ir import Value, builder
from tiercel.ir.types import f32
from tiercel.lang import matrix_routines, ops
from tiercel.lang.matrix import Matrix, of
from tiercel.numerics.matrices import eigen, elimination, singular
from tiercel.numerics.matrices.basics import LARGEST_SIZE, Rows, Vector, entries, in_rows

Shape = tuple[int, ...]


def _size(name: str, A: Any, smallest: int, largest: int) -> int:
    if not (isinstance(A, Matrix) and A.ndim == 2 and smallest <= A.n == A.m <= largest):
        sizes = (
            f"a {largest}x{largest} matrix"
            if smallest == largest
            else f"a square matrix of {smallest} to {largest} rows"
        )
        raise TaichiTypeError(f"ti.{name}() takes {sizes}, not {described(A)}")
    return A.n


def _run(routine: Callable[[Rows], Vector], rows: Sequence[Any], width: int, dt: Any, *shapes: Shape) -> list[Matrix]:
    """The routine's results, cut into matrices of these shapes."""
    type = matrix_routines.common_type(rows, real=True) if dt is None else scalar_type(dt)
    if not type.is_float:
        raise TaichiTypeError(f"`dt` is the float type to compute in, such as ti.f32, and cannot be {type}")
    results = iter(matrix_routines.run(lambda flat: routine(in_rows(flat, width)), rows, promote(type, f32)))
    return [of(shape, [next(results) for _ in range(math.prod(shape))]) for shape in shapes]


def _as_one_step(name: str, routine: Callable[[Rows], Vector], count: Callable[[int], int]) -> Callable[[Rows], Vector]:
    """Autodiff has a rule for the whole of such a routine, and finds it by the name of the function that is called."""

    def step(rows: Rows) -> Vector:
        b, size, type = builder(), len(rows), rows[0][0].type
        if not b.kernel.differentiated:
            return routine(rows)

        def body(*flat: Value) -> Vector:
            return routine(in_rows(flat, size))

        return b.call(b.function((name, size, type), [type] * size**2, [type] * count(size), body), entries(rows))

    return step


def _flat(*parts: Any) -> list[Value]:
    return [x for part in parts for x in ([part] if isinstance(part, Value) else _flat(*part))]


_svd = _as_one_step("svd", lambda rows: _flat(singular.svd(rows)), lambda n: 2 * n * n + n)
_sym_eig = _as_one_step("sym_eig", lambda rows: _flat(eigen.symmetric(rows)), lambda n: n * n + n)


def _polar(rows: Rows) -> Vector:
    if len(rows) == 2:
        return _flat(singular.polar_2(rows))
    factors = in_rows(_svd(rows), 3)
    return _flat(singular.polar_from_svd(factors[:3], factors[3], factors[4:]))


def svd(A: Any, dt: Any = None) -> tuple[Matrix, Matrix, Matrix]:
    """`(U, S, V)` with `A = U @ S @ V.transpose()`, where the diagonal of `S` falls in size.

    For a 3x3 matrix `U` and `V` are rotations, and `S[2, 2]` has the sign of the determinant. For a 2x2 matrix
    `S` is never negative, and `U` is a reflection if the determinant is negative.
    """
    n = _size("svd", A, 2, 3)
    left, values, right = _run(_svd, A._values(), n, dt, (n, n), (n,), (n, n))
    diagonal = [x if i == j else ops.zero(x) for i, x in enumerate(values._values()) for j in range(n)]
    return left, of((n, n), diagonal), right


def polar_decompose(A: Any, dt: Any = None) -> tuple[Matrix, ...]:
    """`(R, S)` with `A = R @ S` and a symmetric `S`. `R` is `U @ V.transpose()` of `ti.svd`."""
    n = _size("polar_decompose", A, 2, 3)
    return tuple(_run(_polar, A._values(), n, dt, (n, n), (n, n)))


def eig(A: Any, dt: Any = None) -> tuple[Matrix, ...]:
    """The values of a 2x2 matrix as rows (real, imaginary), and its unit vectors as the columns of a 4x2 matrix.

    A column holds the real and imaginary parts of x, and then those of y.
    """
    n = _size("eig", A, 2, 2)
    return tuple(_run(lambda rows: _flat(eigen.general_2(rows)), A._values(), n, dt, (2, 2), (4, 2)))


def sym_eig(A: Any, dt: Any = None) -> tuple[Matrix, ...]:
    """The values of a symmetric matrix, and orthonormal vectors as columns. The values fall if it is 2x2, else rise."""
    n = _size("sym_eig", A, 1, LARGEST_SIZE)
    return tuple(_run(_sym_eig, A._values(), n, dt, (n,), (n, n)))


def solve(A: Any, b: Any, dt: Any = None) -> Matrix:
    """`x` in `A @ x = b`, for a vector or a matrix `b`. If `A` is singular, `x` holds infinities or NaN."""
    n = _size("solve", A, 1, LARGEST_SIZE)
    if not isinstance(b, Matrix) or b.n != n:
        raise TaichiTypeError(
            f"ti.solve() takes a vector or a matrix of {n} rows beside {described(A)}, not {described(b)}"
        )

    def routine(rows: Rows) -> Vector:
        return entries(elimination.solve([row[:n] for row in rows], [row[n:] for row in rows]))

    sides = zip(in_rows(A._values(), n), in_rows(b._values(), b.m), strict=True)
    return _run(routine, [x for left, right in sides for x in (*left, *right)], n + b.m, dt, b.get_shape())[0]
