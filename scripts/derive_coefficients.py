"""Derives every constant and polynomial of `tiercel.numerics`, and writes the modules that hold them.

python scripts/derive_coefficients.py [MODULE ...]
"""

import sys
import textwrap
from functools import partial
from pathlib import Path

import mpmath as mp
import numpy as np
from minimax import PRECISION, Fit, pieces

NUMERICS = Path(__file__).parent.parent / "src" / "tiercel" / "numerics"


def odd_series(function, reach, slope=1, **options):
    """`P` in `function(x) = slope * x + x**3 * P(x**2)`."""
    return Fit(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - slope) / z,
        0,
        reach**2,
        lambda z: function(mp.sqrt(z)) / z**1.5,
        **options,
    )


def even_series(function, reach, **options):
    """`P` in `function(x) = 1 + x**2 * P(x**2)`."""
    return Fit(lambda z: (function(mp.sqrt(z)) - 1) / z, 0, reach**2, lambda z: function(mp.sqrt(z)) / z, **options)


def in_pieces(function, edges, centres, bits, unit=None):
    """Rows of (end, centre, the centre's low part, polynomial). A centre that is a zero leaves no constant term."""

    def row(low, high, centre):
        power = int(abs(function(mp.mpf(centre))) < 1e-60)
        fit = Fit(
            lambda t: function(centre + t) / t**power,
            low - centre,
            high - centre,
            unit and (lambda t: unit(centre + t)),
            0.5,
        )
        return [float(high), *pieces(mp.mpf(centre), bits, 2), *[0.0] * power, *fit.solve(bits)[0]]

    return list(map(row, edges, edges[1:], centres))


def two_over_pi_words(bits):
    """The binary digits of 2/pi after one word of zeros, as far as the largest float needs."""
    count = {32: 8, 64: 20}[bits]
    with mp.workprec(count * bits + 64):
        digits = int(mp.ldexp(2 / mp.pi, (count - 1) * bits))
    return [digits >> k * bits & (1 << bits) - 1 for k in reversed(range(count))]


def elementary(bits):
    yield "LN2", pieces(mp.log(2), bits, 2)
    yield "LN10", pieces(mp.log(10), bits, 2)
    yield "LOG2_E", pieces(1 / mp.log(2), bits, 2)
    yield "LOG10_E", pieces(1 / mp.log(10), bits, 2)
    yield "LOG10_2", pieces(mp.log10(2), bits, 2)
    yield "TWELFTH", pieces(mp.mpf(1) / 12, bits, 2)
    yield "HALF_PI", pieces(mp.pi / 2, bits, 3)
    yield "TWO_OVER_PI_WORDS", two_over_pi_words(bits)

    yield "EXP", Fit(lambda r: (mp.expm1(r) - r) / r**2, -0.3468, 0.3468, lambda r: mp.expm1(r) / r**2, 0.3)
    yield "LOG", odd_series(lambda s: 2 * mp.atanh(s), 0.1716, slope=2)
    yield (
        "LONG_LOG",
        Fit(
            lambda z: (2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z) - 1 - z / 12) / z**2,
            0,
            0.3432**2,
            lambda z: z**-2,
            tolerance=0.2 / {32: 88, 64: 709}[bits],
        ),
    )

    eighth_turn = {32: 0.871, 64: 0.7856}[bits]  # The rounding of 2/pi lets a large angle overshoot.
    yield "SIN", odd_series(mp.sin, eighth_turn, tolerance=0.2)
    yield "COS", even_series(mp.cos, eighth_turn)
    yield "TAN", odd_series(mp.tan, eighth_turn, tolerance=0.3)
    yield "SINPI", odd_series(mp.sinpi, 0.25, slope=mp.pi)
    yield "COSPI", even_series(mp.cospi, 0.25)
    yield "ASIN", odd_series(mp.asin, 0.5, tolerance=0.15)
    yield "ATAN", odd_series(mp.atan, 1, tolerance=0.3)
    yield "SINH", odd_series(mp.sinh, 1, tolerance=0.5)
    yield "TANH", odd_series(mp.tanh, 0.625)
    yield "CUBIC_ROOT", Fit(lambda r: 2 * mp.cos(mp.acos(r) / 3), 0, 1, tolerance=1)


def erfcx(x):
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 100 else mp.erfc(x) * mp.exp(x * x)


def erfinv_over_x(w):
    """`erfinv(x) / x`, where `w = -log(1 - x**2)`."""
    x = mp.sqrt(-mp.expm1(-w))
    return (mp.erfinv(x) if w < 5 else mp.findroot(lambda y: mp.log(mp.erfc(y) * (1 + x)) + w, mp.sqrt(w))) / x


