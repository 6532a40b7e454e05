"""Sparse matrices. SciPy holds the entries and does the algebra; a product with a vector is a kernel."""

from __future__ import annotations

import numbers
import operator
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import ArrayMismatchError, OutOfBoundsError, TaichiRuntimeError, TaichiRuntimeTypeError
from tiercel.extras import require
from tiercel.frontend.annotations import from_numpy, scalar_type
from tiercel.ir import DataType
from tiercel.ir.types import f32, f64, i32
from tiercel.lang.creation import ndarray
from tiercel.linalg import vectors
from tiercel.linalg.kernels import kernels
from tiercel.linalg.market import read_market
from tiercel.runtime.program import program

MOST_ENTRIES = 2**30
_MOST_PRINTED = 10_000


def real_type(dtype: Any) -> DataType:
    type = scalar_type(dtype)
    if type not in (f32, f64):
        raise TaichiRuntimeTypeError(f"a sparse matrix holds ti.f32 or ti.f64, not ti.{type}")
    return type


def checked_shape(n: int, m: int | None, storage_format: str = "row_major") -> tuple[int, int]:
    shape = operator.index(n), operator.index(n if m is None else m)
    if not all(0 < extent <= MOST_ENTRIES for extent in shape):
        raise TaichiRuntimeError(f"a sparse matrix has 1 to {MOST_ENTRIES:,} rows and columns, not {shape}")
    if storage_format not in ("row_major", "col_major"):
        raise TaichiRuntimeError(f"`storage_format` must be 'row_major' or 'col_major', not {storage_format!r}")
    return shape


def _csr(*args: Any, **options: Any) -> Any:
    return require("scipy.sparse", "linalg").csr_array(*args, **options)


