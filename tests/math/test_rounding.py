"""Every rounding mode of every operation and conversion, against rational arithmetic."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from measure_errors import F32, F64, any_bits, apply

from tiercel import libdevice

MODES = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}
TYPES = {"float": "f4", "double": "f8", "int": "i4", "uint": "u4", "ll": "i8", "ull": "u8"}


def rounded(exact, mode, dtype):
    limits = np.finfo(dtype)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    quantum = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    size = abs(MODES[mode](exact / quantum)) * quantum
    if size > Fraction(float(limits.max)):
        size = math.inf if mode in ("rn", "ru" if exact > 0 else "rd") else limits.max
    return float(size) if exact > 0 else -float(size)


def square_root(x):
    """Exact, or else strictly between the two floats that the true root is between."""
    scaled = int(x * 4**1200)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**1201)


OPERATIONS = {
    "add": (2, operator.add, np.add),
    "sub": (2, operator.sub, np.subtract),
    "mul": (2, operator.mul, np.multiply),
    "div": (2, operator.truediv, np.divide),
    "rcp": (1, lambda x: 1 / x, np.reciprocal),
    "sqrt": (1, square_root, np.sqrt),
    # Where NumPy's answer is used, a product that overflows must not be taken for an infinite one.
    "fma": (
        3,
        lambda x, y, z: x * y + z,
        lambda x, y, z: z if np.isfinite([x, y]).all() and np.isinf(z) else x * y + z,
    ),
}


def hard_operands(rng, dtype, arity):
    """Edge values, any bits, short mantissas that give exact results and ties, and sums that nearly cancel."""
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1, 3, limits.max, math.inf]
    edges = np.array(list(itertools.product([*sizes, *(-float(x) for x in sizes), math.nan], repeat=arity)))
    shape = (arity, 250)
    octave = rng.choice([0, limits.minexp, limits.minexp // 2, limits.maxexp // 2, limits.maxexp - 2], shape[1])
    short = np.ldexp(rng.integers(-9, 9, shape) + rng.integers(-2, 3, shape) * 4 * float(limits.eps), octave - 3)
    close = np.ldexp(rng.normal(size=shape), octave + rng.integers(-limits.nmant - 3, 2, shape))
    cancelling = close.copy()
    cancelling[-1] = -close[:-1].astype(dtype).prod(axis=0)
    sources = [
        rng.permutation(edges)[:400].T,
        any_bits(rng, dtype, math.prod(shape)).reshape(shape),
        short,
        close,
        cancelling,
    ]
    return list(np.concatenate(sources, axis=1).astype(dtype))


def expected_result(name, mode, dtype, args):
    _, exact, nearest = OPERATIONS[name]
    if not np.isfinite(args).all() or (name in ("div", "rcp") and args[-1] == 0) or (name == "sqrt" and args[0] < 0):
        return nearest(*args)
    value = exact(*(Fraction(float(x)) for x in args))
    if value:
        return rounded(value, mode, dtype)
    if mode == "rd" and name in ("add", "sub", "fma"):
        return -nearest(-args[0], *args[1:-1], -args[-1])  # Terms that cancel give -0.
    return nearest(*args)


def assert_same_bits(got, expected, args, fast_math):
    expected = np.array(expected, got.dtype)
    same = (got == expected) & (np.signbit(got) == np.signbit(expected)) | np.isnan(got) & np.isnan(expected)
    if fast_math:
        for x in (expected, *args):
            same |= x.dtype.kind == "f" and (np.abs(x) <= np.finfo(x.dtype).tiny) & ((x != 0) | (x is expected))
    assert same.all(), [([x[k] for x in args], got[k], expected[k]) for k in np.flatnonzero(~same)[:5]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_arithmetic(name, mode, dtype, fast_math, rng):
    args = hard_operands(rng, dtype, OPERATIONS[name][0])
    expected = [expected_result(name, mode, dtype, point) for point in zip(*args, strict=True)]
    assert_same_bits(apply(getattr(libdevice, f"{name}_{mode}"), dtype, *args), expected, args, fast_math)


def hard_integers(rng, dtype):
    limits = np.iinfo(dtype)
    near_ties = [
        (odd << shift) + k for odd in (2**24 + 1, 2**24 + 3, 2**53 + 1) for shift in (0, 5, 10, 38) for k in (-1, 0, 1)
    ]
    numbers = [
        n for size in (0, 1, limits.min, limits.max, *near_ties) for n in (size, -size) if limits.min <= n <= limits.max
    ]
    return np.append(np.array(numbers, dtype), any_bits(rng, dtype, 200) >> rng.integers(0, 20, 200).astype(dtype))


def hard_floats(rng, dtype):
    ends = np.array([2**31, 2**32, 2**63, 2**64, np.finfo(F32).max, np.finfo(F32).tiny, 2.0**-149, 2.0**-150], dtype)
    sizes = np.concatenate(
        [ends, np.nextafter(ends, 0), np.nextafter(ends, np.inf), ends - 0.5, np.arange(0, 4, 0.25), [np.inf, np.nan]]
    )
    return np.concatenate([sizes, -sizes, np.ldexp(rng.normal(size=300), rng.integers(-160, 140, 300))]).astype(dtype)


def expected_conversion(x, to_whole, mode, target):
    if target.kind == "f":
        return rounded(Fraction(x.item()), mode, target) if np.isfinite(x) and x else x
    limits = np.iinfo(target)
    if np.isnan(x):
        return 0 if x.itemsize == target.itemsize == 4 else limits.min or limits.max // 2 + 1
    return max(limits.min, min(limits.max, to_whole(Fraction(x.item())) if np.isfinite(x) else x.item()))


CONVERSIONS = [
    (f"{source}2{target}_{mode}", np.dtype(TYPES[source]), np.dtype(TYPES[target]), mode)
    for source, target, mode in itertools.product(TYPES, TYPES, MODES)
    if f"{source}2{target}_{mode}" in libdevice.__all__
]


def test_every_conversion_is_tried():
    assert len(CONVERSIONS) == 62


@pytest.mark.parametrize(("name", "source", "target", "mode"), CONVERSIONS, ids=[case[0] for case in CONVERSIONS])
def test_conversion(name, source, target, mode, fast_math, rng):
    xs = hard_floats(rng, source) if source.kind == "f" else hard_integers(rng, source)
    expected = [expected_conversion(x, MODES[mode], mode, target) for x in xs]
    assert_same_bits(apply(getattr(libdevice, name), target, xs), expected, [xs], fast_math)


@pytest.mark.parametrize(
    ("name", "to_whole"), [("llrint", round), ("llround", lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2)))]
)
def test_rounding_to_i64(name, to_whole, dtype, rng):
    xs = hard_floats(rng, dtype)
    expected = [expected_conversion(x, to_whole, None, np.dtype("i8")) for x in xs]
    assert apply(getattr(libdevice, name), "i8", xs).tolist() == expected


def test_rsqrt_rn_is_correctly_rounded_for_every_mantissa():
    for start in np.arange(1, 4, 0.25):
        x = np.arange(*np.float32([start, start + 0.25]).view(np.uint32), dtype=np.uint32).view(F32)
        got = apply(libdevice.rsqrt_rn, F32, x)
        # Only where f64 leaves the side of a midpoint in doubt is exact arithmetic needed.
        gap = np.abs(got - 1 / np.sqrt(x.astype(F64))) * 2**25
        assert gap.max() < 1 + 1e-6
        for k in np.flatnonzero(gap > 1 - 1e-6):
            assert got[k] == rounded(square_root(1 / Fraction(float(x[k]))), "rn", F32)
