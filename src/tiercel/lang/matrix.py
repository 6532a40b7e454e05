"""Small vectors and matrices. One class serves Python scope, where entries are numbers, and kernels."""

from __future__ import annotations

import enum
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import TaichiCompilationError, TaichiIndexError, TaichiTypeError
from tiercel.frontend.annotations import cast_number, cast_numbers, cast_scalar, scalar_type
from tiercel.frontend.arithmetic import promote
from tiercel.frontend.expr import NUMBERS, SCALARS, Expr, converted, described, value_of
from tiercel.frontend.places import Bounds, Chosen, Place
from tiercel.frontend.staging import now
from tiercel.frontend.values import Tensor, assign, declare, load
from tiercel.ir import DataType, ops
from tiercel.ir.types import i32
from tiercel.lang.matrix_algebra import Algebra, Shape, quotient
from tiercel.lang.ops import zero
from tiercel.lang.swizzles import add_swizzles

MOST_IN_REGISTERS = 16
_MOST_ENTRIES = 2**20
_PLAIN = {float, int, bool}
_MOST_UNROLLED_PRODUCTS = 1024


class Layout(enum.Enum):
    """Whether the components of an element lie side by side (AOS), or each in an array of its own (SOA)."""

    AOS = 0
    SOA = 1


def of(shape: Shape, entries: list[Any], dtype: DataType | None = None) -> Matrix:
    """A matrix with these very entries, row by row."""
    matrix = object.__new__(Vector if len(shape) == 1 else Matrix)
    matrix._shape, matrix._entries, matrix._dtype = shape, entries, dtype
    return matrix


def typed(shape: Shape, entries: Sequence[Any], dtype: Any) -> Matrix:
    type = scalar_type(dtype)
    return of(shape, _converted(entries, type), type)


def _converted(entries: Sequence[Any], type: DataType) -> list[Any]:
    return [Expr(converted(x, type)) for x in entries] if now.staging else cast_numbers(entries, type)


def _unified(entries: list[Any]) -> list[Any]:
    """The entries, promoted to one type."""
    kinds = set(map(type, entries))
    if kinds <= _PLAIN:
        return entries if len(kinds) < 2 else list(map(float if float in kinds else int, entries))
    if not any(issubclass(kind, Expr) for kind in kinds):
        if odd := [x for x in entries if not isinstance(x, NUMBERS) and getattr(x, "shape", None) != ()]:
            raise TaichiTypeError(f"the entries of a matrix must be numbers, not {described(odd[0])}")
        return _unified([x.item() if hasattr(x, "item") else x + 0 for x in entries])
    beside = next(x.dtype for x in entries if isinstance(x, Expr))
    values = [value_of(x, beside) for x in entries]
    common = promote(*{value.type for value in values})
    return [Expr(value.cast(common)) for value in values]


def _flattened(rows: Any) -> tuple[Shape, list[Any]]:
    if rows.__class__ is list and rows and rows[0].__class__ in _PLAIN:
        return (len(rows),), rows.copy()
    if isinstance(rows, Matrix):
        return rows._shape, list(rows._values())
    if isinstance(rows, np.ndarray):
        rows = rows.tolist()
    if not isinstance(rows, list | tuple | range):
        raise TaichiTypeError(f"a vector or a matrix is made from a list, not from {described(rows)}")
    rows = list(rows)
    if not rows or isinstance(rows[0], SCALARS) or not hasattr(rows[0], "__len__"):
        return (len(rows),), rows
    if any(not hasattr(row, "__len__") or len(row) != len(rows[0]) for row in rows):
        raise TaichiTypeError("the rows of a matrix must all have one length")
    return (len(rows), len(rows[0])), [x for row in rows for x in row]


