"""Runs a loop over one-bit cells a word at a time.

The loop over a word's cells is built as usual, and then copied with every value as bit planes and every branch as a
mask. If that works, the copy replaces it. It works if the body reads one-bit arrays at fixed distances, does integer
arithmetic on them, writes only its own cells, and otherwise at most adds to totals.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tiercel.ir import Block, Buffer, Space, Value, builder, ops
from tiercel.ir.types import i32, u1, u32
from tiercel.layout.cells import Cells
from tiercel.layout.quant import planes
from tiercel.layout.quant.planes import Planes
from tiercel.layout.quant.types import QuantType, ones
from tiercel.layout.quant.updates import enclosed

_MOST_STEPS = 20_000  # Instructions copied, with inner loops unrolled.


class Row(NamedTuple):
    """A field whose words each hold `width` one-bit cells that are neighbours along one axis."""

    words: Cells
    type: QuantType
    axis: int
    width: int
    word_axes: tuple[int, ...]


class _Access(NamedTuple):
    row: Row
    cell: Sequence[Value]
    stored: Value | None


class _Ramp(NamedTuple):
    """The loop's index along the row, plus `shift`; modulo `period`, unless that is zero."""

    shift: int
    period: int = 0


class _NeedsEachCell(Exception):
    pass


class _Notes(threading.local):
    accesses: dict[Value, _Access] | None = None


_notes = _Notes()


def noted(row: Row | None, index: Sequence[Value], stored: Value | None, build: Callable[[], Value | None]) -> Any:
    """Builds an access to one cell, so that it can be recognised afterwards."""
    if row is None or _notes.accesses is None:
        return build()
    inst, value = enclosed(build)
    _notes.accesses[inst] = _Access(row, index, stored)
    return value


def all_at_once_if_possible(row: Row, word: list[Value], build_loop: Callable[[list[Value]], object]) -> None:
    """`build_loop` builds the loop over the cells of a word, and puts its index into the list that it is given."""
    b, index, outer = builder(), list[Value](), _notes.accesses
    accesses = _notes.accesses = {}
    try:
        build_loop(index)
    finally:
        _notes.accesses = outer
    built = b.scope.block.body
    loop, succeeded = built[-1], False
    with b.when(b.const(u1, True)):
        try:
            _Slicer(row, word, index, accesses).run(loop)
            succeeded = True
        except _NeedsEachCell:
            b.scope.block.body.clear()
    if succeeded:
        built.remove(loop)


