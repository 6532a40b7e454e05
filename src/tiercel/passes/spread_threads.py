"""Turn a task's parallel loop into the code that each thread of a GPU runs.

    parallel i < n:                     part = 0
        total[None] += x[i]     =>      for i in range(this thread, n, all threads):
                                            part += x[i]
                                        part = the sum over the block
                                        in its first thread: total[None] += part

Any grid gives the right answer, and adjacent threads take adjacent indices on the last axis. What the loop only
combines into a fixed cell is gathered in registers, and a small table of counters in shared memory. In any other
scatter, a warp whose lanes all name one cell makes one atomic. A loop whose own code has thread ops gets the block
size that it asks for, and nothing is gathered, lest the barriers get mixed up.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tiercel.ir import Block, Buffer, Builder, Kernel, Op, Value, Variable, builder, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import u1, u32, unsigned
from tiercel.passes import thread_ops as threads
from tiercel.passes.addresses import split_constant
from tiercel.passes.hoist_invariants import take_invariant_arithmetic
from tiercel.passes.loops import defined_in, parallel_loops, trip_count
from tiercel.passes.plan_loops import accumulators
from tiercel.passes.thread_ops import WARP, WHOLE_WARP, ThreadOp

_MOST_PARTS = 32
_MOST_COUNTERS = 2048
_MOST_SCATTERS = 9  # A loop with more spreads its updates over a neighbourhood, and lanes seldom meet.

Cell = tuple[Buffer, Op, tuple[Value, ...]]


class Machine(NamedTuple):
    name: str
    usual_block: int
    largest_block: int
    has_whole_warps: bool
    """Whether every warp has `WARP` lanes, and a barrier does not wait for threads that have ended."""


class Spread(NamedTuple):
    block_size: int
    gathers: bool = False
    """Whether each block ends with atomics, which makes few blocks better than many."""
    cooperates: bool = False
    """Whether the loop's own code has thread ops."""


def spread_threads(task: Kernel, machine: Machine) -> Spread:
    """A task without a parallel loop is left as it is, for one thread."""
    for block, loop in parallel_loops(task.body):
        place = block.body.index(loop)
        block.body[place:place] = take_invariant_arithmetic(loop.blocks[0], defined_in(loop.blocks[0]))
        spreader = _Spreader(task, loop, machine)
        task.body = spreader.copy()
        return Spread(spreader.size, bool(spreader.cells or spreader.tables), spreader.cooperates)
    return Spread(1)


