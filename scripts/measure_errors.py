"""Measures the worst error of each approximate function of `ti.libdevice` against mpmath, as a Markdown table.

    python scripts/measure_errors.py [--points N] [NAME ...]

As in the CUDA programming guide, an error is the number of floats between a result and the correctly rounded one.
In brackets is the distance in ulps from the true value, and after it the absolute error where CUDA bounds only that.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import mpmath as mp
import numpy as np

import tiercel as ti

F32, F64 = np.dtype("float32"), np.dtype("float64")


def apply(function, result_type, *arrays):
    """`function` of each element, in a kernel."""
    out = np.empty(len(arrays[0]), result_type)
    count, array = len(arrays), ti.types.ndarray()

    @ti.kernel
    def each(out: array, a: array, b: array, c: array, d: array):
        for i in out:
            out[i] = function(*(a[i], b[i], c[i], d[i])[:count])

    each(out, *arrays, *[arrays[0]] * (4 - count))
    return out


def any_bits(rng, dtype, count):
    """Finite floats, evenly spread over their representations, denormals included."""
    values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    return np.where(np.isfinite(values), values, dtype.type(1))


def spread(*ranges, around=()):
    """Draws from the whole type, from each range evenly, and ever closer to the points `around`."""

    def draw(rng, dtype, count):
        limits = np.finfo(dtype)
        sources = [any_bits(rng, dtype, count), rng.choice([-1, 1], count) * 2 ** rng.uniform(-30, 6, count)]
        sources += [rng.uniform(*(bounds(limits) if callable(bounds) else bounds), count) for bounds in ranges] * 2
        if around:
            offsets = rng.choice([-1, 1], count) * 2 ** rng.uniform(-limits.nmant - 1, 0, count)
            sources.append(rng.choice(around, count) * (1 + offsets))
        return np.choose(rng.integers(len(sources), size=count), sources).astype(dtype)

    return draw


def octaves(per_octave):
    return lambda limits: ((limits.minexp - limits.nmant - 2) * per_octave, (limits.maxexp + 2) * per_octave)


def independent(draw, arity=1):
    return lambda rng, dtype, count: [draw(rng, dtype, count) for _ in range(arity)]


def similar(arity):
    """Arguments of like size, anywhere in the range."""

    def draw(rng, dtype, count):
        size = spread((0, 4))(rng, dtype, count)
        return [(size * rng.uniform(-1, 1, count) ** rng.choice([1, 1, 9], count)).astype(dtype) for _ in range(arity)]

    return draw


def powers(rng, dtype, count):
    """Exponents that carry the result over its whole range, and whole ones for negative bases."""
    base = spread((0.5, 2), around=[1])(rng, dtype, count)
    exponent = rng.uniform(*octaves(1)(np.finfo(dtype)), count) / np.log2(np.abs(base.astype(F64)) + 1e-320).clip(
        -2000, 2000
    )
    exponent = np.nan_to_num(exponent, posinf=1, neginf=1)
    return [base, np.where(base < 0, np.rint(exponent), exponent).astype(dtype)]


def with_order(rng, dtype, count):
    return [rng.choice([0, 1, 2, 3, 7, 20, 128], count).astype(np.int32), spread((0, 10), (0, 300))(rng, dtype, count)]


@dataclass
class Case:
    exact: Callable
    draw: Callable
    ulps: tuple[int, int]
    """CUDA's bounds for f32 and f64."""
    absolute_where: Callable = lambda dtype, *args: False
    """Where CUDA bounds only the absolute error, or gives no bound."""

    stated: bool = True
    """Whether `ulps` are CUDA's own figures."""

    def bound(self, dtype):
        return self.ulps[dtype == F64]


ABSOLUTE_BOUND = {F32: 2.2e-6, F64: 5e-12}


def unary(exact, ulps, *ranges, around=(), **options):
    return Case(exact, independent(spread(*ranges, around=around)), ulps, **options)


def saturating(function):
    """mpmath is slow to tell that a huge argument overflows."""
    return lambda x: function(max(min(x, 5000), -5000))


def erfcx(x):
    return (
        mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 100 else saturating(lambda x: mp.erfc(x) * mp.exp(x * x))(x)
    )


def erfcinv(y):
    if not 0 < y < 2:
        return {0: mp.inf, 2: -mp.inf}.get(y, mp.nan)
    return mp.erfinv(1 - y) if y > 1e-6 else mp.findroot(lambda x: mp.log(mp.erfc(x) / y), mp.sqrt(-mp.log(y)))


def off_poles(function, at_pole):
    return lambda x: at_pole(x) if x <= 0 and x == mp.floor(x) else function(x)


def length(*components):
    return mp.sqrt(sum(x * x for x in components))


def bessel(function, order, zeros):
    def far(dtype, x):
        return abs(x) >= 8

    return unary(lambda x: function(order, x), (9, 7), (0, 8), (0, 8), (-100, 100), around=zeros, absolute_where=far)


def bessel_y(order, x):
    return mp.bessely(order, x) if x > 0 else mp.nan if x else -mp.inf


