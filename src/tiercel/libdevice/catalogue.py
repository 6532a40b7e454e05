"""Every function of libdevice: the types that it takes, and what in `numerics` builds it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tiercel.ir import DataType, Value, ops
from tiercel.ir.types import f32, f64, i32, i64, u32, u64
from tiercel.numerics import (
    approximate,
    bessel,
    bits,
    error_function,
    exponential,
    floats,
    gamma,
    hyperbolic,
    logarithm,
    roots,
    rounding,
    scaling,
    trigonometry,
)
from tiercel.numerics.rounding import Mode

Signatures = tuple[tuple[DataType, ...], ...]


class Entry(NamedTuple):
    build: Callable[..., Value]
    signatures: Signatures


def _alike(count: int, *types: DataType) -> Signatures:
    return tuple((type,) * count for type in types or (f32, f64))


def _group(signatures: Signatures, **builds: Callable[..., Value]) -> dict[str, Entry]:
    return {name: Entry(build, signatures) for name, build in builds.items()}


def _named_in(module: object, names: str) -> dict[str, Entry]:
    return _group(_alike(1), **{name: getattr(module, name) for name in names.split()})


def _as(type: DataType) -> Callable[[Value], Value]:
    return lambda x: x.bitcast(type)


_CONVERTIBLE = {"float": f32, "double": f64, "int": i32, "uint": u32, "ll": i64, "ull": u64}


def _with_rounding(mode: Mode) -> Iterator[tuple[str, Entry]]:
    yield "add", Entry(rounding.ADD[mode], _alike(2))
    yield "sub", Entry(lambda x, y: rounding.ADD[mode](x, -y), _alike(2))
    yield "mul", Entry(rounding.MULTIPLY[mode], _alike(2))
    yield "div", Entry(rounding.DIVIDE[mode], _alike(2))
    yield "rcp", Entry(partial(rounding.DIVIDE[mode], 1), _alike(1))
    yield "sqrt", Entry(rounding.ROOT[mode], _alike(1))
    yield "fma", Entry(rounding.FUSED[mode], _alike(3))
    for source_name, source in _CONVERTIBLE.items():
        for target_name, target in _CONVERTIBLE.items():
            always_exact = target is f64 and source.bits == 32
            wanted = source.is_float != target.is_float or (source, target) == (f64, f32)
            if wanted and (mode is Mode.NEAREST or not always_exact):
                yield f"{source_name}2{target_name}", Entry(partial(rounding.convert, mode, target), _alike(1, source))


_FLOAT_AND_INT = ((f32, i32), (f64, i32))

CATALOGUE: dict[str, Entry] = {
    **{f"{name}_{mode.value}": entry for mode in Mode for name, entry in _with_rounding(mode)},
    # Integers.
    **_group(
        _alike(1, i32, i64),
        clz=lambda x: ops.CLZ(x).cast(i32),
        popc=lambda x: ops.POPCOUNT(x).cast(i32),
        ffs=bits.first_set,
        brev=bits.reverse,
    ),
    **_group(_alike(2, i32, u32), mul24=bits.multiply_24, hadd=bits.mean_down, rhadd=bits.mean_up),
    "mulhi": Entry(ops.MULHI, _alike(2, i32, u32, i64, u64)),
    "sad": Entry(bits.add_distance, ((i32, i32, u32), (u32, u32, u32))),
    "byte_perm": Entry(bits.permute_bytes, _alike(3, i32)),
    "abs": Entry(ops.ABS, _alike(1, i32, i64, f32, f64)),
    # The bits of floats.
    "int_as_float": Entry(_as(f32), _alike(1, i32)),
    "uint_as_float": Entry(_as(f32), _alike(1, u32)),
    "longlong_as_double": Entry(_as(f64), _alike(1, i64)),
    "hiloint2double": Entry(bits.join_halves, _alike(2, i32)),
    **_group(_alike(1, f32), float_as_int=_as(i32), float_as_uint=_as(u32), finitef=floats.is_finite),
    **_group(
        _alike(1, f64),
        double_as_longlong=_as(i64),
        double2loint=lambda x: x.bitcast(i64).cast(i32),
        double2hiint=lambda x: (x.bitcast(i64) >> 32).cast(i32),
        isfinited=floats.is_finite,
    ),
    # Exact results.
    **_group(
        _alike(1),
        isnan=floats.is_nan,
        isinf=lambda x: abs(x).eq(math.inf),
        signbit=lambda x: floats.is_negative(x).cast(i32),
        floor=ops.FLOOR,
        ceil=ops.CEIL,
        trunc=ops.TRUNC,
        round=ops.ROUND,
        rint=ops.RINT,
        nearbyint=ops.RINT,
        llrint=partial(rounding.convert, Mode.NEAREST, i64),
        llround=lambda x: rounding.saturate(ops.ROUND(x), i64),
        ilogb=scaling.ilogb,
        logb=scaling.logb,
        sqrt=rounding.ROOT[Mode.NEAREST],
    ),
    **_group(
        _alike(2),
        copysign=ops.COPYSIGN,
        nextafter=scaling.nextafter,
        fmod=scaling.fmod,
        remainder=scaling.remainder,
        fdim=lambda x, y: (x <= y).select(0, rounding.ADD[Mode.NEAREST](x, -y)),
    ),
    **_group(_FLOAT_AND_INT, ldexp=scaling.ldexp, scalbn=scaling.ldexp),
    "fma": Entry(rounding.FUSED[Mode.NEAREST], _alike(3)),
    "saturatef": Entry(lambda x: (x > 0).select(floats.at_most(x, 1), 0), _alike(1, f32)),
    # The two roundings never disagree with a single one: a test tries every mantissa.
    "rsqrt_rn": Entry(lambda x: roots.rsqrt(x.cast(f64)).cast(f32), _alike(1, f32)),
    # Approximations.
    **_group(
        _alike(1),
        exp=ops.EXP,
        log=ops.LOG,
        sin=ops.SIN,
        cos=ops.COS,
        tan=ops.TAN,
        asin=ops.ASIN,
        acos=ops.ACOS,
        tanh=ops.TANH,
    ),
    "atan2": Entry(ops.ATAN2, _alike(2)),
    "pow": Entry(lambda x, y: (ops.POW if y.type.is_float else logarithm.powi)(x, y), _FLOAT_AND_INT + _alike(2)),
    **_named_in(exponential, "exp2 exp10 expm1"),
    **_named_in(logarithm, "log2 log10 log1p"),
    **_named_in(trigonometry, "sinpi cospi atan"),
    **_named_in(hyperbolic, "sinh cosh asinh acosh atanh"),
    **_named_in(roots, "rsqrt cbrt rcbrt"),
    **_named_in(error_function, "erf erfc erfcx erfinv erfcinv normcdf normcdfinv"),
    **_named_in(gamma, "lgamma tgamma"),
    **_named_in(bessel, "j0 j1 y0 y1"),
    **_group(_alike(1), cyl_bessel_i0=bessel.i0, cyl_bessel_i1=bessel.i1),
    **_group(((i32, f32), (i32, f64)), jn=lambda n, x: bessel.jn(x, n), yn=lambda n, x: bessel.yn(x, n)),
    **_group(_alike(2), hypot=roots.norm, rhypot=roots.rnorm),
    **_group(_alike(3), norm3d=roots.norm, rnorm3d=roots.rnorm),
    **_group(_alike(4), norm4d=roots.norm, rnorm4d=roots.rnorm),
    # Looser approximations.
    **{
        f"fast_{name}f": Entry(getattr(approximate, f"fast_{name}"), _alike(1, f32))
        for name in ("sin", "cos", "tan", "tanh", "exp", "exp10", "log", "log2", "log10")
    },
    **_group(_alike(2, f32), fast_powf=approximate.fast_pow, fast_dividef=approximate.fast_divide),
    "rcp64h": Entry(approximate.rcp64h, _alike(1, f64)),
}