class _Spreader(Rewriter):
    def __init__(self, task: Kernel, loop: Value, machine: Machine) -> None:
        super().__init__(task)
        body = loop.blocks[0]
        found = {inst.op for inst in body.walk()} | effects_of(body).others
        self.cooperates = any(isinstance(op, ThreadOp) for op in found)
        self.shares, self.has_whole_warps = threads.SHARE in found, machine.has_whole_warps
        self.all_attend = not (self.has_whole_warps or found.isdisjoint(threads.BLOCK_BARRIERS))
        self.size = loop.attr.block_dim if loop.attr.block_dim > 0 else machine.usual_block
        self.cells: dict[Value, Cell] = {}
        self.tables: dict[Buffer, Op] = {}
        self.scatters: set[Value] = set()
        self.parts: dict[Cell, Variable] = {}
        self.copies: dict[Buffer, Buffer] = {}
        if not self.cooperates:
            self.size = min(-(-self.size // WARP) * WARP, machine.largest_block)
            self.choose_what_to_gather(body)

    def copy(self) -> Block:
        fresh = Block()
        with Builder(self.kernel, fresh) as self.b:
            self.block(self.kernel.body)
        return fresh

    def choose_what_to_gather(self, body: Block) -> None:
        inside, room = defined_in(body), _MOST_COUNTERS
        for buffer, atomics in accumulators(self.kernel, body).items():
            combine = atomics[0].op.combine
            assert combine is not None
            cells = {x: (buffer, combine, ops.indices(x)) for x in atomics if inside.isdisjoint(ops.indices(x))}
            count = math.prod(n if isinstance(n, int) else math.inf for n in buffer.shape)
            if len(cells) < len(atomics) and buffer.type.is_integer and buffer.type.bits == 32 and 0 < count <= room:
                self.tables[buffer] = combine
                room -= int(count)
            elif buffer.type.bits >= 32 and len({*self.cells.values(), *cells.values()}) <= _MOST_PARTS:
                self.cells |= cells
                self.scatters.update(x for x in atomics if x not in cells and not _follows(x, body.params[-1]))
        if len(self.scatters) > _MOST_SCATTERS or not self.has_whole_warps:
            self.scatters.clear()

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is ops.PARALLEL:
            self.start_gathering()
            self.stride(inst, args)
            if not self.has_whole_warps:
                self.finish_by_warps()
            elif self.parts or self.copies:
                self.finish_by_block()
        elif inst in self.cells:
            self.parts[self.cells[inst]].update(self.cells[inst][1], args[-1])
        elif inst.op.combine is not None and inst.attr in self.copies:
            self.b.emit(inst.op, inst.type, args, self.copies[inst.attr])
        elif inst in self.scatters:
            self.scatter(inst, args[:-1], args[-1])
        else:
            return super().visit(inst, args)
        return None

    def stride(self, loop: Value, bounds: list[Value]) -> None:
        b, (body,), trips = self.b, loop.blocks, trip_count(loop)
        begins, ends = bounds[::2], bounds[1::2]
        type = unsigned(max(begin.type.bits for begin in begins))
        lengths = [
            (ops.MAX(begin, end) - begin).bitcast(unsigned(end.type.bits)).cast(type)
            for begin, end in zip(begins, ends, strict=True)
        ]
        first = (threads.BLOCK() * self.size + threads.THREAD()).bitcast(u32).cast(type)
        step = (threads.GRID_SIZE() * self.size).bitcast(u32).cast(type)
        # Where the number of iterations may not fit the type, the axes are counted apart.
        is_flat = trips is not None and trips <= type.high
        place = _Odometer([functools.reduce(operator.mul, lengths)] if is_flat else lengths, first, step)
        attends = self.all_attend and (trips is None or trips % self.size != 0)
        mine = b.variable(place.has_started())

        def anyones() -> Value:
            return threads.COUNTING_BARRIER(mine.get()).ne(0) if attends else mine.get()

        with b.repeat(anyones()) as rounds:
            if attends:
                threads.ATTEND(mine.get())
            offsets = _digits(place.read()[0], lengths) if is_flat else place.read()
            self.bind(body.params, [x + offset.cast(x.type) for x, offset in zip(begins, offsets, strict=True)])
            self.block(body)
            mine.set(place.advance())
            rounds.again = anyones()
            if self.shares and not attends and (self.has_whole_warps or self.all_attend):
                with b.when(mine.get()):  # The next round must not overwrite what this one still reads.
                    threads.BARRIER()

    # Gathering.

    def scatter(self, atomic: Value, indices: list[Value], operand: Value) -> None:
        b, combine = self.b, atomic.op.combine
        assert combine is not None
        total, acts = b.variable(operand), b.variable(b.const(u1, True))
        with b.when(threads.ACTIVE().eq(WHOLE_WARP)):
            differs = b.const(u1, False)
            for index in indices:
                if index.op is not ops.CONST:
                    differs |= index.ne(threads.shuffle(threads.SHUFFLE, WHOLE_WARP, index, 0))
            with b.when(threads.BALLOT(WHOLE_WARP, differs).eq(0)):
                total.set(threads.combine_warp(combine, operand))
                acts.set(threads.LANE().eq(0))
        with b.when(acts.get()):
            b.atomic(combine, atomic.attr, indices, total.get())

    def neutral(self, buffer: Buffer, combine: Op) -> Value:
        return self.b.const(buffer.type, ops.neutral(combine, buffer.type))

    @contextmanager
    def each_counter(self, table: Buffer) -> Iterator[list[Value]]:
        """The threads of a block share out the table's indices."""
        b, shape = self.b, [n for n in table.shape if isinstance(n, int)]
        with b.loop(0, -(-math.prod(shape) // self.size)) as loop:
            number = loop.index * self.size + threads.THREAD()
            with b.when(number < math.prod(shape)):
                yield _digits(number, shape)

    def start_gathering(self) -> None:
        self.parts = {cell: self.b.variable(self.neutral(*cell[:2])) for cell in dict.fromkeys(self.cells.values())}
        for table, combine in self.tables.items():
            self.copies[table] = self.share(table, [n for n in table.shape if isinstance(n, int)])
            with self.each_counter(table) as indices:
                self.b.store(self.copies[table], indices, self.neutral(table, combine))
        if self.tables:
            threads.BARRIER()

    def share(self, like: Buffer, shape: Sequence[int]) -> Buffer:
        buffer = threads.shared_buffer(like.type, shape)
        self.kernel.memories.append(buffer.memory)
        return buffer

    def finish_by_warps(self) -> None:
        if self.parts:
            active = threads.ACTIVE()
            totals = [threads.combine_lanes(cell[1], active, part.get()) for cell, part in self.parts.items()]
            with self.b.when(threads.LANE().eq(threads.lowest_lane(active))):
                for (buffer, combine, cell), total in zip(self.parts, totals, strict=True):
                    self.deliver(buffer, combine, self.lookup(cell), total)
        if self.tables:
            threads.BARRIER()
            self.deliver_tables()

    def deliver_tables(self) -> None:
        for table, combine in self.tables.items():
            with self.each_counter(table) as indices:
                self.deliver(table, combine, indices, self.b.load(self.copies[table], indices))

    def finish_by_block(self) -> None:
        b, thread, warps = self.b, threads.THREAD(), self.size // WARP
        by_warp = {cell: self.share(cell[0], [warps]) for cell in self.parts}
        totals = [threads.combine_warp(cell[1], part.get()) for cell, part in self.parts.items()]
        with b.when((thread & WARP - 1).eq(0)):
            for buffer, total in zip(by_warp.values(), totals, strict=True):
                b.store(buffer, [ops.QUOT(thread, WARP)], total)
        # If a thread has left over a failed check, the parts that the others took from it mean nothing.
        with b.when(threads.COUNTING_BARRIER(True).eq(self.size)):
            self.deliver_tables()
            with b.when(thread.eq(0)):
                for (buffer, combine, cell), parts in by_warp.items():
                    total = functools.reduce(combine, (b.load(parts, [k]) for k in range(warps)))
                    self.deliver(buffer, combine, self.lookup(cell), total)

    def deliver(self, buffer: Buffer, combine: Op, indices: Sequence[Value], total: Value) -> None:
        # If no iteration came to the atomic, the total is neutral and the indices were never checked.
        with self.b.when(total.ne(self.neutral(buffer, combine))):
            self.b.atomic(combine, buffer, indices, total)


class _Odometer:
    """A place in a box that moves by a fixed step. It divides only at the start, and no sum overflows."""

    def __init__(self, lengths: list[Value], first: Value, step: Value) -> None:
        self.lengths, self.steps = lengths, _digits(step, lengths)
        self.digits = [builder().variable(digit) for digit in _digits(first, lengths)]

    def read(self) -> list[Value]:
        return [digit.get() for digit in self.digits]

    def has_started(self) -> Value:
        return functools.reduce(ops.AND, map(ops.LT, self.read(), self.lengths))

    def advance(self) -> Value:
        """Gives whether it is still within the box."""
        wraps = builder().const(u1, False)
        for digit, step, length in reversed(list(zip(self.digits, self.steps, self.lengths, strict=True))):
            move = step + wraps.cast(step.type)
            wraps = length - digit.get() <= move
            moved = digit.get() + move
            digit.set(moved if digit is self.digits[0] else wraps.select(moved - length, moved))
        return ~wraps


def _follows(access: Value, index: Value) -> bool:
    """Whether its cell surely changes with a loop's index."""
    return any(split_constant(x)[0] is index for x in ops.indices(access))


def _digits(number: Value, lengths: Sequence[Value | int]) -> list[Value]:
    """The place of `number` in a box, counting along the last axis first."""
    digits = []
    for length in lengths[:0:-1]:
        rest = ops.QUOT(number, length)
        digits.append(number - rest * length)
        number = rest
    return [number, *digits[::-1]]
