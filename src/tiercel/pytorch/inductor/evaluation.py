"""Builds the IR for terms and stores, at the point of the axes where the builder stands."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tiercel.ir import Buffer, DataType, Value, ops
from tiercel.ir.types import i64, u1
from tiercel.pytorch.inductor.dtypes import STORED, computed, convert, from_stored, to_stored
from tiercel.pytorch.inductor.failures import BadIndex
from tiercel.pytorch.inductor.indices import Indices, index_type
from tiercel.pytorch.inductor.nests import Store
from tiercel.pytorch.inductor.operations import OPERATIONS
from tiercel.pytorch.inductor.signature import Signature
from tiercel.pytorch.inductor.terms import Place, Term, unguarded, walk


class Evaluator:
    def __init__(self, signature: Signature) -> None:
        self.b, self.signature = signature.b, signature
        self.index = Indices(signature.scalar)
        self.known: ChainMap[Term, Any] = ChainMap()
        """Loops put in the values of reductions and scans, and whatever else they have at hand."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is worked out in here is forgotten afterwards."""
        outer, variables = self.known, self.index.values
        self.known, self.index.values = outer.new_child(), dict(variables)
        yield
        self.known, self.index.values = outer, variables

    def __call__(self, roots: Iterable[Term]) -> list[Value]:
        roots, known = list(roots), self.known
        for term in walk(roots, lambda term: () if term in known else unguarded(term)):
            if term not in known:
                operands = [known[arg] for arg in unguarded(term)]
                if term.kind in OPERATIONS:
                    known[term] = OPERATIONS[term.kind](*operands)
                else:
                    known[term] = getattr(self, f"_{term.kind}")(term, *operands)
        return [known[root] for root in roots]

    def dtype(self, place: Place) -> Any:
        return self.signature.tensors[place.tensor].dtype

    def _locate(self, place: Place, *, written: bool = False) -> tuple[Buffer, list[Value]]:
        sizes = {variable: self.index.sizes[variable] for variable in self.index.values}
        buffer, indices = self.signature.locate(place, sizes, written=written)
        return buffer, [self.index(index) for index in indices]

    def read(self, place: Place) -> Value:
        """The cell as it is stored."""
        return self.b.load(*self._locate(place))

    def write(self, place: Place, cell: Value) -> None:
        self.b.store(*self._locate(place, written=True), cell)

    def cell_for(self, store: Store) -> Value:
        """Works out all that a store needs. That comes before any store is made, since one may change an operand."""
        value = self(store.terms)[-1]
        return value if store.adds else to_stored(value, self.dtype(store.place))

    def make(self, store: Store, cell: Value) -> None:
        dtype = self.dtype(store.place)
        if not store.adds:
            self.write(store.place, cell)
        elif adds_atomically(dtype):
            self.b.atomic(ops.OR if cell.type is u1 else ops.ADD, *self._locate(store.place, written=True), cell)
        else:
            buffer, indices = self._locate(store.place, written=True)
            self.b.store(buffer, indices, to_stored(from_stored(self.b.load(buffer, indices), dtype) + cell, dtype))

    def _number(self, number: Any, type: DataType) -> Value:
        if type.is_integer and not math.isfinite(number):
            number = type.high if number > 0 else type.low
        return self.b.const(type, bool(number) if type is u1 else number)

    # One method for each kind of term.

    def _constant(self, term: Term) -> Value:
        return self._number(*term.attr)

    def _index(self, term: Term, *_: Value) -> Value:
        return convert(self.index(term.attr[0]), term.attr[1])

    def _load(self, term: Term, *_: Value) -> Value:
        if self.signature.tensors[term.attr.tensor].as_number:
            return self.signature.scalar(term.attr.tensor)
        return from_stored(self.read(term.attr), self.dtype(term.attr))

    def _indirect(self, term: Term, value: Value) -> Value:
        symbol, size, wraps = term.attr
        given, limit = value.cast(i64), self.index(size).cast(i64)
        index = (given < 0).select(given + limit, given) if wraps else given
        self.b.check(ops.WITHIN(index, limit), BadIndex().site, given, limit)
        self.index.bind(symbol, size, index.cast(index_type(size)))
        return index

    def _check(self, term: Term, condition: Value, *details: Value) -> Value:
        self.b.check(condition, term.attr.site, *details)
        return condition

    def _masked(self, term: Term, mask: Value, other: Value) -> Value:
        b, outer = self.b, self.b.scope
        with b.when(mask), self.scope():
            value = self([*term.args[3:], term.args[2]])[-1]
            result = b.variable(b.const(value.type, 0), outer)
            result.set(value)
        otherwise = self._number(other.attr, value.type) if other.op is ops.CONST else convert(other, value.type)
        return mask.select(result.get(), otherwise)

    def _convert(self, term: Term, value: Value) -> Value:
        return convert(value, term.attr)

    def _round_to(self, term: Term, value: Value) -> Value:
        return from_stored(to_stored(value, term.attr), term.attr)

    def _reinterpret(self, term: Term, value: Value) -> Value:
        source, target = term.attr
        cell = to_stored(value, source)
        return from_stored(
            cell.cast(STORED[target]) if u1 in (cell.type, STORED[target]) else cell.bitcast(STORED[target]), target
        )

    def _result(self, term: Term, results: list[Value]) -> Value:
        value: Value = results[term.attr]
        return value


def adds_atomically(dtype: Any) -> bool:
    return STORED[dtype] is computed(dtype)
