"""The code that starts a parallel loop: it fills in a job, cuts it into chunks, and adds up its reductions."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence

from tiercel.ir import Buffer, Memory, Value, ops
from tiercel.ir.types import signed
from tiercel.passes.loops import axes, cost, extent, trip_count, weighted
from tiercel.targets.cpu import abi
from tiercel.targets.cpu.abi import Frame, Job, Private, Shared
from tiercel.targets.cpu.packs import Pack
from tiercel.targets.cpu.scalar import ALWAYS_LONG, SHARED, ScalarEmitter, walks_an_array
from tiercel.targets.cpu.tasks import Task, TaskEmitter
from tiercel.targets.llvm.writer import literal, scalar_type

# In the units of `Op.cost`, each about a third of a cycle.
_SMALLEST_CHUNK = 20_000
_COST_OF_A_PLAIN_UPDATE = 5
_COST_OF_AN_ATOMIC = 40
_GAIN_FROM_PACKING = 10
_LONG_LAUNCH = 1 << 30
_WORK_IN_A_PIECE = 1 << 24
_OPEN_ENDED_PIECE = 256
_LONGER_THAN_GUESSED = 10_000

_SHORTEST_ORDERED_RANGE = 512
_LARGEST_WRITTEN_TWICE = 80


def start_parallel_loops(emitter: ScalarEmitter) -> None:
    """Teaches an emitter the `parallel` op."""
    emitter.handlers[ops.PARALLEL] = functools.partial(_start, emitter)


def _start(emitter: ScalarEmitter, loop: Value) -> None:
    """A small loop on its own thread may turn out shorter than a vector, and is then quicker without one."""
    w, plan, (body,) = emitter.w, loop.attr, loop.blocks
    emitter.module.notes.append((loop, plan.why))

    def with_lanes(lanes: int) -> Sequence[str]:
        return _Starter(emitter, loop, lanes).emit()

    may_be_short = plan.threads == 1 and plan.lanes > 1 and trip_count(loop) is None and len(loop.args) == 2
    if not may_be_short or sum(1 for _ in body.walk()) > _LARGEST_WRITTEN_TWICE:
        emitter.bind(loop.results, with_lanes(plan.lanes))
        return
    begin, end = map(emitter.wide, loop.args)
    is_short = w.binary("icmp slt", "i64", w.binary("sub", "i64", end, begin), str(plan.lanes))
    types = [scalar_type(x.type) for x in loop.results]
    emitter.bind(loop.results, w.conditional(is_short, lambda: with_lanes(1), lambda: with_lanes(plan.lanes), types))


class _Starter:
    def __init__(self, emitter: ScalarEmitter, loop: Value, lanes: int) -> None:
        self.e, self.w, self.loop, self.plan = emitter, emitter.w, loop, loop.attr
        self.task = Task(emitter.module, loop, lanes)
        self.job = self.w.at_entry(f"alloca [{self.task.job_size} x i8], align 8")
        self.atomics = [(inst, count * self.task.lanes) for inst, count in weighted(self.task.body) if inst.op.combine]
        self.work = max(1, cost(self.task.body) + _COST_OF_A_PLAIN_UPDATE * sum(count for _, count in self.atomics))
        """For one step."""

    def put(self, field: int, value: str | int, type: str = "i64") -> None:
        self.e.write(self.job, field, value, type)

    def emit(self) -> Sequence[str]:
        """Gives the loop's results."""
        e, w, task = self.e, self.w, self.task
        inner = TaskEmitter(e.module, task)
        start_parallel_loops(inner)
        self.plan_polls()
        inner.write_task()
        for item, offset in task.captured.items():
            if isinstance(item, Memory):
                self.put(offset, e.base_of(item), "ptr")
            else:
                self.put(offset, e.scalar(item), scalar_type(item.type))
        for pack in task.packs:
            self.describe_pack(pack)
        extents = task.extents(e)
        steps = self.product(extents)
        parts = w.at_entry(
            f"alloca [{(1 if self.plan.threads == 1 else abi.MOST_CHUNKS) * len(task.reductions)} x i64]"
        )
        self.put(Job.FRAME, e.frame, "ptr")
        self.put(Job.STEPS, steps)
        self.put(Job.PARTIALS, parts, "ptr")
        neutral = [literal(type, ops.neutral(op, type)) for op, type in task.reductions]
        types = [scalar_type(type) for _, type in task.reductions]

        def run() -> Sequence[str]:
            chunks = self.run_chunks(steps, self.product(extents[1:]))
            return self.add_up(parts, chunks, neutral, types) if types else ()

        return w.conditional(w.binary("icmp sgt", "i64", steps, "0"), run, neutral, types)

    def product(self, factors: Sequence[str]) -> str:
        return functools.reduce(lambda x, y: self.w.binary("mul", "i64", x, y), factors or ["1"])

    def plan_polls(self) -> None:
        """A chunk is a fixed share of its loop, so it can take any time."""
        task, body = self.task, list(self.task.body.walk())
        is_open_ended = any(x.op in (ops.FOR, ops.PARALLEL) and trip_count(x) is None for x in body)
        lengths = [extent(begin, end) for begin, end in axes(self.loop)]
        work = self.work * math.prod(n for n in lengths if n) * (_LONGER_THAN_GUESSED if is_open_ended else 1)
        if None not in lengths and work <= _LONG_LAUNCH:
            return
        if (
            self.plan.threads == 1
            and isinstance(self.e, TaskEmitter)
            and len(lengths) == 1
            and walks_an_array(self.loop)
        ):
            return
        task.piece = _OPEN_ENDED_PIECE if is_open_ended else max(1, _WORK_IN_A_PIECE // self.work)
        # A loop over an array's cells is as short as the array is small.
        unknown = Counter(x for x in self.loop.args if x.op is not ops.CONST)
        is_one_array = unknown and any(isinstance(x.attr, Buffer) and unknown <= Counter(x.attr.shape) for x in body)
        task.quick_bytes = _LONG_LAUNCH * task.lanes // work if is_one_array else ALWAYS_LONG

    def run_chunks(self, steps: str, steps_in_a_slab: str) -> str:
        """Gives the number of chunks. A cheap loop is one, and stays on this thread."""
        w, plan, trips = self.w, self.plan, trip_count(self.loop)
        least = _SHORTEST_ORDERED_RANGE if plan.in_order else -(-_SMALLEST_CHUNK // self.work)
        for field, value in ((Job.SCRATCH, 0), (Job.ALONE, 1), (Job.PHASE, 0)):
            self.put(field, value)
        if plan.threads == 1 or (trips is not None and trips <= least):
            self.put(Job.GRAIN, steps)
            self.alone()
            return "1"
        threads = self.e.read(self.e.frame, Frame.THREADS)
        if plan.threads:
            threads = w.intrinsic("smin", "i64", threads, str(plan.threads))
        grain = self.divide_up(steps, threads if plan.in_order else str(abi.MOST_CHUNKS))
        grain = w.intrinsic("smax", "i64", grain, str(least))
        if plan.halo:
            grain = w.intrinsic("smax", "i64", grain, self.product([steps_in_a_slab, str(plan.halo + 1)]))
        if plan.order_shows:
            lengths = [w.binary("sub", "i64", self.e.wide(end), self.e.wide(begin)) for begin, end in axes(self.loop)]
            is_short = w.binary("icmp sle", "i64", self.product(lengths), str(_SHORTEST_ORDERED_RANGE))
            grain = w.select(is_short, "i64", steps, grain)
        chunks = self.divide_up(steps, grain)
        self.put(Job.GRAIN, grain)
        w.conditional(
            w.binary("icmp eq", "i64", chunks, "1"), self.alone, lambda: self.together(steps, chunks, threads)
        )
        return chunks

    def divide_up(self, x: str, y: str) -> str:
        w = self.w
        return w.binary("add", "i64", w.emit(f"udiv i64 {w.binary('sub', 'i64', x, '1')}, {y}"), "1")

    def alone(self) -> None:
        # A loop on its own thread lies within others, and may be short. Inlined, it needs no job in memory.
        how = "alwaysinline" if self.plan.threads == 1 else "noinline"
        self.e.leave_unless_ok(self.w.emit(f"call i32 {self.task.name}(ptr {self.job}, i64 0, i64 0) {how}"))

    def together(self, steps: str, chunks: str, threads: str) -> None:
        w, task = self.w, self.task
        private = sum(count for inst, count in self.atomics if inst.attr in task.copied or inst in task.packets)
        packed = sum(count for inst, count in self.atomics if inst in task.packets)
        shared = 0 if self.plan.halo else sum(count for _, count in self.atomics) - private
        costs = {Job.ATOMIC_WORK: shared * _COST_OF_AN_ATOMIC, Job.PRIVATE_WORK: private * _COST_OF_AN_ATOMIC}
        for field, units in {Job.WORK: self.work, Job.PACKING_GAIN: packed * _GAIN_FROM_PACKING, **costs}.items():
            self.put(field, self.product([steps, str(min(units, _LONG_LAUNCH))]))
        self.put(Job.TASK, task.name, "ptr")
        self.put(Job.PRIVATES, len(task.privates))
        for buffer in task.copied:
            self.describe_private(buffer)
        # With a halo, the even chunks run and then the odd ones, so that no two neighbours run at once.
        halves = [w.binary("lshr", "i64", w.binary("add", "i64", chunks, odd), "1") for odd in "10" if self.plan.halo]
        for phase, count in enumerate(halves or [chunks]):
            for field, value in ((Job.PHASE, str(phase)), (Job.CHUNKS, count), (Job.THREADS, threads)):
                self.put(field, value)
            status = w.call(self.e.read(SHARED, Shared.RUN, "ptr"), "i64", ("ptr", self.job))
            self.e.leave_unless_ok(w.convert("trunc", "i64", status, "i32"))

    def describe_private(self, buffer: Buffer) -> None:
        e, w, size = self.e, self.w, str(buffer.type.size)
        for length, stride in zip(buffer.shape, buffer.strides, strict=True):
            size = w.binary("add", "i64", size, e.product(w.binary("sub", "i64", e.wide(length), "1"), stride))
        type = buffer.type if buffer.type.is_float else signed(buffer.type.bits)
        field = functools.partial(self.task.private_field, buffer)
        self.put(field(Private.ADDRESS), w.offset(e.base(buffer), buffer.offset), "ptr")
        self.put(field(Private.BYTES), w.intrinsic("smax", "i64", size, "0"))
        self.put(field(Private.TYPE), abi.PRIVATE_TYPES.index(type))
        self.put(field(Private.PARTS), 0)

    def describe_pack(self, pack: Pack) -> None:
        field = functools.partial(self.task.private_field, pack)
        self.put(field(Private.BYTES), pack.size)
        self.put(field(Private.TYPE), abi.PRIVATE_TYPES.index(pack.copy.type))
        self.put(field(Private.PARTS), len(pack.parts))
        for k, part in enumerate(pack.parts):
            self.put(
                field(Private.PART_ADDRESSES) + abi.SLOT * k,
                self.w.offset(self.e.base(part.buffer), part.offset),
                "ptr",
            )
            self.put(field(Private.PART_STEPS) + abi.SLOT * k, part.step)

    def add_up(self, parts: str, chunks: str, neutral: Sequence[str], types: Sequence[str]) -> list[str]:
        e = self.e
        if chunks == "1":
            return [e.read(parts, abi.SLOT * k, type) for k, type in enumerate(types)]

        def add(chunk: str, *totals: str) -> tuple[str, Sequence[str]]:
            record = self.w.offset(parts, e.product(chunk, abi.SLOT * len(totals)))
            following = [
                e.arithmetic.combine(op, type, totals[k], e.read(record, abi.SLOT * k, types[k]))
                for k, (op, type) in enumerate(self.task.reductions)
            ]
            chunk, more = e.step("i64", chunk, chunks)
            return more, [chunk, *following]

        return self.w.loop("true", ["i64", *types], ["0", *neutral], add)[1:]
