"""A kernel as an LLVM module: its serial code, a task for each parallel loop, and the entry that Python calls."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tiercel.ir import Buffer, Kernel, Memory, Value, ops
from tiercel.ir.types import signed
from tiercel.passes.loops import axes, cost, trip_count, weighted
from tiercel.targets.cpu import abi
from tiercel.targets.cpu.abi import Frame, Job, Private, Shared
from tiercel.targets.cpu.machine import Machine
from tiercel.targets.cpu.scalar import CpuModule, ScalarEmitter
from tiercel.targets.cpu.tasks import Task, TaskEmitter
from tiercel.targets.llvm.emitter import OK, local_size
from tiercel.targets.llvm.writer import FunctionWriter, literal, scalar_type

ENTRY = "entry"

# Rough costs. A unit is about a third of a cycle.
_SMALLEST_CHUNK = 20_000
_COST_PER_LANE = 5
_COST_OF_AN_ATOMIC = 40
_LONG_LAUNCH = 1 << 30

_SHORTEST_ORDERED_RANGE = 512
_MOST_STACK = 256 << 10  # For the lanes' local arrays together.
_SHARED = f"@{abi.SHARED_SYMBOL}"


def generate(kernel: Kernel, machine: Machine, lanes: int) -> CpuModule:
    """`lanes` is the width of every vectorised loop, or 0 to choose one for each."""
    module = CpuModule(kernel, machine)
    writer = FunctionWriter(module, "@body", "i32", ["ptr"], "internal")
    _SerialEmitter(module, writer, lanes).write_body()
    writer = FunctionWriter(module, f"@{ENTRY}", "i32", ["ptr"])
    _SerialEmitter(module, writer, lanes).write_entry()
    return module


class _SerialEmitter(ScalarEmitter):
    def __init__(self, module: CpuModule, writer: FunctionWriter, lanes: int) -> None:
        super().__init__(module, writer, writer.params[0])
        self.lanes = lanes
        self.handlers[ops.PARALLEL] = self.parallel

    def write_body(self) -> None:
        body = self.kernel.body
        for k, (value, name) in enumerate(zip(body.yields, self.run(body), strict=True)):
            self.hand_over(self.frame, self.module.results_offset + abi.SLOT * k, value.type, name)
        self.leave(str(OK))
        self.w.finish()

    def write_entry(self) -> None:
        """One launch runs at a time, so it has the pool and the shared record to itself."""
        w, frame, long = self.w, self.frame, self.module.may_run_long
        lock = self.read(_SHARED, Shared.LOCK, "ptr")
        w.call("@PyThread_acquire_lock", "i32", ("ptr", lock), ("i32", "1"))
        if any(inst.op is ops.SEED for inst in self.kernel.walk()):
            counter = self.read(frame, Frame.NEXT_SEED, "ptr")
            seed = self.read(counter, 0)
            self.write(counter, 0, w.binary("add", "i64", seed, "1"))
            self.write(self.read(frame, Frame.LAST_SEED, "ptr"), 0, seed)
            self.write(frame, Frame.SEED, seed)
        if long:
            main = w.binary(
                "icmp eq", "i64", w.call("@PyThread_get_thread_ident", "i64"), self.read(_SHARED, Shared.MAIN_THREAD)
            )
            self.write(_SHARED, Shared.INTERRUPTIBLE, w.convert("zext", "i1", main, "i64"))
        mode = self.set_float_mode()
        status = w.emit(f"call i32 @body(ptr {frame}) noinline")
        self.set_float_mode(mode)
        if long:
            w.do(f"store volatile i64 0, ptr {w.offset(_SHARED, int(Shared.INTERRUPTIBLE))}")
        with_stop = w.emit(f"load volatile i64, ptr {_SHARED}")
        w.conditional(
            w.binary("icmp ne", "i64", with_stop, "0"), lambda: self.write(_SHARED, Shared.STOP, 0), likely=False
        )
        w.call("@PyThread_release_lock", "void", ("ptr", lock))
        self.leave(status)
        w.finish()

    def choose_lanes(self, loop: Value) -> int:
        """Also notes the reason."""
        body, machine = loop.blocks[0], self.module.machine
        stack = sum(local_size(inst.attr) for inst in body.walk() if inst.op is ops.DECLARE)
        trips = trip_count(loop)
        if loop.attr.in_order:
            lanes, why = (
                1,
                "not vectorised: iterations may depend on each other, or print, so each thread keeps their order",
            )
        elif stack * machine.lanes > _MOST_STACK:
            lanes, why = 1, f"not vectorised: its local arrays take {stack:,} bytes an iteration"
        elif trips is not None and trips <= 2 and not self.lanes:
            lanes, why = 1, "not vectorised: too few iterations"
        else:
            lanes = self.lanes or machine.lanes
            why = f"vectorised, {lanes} lanes" if lanes > 1 else "not vectorised: the vector width is set to 1"
        self.module.notes.append((loop, why))
        return lanes

    def parallel(self, loop: Value) -> None:
        w = self.w
        task = Task(self.module, loop, self.choose_lanes(loop))
        TaskEmitter(self.module, task).write_task()
        job = w.at_entry(f"alloca [{task.job_size} x i8], align 8")
        for item, offset in task.captured.items():
            if isinstance(item, Memory):
                self.write(job, offset, self.bases[item], "ptr")
            else:
                self.write(job, offset, self.scalar(item), scalar_type(item.type))
        steps = functools.reduce(lambda x, y: w.binary("mul", "i64", x, y), task.extents(self))
        parts = w.at_entry(f"alloca [{abi.MOST_CHUNKS * len(task.reductions)} x i64]")
        self.write(job, Job.FRAME, self.frame, "ptr")
        self.write(job, Job.STEPS, steps)
        self.write(job, Job.PARTIALS, parts, "ptr")
        types = [scalar_type(type) for _, type in task.reductions]
        neutral = [literal(type, ops.neutral(op, type)) for op, type in task.reductions]

        def run() -> Sequence[str]:
            chunks = self.start(task, job, steps)
            return self.add_up(task, parts, chunks, neutral) if types else ()

        self.bind(loop.results, w.conditional(w.binary("icmp sgt", "i64", steps, "0"), run, neutral, types))

    def start(self, task: Task, job: str, steps: str) -> str:
        """Runs the task's chunks, and gives their number. A cheap loop is one chunk, and stays on this thread."""
        w, plan, trips = self.w, task.loop.attr, trip_count(task.loop)
        atomics = [(inst, count * task.lanes) for inst, count in weighted(task.body) if inst.op.combine]
        work = max(1, cost(task.body) + _COST_PER_LANE * sum(count for _, count in atomics))
        bounded = (
            all(x.op is ops.CONST or (x.op is ops.ARG and x.attr) for x in task.loop.args[:2])
            and len(axes(task.loop)) == 1
        )
        self.module.may_run_long |= not bounded if trips is None else trips * work > _LONG_LAUNCH
        threads = self.read(self.frame, Frame.THREADS)
        if plan.threads:
            threads = w.intrinsic("smin", "i64", threads, str(plan.threads))
        least = _SHORTEST_ORDERED_RANGE if plan.in_order else -(-_SMALLEST_CHUNK // work)
        grain = w.intrinsic(
            "smax", "i64", self.divide_up(steps, threads if plan.in_order else str(abi.MOST_CHUNKS)), str(least)
        )
        chunks = self.divide_up(steps, grain)
        self.write(job, Job.GRAIN, grain)
        self.write(job, Job.SCRATCH, 0)
        self.write(job, Job.ALONE, 1)

        def alone() -> list[str]:
            return [w.emit(f"call i32 {task.name}(ptr {job}, i64 0, i64 0) noinline")]

        def together() -> list[str]:
            private = sum(count for inst, count in atomics if inst.attr in task.privates)
            shared = sum(count for _, count in atomics) - private
            self.write(job, Job.TASK, task.name, "ptr")
            self.write(job, Job.CHUNKS, chunks)
            self.write(job, Job.THREADS, threads)
            for field, units in (
                (Job.WORK, work),
                (Job.ATOMIC_WORK, shared * _COST_OF_AN_ATOMIC),
                (Job.PRIVATE_WORK, private * _COST_OF_AN_ATOMIC),
            ):
                self.write(job, field, w.binary("mul", "i64", steps, str(min(units, _LONG_LAUNCH))))
            self.write(job, Job.PRIVATES, len(task.privates))
            for buffer in task.privates:
                self.describe_private(task, job, buffer)
            return [
                w.convert("trunc", "i64", w.call(self.read(_SHARED, Shared.RUN, "ptr"), "i64", ("ptr", job)), "i32")
            ]

        if trips is not None and trips <= least:
            (status,) = alone()
        else:
            (status,) = w.conditional(w.binary("icmp eq", "i64", chunks, "1"), alone, together, ["i32"])
        self.leave_unless_ok(status)
        return chunks

    def divide_up(self, x: str, y: str) -> str:
        w = self.w
        return w.binary("add", "i64", w.emit(f"udiv i64 {w.binary('sub', 'i64', x, '1')}, {y}"), "1")

    def describe_private(self, task: Task, job: str, buffer: Buffer) -> None:
        w, size = self.w, str(buffer.type.size)
        for length, stride in zip(buffer.shape, buffer.strides, strict=True):
            size = w.binary("add", "i64", size, self.product(w.binary("sub", "i64", self.wide(length), "1"), stride))
        type = buffer.type if buffer.type.is_float else signed(buffer.type.bits)
        self.write(job, task.private_field(buffer, Private.ADDRESS), w.offset(self.base(buffer), buffer.offset), "ptr")
        self.write(job, task.private_field(buffer, Private.BYTES), w.intrinsic("smax", "i64", size, "0"))
        self.write(job, task.private_field(buffer, Private.TYPE), abi.PRIVATE_TYPES.index(type))

    def add_up(self, task: Task, parts: str, chunks: str, neutral: Sequence[str]) -> list[str]:
        w, types = self.w, [scalar_type(type) for _, type in task.reductions]

        def add(chunk: str, *totals: str) -> tuple[str, Sequence[str]]:
            record = w.offset(parts, self.product(chunk, abi.SLOT * len(totals)))
            following = [
                self.arithmetic.combine(op, type, totals[k], self.read(record, abi.SLOT * k, types[k]))
                for k, (op, type) in enumerate(task.reductions)
            ]
            chunk, more = self.step("i64", chunk, chunks)
            return more, [chunk, *following]

        return w.loop("true", ["i64", *types], ["0", *neutral], add)[1:]
