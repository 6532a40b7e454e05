"""Assembly: within a kernel, `A[i, j] += v` appends the triplet (i, j, v) to a list."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import OutOfBoundsError, TaichiRuntimeError, TaichiRuntimeTypeError, TaichiSyntaxError
from tiercel.frontend.annotations import Annotation
from tiercel.frontend.diagnostics import site_here
from tiercel.frontend.expr import Expr, described
from tiercel.frontend.places import Bounds, Place
from tiercel.ir import DataType, Op, Value, builder, ops
from tiercel.ir.types import f32, i32
from tiercel.lang.array_arguments import ArrayArgument, ArrayParameter, NdarrayType
from tiercel.lang.creation import ndarray
from tiercel.lang.elements import indices_of
from tiercel.linalg.sparse_matrix import MOST_ENTRIES, SparseMatrix, checked_shape, real_type
from tiercel.runtime.parameters import Call, Parameter, Translation


class SparseMatrixBuilder:
    """Room for `max_num_triplets` updates of a matrix. Kernels take it as a `ti.types.sparse_matrix_builder()`."""

    def __init__(
        self,
        num_rows: int,
        num_cols: int | None = None,
        max_num_triplets: int = 0,
        dtype: Any = f32,
        storage_format: str = "col_major",
    ) -> None:
        self.num_rows, self.num_cols = checked_shape(num_rows, num_cols, storage_format)
        self.max_num_triplets, self.dtype = int(max_num_triplets), real_type(dtype)
        if not 0 <= self.max_num_triplets <= MOST_ENTRIES:
            raise TaichiRuntimeError(f"`max_num_triplets` must be from 0 to {MOST_ENTRIES:,}, not {max_num_triplets:,}")
        self._count = ndarray(i32, 1)
        self._lists = [ndarray(type, max(self.max_num_triplets, 1)) for type in (i32, i32, self.dtype)]

    def _triplets(self) -> list[NDArray[Any]]:
        count = self._count[0]
        if count > self.max_num_triplets:
            self._count[0] = 0
            raise TaichiRuntimeError(_full(self.max_num_triplets))
        return [np.asarray(column._touch(None, written=False).view()[:count]) for column in self._lists]

    def print_triplets(self) -> None:
        rows, columns, values = self._triplets()
        print(f"n={self.num_rows}, m={self.num_cols}, num_triplets={len(rows)} (max={self.max_num_triplets})")
        for row, column, value in zip(rows, columns, values, strict=True):
            print(f"[{row}, {column}] = {np.format_float_positional(value, trim='-')}")

    def build(self, dtype: Any = None, _format: str = "CSR") -> SparseMatrix:
        """The sum of the triplets, in the builder's own type. The builder is then empty again."""
        matrix = SparseMatrix(self.num_rows, self.num_cols, dtype=self.dtype)
        matrix._set_triplets(*self._triplets())
        self._count[0] = 0
        return matrix

    def _described(self) -> str:
        return "a SparseMatrixBuilder"

    def __getitem__(self, key: Any) -> Any:
        raise TaichiSyntaxError(
            "a builder is filled by a kernel that has it as an argument annotated ti.types.sparse_matrix_builder(), "
            "and read through the matrix that build() gives"
        )


def _full(capacity: int) -> str:
    return (
        f"the SparseMatrixBuilder is full: each update takes one of its {capacity:,} triplets. Raise max_num_triplets"
    )


class BuilderType(Annotation):
    """Marks an argument that is a `SparseMatrixBuilder`."""


class _BuilderArgument:
    """A builder as the kernel sees it."""

    def __init__(self, sizes: Sequence[Value], arrays: Sequence[ArrayArgument]) -> None:
        *self.extents, self.capacity = sizes
        self.count, *self.lists = (array._use() for array in arrays)
        self.num_rows, self.num_cols = map(Expr, self.extents)

    def __getitem__(self, key: Any) -> _Entry:
        bounds = Bounds()
        return _Entry(self, bounds.admit(indices_of(key, 2), self.extents), bounds)


class _Entry(Place):
    __slots__ = ("bounds", "index", "owner")

    def __init__(self, owner: _BuilderArgument, index: Sequence[Value], bounds: Bounds) -> None:
        self.owner, self.index, self.bounds = owner, index, bounds

    @property
    def dtype(self) -> DataType:
        return self.owner.lists[-1].dtype

    @property
    def value(self) -> Value:  # type: ignore[override]
        raise _only_sums()

    def store(self, value: Value) -> None:
        raise _only_sums()

    def update(self, combine: Op, operand: Value) -> Value:
        if combine is not ops.ADD:
            raise _only_sums()
        self.bounds.guard(None, self._append, operand)
        return builder().const(self.dtype, 0)

    def _append(self, operand: Value) -> None:
        b, owner = builder(), self.owner
        slot = ops.UNIQUE(owner.count.atomic(ops.ADD, [b.const(i32, 0)], b.const(i32, 1)))
        b.check(ops.WITHIN(slot, owner.capacity), site_here(OutOfBoundsError, _full), owner.capacity)
        for cells, value in zip(owner.lists, (*(x.cast(i32) for x in self.index), operand), strict=True):
            cells.store([slot], value)


def _only_sums() -> Exception:
    return TaichiSyntaxError("an entry of a SparseMatrixBuilder takes only += and -=: read it after build()")


class BuilderParameter(Parameter):
    def __init__(self, name: str, annotation: Any) -> None:
        super().__init__(name, annotation)
        self._array = ArrayParameter(name, NdarrayType())

    @staticmethod
    def accepts(annotation: Any) -> bool:
        return isinstance(annotation, BuilderType)

    def take(self, value: Any, call: Call) -> Hashable:
        if not isinstance(value, SparseMatrixBuilder):
            raise TaichiRuntimeTypeError(f"`{self.name}` takes a SparseMatrixBuilder, not {described(value)}")
        call.numbers += value.num_rows, value.num_cols, value.max_num_triplets
        return tuple([self._array.take(array, call) for array in (value._count, *value._lists)])

    def declare(self, value: Any, translation: Translation) -> _BuilderArgument:
        sizes = [builder().arg(i32, (0, MOST_ENTRIES)) for _ in range(3)]
        return _BuilderArgument(sizes, [self._array.declare(x, translation) for x in (value._count, *value._lists)])
