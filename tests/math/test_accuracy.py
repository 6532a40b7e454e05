"""The approximate functions stay within CUDA's bounds, and treat zeros, infinities and NaN as C does."""

import itertools

import numpy as np
import pytest
import scipy.special as special
from measure_errors import ABSOLUTE_BOUND, CASES, F32, F64, apply, draw, errors
from measure_fast_errors import FAST

import tiercel as ti
from tiercel import libdevice

INF, NAN = np.inf, np.nan


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 3, limits.max, INF]
    return np.array([*sizes, *(-float(x) for x in sizes), NAN], dtype)


def assert_within_bounds(name, dtype, args):
    points = list(errors(name, dtype, args))
    assert len(points) > len(args[0]) / 2
    assert not [point for point in points if point.from_rounded > CASES[name].bound(dtype)]
    assert not [point for point in points if point.absolute > ABSOLUTE_BOUND[dtype]]


@pytest.mark.parametrize("name", CASES)
def test_error_is_within_cudas_bound(name, dtype):
    args = draw(name, dtype, 150, sieve=50_000)
    finite_edges = edges(dtype)[np.isfinite(edges(dtype))]
    assert_within_bounds(name, dtype, [np.append(args[0], finite_edges)] if len(args) == 1 else args)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("jn", "yn")])
def test_fast_math_changes_nothing_but_denormals(name):
    args, function = draw(name, F32, 20_000, sieve=0), getattr(libdevice, name)
    strict = apply(function, F32, *args)
    ti.init(ti.cpu, fast_math=True, offline_cache=False)
    normal = np.all([(x == 0) | ~(np.abs(x) < 1e-30) for x in (strict, *args)], axis=0)
    np.testing.assert_array_equal(apply(function, F32, *args)[normal], strict[normal])


# The results for 0, -0, infinity and -infinity.
LIMITS = {
    "exp exp2 exp10": (1, 1, INF, 0),
    "expm1": (0, -0.0, INF, -1),
    "log log2 log10": (-INF, -INF, INF, NAN),
    "log1p": (0, -0.0, INF, NAN),
    "sin tan sinpi asin atanh erfinv": (0, -0.0, NAN, NAN),
    "cos cospi": (1, 1, NAN, NAN),
    "acos": (np.pi / 2, np.pi / 2, NAN, NAN),
    "atan": (0, -0.0, np.pi / 2, -np.pi / 2),
    "sinh asinh cbrt cyl_bessel_i1": (0, -0.0, INF, -INF),
    "cosh cyl_bessel_i0": (1, 1, INF, INF),
    "tanh erf": (0, -0.0, 1, -1),
    "acosh": (NAN, NAN, INF, NAN),
    "rsqrt": (INF, -INF, 0, NAN),
    "rcbrt": (INF, -INF, 0, -0.0),
    "erfc": (1, 1, 0, 2),
    "erfcx": (1, 1, 0, INF),
    "normcdf": (0.5, 0.5, 1, 0),
    "erfcinv": (INF, INF, NAN, NAN),
    "normcdfinv": (-INF, -INF, NAN, NAN),
    "lgamma": (INF, INF, INF, INF),
    "tgamma": (INF, -INF, INF, NAN),
    "j0": (1, 1, 0, 0),
    "j1": (0, -0.0, 0, -0.0),
    "y0 y1": (-INF, -INF, 0, NAN),
}


def assert_same_zeros_and_specials(got, expected):
    np.testing.assert_allclose(
        got, expected, rtol=4 * np.finfo(got.dtype).eps, atol=np.finfo(got.dtype).smallest_subnormal
    )
    np.testing.assert_array_equal(np.signbit(got)[~np.isnan(got)], np.signbit(expected)[~np.isnan(got)])


@pytest.mark.parametrize(("name", "expected"), [(name, row) for names, row in LIMITS.items() for name in names.split()])
def test_zeros_infinities_and_nan(name, expected, dtype):
    got = apply(getattr(libdevice, name), dtype, np.array([0, -0.0, INF, -INF, NAN], dtype))
    np.testing.assert_array_equal(got, np.array([*expected, NAN], dtype))
    assert_same_zeros_and_specials(got, np.array([*expected, NAN], dtype))


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("pow", np.power),
        ("atan2", np.arctan2),
        ("hypot", np.hypot),
        ("rhypot", lambda x, y: 1 / np.hypot(x / 2, y / 2) / 2),
    ],
)
def test_every_pair_of_edge_values(name, reference, dtype):
    x, y = np.array(list(itertools.product(edges(dtype), repeat=2))).T.copy()
    expected = reference(x.astype(F64), y.astype(F64)).astype(dtype)
    assert_same_zeros_and_specials(apply(getattr(libdevice, name), dtype, x, y), expected)


def test_sinpi_and_cospi_vanish_exactly(dtype):
    whole = np.array([1, 2, 3, 2**23 + 1, 1e30], dtype)
    assert (
        apply(libdevice.sinpi, dtype, np.append(whole, -whole)).tobytes()
        == np.append(0 * whole, -0.0 * whole).tobytes()
    )
    assert apply(libdevice.cospi, dtype, np.arange(-4.5, 5, dtype=dtype)).tobytes() == np.zeros(10, dtype).tobytes()


