"""The functions of `torch.special` that follow from those in `numerics`."""

from __future__ import annotations

import math
from collections.abc import Callable

from tiercel.ir import Value, ops
from tiercel.ir.types import f64
from tiercel.numerics import bessel, error_function, gamma, logarithm
from tiercel.numerics.control import either


def _digamma(x: Value) -> Value:
    assert gamma.lgamma.partials is not None
    (slope,) = gamma.lgamma.partials(None, x.cast(f64))  # Near its zeros, the terms cancel.
    assert isinstance(slope, Value)
    return x.eq(0).select(-1 / x, ((x < 0) & ops.FLOOR(x).eq(x)).select(math.nan, slope.cast(x.type)))


def _log_ndtr(x: Value) -> Value:
    return either(
        x < -1,
        lambda: ops.LOG(0.5 * error_function.erfcx(x * -math.sqrt(0.5))) - 0.5 * x * x,
        lambda: logarithm.log1p(-error_function.normcdf(-x)),
    )


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "digamma": _digamma,
    "ndtr": error_function.normcdf,
    "ndtri": error_function.normcdfinv,
    "log_ndtr": _log_ndtr,
    "i0": bessel.i0,
    "i1": bessel.i1,
    "modified_bessel_i0": bessel.i0,
    "modified_bessel_i1": bessel.i1,
    "bessel_j0": bessel.j0,
    "bessel_j1": bessel.j1,
    "bessel_y0": bessel.y0,
    "bessel_y1": bessel.y1,
    "spherical_bessel_j0": lambda x: x.eq(0).select(1, abs(x).eq(math.inf).select(0, ops.SIN(x) / x)),
}
