"""Make one task of a kernel do just this rank's share of the work: the owner of a row computes it.

    parallel i < 100, j < 100:                parallel 50 <= i < 75, j < 100:
        v[i, j] = u[i - 1, j]         =>          v.held[i - 49, j] = u.held[i - 50, j]

A loop is narrowed if the rows that it writes follow one of its indices. Other code runs on every rank. Either way a
store is made only by its row's owner, and a load from a row that is not held gives a value that is marked as unknown.
Using such a value for anything but another rank's store is an error. Later passes prove these tests away.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tiercel.distributed.ranks import Ranks
from tiercel.errors import TaichiCompilationError, TaichiRuntimeError
from tiercel.ir import Block, Buffer, Function, Kernel, Op, Position, Site, Value, Variable, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.excerpts import describe
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import u1
from tiercel.passes.loops import parallel_loops
from tiercel.passes.plan_loops import accumulators
from tiercel.passes.ranges import Ranges


class Slab(NamedTuple):
    held: Buffer
    rows: range
    """Those that this rank owns."""


class Row(NamedTuple):
    """`index + offset`, for an index of the task's loop; without one, a fixed row."""

    follows: Value | None
    offset: int


class Messages(NamedTuple):
    """What a task needs from the other ranks. All of them find the same."""

    halos: list[Buffer]
    """To be brought up to date before it."""
    totals: dict[Buffer, Op]
    """Unsplit buffers of which each rank works out a part."""


def take_own_share(task: Kernel, ranks: Ranks, slabs: dict[Buffer, Slab]) -> Messages:
    rewriter = _Localiser(task, ranks, slabs)
    rewriter.run()
    return Messages(list(dict.fromkeys(rewriter.halos)), rewriter.totals)


def _rows_of(task: Kernel, indices: list[Value], accesses: list[Value]) -> dict[Value, Row | None]:
    ranges = Ranges(trusting=True)
    for inst in task.body.walk():
        if inst.type is not None:
            ranges.define(inst)

    def row(access: Value) -> Row | None:
        form = ranges.form(access.args[0])
        index = next((x for x in indices if form.terms == {x: 1}), None)
        return Row(index, form.constant) if index is not None or not form.terms else None

    return {access: row(access) for access in accesses}


