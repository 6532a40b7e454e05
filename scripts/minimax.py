"""Fits polynomials whose coefficients are f32 or f64 numbers, with the smallest worst error."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np

mp.mp.prec = 240
PRECISION = {32: 24, 64: 53}
NODES = 300


def rounded(number, bits):
    with mp.workprec(PRECISION[bits]):
        return +number


def pieces(number, bits, count):
    """Floats whose sum is `number`, each the nearest to what the earlier ones leave."""
    return [] if count == 0 else [head := rounded(number, bits), *pieces(number - head, bits, count - 1)]


@dataclass
class Fit:
    """A polynomial for `target` on [low, high].

    An error of `unit(x)` in it is a relative error of 1 in the function that uses it; by default that is `target`.
    The degree is the lowest that keeps this error under `tolerance` half ulps. With `paired`, the constant term
    is given as two floats, the small one first.
    """

    target: Callable
    low: float
    high: float
    unit: Callable | None = None
    tolerance: float = 0.1
    paired: bool = False

    def solve(self, bits):
        """The coefficients, constant term first, and the error in half ulps."""
        nodes = np.cos(np.pi * (np.arange(NODES) + 0.5) / NODES)
        middle, radius = (mp.mpf(self.high) + self.low) / 2, (mp.mpf(self.high) - self.low) / 2
        xs = np.array([middle + radius * node for node in nodes])
        wanted = np.array([self.target(x) for x in xs])
        units = wanted if self.unit is None else np.array([self.unit(x) for x in xs])
        weights = 2.0 ** PRECISION[bits] / np.abs(units.astype(float))

        def errors(coefficients):
            return (wanted - np.polyval(coefficients[::-1], xs)).astype(float) * weights

        def improve(coefficients, fixed, rounds):
            """Refits all but the first `fixed`. Doubles are enough to find a correction to a close fit."""
            free = len(coefficients) - fixed
            basis = np.polynomial.chebyshev.chebvander(nodes, free - 1) * (weights * xs.astype(float) ** fixed)[:, None]
            correction = _lawson(basis, errors(coefficients), rounds)
            coefficients[fixed:] += _monomials(correction, middle, radius)

        coefficients = np.array([], object)
        while len(coefficients) < 2 or np.abs(errors(coefficients)).max() > self.tolerance:
            if len(coefficients) > 40:
                raise ValueError("no polynomial of a useful degree fits")
            coefficients = np.append(coefficients, mp.mpf(0))
            improve(coefficients, 0, 1)
            improve(coefficients, 0, 40)
        # Each coefficient is rounded in turn, and the later ones make up for it.
        for k in range(len(coefficients)):
            coefficients[k] = sum(pieces(coefficients[k], bits, 2 if self.paired and k == 0 else 1))
            if k + 1 < len(coefficients):
                improve(coefficients, k + 1, 40)
        head = pieces(coefficients[0], bits, 1 + self.paired)[::-1]
        return [*head, *coefficients[1:]], np.abs(errors(coefficients)).max()


def _lawson(basis, values, rounds):
    """Least squares, reweighted toward the worst points until it is the minimax fit."""
    emphasis = np.ones(len(values))
    for _ in range(rounds):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], values * root, rcond=None)[0]
        emphasis = emphasis * np.abs(basis @ solution - values) + 1e-300
        emphasis /= emphasis.max()
    return solution


def _monomials(chebyshev, middle, radius):
    """A Chebyshev series in `(x - middle) / radius`, as powers of `x`."""
    series = np.polynomial.chebyshev.cheb2poly(np.array([mp.mpf(c) for c in chebyshev]))
    result = np.full(len(chebyshev), mp.mpf(0))
    for coefficient in series[::-1]:
        result = (np.append(mp.mpf(0), result[:-1]) - result * middle) / radius
        result[0] += coefficient
    return result
