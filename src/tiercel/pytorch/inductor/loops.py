"""Builds the loops of a nest."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tiercel.ir import DataType, LoopPlan, Op, Value, Variable, ops
from tiercel.ir.types import f32, f64, i32, u1, u32
from tiercel.passes import thread_ops
from tiercel.pytorch.inductor.arrangement import Arrangement, Hardware
from tiercel.pytorch.inductor.evaluation import Evaluator, adds_atomically
from tiercel.pytorch.inductor.indices import index_type
from tiercel.pytorch.inductor.nests import Axis, Nest, Store, trips
from tiercel.pytorch.inductor.signature import dimensions
from tiercel.pytorch.inductor.stages import Stage, Stages
from tiercel.pytorch.inductor.terms import Term
from tiercel.pytorch.inductor.tiles import Tiles, count_tiles

_FEW_ROWS = 16
_LONG_ROW = 1 << 16
_LONGEST_F32_SUM = 256  # In one lane. A longer one would drift.


class Loops:
    def __init__(self, evaluator: Evaluator, nest: Nest, hardware: Hardware) -> None:
        self.e, self.b, self.nest, self.hardware = evaluator, evaluator.b, nest, hardware
        self.arrangement = Arrangement(nest, hardware)

    def build(self) -> None:
        with self.e.scope():
            if not self.nest.inner:
                self.pointwise()
            elif self.nest.of_kind("scan"):
                self.scan()
            elif not self.arrangement.lanes_go_inside():
                self.a_lane_for_each_row()
            elif self.hardware.is_gpu:
                self.a_warp_for_each_row()
            else:
                self.all_lanes_for_each_row()

    # Loops over axes.

    def span(self, axis: Axis) -> tuple[Value, Value]:
        """Its first index and its length."""
        type = index_type(axis.size)
        size = self.e.index(axis.size).cast(type)
        if axis.block is None:
            return self.b.const(type, 0), size
        number, length = axis.block
        first = self.e.index(number).cast(type) * length
        return first, self.b.const(type, length) if axis.size % length == 0 else ops.MIN(size - first, length)

    @contextmanager
    def parallel(self, axes: Sequence[Axis | Value], plan: LoopPlan | None = None) -> Iterator[list[Value]]:
        """A value in place of an axis is a number of iterations. Gives their indices."""
        spans = [(None, axis) if isinstance(axis, Value) else self.span(axis) for axis in axes]
        with contextlib.ExitStack() as within:
            indices = within.enter_context(self.b.parallel([(0, length) for _, length in spans], plan)) if axes else []
            within.enter_context(self.e.scope())
            for axis, (first, _), index in zip(axes, spans, indices, strict=True):
                if isinstance(axis, Axis) and first is not None:
                    self.e.index.bind(axis.symbol, axis.size, index + first)
            yield [index for axis, index in zip(axes, indices, strict=True) if isinstance(axis, Value)]

    @contextmanager
    def serial(self, axes: Sequence[Axis]) -> Iterator[None]:
        with contextlib.ExitStack() as loops:
            loops.enter_context(self.e.scope())
            for axis in axes:
                first, length = self.span(axis)
                loop = loops.enter_context(self.b.loop(0, length))
                self.e.index.bind(axis.symbol, axis.size, loop.index + first)
            yield

    def point(self, stores: Sequence[Store], checks: Sequence[Term]) -> None:
        self.e(checks)
        for store, cell in [(store, self.e.cell_for(store)) for store in stores]:
            self.e.make(store, cell)

    def end_row(self, leads: Value | None = None) -> None:
        """`leads` picks one of the threads that share the row."""
        nest = self.nest
        self.e(check for check in nest.checks if not nest.is_inside(check))
        with contextlib.nullcontext() if leads is None else self.b.when(leads):
            self.point([store for store in nest.stores if not store.inside], ())

    # Pointwise nests.

    def pointwise(self) -> None:
        nest, arrangement = self.nest, self.arrangement
        contested = self.contested_axes()
        if contested:
            with self.parallel([axis for axis in nest.outer if axis not in contested]), self.serial(contested):
                self.point(nest.stores, nest.checks)
            return
        short = arrangement.to_unroll(nest.outer)
        axes = arrangement.ordered([axis for axis in nest.outer if axis != short])
        tiled = arrangement.to_tile(axes[-1], axes[:-1]) if axes and not short else None
        if tiled:
            first, length = self.span(tiled)
            tiles = Tiles(self.e, arrangement, axes[-1], tiled)
            with self.parallel([*(x for x in axes[:-1] if x != tiled), count_tiles(length), axes[-1]]) as (number,):
                tiles.walk(first, length, number, nest.stores, lambda: self.e(nest.checks))
            return
        with self.parallel(axes):
            if short:
                self.unrolled(short)
            else:
                self.point(nest.stores, nest.checks)

    def contested_axes(self) -> list[Axis]:
        """Those along which iterations may add to one cell, of a type that has no atomic addition."""
        axes, apart = self.nest.outer, {axis.symbol for axis in self.nest.outer}
        for store in self.nest.stores:
            if store.adds and not adds_atomically(self.e.dtype(store.place)):
                variables = {axis.symbol for axis in axes} | {x.attr[0] for x in self.nest.of_kind("indirect")}
                strides, _, rest = dimensions(store.place.index, variables)
                apart &= strides.keys() if rest == 0 else set()
        return [axis for axis in axes if axis.symbol not in apart]

    def unrolled(self, axis: Axis) -> None:
        """The stores to one tensor come together, so that the target can make them one."""
        made = []
        for index in range(axis.trips):
            with self.e.scope():
                self.e.index.bind(axis.symbol, axis.size, self.b.const(i32, index))
                self.e(self.nest.checks)
                made.append([(store, self.e.cell_for(store), self.e.index.values) for store in self.nest.stores])
        for copies in zip(*made, strict=True):
            for store, cell, variables in copies:
                with self.e.scope():
                    self.e.index.values = variables
                    self.e.make(store, cell)

    # Scans.

    def scan(self) -> None:
        nest, e, b, (axis,) = self.nest, self.e, self.b, self.nest.inner
        outer = self.arrangement.ordered(nest.outer)
        stores = [store for store in nest.stores if store.inside]
        with self.parallel(outer):
            first, length = self.span(axis)
            states = {
                scan: [b.variable(b.const(self.hardware.carried(type), 0)) for type in scan.attr.types]
                for scan in nest.of_kind("scan")
            }

            def publish(scan: Term) -> None:
                e.known[scan] = [x.get().cast(type) for x, type in zip(states[scan], scan.attr.types, strict=True)]

            def advance() -> None:
                for scan, state in states.items():
                    self.scan_step(scan, state, e.index(axis.symbol).eq(first))
                    publish(scan)
                e(filter(nest.is_inside, nest.checks))

            if outer and self.arrangement.to_tile(outer[-1], [axis]):
                with b.loop(0, count_tiles(length)) as tiles:
                    Tiles(e, self.arrangement, outer[-1], axis).walk(first, length, tiles.index, stores, advance)
            else:
                with self.serial([axis]):
                    advance()
                    self.point(stores, ())
            for scan in states:
                publish(scan)
            self.end_row()

    def scan_step(self, scan: Term, state: Sequence[Variable], starts: Value) -> None:
        step = scan.attr
        values = [x.cast(variable.type) for x, variable in zip(self.e(scan.args), state, strict=False)]
        with self.e.scope():
            self.e.known.update(zip(step.before + step.following, [x.get() for x in state] + values, strict=True))
            results = self.e(step.results)
        for variable, value, result in zip(state, values, results, strict=True):
            variable.set(starts.select(value, result.cast(variable.type)))

    # Reductions.

    def row(self, sweep: Callable[[Stage, list[DataType]], Sequence[Value]], lanes: int) -> None:
        """`sweep` runs a stage along the inner axes, keeping its reductions in the types given."""
        inner = self.nest.inner
        long = trips(inner) > lanes * _LONGEST_F32_SUM or not all(x.block or x.size.is_Integer for x in inner)
        for stage in Stages(self.e, self.nest):
            kinds = [term.attr[:2] for term in stage.reductions]
            totals = sweep(stage, [f64 if long and kind == (ops.ADD, f32) else kind[1] for kind in kinds])
            for term, total in zip(stage.reductions, totals, strict=True):
                self.e.known[term] = total.cast(term.attr[1])

    def accumulate(self, stage: Stage, types: Sequence[DataType], loops: Callable[[], object]) -> list[Value]:
        b, combiners = self.b, [term.attr[0] for term in stage.reductions]
        totals = [b.variable(b.const(type, _start(op, type))) for op, type in zip(combiners, types, strict=True)]
        with loops():  # type: ignore[attr-defined]
            for total, op, value in zip(totals, combiners, stage.run(), strict=True):
                total.update(op, value.cast(total.type))
        return [total.get() for total in totals]

    def a_lane_for_each_row(self) -> None:
        with self.parallel(self.arrangement.ordered(self.nest.outer)):
            self.row(lambda stage, types: self.accumulate(stage, types, lambda: self.serial(self.nest.inner)), 1)
            self.end_row()

    def all_lanes_for_each_row(self) -> None:
        """Threads share out the rows; or each row, if those are few and long."""
        nest, b, inner = self.nest, self.b, self.arrangement.ordered(self.nest.inner)
        splits = not nest.outer or (trips(nest.outer) < _FEW_ROWS and trips(inner) >= _LONG_ROW)

        def sweep(stage: Stage, types: Sequence[DataType]) -> Sequence[Value]:
            plan = LoopPlan(threads=0 if splits else 1, reductions=tuple(x.attr[0].name for x in stage.reductions))
            with self.parallel(inner, plan):
                b.scope.block.yields = [value.cast(type) for value, type in zip(stage.run(), types, strict=True)]
            loop = b.scope.block.body[-1]
            loop.results = tuple(Value(ops.RESULT, type) for type in types)
            pairs = zip(stage.reductions, loop.results, strict=True)
            return [total + 0 if term.attr[0] is ops.ADD else total for term, total in pairs]

        with self.serial(nest.outer) if splits else self.parallel(nest.outer):
            self.row(sweep, self.hardware.lanes)
            self.end_row()

    def a_warp_for_each_row(self) -> None:
        b, (*others, last) = self.b, self.arrangement.ordered(self.nest.inner)

        @contextmanager
        def strided() -> Iterator[None]:
            first, length = self.span(last)
            mine = lane.cast(length.type)
            with self.serial(others), b.loop(0, (length - mine + (thread_ops.WARP - 1)) // thread_ops.WARP) as loop:
                self.e.index.bind(last.symbol, last.size, loop.index * thread_ops.WARP + mine + first)
                yield

        def sweep(stage: Stage, types: Sequence[DataType]) -> Sequence[Value]:
            parts = zip(stage.reductions, self.accumulate(stage, types, strided), strict=True)
            return [
                thread_ops.combine_warp(x.attr[0], part.cast(u32) if part.type is u1 else part) for x, part in parts
            ]

        with self.parallel([*self.nest.outer, b.const(i32, thread_ops.WARP)]) as (lane,):
            self.row(sweep, thread_ops.WARP)
            self.end_row(lane.eq(0))


def _start(op: Op, type: DataType) -> float:
    """PyTorch's sums start from 0, where the IR's start from -0."""
    start: float = 0 if op is ops.ADD else ops.neutral(op, type)
    return start
