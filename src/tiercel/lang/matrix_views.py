"""Matrices whose entries lie in memory: in a field, in an array, or in a kernel's own buffer."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tiercel.frontend.annotations import cast_number
from tiercel.frontend.arithmetic import promote
from tiercel.frontend.expr import SCALARS, Expr, converted, value_of
from tiercel.frontend.places import Bounds, Cell
from tiercel.ir import DataType, Value, builder
from tiercel.ir.types import i32, u1
from tiercel.lang.matrix import MOST_IN_REGISTERS, Matrix
from tiercel.lang.matrix_algebra import Shape
from tiercel.layout.cells import Cells, DenseCells, Index
from tiercel.layout.domains import Box


def _component(shape: Shape, offset: int) -> Index:
    return (offset,) if len(shape) == 1 else divmod(offset, shape[1])


class HostMatrix(Matrix):
    """An element seen from Python. It follows the field, and assigning its entries writes to the field."""

    __slots__ = ("_container", "_index")
    _dtype: DataType

    def __init__(self, container: Any, index: Index) -> None:
        self._container, self._index = container, index
        self._shape, self._dtype = container._element_shape, container._leaf.dtype

    @property
    def _entries(self) -> list[Any]:  # type: ignore[override]
        cells = self._container._touch(self._index, written=False)
        if (view := cells.view()) is None:
            return [cells.get(self._index + own) for own in itertools.product(*map(range, self._shape))]
        element = view[self._index]
        entries: list[Any] = (element if element.ndim == 1 else element.ravel()).tolist()
        return entries

    def _at(self, offset: int) -> Any:
        return self._container._touch(self._index, written=False).get(self._index + _component(self._shape, offset))

    def _put(self, offset: int, entry: Any) -> None:
        index = self._index + _component(self._shape, offset)
        self._container._touch(index, written=True).set(index, cast_number(entry, self._dtype))


class StoredMatrix(Matrix):
    """An element seen from a kernel. A run-time index into it is one access."""

    __slots__ = ("_bounds", "_cells", "_index")

    def __init__(self, cells: Cells, index: Sequence[Value], bounds: Bounds) -> None:
        self._cells, self._index, self._bounds = cells, index, bounds
        self._shape, self._dtype = cells.element_shape, cells.dtype

    @property
    def _entries(self) -> list[Any]:  # type: ignore[override]
        b = builder()
        axes = [[b.const(i32, k) for k in range(extent)] for extent in self._shape]
        return [Cell(self._cells, (*self._index, *own), self._bounds) for own in itertools.product(*axes)]

    def _at(self, offset: int) -> Cell:
        b = builder()
        own = [b.const(i32, k) for k in _component(self._shape, offset)]
        return Cell(self._cells, (*self._index, *own), self._bounds)

    def _entry_at_run_time(self, indices: Sequence[Any]) -> Cell:
        bounds = Bounds(self._bounds)
        return Cell(self._cells, (*self._index, *bounds.admit(indices, self._shape)), bounds)

    def _cell(self, own: Sequence[Value]) -> Cell:
        """For an index that is known to lie within the shape."""
        return Cell(self._cells, (*self._index, *own), self._bounds)

    def _each(self, visit: Any) -> None:
        def body(own: list[Value]) -> Value:
            visit(own)
            return builder().const(u1, 1)

        Box([(0, extent) for extent in self._shape]).visit(body, None)

    def _in_memory(self) -> Matrix:
        copy = _local(self._shape, self._cells.dtype)
        self._each(lambda own: copy._cell(own).store(self._cell(own).value))
        return copy

    def fill(self, value: Any) -> None:
        if isinstance(value, SCALARS) and self.n * self.m > MOST_IN_REGISTERS:
            scalar = converted(value, self._cells.dtype)
            self._each(lambda own: self._cell(own).store(scalar))
        else:
            super().fill(value)


def _local(shape: Shape, type: DataType) -> StoredMatrix:
    return StoredMatrix(DenseCells(builder().declare(type, shape), shape), (), Bounds())


def local_copy(shape: Shape, entries: Sequence[Any]) -> StoredMatrix:
    """`entries` must have one type."""
    values = [value_of(x) for x in entries]
    copy = _local(shape, values[0].type)
    [(commonest, count)] = Counter(values).most_common(1)
    is_mostly_one_value = 2 * count > len(values) > MOST_IN_REGISTERS
    if is_mostly_one_value:
        copy.fill(Expr(commonest))
    for offset, value in enumerate(values):
        if value is not commonest or not is_mostly_one_value:
            copy._at(offset).store(value)
    return copy


def looped_product(left: Matrix, right: Matrix) -> StoredMatrix:
    """`left @ right` as loops, whose code does not grow with the matrices."""
    x, y = (m if isinstance(m, StoredMatrix) else m._in_memory() for m in (left, right))
    assert isinstance(x, StoredMatrix) and isinstance(y, StoredMatrix)
    b, type = builder(), promote(x._cells.dtype, y._cells.dtype)
    product = _local((x.n, y.m), i32 if type is u1 else type)

    def entry(own: list[Value]) -> None:
        total = b.variable(b.const(product._cells.dtype, 0))
        with b.loop(0, x.m) as loop:
            total.set(total.get() + (x._cell([own[0], loop.index]) * y._cell([loop.index, own[1]])).value)
        product._cell(own).store(total.get())

    product._each(entry)
    return product
