"""The linear algebra of small matrices, written once on scalars for both scopes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tiercel.errors import TaichiCompilationError, TaichiTypeError
from tiercel.frontend.builtins import all_of, any_of
from tiercel.frontend.expr import Expr, described
from tiercel.frontend.values import Tensor
from tiercel.ir.scalars import divide
from tiercel.ir.types import f64
from tiercel.lang import ops
from tiercel.lang.matrix_routines import common_type, run
from tiercel.numerics.matrices import elimination
from tiercel.numerics.matrices.basics import LARGEST_SIZE, LARGEST_UNROLLED, entries, in_rows

Shape = tuple[int, ...]


def quotient(x: Any, y: Any) -> Any:
    """`x / y`. Python numbers too give infinity or NaN for a zero divisor."""
    try:
        return x / y
    except ZeroDivisionError:
        return divide(f64, x, y)


def _total(terms: Iterable[Any]) -> Any:
    return functools.reduce(operator.add, terms)


def _inner(xs: Sequence[Any], ys: Sequence[Any]) -> Any:
    return _total(map(operator.mul, xs, ys))


def _plain_determinant(values: Sequence[Any], n: int) -> Any:
    """The quick way, in Python, for a small matrix of numbers whose products stay in range. Otherwise None."""
    if n <= LARGEST_UNROLLED and all(not isinstance(x, Expr) and (not x or 1e-70 < abs(x) < 1e70) for x in values):
        return elimination.expand(in_rows(values, n))
    return None


class Algebra(Tensor):
    __slots__ = ()
    _shape: Shape

    def _values(self) -> Sequence[Any]:
        """The entries, row by row, each read once."""
        raise NotImplementedError

    @staticmethod
    def _of(shape: Shape, entries: list[Any]) -> Any:
        raise NotImplementedError

    def _operand(self, other: Any) -> Algebra:
        raise NotImplementedError

    def _vectors(self, what: str, other: Any) -> tuple[Sequence[Any], Sequence[Any]]:
        other = self._operand(other)
        if any(len(x._shape) > 1 and x._shape[1] > 1 for x in (self, other)):
            raise TaichiTypeError(f"{what}() takes two vectors, not {described(self)} and {described(other)}")
        return self._values(), other._values()

    def _side(self, what: str, largest: int | None = None) -> int:
        if len(self._shape) != 2 or self._shape[0] != self._shape[1]:
            raise TaichiCompilationError(f"{what}() needs a square matrix, not {described(self)}")
        if largest and self._shape[0] > largest:
            raise TaichiCompilationError(f"{what}() takes a matrix of up to {largest} rows, not {self._shape[0]}")
        return self._shape[0]

    def sum(self) -> Any:
        return _total(self._values())

    def max(self) -> Any:
        return ops.max(*self._values())

    def min(self) -> Any:
        return ops.min(*self._values())

    def any(self) -> Any:
        return any_of(self._values())

    def all(self) -> Any:
        return all_of(self._values())

    def norm_sqr(self) -> Any:
        values = self._values()
        return _inner(values, values)

    def norm(self, eps: Any = 0) -> Any:
        """`sqrt(norm_sqr() + eps)`."""
        return ops.sqrt(_plus(self.norm_sqr(), eps))

    def norm_inv(self, eps: Any = 0) -> Any:
        return quotient(1, self.norm(eps))

    def normalized(self, eps: Any = 0) -> Any:
        """`self / (norm() + eps)`."""
        loaded = self._of(self._shape, list(self._values()))
        return loaded * quotient(1, _plus(loaded.norm(), eps))

    def dot(self, other: Any) -> Any:
        xs, ys = self._vectors("dot", other)
        if len(xs) != len(ys):
            raise TaichiTypeError(f"dot() takes vectors of one length, not {len(xs)} and {len(ys)}")
        return _inner(xs, ys)

    def cross(self, other: Any) -> Any:
        """A vector for two 3D vectors, and a scalar for two 2D ones."""
        u, v = self._vectors("cross", other)
        if len(u) != len(v) or len(u) not in (2, 3):
            raise TaichiTypeError(f"cross() takes two 2D or two 3D vectors, not lengths {len(u)} and {len(v)}")
        if len(u) == 2:
            return u[0] * v[1] - u[1] * v[0]
        return self._of((3,), [u[j] * v[k] - u[k] * v[j] for j, k in ((1, 2), (2, 0), (0, 1))])

    def outer_product(self, other: Any) -> Any:
        xs, ys = self._vectors("outer_product", other)
        return self._of((len(xs), len(ys)), [x * y for x in xs for y in ys])

    def transpose(self) -> Any:
        if len(self._shape) == 1:
            raise TaichiCompilationError("a vector has no transpose: for `a @ b.transpose()` write a.outer_product(b)")
        (n, m), values = self._shape, self._values()
        return self._of((m, n), [x for column in range(m) for x in values[column::m]])

    def trace(self) -> Any:
        return _total(self._values()[:: self._side("trace") + 1])

    def determinant(self) -> Any:
        n, values = self._side("determinant", LARGEST_SIZE), self._values()
        if (known := _plain_determinant(values, n)) is not None:
            return known
        return run(lambda flat: [elimination.determinant(in_rows(flat, n))], values, common_type(values, real=False))[0]

    def inverse(self) -> Any:
        n, values = self._side("inverse", LARGEST_SIZE), self._values()
        if known := _plain_determinant(values, n):
            return self._of((n, n), [x / known for x in entries(elimination.adjugate(in_rows(values, n)))])
        type = common_type(values, real=True)
        return self._of((n, n), run(lambda flat: entries(elimination.inverse(in_rows(flat, n))), values, type))

    def _product(self, other: Algebra) -> Any:
        if self._shape[-1] != other._shape[0]:
            raise TaichiTypeError(f"{described(self)} cannot be multiplied by {described(other)}")
        shape, depth = self._shape[:-1] + other._shape[1:], other._shape[0]
        if not shape:
            return self.dot(other)
        xs, ys = self._values(), other._values()
        columns = [ys[k :: len(ys) // depth] for k in range(len(ys) // depth)]
        return self._of(shape, [_inner(xs[k : k + depth], y) for k in range(0, len(xs), depth) for y in columns])


def _plus(x: Any, eps: Any) -> Any:
    return x if eps.__class__ is int and not eps else x + eps