def test_results_that_are_small_whole_numbers_are_exact(dtype):
    counts = np.arange(11, dtype=dtype)
    base, exponent = (x.ravel() for x in np.meshgrid(np.arange(-10, 11, dtype=dtype), counts[:8]))
    for name, args, expected in [
        ("exp2", [counts], 2**counts),
        ("exp10", [counts], 10 ** counts.astype(int)),
        ("log2", [2**counts], counts),
        ("log10", [(10 ** counts.astype(int)).astype(dtype)], counts),
        ("cbrt", [counts * counts * counts], counts),
        ("tgamma", [counts + 1], special.factorial(counts.astype(int), exact=True)),
        ("lgamma", [counts[1:3]], [0, 0]),
        ("pow", [base, exponent], base.astype(int) ** exponent.astype(int)),
        ("pow", [base, exponent.astype(np.int32)], base.astype(int) ** exponent.astype(int)),
    ]:
        np.testing.assert_array_equal(apply(getattr(libdevice, name), dtype, *args), expected, err_msg=name)


def test_pow_keeps_every_bit_of_an_integer_exponent():
    base, exponent = np.float32([-1, -1, -1 - 2**-23, 0, 2]), np.int32([2**24 + 1, -(2**31), 2**28 + 15, -3, -149])
    expected = np.power(base.astype(F64), exponent).astype(F32)
    np.testing.assert_array_max_ulp(apply(libdevice.pow, F32, base, exponent), expected, 1)


@pytest.mark.parametrize("exponent", [-16.0, -1.0, 0.0, 0.5, 1.0, 2.0, 5.0, 2.5])
def test_pow_with_a_constant_exponent(exponent, fast_math):
    @ti.func
    def power(x):
        return libdevice.pow(x, exponent)

    x = np.float32([0, -0.0, 0.7, -1.3, 3, INF, -INF, NAN])
    expected = np.power(x, np.full_like(x, exponent))
    np.testing.assert_allclose(apply(power, F32, x), expected, rtol=2e-6 if fast_math else 2e-7)


def test_the_angles_nearest_to_a_multiple_of_half_pi():
    for name in ("sin", "cos", "tan"):
        assert_within_bounds(name, F64, [np.array([6381956970095103 * 2.0**797, 45.553093477052])])
        assert_within_bounds(name, F32, [np.float32([16367173 * 2.0**72, 252.89821])])


def test_bessel_orders_at_their_edges(dtype):
    n = np.int32([-1, 2, 3, 3, 2, 2, 2**31 - 1, 2**31 - 1, 2])
    x = np.array([1, 0, -0.0, INF, NAN, -INF, 5, NAN, 1e-38 if dtype == F32 else 1e-300], dtype)
    np.testing.assert_array_equal(apply(libdevice.jn, dtype, n, x), [NAN, 0, 0, 0, NAN, 0, 0, NAN, 0])
    np.testing.assert_array_equal(apply(libdevice.yn, dtype, n, x), [NAN, -INF, -INF, 0, NAN, NAN, -INF, NAN, -INF])


def test_yn_below_its_order_is_within_cudas_bound_for_that_order(rng):
    n = rng.integers(2, 9, 200).astype(np.int32)
    for error in errors("yn", F32, [n, (n * rng.uniform(0, 1, 200)).astype(F32)]):
        assert error.from_rounded <= np.ceil(2 + 2.5 * error.args[0])


def ulp(x):
    return np.spacing(np.abs(x).astype(F32))


FAST_BOUNDS = {
    "fast_sinf": lambda x, y: 2**-21.41,
    "fast_cosf": lambda x, y: 2**-21.19,
    "fast_tanf": lambda x, y: 4 * ulp(y),
    "fast_tanhf": lambda x, y: 2**-11 * np.abs(y),
    "fast_expf": lambda x, y: (2.5 + np.floor(1.173 * np.abs(x))) * ulp(y),
    "fast_exp10f": lambda x, y: (2.5 + np.floor(2.97 * np.abs(x))) * ulp(y),
    "fast_logf": lambda x, y: 3 * ulp(y),
    "fast_log2f": lambda x, y: 2 * ulp(y),
    "fast_log10f": lambda x, y: 2 * ulp(y),
}


@pytest.mark.parametrize("name", FAST_BOUNDS)
def test_fast_variants(name, rng):
    reference, span = FAST[name]
    x = np.append(rng.uniform(*span, 50_000), NAN).astype(F32)
    got, true = apply(getattr(libdevice, name), F32, x), reference(x.astype(F64))
    assert np.all((np.abs(got - true) <= FAST_BOUNDS[name](x, true))[:-1])
    assert np.isnan(got[-1])


def test_fast_powf_dividef_and_rcp64h(rng):
    x, y = rng.uniform(0.1, 4, (2, 1000)).astype(F32)
    np.testing.assert_allclose(apply(libdevice.fast_powf, F32, x, y), x.astype(F64) ** y, rtol=2e-6)
    np.testing.assert_array_max_ulp(apply(libdevice.fast_dividef, F32, x, y), x / y, 2)
    np.testing.assert_array_equal(
        apply(libdevice.fast_dividef, F32, np.float32([1e38, INF]), np.float32([2e38, 2e38])), [0, NAN]
    )
    wide = np.append(rng.normal(size=1000) * 1e100, [0, -INF, NAN])
    reciprocal = apply(libdevice.rcp64h, F64, wide)
    np.testing.assert_allclose(reciprocal, 1 / wide, rtol=2**-19)
    assert not np.any(reciprocal[:-1].view(np.uint64) & 0xFFFFFFFF)
