"""The types of vectors and matrices."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tiercel.errors import TaichiRuntimeError, TaichiSyntaxError
from tiercel.frontend.annotations import CompoundType, scalar_type
from tiercel.frontend.expr import SCALARS, described
from tiercel.ir import DataType
from tiercel.lang.matrix import Matrix, of, typed


def _scalars(value: Any) -> list[Any]:
    if isinstance(value, tuple | list) and all(isinstance(item, SCALARS) for item in value):
        return list(value)
    if isinstance(value, Matrix):
        return list(value._values())
    if isinstance(value, np.ndarray):
        return list(value.ravel().tolist())
    return [x for item in value for x in _scalars(item)] if isinstance(value, list | tuple) else [value]


class ElementType(CompoundType):
    """A type that fields and ndarrays can hold."""

    def field(self, *args: Any, **kwargs: Any) -> Any:
        """A field of this type. The arguments are those of `ti.field`."""
        from tiercel.lang.creation import field

        return field(self, *args, **kwargs)

    def ndarray(self, shape: Any, needs_grad: bool = False) -> Any:
        from tiercel.lang.creation import ndarray

        return ndarray(self, shape, needs_grad)


class MatrixType(ElementType):
    """Calling it makes a matrix from one scalar, or from scalars, lists and vectors that give all its entries.

    An annotation may leave the sizes or the element type out.
    """

    ndim = 2

    def __init__(self, n: int | None = None, m: int | None = None, dtype: Any = None) -> None:
        self.n: Any = n and operator.index(n)
        self.m: Any = m and operator.index(m)
        self._shape: tuple[Any, ...] = (self.n, self.m)[: self.ndim]
        self._written = dtype
        self.dtype  # noqa: B018  Refuses what is no scalar type.

    @property
    def dtype(self) -> Any:
        """`float` and `int` follow the defaults of the running program."""
        if not isinstance(self._written, list | tuple):
            return None if self._written is None else scalar_type(self._written)
        written = self._entry_types()
        if len(written) != math.prod(self._shape) or len(set(map(scalar_type, written))) != 1:
            raise TaichiRuntimeError("a list of types needs one for each entry, all with the same compute type")
        return scalar_type(written[0])

    def _entry_types(self) -> list[Any]:
        """As they were written. Quantised ones may differ."""
        if isinstance(self._written, list | tuple):
            return _scalars(self._written)
        return [self._written] * math.prod(self._shape)

    def get_shape(self) -> tuple[int, ...]:
        return self._shape

    def element_type(self) -> Any:
        return self.dtype

    shape = get_shape

    def __call__(self, *args: Any) -> Matrix:
        scalars, size = _scalars(args), math.prod(self._shape)
        if len(scalars) == 1:
            scalars *= size
        if len(scalars) != size:
            raise TaichiSyntaxError(f"{self} is made from one value or from {size}, not from {len(scalars)}")
        return typed(self._shape, scalars, self.dtype or float)

    def _convert(self, value: Any) -> Matrix:
        return self(value)

    def _assemble(self, scalars: Iterator[Any]) -> Matrix:
        return of(self._shape, list(itertools.islice(scalars, math.prod(self._shape))), self.dtype)

    def _scalar_types(self) -> list[DataType]:
        return [self.dtype] * math.prod(self._shape)

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == self.ndim and all(own in (None, n) for own, n in zip(self._shape, shape, strict=True))

    def _admit(self, value: Any, name: str) -> Any:
        if not isinstance(value, list | tuple) and not (isinstance(value, Matrix) and self._fits(value._shape)):
            raise TaichiSyntaxError(f"`{name}` is annotated as {self}, but is given {described(value)}")
        return super()._admit(value, name)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, Matrix) and self._fits(value._shape)

    def __repr__(self) -> str:
        return f"{'vector' if self.ndim == 1 else 'matrix'}({', '.join(map(str, (*self._shape, self.dtype)))})"

    to_string = __repr__


class VectorType(MatrixType):
    ndim = 1

    def __init__(self, n: int | None = None, dtype: Any = None) -> None:
        super().__init__(n, 1, dtype)


def element_type(dtype: DataType, shape: tuple[int, ...]) -> Any:
    """The type of the elements that have this shape."""
    if not shape:
        return dtype
    return VectorType(shape[0], dtype) if len(shape) == 1 else MatrixType(shape[0], shape[1], dtype)