class _Slicer:
    def __init__(self, row: Row, word: list[Value], index: list[Value], accesses: dict[Value, _Access]) -> None:
        self.b, self.row, self.accesses, self.type = builder(), row, accesses, row.words.dtype
        self.word = dict(zip(row.word_axes, word, strict=True)).get(row.axis, self.b.const(i32, 0))
        self.index = index
        self.every = self.b.const(self.type, ones(row.width))
        self.new: dict[Value, Any] = {}
        """A value that all cells share, `Planes`, a `_Ramp`, or None for one that cannot be had."""
        self.written = {access.row.words for access in accesses.values() if access.stored is not None}
        self.steps = 0
        self.read: set[Buffer] = set()
        self.summed: set[Buffer] = set()

    def run(self, loop: Value) -> None:
        (body,) = loop.blocks
        self.new[body.params[0]] = None
        self.new[self.index[self.row.axis]] = _Ramp(0)
        _require(not loop.results and self.word.type is i32)
        self.block(body, self.every)
        _require(self.read.isdisjoint(self.summed))

    def lookup(self, values: Sequence[Value]) -> list[Any]:
        return [self.new.get(value, value) for value in values]

    def block(self, block: Block, mask: Value) -> list[Any]:
        self.steps += 1 + len(block.body)
        _require(self.steps < _MOST_STEPS)
        for inst in block.body:
            self.b.position, args = inst.position, self.lookup(inst.args)
            if inst in self.accesses:
                self.access(inst, self.accesses[inst], mask)
            elif inst.op.pure:
                if inst is not self.index[self.row.axis]:
                    self.new[inst] = self.pure(inst, args)
            elif inst.op is ops.IF:
                self.branch(inst, args[0], mask)
            elif inst.op is ops.FOR:
                self.unroll(inst, args, mask)
            elif inst.op is ops.CHECK:
                self.check(inst, args, mask)
            elif inst.op is ops.LOAD:
                self.load(inst, _shared(args), mask)
            else:
                _require(inst.op.combine is ops.ADD and inst.type.is_integer and inst.type is not u1)
                self.add_up(inst, _shared(args[:-1]), self.planes(args[-1]), mask)
        return self.lookup(block.yields)

    # Values.

    def planes(self, value: Any) -> Planes:
        if isinstance(value, Planes):
            return value
        _require(isinstance(value, Value) and value.type.is_integer)
        if value.op is ops.CONST:
            return Planes.constant(self.type, value.attr)
        if value.op is ops.CAST and value.args[0].type is u1:
            value = value.args[0]
        _require(value.type is u1)
        return Planes.truth(value.select(self.b.const(self.type, -1), 0))

    def pure(self, inst: Value, args: list[Any]) -> Any:
        op = inst.op
        if op is ops.COPY:
            return args[0]
        if any(arg is None for arg in args):
            return None
        if all(isinstance(arg, Value) for arg in args):
            return self.b.apply(op, *args, attr=inst.attr)
        if any(isinstance(arg, _Ramp) for arg in args):
            return self.on_ramp(inst, args)
        if op is ops.NOT and inst.type is u1:
            return Planes.truth(~args[0][0])
        if op is ops.MOD and isinstance(args[1], Value) and args[1].op is ops.CONST and args[1].attr == 2:
            return Planes.truth(args[0][0])
        _require(op in planes.RULES and inst.type.is_integer)
        result = planes.RULES[op](*map(self.planes, args))
        _require(inst.type.low <= result.low and result.high <= inst.type.high)
        return result

    def on_ramp(self, inst: Value, args: list[Any]) -> Any:
        op, side = inst.op, int(isinstance(args[-1], _Ramp))
        _require(len(args) == 2 and isinstance(args[1 - side], Value))
        ramp, other = args[side], args[1 - side]
        number = other.attr if other.op is ops.CONST else None
        if ramp.period:
            _require(op is ops.WITHIN and not side and number is not None and number >= ramp.period)
            return self.b.const(u1, True)
        if op is ops.ADD or (op is ops.SUB and not side):
            _require(number is not None and abs(number) < 1 << 24)
            return _Ramp(ramp.shift + (other.attr if op is ops.ADD else -other.attr))
        if op is ops.MOD:
            _require(not side and number is not None and number > 0 and number % self.row.width == 0)
            return _Ramp(ramp.shift, other.attr)
        below, up_to = self.before(ramp, other, 0), self.before(ramp, other, 1)
        if op is ops.WITHIN and not side:
            return Planes.truth(below & ~self.before(ramp, self.b.const(i32, 0), 0))
        masks = {ops.LT: ~up_to if side else below, ops.LE: ~below if side else up_to, ops.NE: below | ~up_to}
        _require(op in masks or op is ops.EQ)
        return Planes.truth(~masks[ops.NE] if op is ops.EQ else masks[op])

    def first(self, ramp: _Ramp) -> Value:
        return self.word * self.row.width + ramp.shift

    def before(self, ramp: _Ramp, limit: Value, extra: int) -> Value:
        """The cells at which the ramp is below `limit + extra`."""
        first, width = self.first(ramp) - extra, self.row.width
        count = (ops.MAX(limit, first) - first).bitcast(u32)
        return (count < width).select((1 << count.cast(self.type)) - 1, self.every)

    # Control flow.

    def branch(self, inst: Value, condition: Any, mask: Value) -> None:
        if isinstance(condition, Value) and condition.op is ops.CONST:
            self.new.update(zip(inst.results, self.block(inst.blocks[not condition.attr], mask), strict=True))
            return
        taken = self.planes(condition)[0]
        arms = self.block(inst.blocks[0], mask & taken), self.block(inst.blocks[1], mask & ~taken)
        for result, x, y in zip(inst.results, *arms, strict=True):
            if all(isinstance(value, Value) for value in (condition, x, y)) and not _is_small(x, y):
                self.new[result] = condition.select(x, y)
            else:
                self.new[result] = planes.select(taken, self.planes(x), self.planes(y))

    def unroll(self, loop: Value, args: list[Any], mask: Value) -> None:
        (body,), (begin, end), carried = loop.blocks, _shared(args[:2]), args[2:]
        _require(begin.op is end.op is ops.CONST)
        for k in range(begin.attr, end.attr):
            self.new.update(zip(body.params, [self.b.const(begin.type, k), *carried], strict=True))
            again, *carried = self.block(body, mask)
            _require(again is self.b.const(u1, True))
        self.new.update(zip(loop.results, carried, strict=True))

    def check(self, inst: Value, args: list[Any], mask: Value) -> None:
        if mask is self.every and all(isinstance(arg, Value) for arg in args):
            self.b.check(args[0], inst.attr, *args[1:])
            return
        failing = mask & ~self.planes(args[0])[0]
        lowest = ops.POPCOUNT((failing & -failing) - 1).cast(i32)
        if failing is not self.b.const(self.type, 0):
            details = [self.first(x) + lowest if isinstance(x, _Ramp) and not x.period else x for x in args[1:]]
            self.b.check(failing.eq(0), inst.attr, *_shared(details))

    # Memory.

    def if_any(self, mask: Value) -> Value:
        return self.b.const(u1, True) if mask is self.every else mask.ne(0)

    def load(self, inst: Value, index: list[Value], mask: Value) -> None:
        b, buffer = self.b, inst.attr
        self.read.add(buffer)
        if index or buffer.memory.space is not Space.LOCAL:
            values = b.choose(self.if_any(mask), lambda: [b.load(buffer, index)], lambda: [b.const(inst.type, 0)])
            self.new[inst] = values[0]
        elif inst not in self.new:  # A variable from outside the loop. The builder may yet change this instruction.
            b.scope.block.body.append(self.new.setdefault(inst, inst))

    def add_up(self, inst: Value, index: list[Value], value: Planes, mask: Value) -> None:
        counts = [ops.POPCOUNT(word & mask).cast(inst.type) << k for k, word in enumerate(value.words)]
        total = sum(counts[:-1], -counts[-1] if value.low < 0 else counts[-1])
        self.b.branch(self.if_any(mask), lambda: self.b.atomic(ops.ADD, inst.attr, index, total), lambda: None)
        self.summed.add(inst.attr)
        self.new[inst] = None

    def access(self, inst: Value, access: _Access, mask: Value) -> None:
        row, index = access.row, self.lookup(access.cell)
        _require(row[2:] == self.row[2:] and row.words.dtype is self.type and len(index) == len(self.index))
        ramp, own = index[row.axis], self.lookup(self.index)
        _require(isinstance(ramp, _Ramp) and (row.words not in self.written or index == own))
        _shared(index[: row.axis] + index[row.axis + 1 :])

        def word_index(distance: int) -> list[Value]:
            along = (self.word + distance) % (ramp.period // row.width) if ramp.period else self.word + distance
            return [along if axis == row.axis else index[axis] for axis in row.word_axes]

        if access.stored is not None:
            self.store(row.words, word_index(0), self.planes(self.new.get(access.stored, access.stored))[0], mask)
            return
        distance, rest = divmod(ramp.shift, row.width)
        cells = self.word_or_zero(row.words, word_index(distance))
        if rest:
            cells = (cells & self.every) >> rest | self.word_or_zero(
                row.words, word_index(distance + 1)
            ) << row.width - rest
        _require(row.type.compute.low <= row.type.span[0])
        self.new[inst.results[0]] = Planes([cells], *row.type.span)

    def word_or_zero(self, words: Cells, index: list[Value]) -> Value:
        """Cells that are masked off may lie anywhere."""
        inside = self.b.const(u1, True)
        for i, extent in zip(index, words.shape, strict=True):
            inside &= ops.WITHIN(i, extent)
        return self.b.choose(inside, lambda: [words.load(index)], lambda: [self.b.const(self.type, 0)])[0]

    def store(self, words: Cells, index: list[Value], cells: Value, mask: Value) -> None:
        if mask is self.every:
            words.store(index, cells & mask)
            return
        with self.b.when(mask.ne(0)):
            words.store(index, cells & mask | words.load(index) & ~mask)


def _require(holds: bool) -> None:
    if not holds:
        raise _NeedsEachCell


def _shared(values: list[Any]) -> list[Value]:
    _require(all(isinstance(value, Value) for value in values))
    return values


def _is_small(*values: Value) -> bool:
    return all(value.op is ops.CONST and value.type.is_integer for value in values)
