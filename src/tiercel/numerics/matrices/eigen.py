"""Eigenvalues and eigenvectors. Up to 3x3 they are in closed form, with no branch or loop."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tiercel.ir import Value, builder
from tiercel.ir.ops import COPYSIGN, FMA, SQRT
from tiercel.numerics import coefficients
from tiercel.numerics.floats import at_least, at_most, format_of, like, polynomial, times_sign
from tiercel.numerics.matrices.basics import (
    Grid,
    Rows,
    Vector,
    cross,
    dot,
    identity,
    near_one,
    off_zero,
    pick,
    symmetric_part,
    times,
    transpose,
    unit,
)

_MOST_SWEEPS = 30


class Rotation(NamedTuple):
    cos: Value
    sin: Value

    def turn(self, x: Value, y: Value) -> tuple[Value, Value]:
        return FMA(self.cos, x, self.sin * y), FMA(self.cos, y, -(self.sin * x))

    def turn_axes(self, first: Vector, second: Vector) -> Rows:
        return transpose([self.turn(x, y) for x, y in zip(first, second, strict=True)])


def _jacobi(a: Value, b: Value, d: Value) -> tuple[Rotation, Value, Value]:
    """The smallest turn of the axes that makes [[a, b], [b, d]] diagonal, and that diagonal."""
    half = off_zero(0.5 * (a - d))
    run, rise = abs(half) + SQRT(FMA(half, half, b * b)), times_sign(b, half)
    shift = rise / run * b
    return Rotation(*unit([run, rise])), a + shift, d - shift


def diagonalise(a: Value, b: Value, d: Value) -> tuple[Rotation, Value, Value]:
    """The same, with the larger value first."""
    (cos, sin), first, second = _jacobi(a, b, d)
    cos, sin, first, second = pick(first < second, [sin, -cos, second, first], [cos, sin, first, second])
    return Rotation(cos, sin), first, second


def isolated_eigenvector(s: Rows) -> tuple[Vector, Value]:
    """The eigenvector of a symmetric 3x3 matrix whose value stands farthest apart, and whether that is the least.

    Both that root of the cubic and its vector are well conditioned, however close the other two values are.
    """
    first, second = (((s[k][k] - s[1 - k][1 - k]) + (s[k][k] - s[2][2])) * (1 / 3) for k in (0, 1))
    diagonal, sides = [first, second, -first - second], [s[1][2], s[0][2], s[0][1]]
    spread = FMA(dot(diagonal, diagonal), 1 / 6, FMA(dot(sides, sides), 1 / 3, 16 * format_of(first).smallest_normal))
    a, b, c, x, y, z = (entry * (1 / SQRT(spread)) for entry in (*diagonal, *sides))

    # The values are now the roots of t**3 - 3 * t = determinant.
    determinant = dot([a, z, y], cross([z, b, x], [y, x, c]))
    is_least, root = determinant < 0, polynomial(0.5 * abs(determinant), coefficients.CUBIC_ROOT)
    root = is_least.select(-root, root)
    a, b, c = a - root, b - root, c - root

    # Every row of the adjugate is a multiple of the vector. The one with the largest diagonal entry is the surest.
    xy, xz, yz = FMA(x, y, -(z * c)), FMA(z, x, -(y * b)), FMA(z, y, -(x * a))
    xx, yy, zz = FMA(b, c, -(x * x)), FMA(a, c, -(y * y)), FMA(a, b, -(z * z))
    row = pick(yy > xx, [xy, yy, yz], [xx, xy, xz])
    return unit(pick(zz > at_least(xx, yy), [xz, yz, zz], row)), is_least


def complete_basis(w: Vector) -> tuple[Vector, Vector]:
    """Two unit vectors that make a right-handed basis after `w`, from a Householder reflection."""
    x, y, z = w
    sign = times_sign(like(x, 1), x)
    y_share, z_share = y / (sign + x), z / (sign + x)
    return [-y, FMA(-y, y_share, sign), -(y * z_share)], [-sign * z, -sign * (y * z_share), FMA(-sign * z, z_share, 1)]


def falling(is_least: Value, isolated: Vector, larger: Vector, smaller: Vector) -> Rows:
    """Three columns, each a value above its vectors, in falling order. A cyclic shift keeps a basis right-handed."""
    orders = zip((larger, smaller, isolated), (isolated, larger, smaller), strict=True)
    (first, second, third), *vectors = transpose([pick(is_least, one, other) for one, other in orders])
    second = at_most(second, first)  # Rounding must not spoil the order.
    return [[first, second, at_most(third, second)], *vectors]


def _symmetric_3(rows: Rows) -> tuple[Vector, Rows]:
    s = [[-x for x in row] for row in rows]  # Its values fall as those that are wanted rise.
    w, is_least = isolated_eigenvector(s)
    p, q = complete_basis(w)
    rotation, larger, smaller = diagonalise(dot(p, times(s, p)), dot(q, times(s, p)), dot(q, times(s, q)))
    p, q = rotation.turn_axes(p, q)
    values, *vectors = falling(is_least, [dot(w, times(s, w)), *w], [larger, *p], [smaller, *q])
    return [0 - value for value in values], vectors


def _symmetric_by_sweeps(s: Rows) -> tuple[Vector, Rows]:
    """Jacobi's method. The eigenvectors grow to the right of the matrix, as rows, so one loop turns both."""
    b, size, corner = builder(), len(s), s[0][0]
    grid = Grid([[*row, *axis] for row, axis in zip(s, identity(size, corner), strict=True)], unroll=False)
    with b.loop(0, _MOST_SWEEPS) as sweeps:
        largest = b.variable(like(corner, 0))
        for p in grid.span(0, size - 1):
            for q in grid.span(p + 1, size):
                side = grid[p, q]
                largest.set(at_least(largest.get(), abs(side)))
                # What is lost in rounding is dropped: equal values would otherwise be turned without end.
                side = (abs(side) < format_of(corner).epsilon / 16).select(0, side)
                rotation, first, second = _jacobi(grid[p, p], side, grid[q, q])
                for j in grid.span(0, grid.width):
                    grid[p, j], grid[q, j] = rotation.turn(grid[p, j], grid[q, j])
                for j in grid.span(0, size):
                    grid[j, p], grid[j, q] = grid[p, j], grid[q, j]
                grid[p, p], grid[q, q] = first, second
                grid[p, q] = grid[q, p] = like(corner, 0)
        sweeps.again = largest.get() > format_of(corner).epsilon
    for p in grid.span(0, size - 1):
        for q in grid.span(p + 1, size):
            smaller = grid[q, q] < grid[p, p]
            grid.swap_if(smaller, (p, p), (q, q))
            for j in grid.span(size, grid.width):
                grid.swap_if(smaller, (p, j), (q, j))
    return [grid[k, k] for k in range(size)], transpose(grid.rows(size))


