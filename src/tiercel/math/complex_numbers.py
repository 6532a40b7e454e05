"""Complex numbers, held as 2D vectors of the real and imaginary parts."""

from __future__ import annotations

from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.expr import described
from tiercel.lang import ops
from tiercel.lang.matrix import Vector
from tiercel.lang.matrix_algebra import quotient
from tiercel.math.geometry import matrix, vdir
from tiercel.math.scalars import of_reals, real
from tiercel.numerics import roots

_modulus = of_reals("hypot", roots.norm, 2)


def _parts(z: Any) -> Any:
    z = matrix(z)
    if z.n * z.m != 2:
        raise TaichiTypeError(f"a complex number is a vector of length 2, not {described(z)}")
    return real(z)._values()


def cmul(z1: Any, z2: Any) -> Any:
    (a, b), (c, d) = _parts(z1), _parts(z2)
    return Vector([a * c - b * d, a * d + b * c])


def cconj(z: Any) -> Any:
    x, y = _parts(z)
    return Vector([x, -y])


def cinv(z: Any) -> Any:
    return cconj(z) / cconj(z).norm_sqr()


def cdiv(z1: Any, z2: Any) -> Any:
    return cmul(z1, cconj(z2)) / cconj(z2).norm_sqr()


def csqrt(z: Any) -> Any:
    """The root with a positive real part, or else with an imaginary part that is not negative."""
    x, y = _parts(z)
    larger = ops.sqrt(0.5 * _modulus(x, y) + 0.5 * abs(x))
    smaller = ops.select(larger == 0, 0.0, quotient(0.5 * y, larger))
    return ops.select(x >= 0, Vector([larger, smaller]), Vector([abs(smaller), ops.select(y < 0, -larger, larger)]))


def cexp(z: Any) -> Any:
    x, y = _parts(z)
    return ops.exp(x) * vdir(y)


def clog(z: Any) -> Any:
    """The logarithm whose imaginary part is between -pi and pi."""
    x, y = _parts(z)
    return Vector([ops.log(_modulus(x, y)), ops.atan2(y, x)])


def cpow(z: Any, n: Any) -> Any:
    """`z` to a real power. Any power of zero is zero."""
    x, y = _parts(z)
    size = _modulus(x, y)
    return ops.select(size == 0, 0.0, Vector([size, size]) ** n * vdir(n * ops.atan2(y, x)))
