"""A parallel loop as a task: a function that runs one chunk of it.

The last axis runs across the lanes, and the others number the rows. A step is one vector of one row, and a chunk is
a range of steps. How a loop is cut into chunks depends on its size alone, and each chunk keeps its own part of a
reduction, so the result is the same on any number of threads.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tiercel.ir import Block, Buffer, Memory, Op, Space, Value, ops
from tiercel.ir.types import i32, i64
from tiercel.passes.addresses import address_terms
from tiercel.passes.loops import axes, defined_in, extent, used_in
from tiercel.passes.plan_loops import accumulators
from tiercel.passes.split_borders import interior_branch
from tiercel.targets.cpu import abi
from tiercel.targets.cpu.abi import Job, Private
from tiercel.targets.cpu.lane_memory import MemoryEmitter
from tiercel.targets.cpu.packs import Pack, find_packets, packet_helper
from tiercel.targets.cpu.scalar import CpuModule, ScalarEmitter
from tiercel.targets.cpu.vectors import ZEROS, Mask
from tiercel.targets.llvm.emitter import OK
from tiercel.targets.llvm.writer import FunctionWriter, literal, scalar_type

_ADDRESSED = ops.ACCESSES | {ops.ADDRESS}


class Task:
    """What the code that starts a loop and the code that runs it agree on."""

    def __init__(self, module: CpuModule, loop: Value, lanes: int) -> None:
        self.loop, self.lanes = loop, lanes
        self.body: Block = loop.blocks[0]
        self.name = f"@task{len(module.parts)}"
        self.reductions = [(Op.table[name], x.type) for name, x in zip(loop.attr.reductions, loop.results, strict=True)]
        added_to = {} if loop.attr.halo else accumulators(module.kernel, self.body)
        self.packets = find_packets(self.body, added_to) if self.lanes >= abi.PACK_WIDTH else {}
        self.packs = list(dict.fromkeys(packet.pack for packet in self.packets.values()))
        self.copied = [b for b, (first, *_) in added_to.items() if first not in self.packets and _can_copy(b, first)]
        self.privates: list[Buffer | Pack] = [*self.copied, *self.packs]
        inside = defined_in(self.body)
        terms = [x for inst in self.body.walk() if inst.op in _ADDRESSED for x, _ in address_terms(inst)[1]]
        values = [x for x in dict.fromkeys([*loop.args, *used_in(self.body), *terms]) if x not in inside]
        declared = {inst.attr.memory for inst in self.body.walk() if inst.op is ops.DECLARE}
        memories = dict.fromkeys(x.attr.memory for x in self.body.walk() if isinstance(x.attr, Buffer))
        captured: list[Value | Memory] = [x for x in values if x.op is not ops.CONST and x.op is not ops.ARG]
        captured += [memory for memory in memories if memory.space is Space.LOCAL and memory not in declared]
        first = Job.REST + Private.SIZE * len(self.privates)
        self.captured = {item: first + abi.SLOT * k for k, item in enumerate(captured)}
        self.job_size = first + abi.SLOT * len(captured)
        self.piece, self.quick_bytes = 0, i64.high
        """If it may run long: the steps between two polls, and see `CpuModule.quick_bytes`."""

    def private_field(self, private: Buffer | Pack, field: int) -> int:
        return Job.REST + Private.SIZE * self.privates.index(private) + field

    def extents(self, emitter: ScalarEmitter) -> list[str]:
        """The length of each axis but the last, then the number of steps in a row."""
        w, lengths = emitter.w, []
        for k, (begin, end) in enumerate(axes(self.loop), 1):
            lanes, known = self.lanes if 2 * k == len(self.loop.args) else 1, extent(begin, end)
            if known is None:
                length = w.binary("sub", "i64", emitter.wide(end), emitter.wide(begin))
                length = w.binary("add", "i64", w.intrinsic("smax", "i64", length, "0"), str(lanes - 1))
            lengths.append(w.binary("udiv", "i64", length, str(lanes)) if known is None else str(-(-known // lanes)))
        return lengths


def _can_copy(buffer: Buffer, atomic: Value) -> bool:
    """Whether threads can add to zeroed copies of a buffer, which are summed afterwards."""
    return atomic.op.combine is ops.ADD and buffer.type.bits >= 32 and buffer.solid


class TaskEmitter(MemoryEmitter):
    def __init__(self, module: CpuModule, task: Task) -> None:
        writer = FunctionWriter(module, task.name, "i32", ["ptr", "i64", "i64"], "internal")
        self.job, self.chunk, self.thread = writer.params
        super().__init__(module, writer, "", task.body, task.lanes)
        self.task = task
        self.frame = self.read_at_entry(self.job, Job.FRAME, "ptr")
        self.alone = writer.at_entry(f"icmp ne i64 {self.read_at_entry(self.job, Job.ALONE)}, 0")
        self.copies: dict[Buffer, str] = {}
        self.pack_copies: dict[Pack, str] = {}
        self.has_copies = "false"
        begin = task.loop.args[-2]
        self.index_is_natural = begin.op is ops.CONST and begin.attr >= 0
        self.sum_types = [self.v.type(t) if self.lanes > 1 else scalar_type(t) for _, t in task.reductions]

    def outer_value(self, value: Value) -> str:
        if value not in self.task.captured:
            return super().outer_value(value)
        return self.read_at_entry(self.job, self.task.captured[value], scalar_type(value.type))

    def outer_memory(self, memory: Memory) -> str:
        if memory not in self.task.captured:
            return super().outer_memory(memory)
        return self.read_at_entry(self.job, self.task.captured[memory], "ptr")

    def base(self, buffer: Buffer) -> str:
        return self.copies.get(buffer) or super().base(buffer)

    def exclusive(self, buffer: Buffer) -> str:
        if buffer.synchronised:
            return self.alone
        return "true" if self.task.loop.attr.halo else self.has_copies if buffer in self.copies else self.alone

    def write_task(self) -> None:
        w, task = self.w, self.task
        if task.loop.attr.threads != 1:
            w.conditional(w.binary("icmp ne", "i64", self.thread, "0"), lambda: [self.set_float_mode()])
        self.find_copies()
        if task.loop.attr.halo:
            self.chunk = w.binary("add", "i64", w.binary("shl", "i64", self.chunk, "1"), self.read(self.job, Job.PHASE))
        grain = self.read(self.job, Job.GRAIN)
        first = w.binary("mul", "i64", self.chunk, grain)
        last = w.intrinsic("smin", "i64", w.binary("add", "i64", first, grain), self.read(self.job, Job.STEPS))
        constant = self.v.constant if self.lanes > 1 else literal
        sums = [constant(type, ops.neutral(op, type)) for op, type in task.reductions]
        run = self.rows if len(task.body.params) > 1 else self.row

        def piece(first: str, *sums: str) -> tuple[str, Sequence[str]]:
            self.poll_now(task.quick_bytes)
            end = w.intrinsic("smin", "i64", w.binary("add", "i64", first, str(task.piece)), last)
            return w.binary("icmp slt", "i64", end, last), [end, *run(first, end, sums)]

        sums = (
            w.loop("true", ["i64", *self.sum_types], [first, *sums], piece)[1:]
            if task.piece
            else run(first, last, sums)
        )
        self.save_parts(sums)
        self.leave(str(OK))
        w.finish()

    def find_copies(self) -> None:
        w = self.w
        if not self.task.privates:
            return
        scratch = self.read(self.job, Job.SCRATCH, "ptr")
        copied = w.binary("icmp ne", "ptr", scratch, "null")
        self.has_copies = w.binary("or", "i1", copied, self.alone)
        mine = self.both(copied, w.binary("icmp ne", "i64", self.thread, "0"))  # Thread 0 adds to the real one.
        scratch = w.offset(scratch, w.binary("mul", "i64", self.thread, self.read(self.job, Job.SCRATCH_STRIDE)))
        for private in self.task.privates:
            copy = w.offset(scratch, self.read(self.job, self.task.private_field(private, Private.OFFSET)))
            if isinstance(private, Pack):
                self.pack_copies[private] = w.select(copied, "ptr", copy, "null")
                self.bases[private.copy.memory] = "null"
            else:
                self.copies[private] = w.select(mine, "ptr", w.offset(copy, -private.offset), self.base(private))

    def lane_atomic(self, inst: Value) -> str | None:
        packet = self.task.packets.get(inst)
        if packet is None:
            return super().lane_atomic(inst)
        self.note(inst, f"one lane at a time, {len(packet.atomics)} numbers at once")
        if inst is packet.last:
            w, v, pack = self.w, self.v, packet.pack
            address = self.lane_address(Value(inst.op, inst.type, inst.args, pack.copy))
            offsets, offset_type = self.all_offsets(address)
            parts = [packet.atomics.get(k) for k in range(abi.PACK_WIDTH)]
            w.call(
                packet_helper(self.module, self.lanes, inst.type),
                "void",
                ("ptr", self.pack_copies[pack]),
                ("ptr", w.offset(self.job, self.task.private_field(pack, 0))),
                ("i64", w.convert("ptrtoint", "ptr", address.pointer, "i64")),
                (v.type(i32), v.arithmetic.cast(offsets, offset_type, i32)),
                *((v.type(inst.type), ZEROS if x is None else self.vector(x.args[-1])) for x in parts),
                ("i32", v.word(self.mask)),
                ("i1", self.alone),
            )
        return None

    def save_parts(self, sums: Sequence[str]) -> None:
        if not sums:
            return
        size = str(abi.SLOT * len(sums))
        parts = self.w.offset(self.read(self.job, Job.PARTIALS, "ptr"), self.w.binary("mul", "i64", self.chunk, size))
        for k, ((op, type), total) in enumerate(zip(self.task.reductions, sums, strict=True)):
            if self.lanes > 1:
                total = self.v.reduce(op, type, total)
            self.write(parts, abi.SLOT * k, total, scalar_type(type))

    def rows(self, first: str, last: str, sums: Sequence[str]) -> list[str]:
        """Runs the steps from `first` to `last`, which may start and end in the middle of a row."""
        w, outer = self.w, self.task.body.params[:-1]
        *lengths, row_steps = self.task.extents(self)
        place, rest = [], first
        for length in (row_steps, *lengths[:0:-1]):
            place.append(w.emit(f"urem i64 {rest}, {length}"))
            rest = w.emit(f"udiv i64 {rest}, {length}")
        start, *counters = (*place, rest)

        def one_row(left: str, start: str, *values: str) -> tuple[str, Sequence[str]]:
            counters = values[: len(outer)]
            for index, (begin, _), counter in zip(outer, axes(self.task.loop), counters[::-1], strict=False):
                self.scalars[index] = self.arithmetic.cast(
                    w.binary("add", "i64", counter, self.wide(begin)), i64, index.type
                )
            stop = w.intrinsic("smin", "i64", w.binary("add", "i64", start, left), row_steps)
            sums = self.row(start, stop, values[len(outer) :])
            left = w.binary("sub", "i64", left, w.binary("sub", "i64", stop, start))
            following, carry = [], "1"
            for counter, length in zip(counters, lengths[::-1], strict=True):
                counter = w.binary("add", "i64", counter, carry)
                wraps = w.binary("icmp eq", "i64", counter, length)
                following.append(w.select(wraps, "i64", "0", counter))
                carry = w.convert("zext", "i1", wraps, "i64")
            return w.binary("icmp sgt", "i64", left, "0"), [left, "0", *following, *sums]

        types = ["i64"] * (2 + len(outer)) + self.sum_types
        initial = [w.binary("sub", "i64", last, first), start, *counters, *sums]
        return w.loop("true", types, initial, one_row)[2 + len(outer) :]

    def row(self, start: str, stop: str, sums: Sequence[str]) -> list[str]:
        """Runs the steps of the present row from `start` to `stop`."""
        w, body, lanes = self.w, self.task.body, str(self.lanes)
        begin, end = axes(self.task.loop)[-1]
        column, limit = (
            w.binary("add", "i64", self.wide(begin), w.binary("mul", "i64", x, lanes)) for x in (start, stop)
        )
        limit = w.intrinsic("smin", "i64", limit, self.wide(end))
        length = extent(begin, end)
        ragged = self.lanes > 1 and (length is None or length % self.lanes > 0)
        types, split = ["i64", *self.sum_types], interior_branch(self.task.loop)

        def run(block: Block, bound: str, masked: bool, column: str, *sums: str) -> tuple[str, Sequence[str]]:
            self.rare = split is not None and block is split.blocks[1]
            following = self.one_step(block, column, self.within(column, bound) if masked else None, sums)
            column = w.binary("add nsw", "i64", column, lanes)
            return w.binary("icmp slt", "i64", column, bound), [column, *following]

        if split is None:
            return w.loop("true", types, [column, *sums], functools.partial(run, body, limit, ragged))[1:]
        fast, general = split.blocks
        for inst in body.body[:-2]:
            self.instruction(inst)
        _, low, high = split.args[0].args
        if not ragged and (low.attr, high.attr) == (begin.attr, end.attr) and low.op is high.op is ops.CONST:
            return w.loop("true", types, [column, *sums], functools.partial(run, fast, limit, False))[1:]
        last_whole = w.binary("sub", "i64", w.intrinsic("smin", "i64", self.scalar(high), limit), str(self.lanes - 1))

        def stretch(column: str, *sums: str) -> tuple[str, Sequence[str]]:
            """As much of the interior as there is here, or else one step of the border."""
            inside = self.both(
                w.binary("icmp sge", "i64", column, self.scalar(low)), w.binary("icmp slt", "i64", column, last_whole)
            )
            values = w.conditional(
                inside,
                lambda: w.loop("true", types, [column, *sums], functools.partial(run, fast, last_whole, False)),
                lambda: run(general, limit, ragged, column, *sums)[1],
                types,
            )
            return w.binary("icmp slt", "i64", values[0], limit), values

        return w.loop("true", types, [column, *sums], stretch)[1:]

    def within(self, column: str, limit: str) -> str:
        """The lanes whose index is below `limit`."""
        w, v = self.w, self.v
        left = w.intrinsic("smin", "i64", w.binary("sub", "i64", limit, column), str(self.lanes))
        left = v.splat_as("i32", w.convert("trunc", "i64", left, "i32"))
        return v.mask_of(w.binary("icmp slt", v.spread("i32"), v.ramp("i32"), left))

    def one_step(self, block: Block, column: str, mask: Mask, sums: Sequence[str]) -> list[str]:
        self.column = column
        if self.lanes == 1:
            self.scalars[self.index] = self.arithmetic.cast(column, i64, self.index.type)
            pairs = zip(self.task.reductions, sums, self.run(block), strict=True)
            return [self.arithmetic.combine(op, type, total, part) for (op, type), total, part in pairs]
        self.mask = mask
        self.block(block)
        v, following = self.v, []
        for (op, type), total, part in zip(self.task.reductions, sums, block.yields, strict=True):
            fresh = v.combine(op, type, total, self.vector(part))
            following.append(v.blend(mask, type, fresh, total))
        return following
