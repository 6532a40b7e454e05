"""Determinants, inverses and linear systems: by cofactors up to 4x4, and by elimination with row pivoting."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tiercel.ir import Value, builder
from tiercel.ir.ops import ADD, FMA
from tiercel.ir.types import f16, f32, i32
from tiercel.numerics.control import unless
from tiercel.numerics.expansions import define
from tiercel.numerics.floats import format_of, is_finite, like, split_normal
from tiercel.numerics.matrices.basics import LARGEST_UNROLLED, Grid, Rows, cast, entries, identity, in_rows, near_one
from tiercel.numerics.scaling import largest_size, pack


def _minor(rows: Rows, columns: Sequence[int]) -> Any:
    """Expands along the first row. The builder shares the smaller minors."""
    if len(rows) <= 1:
        return rows[0][columns[0]] if rows else 1
    terms = [rows[0][column] * _minor(rows[1:], [j for j in columns if j != column]) for column in columns]
    total = terms[0]
    for k, term in enumerate(terms[1:]):
        total = total + term if k % 2 else total - term
    return total


def expand(rows: Rows) -> Value:
    """The determinant by cofactors. This and `adjugate` work on Python numbers too."""
    result: Value = _minor(rows, range(len(rows)))
    return result


def adjugate(rows: Rows) -> Rows:
    size = range(len(rows))

    def cofactor(i: int, j: int) -> Value:
        minor: Value = _minor([*rows[:i], *rows[i + 1 :]], [k for k in size if k != j])
        return -minor if (i + j) % 2 else minor

    return [[cofactor(i, j) for i in size] for j in size]


def _balanced(rows: Rows) -> tuple[Rows, list[Value]]:
    """Each row scaled to about 1, and what it was divided by."""
    scaled = [near_one([row]) for row in rows]
    return [row for (row,), _ in scaled], [scale for _, scale in scaled]


def _is_extreme(rows: Rows) -> Value:
    """Whether the expansion may have overflowed, or lost to underflow something that its first rows then magnify."""
    format, size = format_of(rows[0][0]), abs(expand(rows))
    doubtful = like(size, format.smallest_normal / format.epsilon)
    with builder().exact():
        for row in rows[:-2]:
            doubtful = FMA(doubtful, largest_size(row), doubtful)
    return ~((size > doubtful) & (size < 1 / format.smallest_normal))


def _triangulate(grid: Grid) -> Value:
    """Clears below the diagonal. Gives 1 or -1, by the number of row swaps."""
    sign = builder().variable(like(grid[0, 0], 1))
    for k in grid.span(0, grid.height - 1):
        for i in grid.span(k + 1, grid.height):
            larger = abs(grid[i, k]) > abs(grid[k, k])
            sign.set(larger.select(-sign.get(), sign.get()))
            for j in grid.span(k, grid.width):
                grid.swap_if(larger, (k, j), (i, j))
        pivot = grid[k, k]
        for i in grid.span(k + 1, grid.height):
            factor = -grid[i, k] / pivot.eq(0).select(1, pivot)
            for j in grid.span(k + 1, grid.width):
                grid[i, j] = FMA(factor, grid[k, j], grid[i, j])
    return sign.get()


def solve(rows: Rows, right: Rows) -> Rows:
    """`X` in `A @ X = right`. Where `A` is singular, it holds infinities or NaN."""
    size, grid = len(rows), Grid([[*row, *more] for row, more in zip(rows, right, strict=True)])
    with builder().exact():
        _triangulate(grid)
        for from_end in grid.span(0, size):
            k = size - 1 - from_end
            for j in grid.span(size, grid.width):
                known = grid[k, j] = grid[k, j] / grid[k, k]
                for i in grid.span(0, k):
                    grid[i, j] = FMA(-grid[i, k], known, grid[i, j])
    return grid.rows(size)


def _by_birds_method(rows: Rows) -> Value:
    """A determinant with no division, which is therefore exact in wrapping arithmetic."""
    b, size, given, work = builder(), len(rows), Grid(rows), Grid(rows)
    zero, fresh = like(rows[0][0], 0), b.declare(rows[0][0].type, [size])
    for _ in work.span(1, size):
        trace = b.variable(zero)
        for from_end in work.span(0, size):
            i = size - 1 - from_end
            diagonal, work[i, i] = work[i, i], -trace.get()
            trace.set(trace.get() + diagonal)
            for j in work.span(i, size):
                total = b.variable(zero)
                for k in work.span(i, size):
                    total.set(total.get() + work[i, k] * given[k, j])
                b.store(fresh, [j], total.get())
            for j in work.span(i, size):
                work[i, j] = b.load(fresh, [j])
    return work[0, 0] if size % 2 else -work[0, 0]


def _rescaled_determinant(rows: Rows) -> Value:
    """The powers of two are added up apart, so that only the result itself can overflow or underflow."""
    with builder().exact():
        if len(rows) > LARGEST_UNROLLED:
            grid = Grid(rows)
            product, exponent = builder().variable(_triangulate(grid)), builder().variable(builder().const(i32, 0))
            for k in grid.span(0, len(rows)):
                ((pivot,),), scale = near_one([[grid[k, k]]])
                product.set(product.get() * pivot)
                exponent.set(exponent.get() + split_normal(scale)[1])
            return pack(product.get(), exponent.get())
        balanced, scales = _balanced(rows)
        return pack(expand(balanced), functools.reduce(ADD, [split_normal(scale)[1] for scale in scales]))


@define(lambda out, x: (1,), cost=0)
def zero_with_slope_of(x: Value) -> Value:
    return like(x, 0)


def determinant(rows: Rows) -> Value:
    """For entries of one type, which may be an integer type."""
    type, small = rows[0][0].type, len(rows) <= LARGEST_UNROLLED
    without_division = expand if small else _by_birds_method
    if type is f16:
        return determinant(cast(rows, f32)).cast(f16)
    if type.is_integer or len(rows) == 1:
        return without_division(rows)
    rescaled = functools.partial(_rescaled_determinant, rows)
    value = unless(_is_extreme(rows), expand(rows), rescaled) if small else rescaled()
    if builder().kernel.differentiated:  # A pivot or a row that is zero hides the cofactors, which are the gradient.
        return unless(value.eq(0), value, lambda: zero_with_slope_of(without_division(rows)))
    return value


def inverse(rows: Rows) -> Rows:
    """For entries of one float type."""
    size, corner = len(rows), rows[0][0]
    if corner.type is f16:
        return cast(inverse(cast(rows, f32)), f16)
    if size == 1:
        return [[1 / corner]]
    if size > LARGEST_UNROLLED:
        return solve(rows, identity(size, corner))

    def rescaled() -> list[Value]:
        with builder().exact():
            balanced, scales = _balanced(rows)
            return [
                x / expand(balanced) / scale for row in adjugate(balanced) for x, scale in zip(row, scales, strict=True)
            ]

    cofactors = entries(adjugate(rows))
    extreme = _is_extreme(rows)
    if size > 2:
        extreme |= ~is_finite(sum(cofactors[1:], cofactors[0]))
    reciprocal = 1 / expand(rows)
    usual = [x * reciprocal for x in cofactors]
    return in_rows(builder().choose(extreme, rescaled, lambda: usual), size)
