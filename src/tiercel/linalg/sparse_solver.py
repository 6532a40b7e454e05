"""Direct solves, by SuperLU on the host."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from tiercel.errors import TaichiRuntimeError
from tiercel.extras import require
from tiercel.ir.types import f32
from tiercel.linalg import vectors
from tiercel.linalg.sparse_matrix import SparseMatrix, real_type, require_square

# Narrow panels suit the small supernodes of meshes and grids.
_SYMMETRIC = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0,
    "relax": 2,
    "panel_size": 4,
    "options": {"SymmetricMode": True, "Equil": False},
}


class SparseSolver:
    """Factorises a matrix once, and then solves for any number of right-hand sides.

    "LLT" is for a positive definite matrix and "LDLT" for any symmetric one: both read only the lower triangle. "LU"
    takes any. Each uses the ordering that suits it, whichever is named. A failure warns, and makes `info()` false.
    """

    def __init__(self, dtype: Any = f32, solver_type: str = "LLT", ordering: str = "AMD") -> None:
        if solver_type not in ("LLT", "LDLT", "LU") or ordering not in ("AMD", "COLAMD"):
            raise TaichiRuntimeError(
                f"`solver_type` is 'LLT', 'LDLT' or 'LU' and `ordering` is 'AMD' or 'COLAMD', "
                f"not {solver_type!r} and {ordering!r}"
            )
        self.dtype, self.solver_type = real_type(dtype), solver_type
        self._columns: Any = None
        self._factors: Any = None
        self._is_factorised = self._is_solved = False

    def analyze_pattern(self, sparse_matrix: SparseMatrix) -> None:
        """Checks the matrix. SuperLU orders it as part of each factorisation."""
        require_square(sparse_matrix)

    def factorize(self, sparse_matrix: SparseMatrix) -> None:
        require_square(sparse_matrix)
        self.dtype = max(self.dtype, sparse_matrix.dtype, key=lambda type: type.bits)
        rows, sparse = sparse_matrix._rows.astype(self.dtype.numpy, copy=False), require("scipy.sparse", "linalg")
        if self.solver_type != "LU":
            rows = sparse.tril(rows, format="csr") + sparse.tril(rows, -1, format="csr").T
        self._columns, self._factors = rows.tocsc(), None
        fault = self._fault_in_factorising()
        self._is_factorised = self._is_solved = not fault
        if fault:
            warnings.warn(fault, RuntimeWarning, stacklevel=2)

    compute = factorize

    def _fault_in_factorising(self) -> str:
        if not np.isfinite(self._columns.data).all():
            return "the matrix holds NaN or infinity, so every solution is NaN"
        options = {} if self.solver_type == "LU" else _SYMMETRIC
        try:
            self._factors = factors = require("scipy.sparse.linalg", "linalg").splu(self._columns, **options)
        except RuntimeError:
            return "the matrix is singular, so every solution is NaN: look for an empty row or a missing constraint"
        if self.solver_type == "LLT" and ((factors.perm_r != factors.perm_c).any() or factors.U.diagonal().min() <= 0):
            return "the matrix is not positive definite: if it is not meant to be, use solver_type='LDLT' or 'LU'"
        return ""

    def solve(self, b: Any) -> Any:
        """An ndarray `b` gives an ndarray, and a field or an array gives a NumPy array."""
        if self._columns is None:
            raise TaichiRuntimeError("there is nothing to solve with yet: call compute() or factorize() first")
        given = vectors.on_host(b, self._columns.shape[0], self.dtype)
        x = self._factors.solve(given) if self._factors else np.full_like(given, np.nan)
        if self._is_factorised:
            self._is_solved = self._fits(x, given)
            if not self._is_solved:
                fault = (
                    f"the solution cannot be trusted: the matrix is singular, or too ill-conditioned for {self.dtype}"
                )
                warnings.warn(fault, RuntimeWarning, stacklevel=2)
        return vectors.in_kind(x, b, self.dtype)

    def _fits(self, x: Any, b: Any) -> bool:
        """Rounding hides most singular matrices from the factorisation. It shows here, in a huge x or residual."""
        rounding = np.finfo(x.dtype).eps
        doubt = abs(self._columns @ x - b) + rounding * (abs(self._columns) @ abs(x))
        return bool(doubt.max() <= rounding**0.125 * abs(b).max())

    def info(self) -> bool:
        """Whether the factorisation succeeded, and the latest solve with it."""
        return self._is_solved
