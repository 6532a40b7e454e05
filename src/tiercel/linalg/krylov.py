"""Conjugate gradients and BiCGSTAB, for any operator. Work vectors must be zero at first.

Each improves `x` in place, and yields the norm of the residual before the first step and after every step. It ends
by itself only on a breakdown, with `x` as it last was.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tiercel.linalg.kernels import kernels


def _can_divide_by(number: float) -> bool:
    return number != 0 and math.isfinite(number)


def conjugate_gradients(
    multiply: Callable[[Any, Any], float], b: Any, x: Any, work: Sequence[Any], weights: Any = None
) -> Iterator[float]:
    """`multiply(p, q)` sets q = A p and gives p . q. `weights` is a diagonal preconditioner."""
    on, (r, p, q) = kernels(), work
    multiply(x, q)
    squares, rho = on.subtract(r, b, 1.0, q, weights)
    on.advance(x, 0.0, p, 0.0, r, weights)
    yield math.sqrt(squares)
    while _can_divide_by(rho) and _can_divide_by(curvature := multiply(p, q)):
        step, earlier = rho / curvature, rho
        squares, rho = on.subtract(r, None, step, q, weights)
        on.advance(x, step, p, rho / earlier, r, weights)
        yield math.sqrt(squares)


def stabilised_biconjugate_gradients(
    multiply: Callable[[Any, Any], object], b: Any, x: Any, work: Sequence[Any]
) -> Iterator[float]:
    """`multiply(p, q)` sets q = A p. The method starts afresh whenever it loses its way."""
    on, (r, p, v, t, shadow) = kernels(), work
    multiply(x, v)
    squares, _ = on.subtract(r, b, 1.0, v, None)
    yield math.sqrt(squares)
    is_fresh = False
    while not is_fresh:
        is_fresh, rho = True, squares
        for vector in (shadow, p):
            on.subtract(vector, r, 0.0, v, None)
        while _can_divide_by(rho):
            multiply(p, v)
            if not _can_divide_by(slope := on.dots(shadow, v)[0]):
                break
            is_fresh, alpha, earlier = False, rho / slope, rho
            on.subtract(r, None, alpha, v, None)
            multiply(r, t)
            across, along = on.dots(t, r)
            omega = across / along if along else 0.0
            on.add(x, alpha, p)
            on.add(x, omega, r)
            squares, _ = on.subtract(r, None, omega, t, None)
            yield math.sqrt(squares)
            if not omega:
                break
            rho = on.dots(shadow, r)[0]
            on.add(p, -omega, v)
            on.advance(x, 0.0, p, rho / earlier * alpha / omega, r, None)


class Outcome(NamedTuple):
    converged: bool
    iterations: int
    residual: float


def run(residuals: Iterator[float], tolerance: float, most_steps: int, name: str = "") -> Outcome:
    """Takes steps until the residual is small enough. With a `name`, reports each."""
    for step, residual in enumerate(itertools.islice(residuals, int(most_steps) + 1)):
        outcome = Outcome(residual <= tolerance, step, residual)
        if name:
            print(f"{name}: residual {residual:.6e} after {step} steps")
        if not residual > tolerance:
            break
    if name:
        print(f"{name}: {'converged' if outcome.converged else 'did not converge'}")
    return outcome
