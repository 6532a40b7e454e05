"""Products and scaling, and the storage that lets one algorithm be either unrolled or a nest of loops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from tiercel.ir import DataType, Value, builder
from tiercel.ir.ops import COPYSIGN, FMA, SQRT
from tiercel.numerics.floats import format_of, like
from tiercel.numerics.scaling import binade, inverse_binade, largest_size

Vector = Sequence[Value]
Rows = Sequence[Vector]
Index = Any
"""An int where loops are unrolled, and otherwise an int or a value."""

LARGEST_SIZE = 12
LARGEST_UNROLLED = 4


def entries(rows: Rows) -> list[Value]:
    return list(itertools.chain.from_iterable(rows))


def in_rows(flat: Vector, width: int) -> Rows:
    return [flat[start : start + width] for start in range(0, len(flat), width)]


def cast(rows: Rows, type: DataType) -> Rows:
    return [[x.cast(type) for x in row] for row in rows]


def transpose(rows: Rows) -> Rows:
    return list(zip(*rows, strict=True))


def identity(size: int, example: Value) -> Rows:
    return [[like(example, i == j) for j in range(size)] for i in range(size)]


def dot(xs: Vector, ys: Vector) -> Value:
    total = xs[0] * ys[0]
    for x, y in zip(xs[1:], ys[1:], strict=True):
        total = FMA(x, y, total)
    return total


def times(rows: Rows, vector: Vector) -> Vector:
    return [dot(row, vector) for row in rows]


def cross(x: Vector, y: Vector) -> Vector:
    return [FMA(x[k - 2], y[k - 1], -(x[k - 1] * y[k - 2])) for k in range(3)]


def pick(condition: Value, if_true: Vector, if_false: Vector) -> Vector:
    return [condition.select(x, y) for x, y in zip(if_true, if_false, strict=True)]


def symmetric_part(rows: Rows) -> Rows:
    size = range(len(rows))
    return [
        [rows[i][i] if i == j else 0.5 * (rows[min(i, j)][max(i, j)] + rows[max(i, j)][min(i, j)]) for j in size]
        for i in size
    ]


def near_one(rows: Rows) -> tuple[Rows, Value]:
    """The matrix over a power of two near its largest entry, and that power. Squares are then safe to take."""
    largest = largest_size(entries(rows))
    return [[x * inverse_binade(largest) for x in row] for row in rows], binade(largest)


def off_zero(x: Value) -> Value:
    """Moves `x` so far from zero that any square that counts beside its own is normal. Near 1, rounding undoes it."""
    return x + COPYSIGN(math.sqrt(format_of(x).smallest_normal / format_of(x).epsilon), x)


def unit(vector: Vector) -> Vector:
    """Dividing each component keeps an axis exactly an axis."""
    length = SQRT(dot(vector, vector))
    return [x / length for x in vector]


class Grid:
    """A matrix that can be changed. A small one is held in values; a large one is memory, walked by real loops."""

    def __init__(self, rows: Rows, *, unroll: bool = True) -> None:
        self.height, self.width = len(rows), len(rows[0])
        self._values = [list(row) for row in rows]
        self._cells = None
        if self.height > LARGEST_UNROLLED or not unroll:
            self._cells = builder().declare(rows[0][0].type, [self.height, self.width])
            for i, j in itertools.product(range(self.height), range(self.width)):
                self[i, j] = rows[i][j]

    def span(self, begin: Index, end: Index) -> Iterator[Index]:
        """Stands for `range` in a `for` statement, whose body must carry its state in grids or variables."""
        if self._cells is None:
            yield from range(begin, end)
        else:
            with builder().loop(begin, end) as loop:
                yield loop.index

    def __getitem__(self, at: tuple[Index, Index]) -> Value:
        value: Value = self._values[at[0]][at[1]] if self._cells is None else builder().load(self._cells, at)
        return value

    def __setitem__(self, at: tuple[Index, Index], value: Value) -> None:
        if self._cells is None:
            self._values[at[0]][at[1]] = value
        else:
            builder().store(self._cells, at, value)

    def swap_if(self, condition: Value, first: tuple[Index, Index], second: tuple[Index, Index]) -> None:
        """Every lane touches the same cells, so this needs no gather."""
        x, y = self[first], self[second]
        self[first], self[second] = condition.select(y, x), condition.select(x, y)

    def rows(self, first_column: int = 0) -> Rows:
        return [[self[i, j] for j in range(first_column, self.width)] for i in range(self.height)]
