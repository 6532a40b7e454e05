"""The passes along a row: each finishes the reductions that the one before made possible.

What is costly and needed again, like the exponentials of a softmax, waits in the cell of an output.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from tiercel.ir import Value
from tiercel.pytorch.inductor.dtypes import STORED, computed
from tiercel.pytorch.inductor.evaluation import Evaluator
from tiercel.pytorch.inductor.nests import Nest, Store
from tiercel.pytorch.inductor.operations import CHEAP, OPERATIONS
from tiercel.pytorch.inductor.terms import Place, Term, walk


@dataclass
class Stage:
    stages: Stages
    number: int
    reductions: list[Term]
    stores: list[Store]
    checks: list[Term]

    @property
    def roots(self) -> list[Term]:
        stored = (term for store in self.stores for term in store.terms)
        return [*self.checks, *stored, *(term.args[0] for term in self.reductions)]

    def run(self) -> list[Value]:
        """Builds one point of the row, and gives what it adds to each reduction."""
        e, kept = self.stages.e, self.stages.kept
        for term, place in kept.items():
            e.known[term] = e.read(place)
        e(self.roots)
        for store, cell in [(store, e.cell_for(store)) for store in self.stores]:
            e.make(store, cell)
        self.stages.keep(self)
        return e(term.args[0] for term in self.reductions)


class Stages:
    def __init__(self, evaluator: Evaluator, nest: Nest) -> None:
        self.e, self.nest = evaluator, nest
        self.kept: dict[Term, Place] = {}
        reductions = nest.of_kind("reduce")
        ready = {store: max(term.stage for term in store.terms) for store in nest.stores if store.inside}
        checks = list(filter(nest.is_inside, nest.checks))
        last = max([*ready.values(), *(x.stage for x in checks), *(x.stage - 1 for x in reductions)])
        # A store that changes an operand, or must keep its place among others, waits for the last pass.
        self.uses = Counter(
            x.tensor for x in (*(x.attr for x in nest.of_kind("load")), *(x.place for x in nest.stores))
        )
        due = {store: stage if self.uses[store.place.tensor] == 1 else last for store, stage in ready.items()}
        self.all = [
            Stage(
                self,
                number,
                [term for term in reductions if term.stage == number + 1],
                [store for store, stage in due.items() if stage == number],
                [check for check in checks if check.stage == number],
            )
            for number in range(last + 1)
        ]

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.all)

    def _needed(self, roots: list[Term], at_hand: set[Term]) -> list[Term]:
        return list(walk(roots, lambda term: () if term in at_hand or term.kind == "reduce" else term.args))

    def keep(self, stage: Stage) -> None:
        e, later = self.e, self.all[stage.number + 1 :]
        roots = [root for following in later for root in following.roots]
        here = {term for term in e.known if self.nest.is_inside(term) and term.kind != "indirect"}
        stored = {store.value: store for store in stage.stores}
        spare = [store for following in later for store in following.stores if self._is_spare(store)]
        for term in self._needed(roots, here):
            if term not in here or term in self.kept or not self._is_costly(term):
                continue
            value = e.known[term]
            if term in stored and self._holds(stored[term], value) and self.uses[stored[term].place.tensor] == 1:
                self.kept[term] = stored[term].place
                continue
            read = {
                x.attr.tensor for x in self._needed(roots, {term, *self.kept}) if x.kind == "load" and x is not term
            }
            for store in spare:
                if (
                    self._holds(store, value)
                    and store.place.tensor not in read
                    and store.place not in self.kept.values()
                ):
                    e.write(store.place, value)
                    self.kept[term] = store.place
                    break

    def _is_costly(self, term: Term) -> bool:
        parts = self._needed([term], set(self.kept))
        return any(
            x.kind in OPERATIONS and x.kind not in CHEAP and x not in self.kept and self.nest.is_inside(x)
            for x in parts
        )

    def _is_spare(self, store: Store) -> bool:
        return self.e.signature.tensors[store.place.tensor].disposable

    def _holds(self, store: Store, value: Value) -> bool:
        dtype = self.e.dtype(store.place)
        return STORED[dtype] is computed(dtype) is value.type and not store.needs and not store.adds