def _real_2(rows: Rows) -> tuple[Vector, Rows]:
    """Falling values, and vectors as columns, where the discriminant is not negative."""
    (a, b), (c, d) = rows
    gap, in_order = off_zero(0.5 * abs(a - d) + SQRT(abs(_discriminant(rows)))), a >= d
    shift = b * c / gap
    upper = pick(in_order, [gap, c], [abs(b), COPYSIGN(gap, b)])
    lower = pick(in_order, [-abs(b), COPYSIGN(gap, b)], [-gap, c])
    return [in_order.select(a, d) + shift, in_order.select(d, a) - shift], transpose([unit(upper), unit(lower)])


def _discriminant(rows: Rows) -> Value:
    (a, b), (c, d) = rows
    return FMA(0.5 * (a - d), 0.5 * (a - d), b * c)


def symmetric(rows: Rows) -> tuple[Vector, Rows]:
    """Values, and orthonormal vectors as columns. As in Taichi, the values fall for a 2x2 matrix and otherwise rise."""
    if len(rows) == 1:
        return rows[0], identity(1, rows[0][0])
    with builder().exact():
        scaled, scale = near_one(rows)
        s = symmetric_part(scaled)
        values, vectors = {2: _real_2, 3: _symmetric_3}.get(len(s), _symmetric_by_sweeps)(s)
        return [value * scale for value in values], vectors


def general_2(rows: Rows) -> tuple[Rows, Rows]:
    """A row (real, imaginary) for each value, and a column of x and y, each as those two parts, for its vector."""
    with builder().exact():
        scaled, scale = near_one(rows)
        (a, _), (c, d) = scaled
        discriminant, zero = _discriminant(scaled), like(a, 0)
        choose, root = functools.partial(pick, discriminant < 0), SQRT(abs(discriminant))
        (upper, lower), (xs, ys) = _real_2(scaled)
        mean, (x, imaginary, y) = 0.5 * (a + d), unit([0.5 * (a - d), off_zero(root), c])
        values = [choose([mean, root], [upper, zero]), choose([mean, -root], [lower, zero])]
        vectors = [choose([x, x], xs), choose([imaginary, -imaginary], [zero, zero]), choose([y, y], ys), [zero, zero]]
        return [[part * scale for part in value] for value in values], vectors
