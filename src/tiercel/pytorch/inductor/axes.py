"""Finds the axes that the nodes of a fused group share, and the real dimensions within their flat indices.

Every node counts through the same flat range, each in digits of its own. An axis lies between two neighbouring
cuts of that range, and a cut is made wherever a node starts a digit, or an index divides one:

    one node: (12, 8)      another: (96,), reading `x // 32`      =>      axes (3, 4, 8)
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
from torch._inductor.virtualized import V
from torch.utils._sympy.functions import FloorDiv, ModularIndexing

from tiercel.pytorch.inductor.nests import Axis
from tiercel.pytorch.inductor.terms import Expr

ONE = sympy.Integer(1)


def product(sizes: Sequence[Expr]) -> Expr:
    return V.graph.sizevars.simplify(math.prod(sizes, start=ONE))


def new_symbol(name: str) -> Expr:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def _divides(part: Expr, whole: Expr) -> bool:
    return bool(sympy.denom(whole / part) == 1)


def _digits(body: Any, unit: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
    """Each variable of a loop body with the cuts below and above it, if one of its iterations stands for `unit`."""
    for variable, size in reversed(body.var_ranges.items()):
        low, unit = unit, unit * V.graph.sizevars.simplify(size)
        yield variable, low, unit


def _cuts_within(body: Any, unit: Expr) -> Iterator[Expr]:
    lows = {variable: low for variable, low, _ in _digits(body, unit)}
    for index in body.indexing_exprs.values():
        for part in sorted(index.atoms(FloorDiv, ModularIndexing), key=str):
            for summand in sympy.Add.make_args(part.args[0]):
                variables = summand.free_symbols & lows.keys()
                if len(variables) != 1 or any(x.free_symbols & lows.keys() for x in part.args[1:]):
                    continue
                (variable,) = variables
                factor = summand / variable
                for period in itertools.accumulate(part.args[1:], sympy.Mul):
                    if variable not in factor.free_symbols and factor.is_positive and _divides(factor, period):
                        yield lows[variable] * period / factor


class Axes:
    def __init__(self, outer: Expr, inner: Expr, bodies: Sequence[Any], *, cuts_inner: bool = True) -> None:
        """`outer` and `inner` are counts of iterations. A body runs through both, or through `outer` alone."""
        self._inner = inner
        self._cuts = list(dict.fromkeys([ONE, inner, inner * outer]))
        self._outer, self._cuts_inner = outer, cuts_inner
        digits = [cut for body in bodies for _, cut, _ in _digits(body, self._unit(body))]
        self.fit_together = all([self._cut(cut) for cut in digits])  # noqa: C419  (every cut is to be tried)
        for body in bodies:
            for cut in _cuts_within(body, self._unit(body)):
                self._cut(cut)
        pairs = itertools.pairwise(self._cuts)
        self._axes = [Axis(new_symbol(f"axis{k}"), high / low) for k, (low, high) in enumerate(pairs)]
        border = self._cuts.index(inner)
        self.outer, self.inner = self._axes[border:][::-1], self._axes[:border][::-1]

    def is_inside(self, body: Any) -> bool:
        """Whether a body runs through the inner axes too."""
        return bool(body.sizes[1]) or product(body.sizes[0]) != self._outer

    def _unit(self, body: Any) -> Expr:
        return ONE if self.is_inside(body) else self._inner

    def _cut(self, cut: Expr) -> bool:
        if cut in self._cuts:
            return True
        for k, (low, high) in enumerate(itertools.pairwise(self._cuts), 1):
            if _divides(low, cut) and _divides(cut, high) and (self._cuts_inner or high != self._inner):
                self._cuts.insert(k, cut)
                return True
        return False

    def variables(self, body: Any) -> list[Expr]:
        """The value of each of a body's variables."""
        values = []
        for _, low, high in _digits(body, self._unit(body)):
            if low in self._cuts and high in self._cuts:
                values.append(self._flat(self._cuts.index(low), self._cuts.index(high)))
            else:
                first = 0 if self.is_inside(body) else self._cuts.index(self._inner)
                values.append(ModularIndexing(self._flat(first, len(self._axes)), low / self._cuts[first], high / low))
        return values[::-1]

    def _flat(self, first: int, last: int) -> Expr:
        return sympy.Add(*(self._axes[k].symbol * self._cuts[k] / self._cuts[first] for k in range(first, last)))
