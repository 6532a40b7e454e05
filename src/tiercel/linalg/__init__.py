"""Sparse matrices, and solvers for them and for operators that are kernels."""

from tiercel.linalg.builder import SparseMatrixBuilder
from tiercel.linalg.matrixfree_cg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG
from tiercel.linalg.sparse_cg import SparseCG
from tiercel.linalg.sparse_matrix import SparseMatrix
from tiercel.linalg.sparse_solver import SparseSolver

__all__ = [
    "LinearOperator",
    "MatrixFreeBICGSTAB",
    "MatrixFreeCG",
    "SparseCG",
    "SparseMatrix",
    "SparseMatrixBuilder",
    "SparseSolver",
]
