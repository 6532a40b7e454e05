"""A nest: terms to store at every point of a box of axes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy
from torch._inductor.virtualized import V

from tiercel.locking import cached_property
from tiercel.pytorch.inductor.terms import Expr, Place, Term, Terms, walk

_UNKNOWN_SIZE = 4096


def hint(size: Expr) -> int:
    """What a size is in the call that is being compiled. Only speed may depend on it."""
    size = sympy.sympify(size)
    return int(size if size.is_Integer else V.graph.sizevars.optimization_hint(size, fallback=_UNKNOWN_SIZE))


class Axis(NamedTuple):
    symbol: Expr
    size: Expr
    block: tuple[Expr, int] | None = None
    """If it runs over one block only: the symbol that numbers the blocks, and their length."""

    @property
    def trips(self) -> int:
        return self.block[1] if self.block else hint(self.size)


def trips(axes: Iterable[Axis]) -> int:
    return math.prod(axis.trips for axis in axes)


@dataclass(eq=False)
class Store:
    place: Place
    value: Term
    needs: tuple[Term, ...] = ()
    """Like the operands of a load."""
    inside: bool = False
    """Whether it is made at every point of the inner axes, or once after them."""
    adds: bool = False

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.needs, self.value)


@dataclass(eq=False)
class Nest:
    outer: list[Axis]
    inner: list[Axis]
    """What reductions and scans run along."""
    stores: list[Store]
    checks: list[Term] = dataclasses.field(default_factory=list)

    @cached_property
    def roots(self) -> list[Term]:
        return [*self.checks, *(term for store in self.stores for term in store.terms)]

    @cached_property
    def terms(self) -> list[Term]:
        return list(walk(self.roots))

    def of_kind(self, kind: str) -> list[Term]:
        return [term for term in self.terms if term.kind == kind]

    def is_inside(self, term: Term) -> bool:
        return any(axis.symbol in term.symbols for axis in self.inner)

    def substituted(self, terms: Terms, replacements: Mapping[Term, Term]) -> Nest:
        new = terms.substitute(self.roots, replacements)
        stores = [
            dataclasses.replace(store, value=new[store.value], needs=tuple(new[term] for term in store.needs))
            for store in self.stores
        ]
        return Nest(self.outer, self.inner, stores, [new[check] for check in self.checks])


class Tensor(NamedTuple):
    dtype: Any
    disposable: bool = False
    """Whether the kernel makes it, so that it may hold anything until its final value is stored."""
    as_number: bool = False
    """Whether it is passed by value, being one number on the host that a GPU needs."""
    temporary: Expr = None
    """If it lives only while the kernel runs: its length."""