class SparseMatrix:
    """An `n` by `m` matrix, all zero at first. It is stored by rows whatever the `storage_format`."""

    __array_ufunc__ = None  # Makes NumPy's scalars defer to the operators below.

    def __init__(self, n: int, m: int | None = None, *, dtype: Any = f32, storage_format: str = "col_major") -> None:
        self._hold(_csr(checked_shape(n, m, storage_format), dtype=real_type(dtype).numpy))

    def _hold(self, rows: Any) -> SparseMatrix:
        if rows.nnz > MOST_ENTRIES:
            raise TaichiRuntimeError(f"a sparse matrix has at most {MOST_ENTRIES:,} entries, not {rows.nnz:,}")
        self._rows = rows
        self.n, self.m = self.shape = checked_shape(*rows.shape)
        self.dtype = real_type(from_numpy(rows.dtype))
        self._uploaded: tuple[object, list[Any]] = None, []
        return self

    @classmethod
    def _of(cls, rows: Any) -> SparseMatrix:
        return cls.__new__(cls)._hold(rows.tocsr())

    def _set_triplets(self, rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any]) -> None:
        self._hold(_csr((values, (rows, columns)), shape=self.shape, dtype=self.dtype.numpy))

    def _on_device(self) -> list[Any]:
        """Where each row starts, each entry's column, and each entry's value."""
        if self._uploaded[0] is not program():
            parts = (self._rows.indptr, i32), (self._rows.indices, i32), (self._rows.data, self.dtype)
            self._uploaded = program(), [vectors.uploaded(*part) for part in parts]
        return self._uploaded[1]

    @classmethod
    def from_scipy(cls, matrix: Any, dtype: Any = None) -> SparseMatrix:
        """A copy of a SciPy matrix or a dense array. It holds f32 if that does, and otherwise f64."""
        rows = _csr(matrix, copy=True)
        if rows.dtype.kind == "c" or rows.ndim != 2:
            raise TaichiRuntimeTypeError(f"a sparse matrix is real and has two axes, not {rows.dtype} and {rows.shape}")
        rows.check_format()
        return cls._of(rows.astype(real_type(dtype or (f32 if rows.dtype == np.float32 else f64)).numpy, copy=False))

    def to_scipy(self) -> Any:
        """A copy, as a `scipy.sparse.csr_array`."""
        return self._rows.copy()

    def to_numpy(self) -> NDArray[Any]:
        return np.asarray(self._rows.toarray())

    @property
    def nnz(self) -> int:
        return int(self._rows.nnz)

    def build_from_ndarray(self, ndarray: Any) -> None:
        """Replaces the entries by the sum of these (row, column, value) triplets."""
        triplets = ndarray.to_numpy() if hasattr(ndarray, "to_numpy") else np.asarray(ndarray)
        if triplets.size % 3:
            raise ArrayMismatchError(f"an array of shape {triplets.shape} is not a list of triplets")
        triplets = triplets.reshape(-1, 3)
        places = triplets[:, :2]
        if (bad := ~((places >= 0) & (places < self.shape) & (places % 1 == 0)).all(1)).any():
            raise OutOfBoundsError(f"the triplet {triplets[bad][0]} names no entry of a matrix of shape {self.shape}")
        self._set_triplets(places[:, 0].astype(np.int32), places[:, 1].astype(np.int32), triplets[:, 2])

    def mmwrite(self, filename: str | os.PathLike[str]) -> None:
        """Saves it in the Matrix Market format, under exactly this name."""
        with open(filename, "wb") as file:
            require("scipy.io", "linalg").mmwrite(file, self._rows, symmetry="general")

    @classmethod
    def mmread(cls, filename: str | os.PathLike[str], dtype: Any = f64) -> SparseMatrix:
        """Loads a Matrix Market file, which may be compressed as .gz or .bz2."""
        return cls.from_scipy(read_market(Path(filename)), dtype)

    def _entry(self, indices: Any) -> tuple[int, ...]:
        entry = tuple(map(operator.index, indices if isinstance(indices, tuple) else [indices]))
        if len(entry) != 2 or not (0 <= entry[0] < self.n and 0 <= entry[1] < self.m):
            raise OutOfBoundsError(f"index {indices} is out of bounds for a matrix of shape {self.shape}")
        return entry

    def __getitem__(self, indices: Any) -> float:
        return float(self._rows[self._entry(indices)])

    def __setitem__(self, indices: Any, value: float) -> None:
        with warnings.catch_warnings(action="ignore"):  # SciPy's advice on formats is of no use here.
            self._rows[self._entry(indices)] = value
        self._hold(self._rows)

    def _entrywise(self, combine: Callable[[Any, Any], Any], other: Any) -> Any:
        if not isinstance(other, SparseMatrix):
            return NotImplemented
        if other.shape != self.shape:
            raise ArrayMismatchError(f"the matrices must have one shape, not {self.shape} and {other.shape}")
        return self._of(combine(self._rows, other._rows))

    def __add__(self, other: SparseMatrix) -> Any:
        return self._entrywise(operator.add, other)

    def __sub__(self, other: SparseMatrix) -> Any:
        return self._entrywise(operator.sub, other)

    def __iadd__(self, other: SparseMatrix) -> SparseMatrix:
        return self._hold((self + other)._rows)

    def __isub__(self, other: SparseMatrix) -> SparseMatrix:
        return self._hold((self - other)._rows)

    def __mul__(self, other: Any) -> Any:
        """By a number, or entry by entry."""
        if isinstance(other, numbers.Real):
            return self._of(self._rows * self.dtype.numpy.type(other))
        return self._entrywise(operator.mul, other)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Any:
        return self * (1 / divisor)

    def __neg__(self) -> Any:
        return self * -1

    def transpose(self) -> SparseMatrix:
        return self._of(self._rows.T)

    def __matmul__(self, other: Any) -> Any:
        """With a sparse matrix, or with a vector: an ndarray gives an ndarray, and anything else a NumPy array."""
        if isinstance(other, SparseMatrix):
            if self.m != other.n:
                raise ArrayMismatchError(f"matrices of shapes {self.shape} and {other.shape} cannot be multiplied")
            return self._of(self._rows @ other._rows)
        product = ndarray(self.dtype, self.n)
        kernels().multiply(*self._on_device(), vectors.on_device(other, self.m, self.dtype), product, False)
        return vectors.in_kind(product, other, self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix.from_scipy, (self._rows,)

    def __repr__(self) -> str:
        return f"<ti.linalg.SparseMatrix of {self.dtype}, shape {self.shape}, {self.nnz} entries>"

    def __str__(self) -> str:
        if self.n * self.m > _MOST_PRINTED:
            return repr(self)
        rows = [[f"{value:g}" for value in row] for row in self.to_numpy()]
        width = max(len(text) for row in rows for text in row)
        return "\n".join(f"[{', '.join(text.rjust(width) for text in row)}]" for row in rows)


def require_square(matrix: Any) -> None:
    if not isinstance(matrix, SparseMatrix):
        raise TaichiRuntimeTypeError(
            f"a SparseMatrix is needed here, not a {type(matrix).__name__}: use build() or SparseMatrix.from_scipy()"
        )
    if matrix.n != matrix.m:
        raise ArrayMismatchError(f"only a square system can be solved, not one of shape {matrix.shape}")