def bessel_j(order, x):
    return mp.besselj(order, abs(x), zeroprec=20000, maxprec=30000) * (mp.sign(x) if order % 2 else 1)


EXPONENT, QUARTER_TURNS = octaves(math.log(2)), [k * math.pi / 2 for k in (1, 2, 3, 4, 29, 1001, 65537, 3**20)]

CASES = {
    "exp": unary(saturating(mp.exp), (2, 1), (-2, 2), EXPONENT),
    "exp2": unary(saturating(lambda x: 2**x), (2, 1), (-2, 2), octaves(1)),
    "exp10": unary(saturating(lambda x: 10**x), (2, 1), (-2, 2), octaves(math.log10(2))),
    "expm1": unary(saturating(mp.expm1), (1, 1), (-2, 2), (-40, 40), EXPONENT),
    "log": unary(mp.log, (1, 1), (0, 4), around=[1]),
    "log2": unary(lambda x: mp.log(x, 2), (1, 1), (0, 4), around=[1]),
    "log10": unary(mp.log10, (2, 1), (0, 4), around=[1]),
    "log1p": unary(mp.log1p, (1, 1), (-1, 3), around=[-1]),
    "pow": Case(mp.power, powers, (4, 2)),
    "sin": unary(mp.sin, (2, 2), (-7, 7), (0, 3e6), (0, 2e12), around=QUARTER_TURNS),
    "cos": unary(mp.cos, (2, 2), (-7, 7), (0, 3e6), (0, 2e12), around=QUARTER_TURNS),
    "tan": unary(mp.tan, (4, 2), (-7, 7), (0, 3e6), (0, 2e12), around=QUARTER_TURNS),
    "sinpi": unary(mp.sinpi, (1, 2), (-3, 3), (0, 2e7), around=[0.5, 1, 7]),
    "cospi": unary(mp.cospi, (1, 2), (-3, 3), (0, 2e7), around=[0.5, 1, 7.5]),
    "asin": unary(mp.asin, (2, 2), (-1, 1), around=[-1, 0.5, 1]),
    "acos": unary(mp.acos, (2, 2), (-1, 1), around=[-1, 0.5, 1]),
    "atan": unary(mp.atan, (2, 2), (-3, 3), around=[1]),
    "atan2": Case(lambda y, x: mp.atan2(y, x) if x and y else None, similar(2), (3, 2)),
    "sinh": unary(saturating(mp.sinh), (3, 2), (-3, 3), EXPONENT),
    "cosh": unary(saturating(mp.cosh), (2, 1), (-3, 3), EXPONENT),
    "tanh": unary(saturating(mp.tanh), (2, 1), (-2, 2), (0, 25)),
    "asinh": unary(mp.asinh, (3, 3), (-3, 3)),
    "acosh": unary(mp.acosh, (4, 3), (1, 3), around=[1]),
    "atanh": unary(mp.atanh, (3, 2), (-1, 1), around=[-1, 1]),
    "rsqrt": unary(lambda x: 1 / mp.sqrt(x) if x else None, (2, 1), (0, 4)),
    "cbrt": unary(lambda x: mp.sign(x) * mp.cbrt(abs(x)), (1, 1), (-8, 8)),
    "rcbrt": unary(lambda x: mp.sign(x) / mp.cbrt(abs(x)) if x else None, (1, 1), (-8, 8)),
    **{name: Case(length, similar(n), (3, 2)) for n, name in enumerate(["hypot", "norm3d", "norm4d"], 2)},
    **{
        name: Case(lambda *xs: 1 / length(*xs) if any(xs) else mp.inf, similar(n), (2, 1))
        for n, name in enumerate(["rhypot", "rnorm3d", "rnorm4d"], 2)
    },
    "erf": unary(saturating(mp.erf), (2, 2), (-2, 2), (0, 7)),
    "erfc": unary(saturating(mp.erfc), (4, 5), (-3, 3), (0, 11), (0, 28)),
    "erfcx": unary(erfcx, (4, 4), (-3, 3), (-28, 28)),
    "normcdf": unary(saturating(mp.ncdf), (5, 5), (-4, 4), (-15, 9), (-39, 0)),
    "erfinv": unary(lambda x: mp.erfinv(x) if abs(x) <= 1 else mp.nan, (2, 5), (-1, 1), around=[-1, 1]),
    "erfcinv": unary(erfcinv, (4, 6), (0, 2), around=[1, 2]),
    "normcdfinv": unary(lambda p: -mp.sqrt(2) * erfcinv(2 * p), (5, 8), (0, 1), around=[0.5, 1]),
    "lgamma": unary(
        off_poles(lambda x: mp.loggamma(x).real, lambda x: mp.inf),
        (6, 4),
        (-5, 5),
        (-40, 40),
        around=[-30, -2, -1, 1, 2],
        absolute_where=lambda dtype, x: (x > (-10.001 if dtype == F32 else -23.0001)) & (x < -2.2637),
    ),
    "tgamma": unary(
        off_poles(lambda x: mp.gamma(x) if abs(x) < 500 else mp.inf if x > 0 else 0, lambda x: mp.nan if x else None),
        (5, 10),
        (-5, 5),
        (-42, 36),
        (-185, 172),
        around=[-30, -2, -1, 1, 2],
    ),
    "j0": bessel(bessel_j, 0, [2.404825557695773, 5.520078110286311]),
    "j1": bessel(bessel_j, 1, [3.8317059702075125, 7.015586669815619]),
    "y0": bessel(bessel_y, 0, [0.8935769662791675, 3.957678419314858, 7.086051060301773]),
    "y1": bessel(bessel_y, 1, [2.197141326031017, 5.429681040794135]),
    # Below the order, CUDA bounds only f32 yn, by 2 + 2.5 n ulps. All four are held to that, at the highest order.
    "jn": Case(bessel_j, with_order, (322, 322), lambda dtype, n, x: abs(x) >= n, stated=False),
    "yn": Case(bessel_y, with_order, (322, 322), lambda dtype, n, x: abs(x) >= n, stated=False),
    "cyl_bessel_i0": unary(saturating(lambda x: mp.besseli(0, x)), (6, 6), (-12, 12), (0, 95), (0, 720)),
    "cyl_bessel_i1": unary(saturating(lambda x: mp.besseli(1, x)), (6, 6), (-12, 12), (0, 95), (0, 720)),
}


