"""Derives every constant and polynomial of `tiercel.numerics`, and writes the modules that hold them.

python scripts/derive_coefficients.py [MODULE ...]
"""

import sys
import textwrap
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

    eighth_turn = {32: 0.795, 64: 0.7856}[bits]  # The rounding of 2/pi lets a large angle overshoot.
    yield "SIN", odd_series(mp.sin, eighth_turn, tolerance=0.15)
    yield "COS", even_series(mp.cos, eighth_turn)
    yield "TAN", odd_series(mp.tan, eighth_turn, tolerance=0.3)
    yield "SINPI", odd_series(mp.sinpi, 0.25, slope=mp.pi)
    yield "COSPI", even_series(mp.cospi, 0.25)
    yield "ASIN", odd_series(mp.asin, 0.5, tolerance=0.15)
    yield "ATAN", odd_series(mp.atan, 1, tolerance=0.3)
    yield "SINH", odd_series(mp.sinh, 1, tolerance=0.5)
    yield "TANH", odd_series(mp.tanh, 0.625)


MODULES = {"coefficients": elementary}


def show(number, bits):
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
            row = f"{bits}: ({', '.join(show(number, bits) for number in numbers)}),"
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
