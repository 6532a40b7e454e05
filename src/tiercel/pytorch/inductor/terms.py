"""What a fused group computes, as a graph of expressions with no loops or order yet. Equal terms are one object.

| kind | operands | attr |
| --- | --- | --- |
| `constant` | | the number and its type |
| `index` | the `indirect` terms in it | a sympy expression and its type |
| `load` | the `indirect` terms in its index, and checks that must come first | a `Place` |
| `indirect` | a value, which is checked and becomes an index | its symbol, the size, whether negative ones wrap |
| `check` | a condition, and details | a `Failure` |
| `masked` | a mask, the value without it, then the value and checks that it guards | |
| `convert`, `round_to` | a value | a type; a dtype |
| `reinterpret` | a value | two dtypes |
| `reduce` | a value | the op, its type, and the symbols of the axes that it runs along |
| `scan` | a value for each of its results | a `Step` |
| `result` | a scan | which one |
| `operand` | | which one of a `Step`'s |
| any name in `operations` | its operands | |
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiercel.ir import DataType

Expr = Any
"""A sympy expression in axes, indirect indices and sizes."""


class Place(NamedTuple):
    tensor: str
    index: Expr


@dataclass(eq=False, frozen=True)
class Term:
    kind: str
    args: tuple[Term, ...]
    attr: Any
    symbols: frozenset[Expr]
    """What it varies with."""
    stage: int
    """How many reductions must finish, one after another, before it is known."""


class Step(NamedTuple):
    """How a scan combines what came before with what comes next."""

    types: tuple[DataType, ...]
    before: tuple[Term, ...]
    following: tuple[Term, ...]
    results: tuple[Term, ...]


class Terms:
    def __init__(self) -> None:
        self._known: dict[Hashable, Term] = {}

    def make(self, kind: str, *args: Term, attr: Any = None) -> Term:
        key = kind, args, repr(attr) if kind == "constant" else attr  # -0.0 equals 0.0.
        if key not in self._known:
            symbols = frozenset[Expr]().union(*(arg.symbols for arg in args))
            stage = max((arg.stage for arg in args), default=0)
            if kind in ("index", "load"):
                symbols |= attr[kind == "load"].free_symbols
            elif kind == "reduce":
                symbols, stage = symbols.difference(attr[2]), stage + 1
            self._known[key] = Term(kind, args, attr, symbols, stage)
        return self._known[key]

    def substitute(self, roots: Iterable[Term], replacements: Mapping[Term, Term]) -> dict[Term, Term]:
        """What becomes of each root, and of every term within."""
        new = dict(replacements)
        for term in walk(roots, lambda term: () if term in replacements else term.args):
            if term not in new:
                new[term] = self.make(term.kind, *(new[arg] for arg in term.args), attr=term.attr)
        return new


def walk(roots: Iterable[Term], operands: Callable[[Term], Iterable[Term]] = lambda term: term.args) -> Iterator[Term]:
    """Each term once, after its operands."""
    seen: set[Term] = set()
    pending: list[tuple[Term | None, Iterator[Term]]] = [(None, iter(roots))]
    while pending:
        term, rest = pending[-1]
        following = next((x for x in rest if x not in seen), None)
        if following is not None:
            seen.add(following)
            pending.append((following, iter(operands(following))))
        else:
            pending.pop()
            if term is not None:
                yield term


def unguarded(term: Term) -> tuple[Term, ...]:
    """The operands that are needed whatever a mask says."""
    return term.args[:2] if term.kind == "masked" else term.args
