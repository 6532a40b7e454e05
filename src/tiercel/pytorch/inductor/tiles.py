"""Walks a tile of an axis along which some tensors are adjacent, while the lanes lie across them.

Such tensors pass through a local array, in strips of loads or stores that the CPU target turns into transpositions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from tiercel.ir import Value, ops
from tiercel.passes.strips import STRIP
from tiercel.pytorch.inductor.arrangement import Arrangement
from tiercel.pytorch.inductor.dtypes import STORED, from_stored
from tiercel.pytorch.inductor.evaluation import Evaluator
from tiercel.pytorch.inductor.nests import Axis, Store
from tiercel.pytorch.inductor.terms import Place, unguarded, walk


def count_tiles(length: Value) -> Value:
    return (length + (STRIP - 1)) // STRIP


class Tiles:
    def __init__(self, evaluator: Evaluator, arrangement: Arrangement, lanes: Axis, along: Axis) -> None:
        self.e, self.b, self.arrangement, self.lanes, self.along = evaluator, evaluator.b, arrangement, lanes, along

    def _is_transposed(self, place: Place) -> bool:
        return self.arrangement.is_transposed(self.arrangement.strides(place), self.lanes, self.along)

    def walk(
        self, first: Value, length: Value, number: Value, stores: Sequence[Store], start: Callable[[], object]
    ) -> None:
        """Tile `number` of the indices from `first` on. At each, `start` comes before the stores."""
        e, b, axis = self.e, self.b, self.along
        whole = length.op is ops.CONST and length.attr % STRIP == 0
        count = b.const(length.type, STRIP) if whole else ops.MIN(length - number * STRIP, STRIP)
        first += number * STRIP
        loads = [x for x in walk(self.arrangement.nest.roots, unguarded) if x.kind == "load" and not x.args]
        writes = Counter(store.place.tensor for store in stores)
        plain = [store for store in stores if not store.needs and not store.adds and writes[store.place.tensor] == 1]
        inputs = {x: b.declare(STORED[e.dtype(x.attr)], [STRIP]) for x in loads if self._is_transposed(x.attr)}
        outputs = {x: b.declare(STORED[e.dtype(x.place)], [STRIP]) for x in plain if self._is_transposed(x.place)}

        def at(step: Value, build: Callable[[Value], object]) -> None:
            with e.scope():
                e.index.bind(axis.symbol, axis.size, first + step)
                build(step)

        def in_a_loop(build: Callable[[Value], object]) -> None:
            with b.loop(0, count) as loop:
                at(loop.index, build)

        def in_strips(moves: Sequence[Callable[[Value], None]]) -> None:
            def written_out() -> None:
                for move in moves:
                    for step in range(STRIP):
                        at(b.const(count.type, step), move)

            b.branch(
                count.eq(STRIP),
                written_out,
                lambda: in_a_loop(lambda step: [move(step) for move in moves]),
            )

        def point(step: Value) -> None:
            for term, tile in inputs.items():
                e.known[term] = from_stored(b.load(tile, [step]), e.dtype(term.attr))
            start()
            for store, cell in [(store, e.cell_for(store)) for store in stores]:
                if store in outputs:
                    b.store(outputs[store], [step], cell)
                else:
                    e.make(store, cell)

        in_strips([lambda step, x=x: b.store(inputs[x], [step], e.read(x.attr)) for x in inputs])
        in_a_loop(point)
        in_strips([lambda step, x=x: e.write(x.place, b.load(outputs[x], [step])) for x in outputs])