class _Localiser(Rewriter):
    def __init__(self, task: Kernel, ranks: Ranks, slabs: dict[Buffer, Slab]) -> None:
        super().__init__(task)
        self.ranks, self.slabs = ranks, slabs
        self.halos: list[Buffer] = []
        self.totals: dict[Buffer, Op] = {}
        self.known: dict[Value, Value] = {}
        """For each value that may stem from a row that is not held: whether it does not."""
        self.known_results: dict[Value, list[Variable]] = {}
        accesses = [x for x in task.body.walk() if isinstance(x.attr, Buffer) and x.attr in slabs]
        self.writes = [x for x in accesses if x.op not in (ops.LOAD, ops.STOP_GRAD)]
        body = next((loop.blocks[0] for _, loop in parallel_loops(task.body)), Block())
        self.rows = _rows_of(task, body.params, [x for x in accesses if x.args])
        self.inside = set(body.walk())
        self.anchors = self.find_anchors(body) if self.inside else []
        """A rank runs the iterations for which it owns one of these rows. If there are none, it runs all."""

    def find_anchors(self, body: Block) -> list[Row]:
        private = {x.attr for x in self.inside if x.op is ops.DECLARE}
        unsplit = effects_of(body).writes - private - set(self.slabs)
        totals = {x: group[0].op.combine for x, group in accumulators(self.kernel, body).items() if x in unsplit}
        rows = [self.rows[x] for x in self.writes]
        if not rows:
            read = [row for x, row in self.rows.items() if row and x in self.inside]
            moving = [row for row in read if row.follows is not None] or read
            offsets = [row.offset for row in moving if row.follows is moving[0].follows]
            rows = [Row(moving[0].follows, statistics.median_low(offsets))] if moving else []
        anchors = sorted({row for row in rows if row}, key=lambda row: row.offset)
        if None in rows or len({row.follows for row in anchors}) != 1 or unsplit - set(totals):
            return []
        if totals and len(anchors) > 1:  # Two ranks would count the iterations that both run.
            return []
        self.totals = {x: op for x, op in totals.items() if op}
        return anchors

    def narrowed(self, loop: Value, bounds: list[Value]) -> list[Value]:
        low, high, index = self.ranks.low, self.ranks.high, self.anchors[0].follows
        if index is None:
            is_own = any((low or 0) <= x.offset and (high is None or x.offset < high) for x in self.anchors)
            return bounds if is_own else [bounds[0], bounds[0], *bounds[2:]]
        k = 2 * loop.blocks[0].params.index(index)
        begin, end = bounds[k : k + 2]
        begin = begin if low is None else ops.MAX(begin, low - self.anchors[-1].offset)
        end = end if high is None else ops.MIN(end, high - self.anchors[0].offset)
        return [*bounds[:k], begin, end, *bounds[k + 2 :]]

    def is_owned(self, row: Value) -> Value:
        low, high, always = self.ranks.low, self.ranks.high, self.b.const(u1, True)
        return (always if low is None else row >= low) & (always if high is None else row < high)

    def all_known(self, values: Sequence[Value]) -> Value:
        known = self.b.const(u1, True)
        for value in values:
            if value in self.known:
                known &= self.known[value]
        return known

    def require_known(self, values: Sequence[Value]) -> None:
        self.b.check(self.all_known(values), partial(_out_of_reach, self.ranks, self.b.position))

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        body = owner.body
        if owner is not self.kernel and any(x.attr in self.slabs for x in body.walk() if isinstance(x.attr, Buffer)):
            raise TaichiCompilationError("a ti.real_func that recurses or is very long cannot reach a split field")
        return self.block(body)

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        yields = self.block(block)
        if inst.op is ops.IF:
            for variable, value in zip(self.known_results[inst], block.yields, strict=True):
                variable.set(self.all_known([value]))
        else:
            self.require_known(block.yields)
        return yields

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst in self.rows:
            return self.load(inst, args) if inst.op is ops.LOAD else self.write(inst, args)
        if inst.op.pure:
            if any(arg in self.known for arg in inst.args):
                self.known[inst] = self.all_known(inst.args)
            return super().visit(inst, args)
        self.require_known(inst.args)
        if inst.op is ops.IF:
            self.known_results[inst] = [self.b.variable(self.b.const(u1, True)) for _ in inst.results]
        result = super().visit(inst, self.narrowed(inst, args) if inst.op is ops.PARALLEL and self.anchors else args)
        self.known.update(zip(inst.results, [x.get() for x in self.known_results.get(inst, ())], strict=False))
        return result

    def has_fresh_halo(self, load: Value) -> bool:
        """A row that the task itself may write is stale in the halo. A parallel loop cannot count on seeing that."""
        if len(self.anchors) == 1 and load in self.inside:
            return self.rows[load] != self.anchors[0]
        rows = [self.rows[x] for x in self.writes if x.attr is load.attr]
        own = self.rows[load]
        return not rows or (all(row and row.follows is None for row in [own, *rows]) and own not in rows)

    def load(self, inst: Value, args: list[Value]) -> Value:
        (held, rows), halo, row = self.slabs[inst.attr], self.ranks.halo, self.rows[inst]
        local, count = args[0] - (rows.start - halo), len(rows) + 2 * halo
        if halo and self.has_fresh_halo(inst):
            self.halos.append(held)
            if row is None or row.follows is None:  # It may be at the far end, on a periodic grid.
                if self.ranks.low is None:
                    local = (local >= count).select(local - inst.attr.shape[0], local)
                if self.ranks.high is None:
                    local = (local < 0).select(local + inst.attr.shape[0], local)
            known = (local >= 0) & (local < count)
        else:
            known = self.is_owned(args[0])
        self.known[inst] = known & self.all_known(inst.args)
        return self.b.load(held, [ops.MAX(ops.MIN(local, count - 1), 0), *args[1:]])

    def write(self, inst: Value, args: list[Value]) -> Value | None:
        b, (held, rows) = self.b, self.slabs[inst.attr]
        if inst.op is ops.ADDRESS:
            raise TaichiCompilationError(describe("a cell of a split field has no address", inst.position))

        def make() -> list[Value]:
            self.require_known(inst.args)
            made = b.emit(inst.op, inst.type, [args[0] - (rows.start - self.ranks.halo), *args[1:]], held)
            return [made] if inst.type else []

        self.require_known(inst.args[:1])
        self.known[inst] = owned = self.is_owned(args[0])
        return next(iter(b.choose(owned, make, lambda: [b.const(inst.type, 0)] if inst.type else [])), None)


def _out_of_reach(ranks: Ranks, position: Position | None) -> Site:
    message = (
        f"rank {ranks.rank} needs a value from a row of a split field that it does not hold. For a stencil that "
        f"reaches further than {ranks.halo} row(s), give the grid a wider halo. For a result in an ordinary field or "
        "array, make that with grid.field() too, or use grid.gather()"
    )
    return Site(lambda: describe(message, position), TaichiRuntimeError)
