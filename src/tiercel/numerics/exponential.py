"""Exponentials. Each is `2**n * exp(r)`, with an integer `n` and `|r| <= log(2) / 2`."""

from __future__ import annotations

import math

from tiercel.ir import Value, ops
from tiercel.ir.ops import FMA
from tiercel.numerics import coefficients
from tiercel.numerics.expansions import define, expands
from tiercel.numerics.floats import at_least, at_most, bits_of, evaluate, format_of, polynomial
from tiercel.numerics.pairs import Pair, constant_pair, ordered_sum

LN2, LN10 = math.log(2), math.log(10)


class Octaves:
    """The integer `n` nearest to `x * factor`, and ways to multiply by `2**n` that need no conversion."""

    def __init__(self, x: Value, factor: float = 1 / LN2) -> None:
        self._format = format_of(x)
        rounder = self._format.rounder + 2 * self._format.bias
        self._sum = FMA(x, factor, rounder)
        self.count = self._sum - rounder

    def _from_exponent_field(self, field: Value) -> Value:
        return (field << self._format.fraction_bits).bitcast(self._sum.type)

    def power(self, offset: int = 0) -> Value:
        """`2**(n + offset)`, which must be a normal number."""
        return self._from_exponent_field(bits_of(self._sum) + (offset - self._format.bias))

    def scale(self, x: Value) -> Value:
        """`x * 2**n` in two halves, so that it overflows and underflows as it should."""
        both = bits_of(self._sum)
        return x * self._from_exponent_field(both >> 1) * self._from_exponent_field(both - (both >> 1))


def clamp_exponent(x: Value, per_octave: float = LN2) -> Value:
    """Keeps `x` within what `Octaves.scale` takes, and well past where the exponential overflows or vanishes."""
    limit = (2 * format_of(x).bias - 8) * per_octave
    return at_most(at_least(x, -limit), limit)


def reduce(x: Value) -> tuple[Octaves, Value]:
    octaves, ln2 = Octaves(x), constant_pair(x, coefficients.LN2)
    return octaves, FMA(octaves.count, -ln2.low, FMA(octaves.count, -ln2.high, x))


def expm1_reduced(r: Value) -> Value:
    return FMA(r * r, polynomial(r, coefficients.EXP), r)


def exp_reduced(r: Value) -> Value:
    return evaluate(r, [1, 1, *coefficients.EXP[r.type.bits]])


def _exp_terms(x: Value, low: Value | None) -> tuple[Octaves, Value, Value]:
    """`exp(x + low)` as a power of two times 1 plus two terms, the first of them exact."""
    octaves, ln2 = Octaves(x), constant_pair(x, coefficients.LN2)
    head = FMA(octaves.count, -ln2.high, x)
    rest = octaves.count * -ln2.low if low is None else FMA(octaves.count, -ln2.low, low)
    r = head + rest
    return octaves, head, FMA(r * r, polynomial(r, coefficients.EXP), rest)


def exp_parts(x: Value, low: Value | None = None) -> tuple[Octaves, Pair]:
    """`exp(x + low)` as a power of two and a factor near 1, good to a tenth of an ulp. The pair is not normalised."""
    octaves, head, tail = _exp_terms(x, low)
    return octaves, ordered_sum(1, head).plus_small(tail)


def normal_exp(x: Pair) -> Value:
    """For a result that is sure to be a normal number. It is exact if the true one is a float."""
    octaves, head, tail = _exp_terms(x.high, x.low)
    return FMA(head + tail, octaves.power(), octaves.power())


def exp_of_pair(x: Pair, factor: Pair | None = None) -> Value:
    """`exp(x) * factor`, rounded once. `x.low` may be anything where the result is out of range."""
    high = clamp_exponent(x.high)
    octaves, mantissa = exp_parts(high, high.eq(x.high).select(x.low, 0))
    return octaves.scale((mantissa if factor is None else mantissa.normalised() * factor).rounded())


@expands(ops.EXP)
def _exp(x: Value) -> Value:
    octaves, r = reduce(clamp_exponent(x))
    return octaves.scale(exp_reduced(r))


@define(lambda out, x: (out * LN2,), cost=16)
def exp2(x: Value) -> Value:
    x = clamp_exponent(x, 1)
    octaves = Octaves(x, 1)
    return octaves.scale(exp_reduced((x - octaves.count) * LN2))


@define(lambda out, x: (out * LN10,), cost=24)
def exp10(x: Value) -> Value:
    return exp_of_pair(constant_pair(x, coefficients.LN10) * x)


@define(lambda out, x: (ops.EXP(x),), cost=24)
def expm1(x: Value) -> Value:
    format = format_of(x)
    octaves, mantissa = exp_parts(at_most(at_least(x, -(format.precision + 2) * LN2), (format.bias + 1.25) * LN2))
    half = octaves.power(-1)
    result = 2 * FMA(half, mantissa.low, FMA(half, mantissa.high, -0.5))
    return (abs(x) < format.epsilon / 4).select(x, result)
