"""Functions with one right answer: those of bits, exponents, neighbours and remainders."""

import itertools
import math

import numpy as np
import pytest
from measure_errors import F32, F64, any_bits, apply

from tiercel import libdevice


def wrap(number, dtype):
    limits = np.iinfo(dtype)
    return (number - limits.min) % 2**limits.bits + limits.min


def low_24(x, signed):
    return (x & 0xFFFFFF) - (signed and x & 0x800000) * 2


def permute(x, y, selector):
    source = (x % 2**32 | y % 2**32 << 32).to_bytes(8, "little")
    return int.from_bytes(bytes(source[selector >> 4 * k & 7] for k in range(4)), "little")


def digits(x, bits):
    return format(x % 2**bits, f"0{bits}b")


INTEGER_CASES = [
    *(
        case
        for t, bits in (("i4", 32), ("i8", 64))
        for case in [
            ("clz", [t], "i4", lambda x, bits=bits: (digits(x, bits) + "1").index("1")),
            ("popc", [t], "i4", lambda x, bits=bits: digits(x, bits).count("1")),
            ("ffs", [t], "i4", lambda x, bits=bits: digits(x, bits)[::-1].find("1") + 1),
            ("brev", [t], t, lambda x, bits=bits: int(digits(x, bits)[::-1], 2)),
            ("abs", [t], t, abs),
        ]
    ),
    *(("mulhi", [t, t], t, lambda x, y, t=t: x * y >> 8 * int(t[1])) for t in ("i4", "u4", "i8", "u8")),
    *(
        case
        for t in ("i4", "u4")
        for case in [
            ("mul24", [t, t], t, lambda x, y, t=t: low_24(x, t == "i4") * low_24(y, t == "i4")),
            ("hadd", [t, t], t, lambda x, y: (x + y) >> 1),
            ("rhadd", [t, t], t, lambda x, y: (x + y + 1) >> 1),
            ("sad", [t, t, "u4"], t, lambda x, y, z: abs(x - y) + z),
        ]
    ),
    ("byte_perm", ["i4"] * 3, "i4", permute),
]


@pytest.mark.parametrize(("name", "types", "result", "exact"), INTEGER_CASES)
def test_integer_functions(name, types, result, exact, rng):
    def operands(dtype):
        limits = np.iinfo(dtype)
        shifted = any_bits(rng, dtype, 100) << rng.integers(0, limits.bits, 100).astype(dtype)
        edges = np.array([0, 1, limits.min, limits.max, wrap(-1, dtype)], dtype)
        return np.concatenate([rng.choice(edges, 200), any_bits(rng, dtype, 100), shifted, shifted >> 17])

    args = [operands(np.dtype(t)) for t in types]
    expected = [wrap(exact(*point), result) for point in zip(*(x.tolist() for x in args), strict=True)]
    assert apply(getattr(libdevice, name), result, *args).tolist() == expected


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("int_as_float", "i4", "f4"),
        ("uint_as_float", "u4", "f4"),
        ("float_as_int", "f4", "i4"),
        ("float_as_uint", "f4", "u4"),
        ("longlong_as_double", "i8", "f8"),
        ("double_as_longlong", "f8", "i8"),
    ],
)
def test_reinterpretation_keeps_every_bit(name, source, target, rng):
    raw = rng.bytes(40_000)
    assert apply(getattr(libdevice, name), target, np.frombuffer(raw, source)).tobytes() == raw


def test_halves_of_a_double(rng):
    x = any_bits(rng, F64, 100)
    low, high = x.view("i4").reshape(-1, 2).T.copy()
    assert apply(libdevice.double2loint, "i4", x).tolist() == low.tolist()
    assert apply(libdevice.double2hiint, "i4", x).tolist() == high.tolist()
    assert apply(libdevice.hiloint2double, F64, high, low).tobytes() == x.tobytes()


def edges(dtype):
    limits = np.finfo(dtype)
    small = limits.smallest_subnormal
    sizes = [
        0,
        small,
        3 * small,
        limits.tiny,
        0.5 - limits.eps / 4,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        5,
        1 / limits.eps + 1,
        limits.max,
        math.inf,
    ]
    return np.array([*sizes, *(-float(x) for x in sizes), math.nan], dtype)


def assert_identical(got, expected):
    expected = np.asarray(expected, got.dtype)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def exponent_of(x, of_zero, of_infinity, of_nan):
    return np.select([x == 0, np.isinf(x), np.isnan(x)], [of_zero, of_infinity, of_nan], np.frexp(x)[1] - 1.0)


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("abs", np.abs),
        ("floor", np.floor),
        ("ceil", np.ceil),
        ("trunc", np.trunc),
        ("rint", np.rint),
        ("nearbyint", np.rint),
        ("round", lambda x: np.trunc(x) + np.copysign(np.abs(np.modf(x)[0]) >= 0.5, x)),
        ("sqrt", np.sqrt),
        ("isnan", np.isnan),
        ("isinf", np.isinf),
        ("signbit", np.signbit),
        ("logb", lambda x: exponent_of(x, -np.inf, np.inf, np.nan)),
        ("ilogb", lambda x: exponent_of(x, -(2**31), 2**31 - 1, -(2**31))),
    ],
)
def test_functions_of_one_float(name, exact, dtype, rng):
    x = np.concatenate([edges(dtype), any_bits(rng, dtype, 3000), rng.normal(0, 9, 200).astype(dtype)])
    assert_identical(apply(getattr(libdevice, name), F64, x), exact(x))


def test_finiteness_and_saturation():
    x = edges(F32)
    assert_identical(apply(libdevice.finitef, F32, x), np.isfinite(x))
    assert_identical(apply(libdevice.isfinited, F32, edges(F64)), np.isfinite(x))
    assert_identical(apply(libdevice.saturatef, F32, x), np.where(x > 0, np.minimum(x, 1), 0))


def ieee_remainder(x, y):
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("fmod", np.fmod),
        ("remainder", np.vectorize(ieee_remainder)),
        ("nextafter", lambda x, y: np.where(x == y, y, np.nextafter(x, y))),
        ("copysign", np.copysign),
        ("fdim", lambda x, y: np.where(x <= y, 0, x - y)),
    ],
)
def test_functions_of_two_floats(name, exact, dtype, rng):
    pairs = np.array(list(itertools.product(edges(dtype), repeat=2))).T
    ties = rng.integers(-(2**23), 2**23, (2, 3000)) >> rng.integers(0, 23, (2, 3000))
    x, y = np.concatenate(
        [pairs, ties, rng.normal(size=(2, 3000)), any_bits(rng, dtype, 6000).reshape(2, -1)], axis=1
    ).astype(dtype)
    assert_identical(apply(getattr(libdevice, name), dtype, x, y), exact(x, y))


@pytest.mark.parametrize("name", ["ldexp", "scalbn"])
def test_scaling_rounds_once(name, dtype, rng):
    x = np.append(np.repeat(edges(dtype), 40), any_bits(rng, dtype, 20_000))
    reach = 2 * np.finfo(dtype).maxexp + 60
    n = np.where(
        rng.random(len(x)) < 0.1, rng.choice([-(2**31), 2**31 - 1, 0], len(x)), rng.integers(-reach, reach, len(x))
    )
    assert_identical(apply(getattr(libdevice, name), dtype, x, n.astype("i4")), np.ldexp(x, n.clip(-9999, 9999)))


def test_fma_rounds_once_even_under_fast_math(dtype, fast_math):
    x = np.array([1 + np.finfo(dtype).eps], dtype)
    assert apply(libdevice.fma, dtype, x, x, -(x * x))[0] == np.finfo(dtype).eps ** 2
