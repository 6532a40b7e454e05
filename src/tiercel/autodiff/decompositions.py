"""Derivatives of the matrix decompositions, whose iterations are never differentiated.

A rule builds the change of the factors as a linear function of the matrix, with the factors as constants. Forward
mode then gives the tangent, and reverse mode the transpose.

The vectors of two equal singular values or eigenvalues have no derivative, though what a program makes of them
usually has one. So the rules work at a nearby matrix, with the same vectors and the values moved slightly apart.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import NamedTuple

from tiercel.autodiff.rules import ATTACH, FOLLOW
from tiercel.ir import Value, builder, ops

Matrix = list[list[Value]]


class Factors(NamedTuple):
    results: list[Value]
    """What stands for each result of the call."""
    values: Sequence[Value] = ()
    """The results that are singular values or eigenvalues: each is `attach(exact, nearby)`."""


Rule = Callable[[Sequence[Value], Sequence[Value]], Factors]


def _square(entries: Sequence[Value]) -> Matrix:
    n = math.isqrt(len(entries))
    return [list(entries[row * n : row * n + n]) for row in range(n)]


def _transposed(m: Matrix) -> Matrix:
    return [list(column) for column in zip(*m, strict=True)]


def _product(a: Matrix, b: Matrix) -> Matrix:
    return [[reduce(ops.ADD, map(ops.MUL, row, column)) for column in _transposed(b)] for row in a]


def _turned(vectors: Matrix, angle: Callable[[int, int], Value]) -> list[Value]:
    """Orthogonal vectors, with the derivative `vectors @ W` for the antisymmetric W that has these upper entries."""
    n = len(vectors)
    if n == 1:
        return vectors[0]
    spin = {(i, j): angle(i, j) for i, j in itertools.combinations(range(n), 2)}
    spin |= {(j, i): -value for (i, j), value in spin.items()}
    return [
        ATTACH(row[j], reduce(ops.ADD, [row[i] * spin[i, j] for i in range(n) if i != j]))
        for row in vectors
        for j in range(n)
    ]


def _least_gap(values: Sequence[Value]) -> Value:
    """About where the error of moving the values equals the rounding error of dividing by their difference."""
    largest = reduce(ops.MAX, map(abs, values))
    return largest.eq(0).select(1, largest) * (2.0**-21 if largest.type.bits == 64 else 2.0**-11)


def _spread(values: Sequence[Value], gap: Value) -> list[Value]:
    """The values with the same sum, no two of them closer than half the gap."""
    moved = list(values)
    for i, j in itertools.combinations(range(len(values)), 2):
        difference = values[i] - values[j]
        push = ops.MAX(gap - abs(difference), 0) * (difference < 0).select(builder().const(gap.type, -0.5), 0.5)
        moved[i], moved[j] = moved[i] + push, moved[j] - push
    return moved


def _diagonal(values: Sequence[Value], nearby: Sequence[Value], change: Matrix) -> list[Value]:
    return [ATTACH(value, ATTACH(nearby[i], change[i][i])) for i, value in enumerate(values)]


def _svd(matrix: Sequence[Value], results: Sequence[Value]) -> Factors:
    size = len(matrix)
    u, sigma, v = _square(results[:size]), results[size:-size], _square(results[-size:])
    gap = _least_gap(sigma)
    # A value may be negative, so sums divide as well as differences: the magnitudes must differ, and stay positive.
    lifted = [abs(x) + ops.MAX(4 * gap - abs(x), 0) * 0.5 for x in sigma]
    near = [FOLLOW(ops.COPYSIGN(moved, x), x) for moved, x in zip(_spread(lifted, gap), sigma, strict=True)]
    p = _product(_product(_transposed(u), _square(matrix)), v)

    def together(i: int, j: int) -> Value:
        return (p[i][j] + p[j][i]) * (0.5 / (near[j] - near[i]))

    def against(i: int, j: int) -> Value:
        return (p[i][j] - p[j][i]) * (0.5 / (near[j] + near[i]))

    values = _diagonal(sigma, near, p)
    left = _turned(u, lambda i, j: together(i, j) + against(i, j))
    right = _turned(v, lambda i, j: together(i, j) - against(i, j))
    return Factors([*left, *values, *right], values)


def _sym_eig(matrix: Sequence[Value], results: Sequence[Value]) -> Factors:
    size = len(matrix)
    eigenvalues, vectors = results[:-size], _square(results[-size:])
    near = list(map(FOLLOW, _spread(eigenvalues, _least_gap(eigenvalues)), eigenvalues))
    p = _product(_product(_transposed(vectors), _square(matrix)), vectors)
    values = _diagonal(eigenvalues, near, p)
    turned = _turned(vectors, lambda i, j: (p[i][j] + p[j][i]) * (0.5 / (near[j] - near[i])))
    return Factors([*values, *turned], values)


_RULES: dict[Hashable, Rule] = {"svd": _svd, "sym_eig": _sym_eig}


def rule_for(key: Hashable) -> Rule | None:
    """The rule for the function that a kernel keeps under this key."""
    return _RULES.get(key[0]) if isinstance(key, tuple) and key else None