def true_value(case, args):
    """None where the answer hangs on the sign of a zero, which mpmath lacks."""
    with mp.workprec(120):
        try:
            value = case.exact(*(int(x) if x.dtype.kind == "i" else mp.mpf(float(x)) for x in args))
        except ZeroDivisionError:
            return None
    return mp.nan if isinstance(value, mp.mpc) else value


def distance(got, true, dtype):
    """Ulps from the correctly rounded value and from the true one. Infinity counts as the float after the largest."""
    if mp.isnan(true) or np.isnan(got):
        return (0, 0) if mp.isnan(true) and np.isnan(got) else (math.inf, math.inf)
    limits = np.finfo(dtype)
    with mp.workprec(120):
        beyond = mp.ldexp(1, limits.maxexp)
        got, true = (max(min(mp.mpf(x), beyond), -beyond) for x in (float(got), true))
        exponent = min(max(mp.frexp(true)[1] - 1, limits.minexp), limits.maxexp - 1) if true else limits.minexp
        got, true = (mp.ldexp(x, limits.nmant - exponent) for x in (got, true))
        return math.ceil(abs(got - mp.nint(true))), float(abs(got - true))


def suspects(name, rng, count):
    """The f32 arguments, of a great many, at which the f32 and f64 functions differ most."""
    case, function = CASES[name], getattr(ti.libdevice, name)
    args = case.draw(rng, F32, count)
    narrow = apply(function, F32, *args)
    wide = apply(function, F64, *(x.astype(F64) if x.dtype == F32 else x for x in args))
    gaps = np.nan_to_num(np.abs(narrow - wide), nan=0, posinf=0)
    ulps = np.nan_to_num(gaps / np.spacing(np.abs(wide).astype(F32)), nan=0)
    absolute = case.absolute_where(F32, *args)
    scores = np.where(absolute, 0, ulps), np.where(absolute, gaps, 0)
    worst = np.concatenate([np.argpartition(score, -20)[-20:] for score in scores])
    return [x[worst] for x in args]


class Error(NamedTuple):
    args: list
    from_rounded: float = 0
    from_true: float = 0
    absolute: float = 0


def errors(name, dtype, args):
    case = CASES[name]
    for got, *point in zip(apply(getattr(ti.libdevice, name), dtype, *args), *args, strict=True):
        true = true_value(case, point)
        if true is not None:
            if case.absolute_where(dtype, *point) and mp.isfinite(true) and np.isfinite(got):
                yield Error(point, absolute=float(abs(float(got) - true) / max(abs(true), 1)))
            else:
                yield Error(point, *distance(got, true, dtype))


def draw(name, dtype, points, sieve):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        args = CASES[name].draw(rng, dtype, points)
        return list(map(np.append, args, suspects(name, rng, sieve))) if dtype == F32 and sieve else args


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--points", type=int, default=3000, help="arguments checked against mpmath, for each type")
    parser.add_argument("--sieve", type=int, default=4_000_000, help="f32 arguments searched for the worst ones")
    options = parser.parse_args()
    ti.init(ti.cpu, fast_math=False)
    np.seterr(all="ignore")
    print("| function | f32 | CUDA | f64 | CUDA |\n| --- | --- | --- | --- | --- |")
    for name in options.names:
        cells = [f"`{name}`"]
        for dtype in (F32, F64):
            _, *columns = zip(*errors(name, dtype, draw(name, dtype, options.points, options.sieve)), strict=True)
            from_rounded, from_true, absolute = map(max, columns)
            cells.append(f"{from_rounded} ({from_true:.2f})" + (f", {absolute:.1e}" if absolute else ""))
            cells.append(CASES[name].bound(dtype) if CASES[name].stated else "")
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
