"""Solvers for a matrix that exists only as a kernel."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from tiercel.errors import ArrayMismatchError, TaichiRuntimeTypeError
from tiercel.frontend.expr import described
from tiercel.lang.container import Container
from tiercel.lang.derivatives import refuse_followed
from tiercel.lang.scratch import origin_of, type_of_elements, zeros_like
from tiercel.linalg import krylov
from tiercel.linalg.kernels import kernels

# Kernels are compiled for each field, so a solve in every time step must meet the same work fields again.
_work: weakref.WeakKeyDictionary[Container, list[Any]] = weakref.WeakKeyDictionary()


class LinearOperator:
    """Wraps a kernel, or any function, `matvec_kernel(x, Ax)` that sets `Ax` from `x`."""

    def __init__(self, matvec_kernel: Callable[[Any, Any], object]) -> None:
        self._matvec = matvec_kernel

    def matvec(self, x: Any, Ax: Any) -> None:
        if x.shape != Ax.shape:
            raise ArrayMismatchError(f"`x` and `Ax` must have one shape, not {x.shape} and {Ax.shape}")
        self._matvec(x, Ax)


def _form(vector: Any) -> str:
    if not isinstance(vector, Container) or not vector.dtype.is_float:
        raise TaichiRuntimeTypeError(f"`b` and `x` must be fields or ndarrays of floats, not {described(vector)}")
    return f"{type_of_elements(vector)} with shape {vector.shape} and offset {origin_of(vector)}"


def _work_vectors(b: Any, x: Any, count: int) -> list[Any]:
    if _form(b) != _form(x):
        raise ArrayMismatchError(f"`b` holds {_form(b)}, but `x` holds {_form(x)}: make them alike")
    refuse_followed(b, x)
    work = _work.setdefault(x, [])
    for vector in work[:count]:
        vector.fill(0)
    work += [zeros_like(x) for _ in range(count - len(work))]
    return work[:count]


def MatrixFreeCG(A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True) -> bool:
    """Improves `x` towards A x = b, for a symmetric positive definite A. Tells whether |b - A x| came down to `tol`."""

    def multiply(p: Any, q: Any) -> Any:
        A.matvec(p, q)
        return kernels().dots(q, p)[0]

    residuals = krylov.conjugate_gradients(multiply, b, x, _work_vectors(b, x, 3))
    return krylov.run(residuals, tol, maxiter, "" if quiet else "CG").converged


def MatrixFreeBICGSTAB(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """Like `MatrixFreeCG`, for an A that need not be symmetric."""
    residuals = krylov.stabilised_biconjugate_gradients(A.matvec, b, x, _work_vectors(b, x, 5))
    return krylov.run(residuals, tol, maxiter, "" if quiet else "BiCGSTAB").converged
