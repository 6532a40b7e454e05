"""Numbers held as the sum of two floats, for the few steps that need more than a float's precision."""

from __future__ import annotations

from dataclasses import dataclass

from tiercel.ir import Value
from tiercel.ir.builder import Operand
from tiercel.ir.ops import FMA, SQRT
from tiercel.numerics.floats import Table, evaluate, like


@dataclass(frozen=True)
class Pair:
    """`high + low`. Products and quotients need `low` to be about an ulp of `high` at most: see `normalised`."""

    high: Value
    low: Value

    def rounded(self) -> Value:
        return self.high + self.low

    def normalised(self) -> Pair:
        return ordered_sum(self.high, self.low)

    def plus_small(self, small: Operand) -> Pair:
        return Pair(self.high, self.low + small)

    def plus_smaller(self, other: Pair) -> Pair:
        """The sum, where `self` is the larger or is zero."""
        return ordered_sum(self.high, other.high).plus_small(self.low + other.low)

    def scaled(self, power_of_two: Operand) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two)

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair) -> Pair:
        return exact_sum(self.high, other.high).plus_small(self.low + other.low)

    def __mul__(self, other: Pair | Value) -> Pair:
        product = exact_product(self.high, other.high if isinstance(other, Pair) else other)
        if isinstance(other, Pair):
            return Pair(product.high, FMA(self.high, other.low, FMA(self.low, other.high, product.low)))
        return Pair(product.high, FMA(self.low, other, product.low))

    def __truediv__(self, other: Pair) -> Pair:
        reciprocal = 1 / other.high
        quotient = self.high * reciprocal
        remainder = FMA(-quotient, other.low, FMA(-quotient, other.high, self.high) + self.low)
        return Pair(quotient, remainder * reciprocal)

    def sqrt(self) -> Pair:
        """For a positive number."""
        root = SQRT(self.high)
        return Pair(root, (FMA(-root, root, self.high) + self.low) / (root + root))


def pair_of(x: Value) -> Pair:
    return Pair(x, like(x, -0.0))


def constant_pair(x: Value, table: Table) -> Pair:
    """A constant, in the type of `x`."""
    high, low = table[x.type.bits][:2]
    return Pair(like(x, high), like(x, low))


def select_pair(condition: Value, if_true: Pair, if_false: Pair) -> Pair:
    return Pair(condition.select(if_true.high, if_false.high), condition.select(if_true.low, if_false.low))


def ordered_sum(large: Operand, small: Value) -> Pair:
    """Exact if `large` is a multiple of the ulp of `small`, as it is when it is the larger."""
    total = large + small
    return Pair(total, (large - total) + small)


def exact_sum(x: Value, y: Operand) -> Pair:
    total = x + y
    part_of_y = total - x
    return Pair(total, (x - (total - part_of_y)) + (y - part_of_y))


def exact_product(x: Value, y: Operand) -> Pair:
    product = x * y
    return Pair(product, FMA(x, y, -product))


def polynomial_pair(x: Value, table: Table) -> Pair:
    """The constant term and the rest, for a table that starts with the constant's low part."""
    low, high, *others = table[x.type.bits]
    return Pair(like(x, high), evaluate(x, [low, *others]))