def error_function(bits):
    def erf_over_x(z):
        return mp.erf(mp.sqrt(z)) / mp.sqrt(z)

    def smooth_tail(q):
        x = {32: 2, 64: 4}[bits] * (1 + q) / (1 - q)
        return erfcx(x) * (x + 0.5) / 4

    yield "ERF", Fit(lambda z: erf_over_x(z) - 1, 0, 1, erf_over_x, 0.2)
    reach = {32: 3, 64: 5}[bits]
    yield "LOG_ERFC", Fit(lambda t: mp.log(mp.erfc(1 + t)), 0, reach, lambda t: min(1 / mp.erfc(1 + t), 2.0**50), 0.2)
    yield "ERFCX", Fit(lambda q: smooth_tail(q) - 0.125, -1, 1, smooth_tail, 0.3)
    yield "ERFINV", Fit(erfinv_over_x, 0, 5, tolerance=0.2, paired=True)
    edges = [{32: 103, 64: 744}[bits] ** -0.25, {32: 0.49, 64: 0.4}[bits], 5**-0.25]
    centres = {32: [0.375, 0.5625], 64: [0.3125, 0.53125]}[bits]
    yield "ERFINV_TAIL", in_pieces(lambda v: erfinv_over_x(v**-4) - v**-2, edges, centres, bits, lambda v: v**-2)


def gamma(bits):
    def stirling(z):
        x = 1 / mp.sqrt(z)
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    def digamma(z):
        x = 1 / mp.sqrt(z)
        return (mp.log(x) - 0.5 / x - mp.digamma(x)) / z

    yield "LOG_PI", pieces(mp.log(mp.pi), bits, 2)
    yield "STIRLING_CONSTANT", pieces((mp.log(2 * mp.pi) - 1) / 2, bits, 2)
    yield "STIRLING", Fit(stirling, 0, 4.5**-2, lambda z: 1 / mp.sqrt(z))
    yield "LGAMMA", Fit(lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5, paired=True)
    yield "DIGAMMA", Fit(digamma, 0, 5**-2, lambda z: 1 / z, 1)


def bessel(bits):
    def hankel(order, z):
        """`(J + iY) * sqrt(x)` at `x = 1 / sqrt(z)`, less its leading phase."""
        x = 1 / mp.sqrt(z)
        return mp.hankel1(order, x) * mp.sqrt(x) * mp.expj(mp.pi * (2 * order + 1) / 4 - x)

    def regular(order, z):
        """Y less its logarithm and its pole, over `x**order`."""
        x = mp.sqrt(z)
        return (mp.bessely(order, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(order, x) - order / x)) / x**order

    def over_power(function, order, z):
        return function(order, mp.sqrt(z)) / mp.sqrt(z) ** order

    def growth(order, u):
        x = 1 / (u + 0.0625)
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    j, y = ([[zero(n, k) for k in (1, 2, 3)] for n in (0, 1)] for zero in (mp.besseljzero, mp.besselyzero))
    yield "J0", in_pieces(partial(mp.besselj, 0), [0, 1.25, 4, 7, 8], [0, *j[0]], bits)
    yield "J1", in_pieces(partial(mp.besselj, 1), [0, 2, 5.5, 8], [0, *j[1]], bits)
    yield "Y0", in_pieces(partial(mp.bessely, 0), [0.5, 1.25, 2.5, 5.5, 8], [y[0][0], 1.875, *y[0][1:]], bits)
    yield "Y1", in_pieces(partial(mp.bessely, 1), [0.5, 1.25, 3.5, 7, 8], [0.875, *y[1]], bits)
    for n in (0, 1):
        yield f"MODULUS_{n}", Fit(lambda z, n=n: abs(hankel(n, z)), 0, 1 / 64, tolerance=1)
        yield f"PHASE_{n}", Fit(lambda z, n=n: mp.arg(hankel(n, z)) / mp.sqrt(z), 0, 1 / 64, lambda z: z**-0.5, 1)
        yield f"Y{n}_LOG", Fit(lambda z, n=n: 2 / mp.pi * over_power(mp.besselj, n, z), 0, 0.25, tolerance=0.5)
        yield f"Y{n}_REST", Fit(partial(regular, n), 0, 0.25, lambda z: 0.5, 0.5)
        yield f"I{n}", Fit(partial(over_power, mp.besseli, n), 0, 100, tolerance=0.25)
        yield f"I{n}_GROWTH", Fit(partial(growth, n), 0.001 - 0.0625, 0.1 - 0.0625, tolerance=0.5)


MODULES = {
    "coefficients": elementary,
    "error_coefficients": error_function,
    "gamma_coefficients": gamma,
    "bessel_coefficients": bessel,
}


def show(number, bits):
    if isinstance(number, list):
        return f"({', '.join(show(each, bits) for each in number)})"
    if isinstance(number, int):
        return f"0x{number:X}"
    return str(np.float32(float(number))) if bits == 32 else repr(float(number))


def write(module):
    entries = {}
    for bits in PRECISION:
        for name, numbers in MODULES[module](bits):
            if isinstance(numbers, Fit):
                numbers, error = numbers.solve(bits)
                print(f"{name} f{bits}: {len(numbers)} terms, {error / 2:.3f} ulp")
            row = f"{bits}: {show(numbers, bits)},"
            entries.setdefault(name, []).append(
                textwrap.fill(row, 120, initial_indent=" " * 4, subsequent_indent=" " * 9)
            )
    lines = [
        '"""Written by scripts/derive_coefficients.py, which says what each table is. Do not edit."""',
        "",
        "# fmt: off",
    ]
    for name, rows in entries.items():
        lines += [f"{name} = {{", *rows, "}"]
    (NUMERICS / f"{module}.py").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for module in sys.argv[1:] or MODULES:
        write(module)