def _broadcast(matrix: Matrix, other: Any) -> tuple[Matrix, Any]:
    """In Python scope, a vector that meets a matrix stands for each of its rows, as in NumPy."""
    if now.staging or isinstance(other, SCALARS):
        return matrix, other
    pair = [matrix, matrix._operand(other)]
    vector, rows = sorted(pair, key=lambda x: len(x._shape))
    if vector._shape == rows._shape[1:]:
        pair[pair[1] is vector] = of(rows._shape, vector._entries * rows._shape[0])
    return pair[0], pair[1]


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Callable[[Matrix, Any], Any], ...]:
    def forward(self: Matrix, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        x, y = _broadcast(self, other)
        return of(x._shape, list(map(function, x._values(), x._matching(y))))

    def backward(self: Matrix, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        x, y = _broadcast(self, other)
        return of(x._shape, list(map(function, x._matching(y), x._values())))

    return forward, backward


def _power(x: Any, y: Any) -> Any:
    if isinstance(x, float) or (isinstance(x, int) and isinstance(y, float)):
        return x**y if isinstance(y, Expr) else ops.POW.evaluate(None, float(x), y)  # type: ignore[misc]
    return x**y


class Matrix(Algebra):
    """`Matrix([[1, 2], [3, 4]])`. Operators work entry by entry, except `@`."""

    __slots__ = ("_dtype", "_entries", "_shape")
    __array_priority__ = 1000  # Makes NumPy's operators defer to ours.
    _entries: list[Any]
    _dtype: DataType | None
    """In Python scope, the type that assigned entries are converted to, if one was asked for."""

    def __init__(self, arr: Any, dt: Any = None) -> None:
        self._shape, entries = _flattened(arr)
        self._dtype = None if dt is None else scalar_type(dt)
        self._entries = _converted(entries, self._dtype) if self._dtype else _unified(entries)

    _of = staticmethod(of)

    def _values(self) -> Sequence[Any]:
        if now.staging is None:
            return self._entries
        return [Expr(x.value) if isinstance(x, Place) else x for x in self._entries]

    def _parts(self) -> Sequence[Any]:
        return self._entries

    def _like(self, parts: list[Any]) -> Matrix:
        return of(self._shape, parts)

    def _form(self) -> Shape:
        return self._shape

    def _operand(self, other: Any) -> Matrix:
        return other if isinstance(other, Matrix) else Matrix(other)

    def _matching(self, value: Any) -> Sequence[Any]:
        if value.__class__ in _PLAIN:
            return [value] * math.prod(self._shape)
        if isinstance(value, Matrix) and value._shape == self._shape:
            return value._values()
        if isinstance(value, SCALARS):
            scalar = value.item() if isinstance(value, np.generic) else load(value)
            return [scalar] * math.prod(self._shape)
        other = self._operand(value)
        if other._shape != self._shape:
            raise TaichiTypeError(f"{described(other)} does not fit {described(self)}")
        return other._values()

    def _declared(self) -> Matrix:
        if math.prod(self._shape) > MOST_IN_REGISTERS:
            return self._in_memory()
        return of(self._shape, [declare(x) for x in _unified(list(self._entries))])

    def _in_memory(self) -> Matrix:
        from tiercel.lang.matrix_views import local_copy

        return local_copy(self._shape, _unified(list(self._entries)))

    def _described(self) -> str:
        return f"a {self.n}x{self.m} matrix" if self.ndim == 2 else f"a vector of length {self.n}"

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(quotient)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod)
    __pow__, __rpow__ = _operators(_power)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lshift__, __rlshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__ = _operators(operator.rshift)
    __lt__, __gt__ = _operators(operator.lt)
    __le__, __ge__ = _operators(operator.le)
    __eq__ = _operators(operator.eq)[0]
    __ne__ = _operators(operator.ne)[0]
    __hash__ = object.__hash__

    def __pos__(self) -> Matrix:
        return of(self._shape, list(self._values()))

    def __neg__(self) -> Matrix:
        return of(self._shape, [-x for x in self._values()])

    def __abs__(self) -> Matrix:
        return of(self._shape, [abs(x) for x in self._values()])

    def __invert__(self) -> Matrix:
        return of(self._shape, [not x if isinstance(x, bool) else ~x for x in self._values()])

    def __matmul__(self, other: Any) -> Any:
        other = self._operand(other)
        is_large = self.n * self.m * other.m > _MOST_UNROLLED_PRODUCTS
        if is_large and now.staging and self.ndim == other.ndim == 2 and self.m == other.n:
            from tiercel.lang.matrix_views import looped_product

            return looped_product(self, other)
        return self._product(other)

    def __rmatmul__(self, other: Any) -> Any:
        return Matrix(other) @ self

    @property
    def n(self) -> int:
        return self._shape[0]

    @property
    def m(self) -> int:
        return self._shape[1] if len(self._shape) > 1 else 1

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def get_shape(self) -> Shape:
        return self._shape

    def element_type(self) -> DataType:
        first = self._entries[0]
        return first.dtype if isinstance(first, Expr) else self._dtype or scalar_type(type(first))

    def __len__(self) -> int:
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        """The entries of a vector, or the rows of a matrix as lists."""
        return iter(self.to_list())

    def to_list(self) -> list[Any]:
        entries = self._entries
        return list(entries) if self.ndim == 1 else [entries[k : k + self.m] for k in range(0, len(entries), self.m)]

    def to_numpy(self) -> NDArray[Any]:
        return np.array(self._entries, self._dtype.numpy if self._dtype else None).reshape(self._shape)

    entries = property(to_numpy)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        return f"<{self._described()}>" if now.staging else str(self.to_numpy())

    def __reduce__(self) -> tuple[Any, ...]:
        return of, (self._shape, list(self._entries), self._dtype)

    def _indices(self, key: Any) -> Sequence[Any]:
        indices = key if isinstance(key, tuple | list) else list(key) if isinstance(key, Matrix) else (key,)
        if len(indices) != len(self._shape):
            raise TaichiIndexError(f"{described(self)} takes {len(self._shape)} index(es), not {len(indices)}")
        return indices

    def _spans(self, indices: Sequence[Any]) -> tuple[Shape, Iterator[tuple[Any, ...]]]:
        """The shape of a subscript that may hold slices, and the index of each of its entries."""
        spans = [
            range(*x.indices(n)) if isinstance(x, slice) else [x] for x, n in zip(indices, self._shape, strict=True)
        ]
        return tuple(len(span) for span in spans if isinstance(span, range)), itertools.product(*spans)

    def __getitem__(self, key: Any) -> Any:
        if key.__class__ is int and len(self._shape) == 1 and 0 <= key < self._shape[0]:
            return self._at(key)
        indices = self._indices(key)
        if slice not in map(type, indices):
            return self._entry(indices)
        shape, cells = self._spans(indices)
        return of(shape, [self._entry(cell) for cell in cells], self._dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        if now.staging and isinstance(self._at(0), Place):
            assign(self[key], load(value))
            return
        shape, cells = self._spans(self._indices(key))
        for cell, entry in zip(cells, list(of(shape, [])._matching(value)) if shape else [value], strict=True):
            self._put(self._offset(cell), entry)

    def _at(self, offset: int) -> Any:
        return self._entries[offset]

    def _put(self, offset: int, entry: Any) -> None:
        self._entries[offset] = cast_number(entry, self._dtype) if self._dtype and not now.staging else entry

    def _offset(self, indices: Sequence[Any]) -> int:
        offset = 0
        for index, extent in zip(map(operator.index, indices), self._shape, strict=True):
            if not -extent <= index < extent:
                raise IndexError(f"index {index} is out of bounds for {described(self)}")
            offset = offset * extent + index % extent
        return offset

    def _entry(self, indices: Sequence[Any]) -> Any:
        if now.staging is None:
            return self._at(self._offset(indices))
        least = 0 if isinstance(self._at(0), Expr) else -1  # Only a Python-scope matrix counts from its end.
        if all(x.__class__ is int and least * n <= x < n for x, n in zip(indices, self._shape, strict=True)):
            return self._at(self._offset(indices))
        return self._entry_at_run_time(indices)

    def _entry_at_run_time(self, indices: Sequence[Any]) -> Any:
        bounds = Bounds()
        index = bounds.admit(indices, self._shape)
        spans = [
            [x.attr] if x.op is ops.CONST and 0 <= x.attr < n else range(n)
            for x, n in zip(index, self._shape, strict=True)
        ]
        choices = [self._at(self._offset(cell)) for cell in itertools.product(*spans)]
        if len(choices) == 1 and not bounds.tests:
            return choices[0]
        if not isinstance(choices[0], Place):
            if len(choices) > MOST_IN_REGISTERS:
                return load(self._in_memory()[tuple(indices)])
            choices = [Expr(value_of(x)) for x in _unified(choices)]
        varying = [x.cast(i32) for x, span in zip(index, spans, strict=True) if isinstance(span, range)]
        return Chosen(choices, varying[0] if len(varying) == 1 else varying[0] * self.m + varying[1], bounds)

    def cast(self, dtype: Any) -> Matrix:
        return typed(self._shape, self._values(), dtype)

    def fill(self, value: Any) -> None:
        self[(slice(None),) * self.ndim] = value

    @staticmethod
    def zero(dt: Any, n: int, m: int | None = None) -> Matrix:
        return _filled(0, dt, n, m)

    @staticmethod
    def one(dt: Any, n: int, m: int | None = None) -> Matrix:
        return _filled(1, dt, n, m)

    @staticmethod
    def unit(n: int, i: Any, dt: Any = None) -> Matrix:
        """The vector of length `n` with a one at `i`."""
        if not isinstance(i, Expr) and not 0 <= i < n:
            raise TaichiIndexError(f"a vector of length {n} has no entry {i}")
        entries = [i == k for k in range(_size((n,)))]
        return typed((n,), entries, int if dt is None else dt) if dt or isinstance(i, Expr) else Vector(entries) + 0

    @staticmethod
    def identity(dt: Any, n: int) -> Matrix:
        return Matrix.diag(n, cast_scalar(1, scalar_type(dt)))

    @staticmethod
    def diag(dim: int, val: Any) -> Matrix:
        val = load(val)
        entries = [zero(val)] * _size((dim, dim))
        entries[:: dim + 1] = [val] * dim
        return of((dim, dim), entries)

    @staticmethod
    def rows(rows: Sequence[Any]) -> Matrix:
        return Matrix(rows)

    @staticmethod
    def cols(cols: Sequence[Any]) -> Any:
        return Matrix(cols).transpose()

    @staticmethod
    def field(n: int, m: int, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        """A field of matrices. The other arguments are those of `ti.field`."""
        from tiercel.lang.matrix_types import MatrixType

        return MatrixType(n, m, dtype).field(*args, **kwargs)

    @staticmethod
    def ndarray(n: int, m: int, dtype: Any, shape: Any, needs_grad: bool = False) -> Any:
        from tiercel.lang.matrix_types import MatrixType

        return MatrixType(n, m, dtype).ndarray(shape, needs_grad)


class _AnyVector(type):
    def __instancecheck__(cls, value: Any) -> bool:
        """Elements of vector fields count as vectors too."""
        return isinstance(value, Matrix) and value.ndim == 1 if cls is Vector else super().__instancecheck__(value)


class Vector(Matrix, metaclass=_AnyVector):
    """`Vector([1, 2, 3])`: a matrix with one index."""

    __slots__ = ()

    @staticmethod
    def field(n: int, dtype: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """A field of vectors. The other arguments are those of `ti.field`."""
        from tiercel.lang.matrix_types import VectorType

        return VectorType(n, dtype).field(*args, **kwargs)

    @staticmethod
    def ndarray(n: int, dtype: Any, shape: Any, needs_grad: bool = False) -> Any:  # type: ignore[override]
        from tiercel.lang.matrix_types import VectorType

        return VectorType(n, dtype).ndarray(shape, needs_grad)


_OPERANDS = (Matrix, *SCALARS, list, tuple, np.ndarray)


def _filled(number: int, dtype: Any, n: int, m: int | None) -> Matrix:
    type, shape = scalar_type(dtype), tuple(map(operator.index, (n,) if m is None else (n, m)))
    return of(shape, [cast_scalar(number, type)] * _size(shape), type)


def _size(shape: Shape) -> int:
    if math.prod(shape) > _MOST_ENTRIES:
        raise TaichiCompilationError(f"a matrix can have up to {_MOST_ENTRIES:,} entries, not {shape}: use a field")
    return math.prod(shape)


add_swizzles(Matrix)
Tensor.from_list = Matrix
