"""Conjugate gradients on a sparse matrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tiercel.config import GPUS
from tiercel.lang.creation import ndarray
from tiercel.linalg import krylov, vectors
from tiercel.linalg.kernels import kernels
from tiercel.linalg.sparse_matrix import SparseMatrix, require_square
from tiercel.runtime.program import program


class SparseCG:
    """Solves A x = b for a symmetric positive definite A, preconditioned by its diagonal, from the guess `x0`.

    It stops at |b - A x| <= atol |b|. Afterwards, `iterations` and `residual` tell how far it came.
    """

    def __init__(self, A: SparseMatrix, b: Any, x0: Any = None, max_iter: int = 50, atol: float = 1e-6) -> None:
        require_square(A)
        self.matrix, self.b, self.x0, self.max_iter, self.atol = A, b, x0, max_iter, atol
        self.iterations, self.residual = 0, math.inf

    def solve(self) -> tuple[Any, bool]:
        """x, and whether it converged. x is a NumPy array, except that on a GPU an ndarray `b` gives an ndarray."""
        on, n, dtype = kernels(), self.matrix.n, self.matrix.dtype
        b, rows = vectors.on_device(self.b, n, dtype), self.matrix._on_device()
        x, *work = (ndarray(dtype, n) for _ in range(4))
        size = math.sqrt(on.dots(b, x)[1])
        if self.x0 is not None and size:
            on.add(x, 1.0, vectors.on_device(self.x0, n, dtype))
        diagonal = self.matrix._rows.diagonal()
        weights = vectors.uploaded(1 / np.where(diagonal, diagonal, 1), dtype)
        residuals = krylov.conjugate_gradients(lambda p, q: on.multiply(*rows, p, q, True), b, x, work, weights)
        converged, self.iterations, self.residual = krylov.run(residuals, self.atol * size, self.max_iter)
        return vectors.in_kind(x, self.b if program().config.arch in GPUS else None, dtype), converged
