"""Loads, stores and atomics across lanes, each lowered by the shape of its address."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tiercel.ir import Block, Buffer, DataType, Op, Value, ops
from tiercel.ir.types import i32, i64, signed, u1, u8
from tiercel.passes.addresses import address_terms
from tiercel.passes.lane_costs import WIDEST_STRIDE
from tiercel.passes.runs import RUN_CELLS, LoadRun, find_load_runs, find_store_runs
from tiercel.passes.strips import STRIP, find_strips
from tiercel.targets.cpu.lane_helpers import lane_helper
from tiercel.targets.cpu.lanes import Affine, LaneEmitter
from tiercel.targets.cpu.scalar import CpuModule
from tiercel.targets.cpu.transposing import load_strips, store_strips
from tiercel.targets.cpu.vectors import ZEROS, Mask
from tiercel.targets.llvm import atomics
from tiercel.targets.llvm.emitter import local_size
from tiercel.targets.llvm.writer import FunctionWriter, mangle, scalar_type

_MOST_UNROLLED_SCATTERS = 4  # In one loop. The rest call a helper, which is slower but compiles at once.
_MOST_UNROLLED_RUNS = 96  # The rest are gathered cell by cell, for the same reason.


class Address(NamedTuple):
    """Lane `k` is at `pointer + k * step + offsets[k]` bytes."""

    pointer: str
    step: int
    offsets: str | None
    offset_type: DataType


class MemoryEmitter(LaneEmitter):
    def __init__(self, module: CpuModule, writer: FunctionWriter, frame: str, body: Block, lanes: int) -> None:
        super().__init__(module, writer, frame, body, lanes)
        self.strips = find_strips(body)
        self.load_runs = find_load_runs(self.kernel, body, self.varying)
        self.store_runs = find_store_runs(self.kernel, body, self.strips, self.load_runs)
        self.unrolled_scatters = self.unrolled_runs = 0
        self.rare = False
        """Whether the code being written seldom runs, so that its size matters more than its speed."""
        self.index_is_natural = False
        """Whether the loop index is known not to be negative."""
        self.lane_handlers |= {ops.DECLARE: self.lane_declare, ops.LOAD: self.lane_load, ops.STORE: self.lane_store}
        self.lane_handlers |= dict.fromkeys(ops.ATOMICS.values(), self.lane_atomic)

    def exclusive(self, buffer: Buffer) -> str:
        """Whether no other thread touches the buffer that this one sees."""
        return "false"

    def update(self, inst: Value, pointer: str, operand: str) -> str:
        w, combine, shared = self.w, inst.op.combine, super().update
        assert combine is not None
        return w.conditional(
            self.exclusive(inst.attr),
            lambda: [atomics.plain_update(w, combine, inst.type, pointer, operand)],
            lambda: [shared(inst, pointer, operand)],
            [scalar_type(inst.type)],
        )[0]

    def note(self, inst: Value, how: str) -> None:
        self.module.notes.append((inst, how))

    # Addresses.

    def lane_declare(self, inst: Value) -> None:
        """The lanes' copies of a cell lie side by side."""
        self.bases[inst.attr.memory] = self.w.at_entry(f"alloca [{local_size(inst.attr) * self.lanes} x i8], align 64")

    def lane_address(self, access: Value, piece: tuple[Value, Affine] | None = None) -> Address:
        w, v, buffer = self.w, self.v, access.attr
        constant, terms = address_terms(access)
        step, offsets, scalars = 0, None, []
        offset_type = i64 if buffer.memory.huge else i32
        if buffer in self.divergence.per_lane:
            constant, terms, step = constant * self.lanes, [(i, s * self.lanes) for i, s in terms], buffer.type.size
        for index, stride in terms:
            form = piece[1] if piece and piece[0] is index else self.affine.get(index)
            if index not in self.varying:
                scalars.append(self.product(self.wide(index), stride))
            elif form is not None and (isinstance(stride, int) or form.step == 0):
                scalars += self.affine_bytes(index.type, form, stride)
                step += form.step * stride if isinstance(stride, int) else 0
            else:
                factor = (
                    w.convert("trunc", "i64", self.wide(stride), scalar_type(offset_type))
                    if isinstance(stride, Value)
                    else str(stride)
                )
                cells = v.arithmetic.cast(self.vector(index), index.type, offset_type)
                term = v.arithmetic.apply(ops.MUL, offset_type, cells, v.splat(offset_type, factor))
                offsets = term if offsets is None else v.arithmetic.apply(ops.ADD, offset_type, offsets, term)
        return Address(self.pointer(self.base(buffer), scalars, constant), step, offsets, offset_type)

    def affine_bytes(self, type: DataType, form: Affine, stride: int | Value) -> list[str]:
        if type is i64 or (form.step == 1 and (self.index_is_natural or form.offset == "0")):
            # The sum cannot have wrapped around to a valid index, so its parts may be widened one by one.
            parts = [self.product(self.product(self.column, form.step), stride)] if form.step else []
            return parts + [self.product(self.arithmetic.cast(form.offset, type, i64), stride)] * (form.offset != "0")
        return [self.product(self.arithmetic.cast(self.first_lane("i32", form), i32, i64), stride)]

    def all_offsets(self, address: Address) -> tuple[str, DataType]:
        # Lanes that are off may lie far outside the buffer, and the others as far from the pointer.
        type = address.offset_type if abs(address.step) * self.lanes < 1 << 24 else i64
        if address.offsets is None:
            return self.v.ramp(scalar_type(type), address.step), type
        offsets = self.v.arithmetic.cast(address.offsets, address.offset_type, type)
        if address.step:
            offsets = self.v.arithmetic.apply(ops.ADD, type, offsets, self.v.ramp(scalar_type(type), address.step))
        return offsets, type

    def pointers(self, address: Address) -> tuple[str, str]:
        offsets, type = self.all_offsets(address)
        text = f"getelementptr i8, ptr {address.pointer}, {self.v.type(type)} {offsets}"
        return self.v.spread("ptr"), self.w.emit(text)

    def by_helper(
        self, op: Op, type: DataType, address: Address, operands: str, mask: Mask, *, gives: bool, alone: str = "true"
    ) -> str:
        w, v = self.w, self.v
        offsets, offset_type = self.all_offsets(address)
        name, vector = lane_helper(self.module, self.lanes, op, type, offset_type, gives=gives), self.v.type(type)
        args = ("ptr", address.pointer), (self.v.type(offset_type), offsets), (vector, operands)

        def call() -> list[str]:
            return [w.call(name, vector if gives else "void", *args, ("i32", v.word(mask)), ("i1", alone))]

        def in_line() -> list[str]:
            result = "poison"
            for lane in map(str, range(self.lanes)):
                cell = w.offset(
                    address.pointer, self.arithmetic.cast(v.lane(offset_type, offsets, lane), offset_type, i64)
                )
                if op.combine is None:
                    atomics.store(w, type, cell, v.lane(type, operands, lane))
                else:
                    before = atomics.plain_update(w, op.combine, type, cell, v.lane(type, operands, lane))
                    result = v.with_lane(type, result, lane, before) if gives else result
            return [result]

        if self.rare or self.unrolled_scatters >= _MOST_UNROLLED_SCATTERS:
            return call()[0]
        self.unrolled_scatters += 1
        quick = self.both(alone, v.all(mask))
        return (w.conditional(quick, in_line, call, [vector] * gives, likely=True) or [""])[0]

    # A u1 is a byte in memory.

    def to_memory(self, value: Value) -> str:
        vector = self.vector(value)
        return self.v.arithmetic.cast(self.v.flags(vector), u1, u8) if value.type is u1 else vector

    def from_memory(self, type: DataType, vector: str) -> str:
        return self.v.mask_of(self.v.arithmetic.cast(vector, u8, u1)) if type is u1 else vector

    # Strips of cells.

    def transposes(self, inst: Value) -> bool:
        """Whether an access is made together with the rest of its strip. If so, and it is due, that is done here."""
        strip = self.strips.get(inst)
        if strip is None:
            return False
        address, type = self.lane_address(strip[0]), _stored(inst.attr.type)
        if address.offsets is None and abs(address.step) <= WIDEST_STRIDE * type.size:
            return False
        if inst is not strip[0 if inst.op is ops.LOAD else -1]:
            return True
        self.note(inst, f"{STRIP} adjacent cells a lane, transposed")
        starts, length = self.lane_pointers(address, None), min(STRIP, self.lanes)
        if self.mask is not None:
            starts = self.spared(starts, STRIP * type.size)
        for first in range(0, STRIP, length):
            pointers, part = (
                [self.w.offset(start, first * type.size) for start in starts],
                strip[first : first + length],
            )
            if inst.op is ops.LOAD:
                self.bind(part, [self.from_memory(inst.type, x) for x in load_strips(self.v, type, pointers, length)])
            else:
                store_strips(self.v, type, pointers, [self.to_memory(store.args[-1]) for store in part])
        return True

    def spared(self, pointers: Sequence[str], size: int) -> list[str]:
        """Those of lanes that are off lead to `size` bytes that nothing else uses."""
        w, word = self.w, self.v.word(self.mask)
        spare = w.at_entry(f"alloca [{size} x i8], align 64")
        bits = (w.binary("and", "i32", word, str(i32.wrap(1 << lane))) for lane in range(self.lanes))
        on = [w.binary("icmp ne", "i32", bit, "0") for bit in bits]
        return [w.select(on[lane], "ptr", pointer, spare) for lane, pointer in enumerate(pointers)]

    # Loads.

    def lane_load(self, inst: Value) -> str | None:
        if inst not in self.varying:
            return atomics.load(self.w, inst.type, self.address(inst))
        if self.transposes(inst) or inst in self.vectors:
            return None
        type = _stored(inst.type)
        moving = [(index, stride) for index, stride in address_terms(inst)[1] if index in self.varying]
        if len(moving) == 1 and moving[0][0] in self.pieces and self.module.machine.masks_memory(type.bits):
            index, stride = moving[0]
            runs = all(form.step in (0, 1) for _, form in self.pieces[index])
            if runs and stride == type.size and inst.attr not in self.divergence.per_lane:
                return self.from_memory(inst.type, self.load_pieces(inst, type, index))
        address, run = self.lane_address(inst), self.load_runs.get(inst)
        scattered = address.offsets is not None or abs(address.step) > WIDEST_STRIDE * type.size
        if scattered and run is not None and inst is run.first and self.gather_run(run, address):
            return None
        return self.from_memory(inst.type, self.load_cells(inst, type, address, self.mask))

    def gather_run(self, run: LoadRun, address: Address) -> bool:
        """Makes all its loads with one read a lane, if that is better than a gather for each."""
        w, v, size = self.w, self.v, run.first.type.size
        span, element = max(run.places.values()) + 1, scalar_type(signed(8 * size))
        width = max(4 // size, span if span <= 2 else RUN_CELLS)
        if width == 1 or self.lanes < width:
            return False
        if width * size <= 8 and width <= run.readable:
            words = signed(8 * width * size)
            whole = f"<{width * self.lanes} x {element}>"
            cells = w.convert("bitcast", v.type(words), self.gather(words, address, self.mask), whole)
            columns = [v.shuffle(whole, cells, range(k, width * self.lanes, width)) for k in range(span)]
        elif span > 1 and not self.rare and self.unrolled_runs < _MOST_UNROLLED_RUNS:
            self.unrolled_runs += 1
            count = min(width, run.readable)
            short, reads = f"<{count} x {element}>", []
            for pointer in self.lane_pointers(address, self.mask):
                read = w.emit(f"load {short}, ptr {pointer}, align 1")
                reads.append(read if count == width else v.shuffle(short, read, range(width)))
            columns = v.transpose(v.spread(element), [v.join(element, reads[k::width]) for k in range(width)])
        else:
            return False
        for load, k in run.places.items():
            self.note(load, f"a gather, {len(run.places)} number(s) at once: {_why_scattered(address)}")
            self.vectors[load] = w.convert("bitcast", v.spread(element), columns[k], v.type(load.type))
        return True

    def load_pieces(self, inst: Value, type: DataType, index: Value) -> str:
        w, v, result = self.w, self.v, None
        for where, form in self.pieces[index]:
            mask, address = v.both(self.mask, where() or v.every_lane), self.lane_address(inst, (index, form))
            if form.step:
                part = self.load_cells(inst, type, address, mask)
            else:  # If no lane takes this piece, its index may be invalid. The frame is always there to read.
                part = v.splat(type, atomics.load(w, type, w.select(v.any(mask), "ptr", address.pointer, self.frame)))
            result = part if result is None else v.blend(mask, type, part, result)
        assert result is not None
        return result

    def load_cells(self, inst: Value, type: DataType, address: Address, mask: Mask) -> str:
        w, v, machine = self.w, self.v, self.module.machine
        cells, inexact = divmod(address.step, type.size)
        if address.offsets is None and not inexact:
            if inst.attr in self.divergence.per_lane:
                mask = None
            if cells == 0:
                return v.splat(type, atomics.load(w, type, address.pointer))
            if abs(cells) <= (1 if mask is not None and self.rare else WIDEST_STRIDE):
                self.note(inst, "adjacent cells" if abs(cells) == 1 else f"a wide load, every {abs(cells)} cells")
                if mask is None:
                    return self.load_run(type, address.pointer, cells)
                if cells == 1 and machine.masks_memory(type.bits):
                    args = ("ptr", f"align 1 {address.pointer}"), (v.flags_type, v.flags(mask)), (v.type(type), ZEROS)
                    return w.call(f"@llvm.masked.load.{mangle(v.type(type))}.p0", v.type(type), *args)
                whole = [
                    lambda: [self.load_run(type, address.pointer, cells)],
                    lambda: [self.gather(type, address, mask, rare=True)],
                ]
                return w.conditional(v.all(mask), whole[0], whole[1], [v.type(type)], likely=True)[0]
        self.note(inst, "a gather: " + _why_scattered(address))
        return self.gather(type, address, mask)

    def load_run(self, type: DataType, pointer: str, stride: int) -> str:
        """Every lane is on, and `stride` cells from the one before."""
        w, v, span = self.w, self.v, (self.lanes - 1) * abs(stride) + 1
        pointer = w.offset(pointer, min(0, (self.lanes - 1) * stride) * type.size)
        if stride == 1:
            return w.emit(f"load {v.type(type)}, ptr {pointer}, align 1")
        # The last vector is moved back to end at the last cell wanted, since nothing may be read beyond it.
        starts = [min(start, span - self.lanes) for start in range(0, span, self.lanes)]
        wanted = range(0, span, abs(stride))[:: 1 if stride > 0 else -1]
        result, picks = "poison", list(range(self.lanes))
        for start in starts:
            part = w.emit(f"load {v.type(type)}, ptr {w.offset(pointer, start * type.size)}, align 1")
            picks = [
                self.lanes + cell - start if 0 <= cell - start < self.lanes else k for k, cell in enumerate(wanted)
            ]
            result = v.shuffle(v.type(type), result, picks, part)
        return result

    def gather(self, type: DataType, address: Address, mask: Mask, *, rare: bool = False) -> str:
        v = self.v
        if not self.module.machine.gathers(type.bits, quickly=not (self.rare or rare)):
            return self.load_each(type, address, mask)
        pointers_type, pointers = self.pointers(address)
        args = (pointers_type, f"align 1 {pointers}"), (v.flags_type, v.flags(mask)), (v.type(type), ZEROS)
        return self.w.call(f"@llvm.masked.gather.{mangle(v.type(type))}.{mangle(pointers_type)}", v.type(type), *args)

    def load_each(self, type: DataType, address: Address, mask: Mask) -> str:
        """A gather as one load a lane."""
        w, result = self.w, "poison"
        for lane, pointer in enumerate(self.lane_pointers(address, mask)):
            cell = w.emit(f"load {scalar_type(type)}, ptr {pointer}, align 1")
            result = w.emit(f"insertelement {self.v.type(type)} {result}, {scalar_type(type)} {cell}, i32 {lane}")
        return result

    def lane_pointers(self, address: Address, mask: Mask) -> list[str]:
        """Lanes that are off get the address of one that is on."""
        w, v = self.w, self.v
        offsets, type = self.all_offsets(address)
        if mask is not None:
            stand_in = v.lane(type, offsets, v.lowest_lane(v.word(mask)))
            offsets = v.blend(mask, type, offsets, v.splat(type, stand_in))
        each = (self.arithmetic.cast(v.lane(type, offsets, str(lane)), type, i64) for lane in range(self.lanes))
        return [w.offset(address.pointer, offset) for offset in each]

    # Stores.

    def lane_store(self, inst: Value) -> None:
        if self.transposes(inst):
            return
        run = self.store_runs.get(inst)
        if self.varying.isdisjoint(ops.indices(inst)) or run is None or len(run.stores) == 1:
            self.store_one(inst)
        elif inst is run.last:
            self.store_run(run.stores)

    def store_one(self, inst: Value) -> None:
        if inst in self.varying or inst.attr in self.divergence.per_lane:
            self.store_cells(inst, _stored(inst.attr.type), self.lane_address(inst), self.to_memory(inst.args[-1]))
        else:
            self.store(inst)

    def store_run(self, stores: Sequence[Value]) -> None:
        w, v, address, type = self.w, self.v, self.lane_address(stores[0]), stores[0].attr.type
        element = scalar_type(type)
        parts = [w.convert("bitcast", v.type(x.attr.type), self.vector(x.args[-1]), v.type(type)) for x in stores]
        solid = address.offsets is None and address.step == len(stores) * type.size and len(stores) <= WIDEST_STRIDE

        def one_by_one() -> None:
            for store in stores:
                self.store_one(store)

        def interleaved() -> None:
            self.note(stores[0], "whole elements, side by side")
            lanes, padded = self.lanes, [*parts, "poison", "poison"]
            pairs = [v.shuffle(v.type(type), padded[k], range(2 * lanes), padded[k + 1]) for k in (0, 2)]
            picks = [part * lanes + lane for lane in range(lanes) for part in range(len(parts))]
            cells = v.shuffle(f"<{2 * lanes} x {element}>", pairs[0], picks, pairs[1])
            w.do(f"store <{len(picks)} x {element}> {cells}, ptr {address.pointer}, align 1")

        def lane_by_lane() -> None:
            self.note(stores[0], f"a scatter, {len(stores)} numbers at once: {_why_scattered(address)}")
            self.unrolled_runs += -(-len(parts) // RUN_CELLS)
            for first in range(0, len(parts), RUN_CELLS):
                some = parts[first : first + RUN_CELLS]
                rows = v.transpose(v.type(type), [*some, *["poison"] * (RUN_CELLS - len(some))])
                for lane, pointer in enumerate(self.lane_pointers(address, None)):
                    start = lane - lane % RUN_CELLS
                    cells = v.shuffle(v.type(type), rows[lane % RUN_CELLS], range(start, start + len(some)))
                    pointer = w.offset(pointer, first * type.size)
                    w.do(f"store <{len(some)} x {element}> {cells}, ptr {pointer}, align 1")

        unrolled = self.lanes >= RUN_CELLS and not self.rare and self.unrolled_runs < _MOST_UNROLLED_RUNS
        if not (solid or unrolled) or (address.offsets is None and abs(address.step) <= type.size):
            one_by_one()
        elif self.mask is None:
            (interleaved if solid else lane_by_lane)()
        else:
            w.conditional(v.all(self.mask), interleaved if solid else lane_by_lane, one_by_one)

    def store_cells(self, inst: Value, type: DataType, address: Address, values: str) -> None:
        w, v, machine, mask = self.w, self.v, self.module.machine, self.mask
        vector, pointer = v.type(type), address.pointer
        if address.offsets is not None or address.step != type.size:
            self.note(inst, "a scatter: " + _why_scattered(address))
            self.scatter(type, address, values)
            return
        self.note(inst, "adjacent cells")
        if inst.attr in self.divergence.per_lane and mask is not None:
            values, mask = v.blend(mask, type, values, self.load_run(type, pointer, 1)), None

        def whole() -> None:
            w.do(f"store {vector} {values}, ptr {pointer}, align 1")

        def part() -> None:
            if not machine.masks_memory(type.bits):
                self.scatter(type, address, values)
                return
            args = (vector, values), ("ptr", f"align 1 {pointer}"), (v.flags_type, v.flags(mask))
            w.call(f"@llvm.masked.store.{mangle(vector)}.p0", "void", *args)

        if mask is None:
            whole()
        elif machine.has_mask_registers:
            part()
        else:  # A masked store is many times slower here.
            w.conditional(v.all(mask), whole, part, likely=True)

    def scatter(self, type: DataType, address: Address, values: str) -> None:
        v = self.v
        if not self.module.machine.scatters(type.bits):
            self.by_helper(ops.STORE, type, address, values, self.mask, gives=False)
            return
        pointers_type, pointers = self.pointers(address)
        args = (v.type(type), values), (pointers_type, f"align 1 {pointers}"), (v.flags_type, v.flags(self.mask))
        self.w.call(f"@llvm.masked.scatter.{mangle(v.type(type))}.{mangle(pointers_type)}", "void", *args)

    # Atomics.

    def lane_atomic(self, inst: Value) -> str | None:
        v, type, combine = self.v, _stored(inst.type), inst.op.combine
        assert combine is not None
        address, operands = self.lane_address(inst), self.to_memory(inst.args[-1])
        gives, alone = inst in self.used, self.exclusive(inst.attr)

        def in_turn() -> str:
            return self.by_helper(inst.op, type, address, operands, self.mask, gives=gives, alone=alone)

        def together() -> None:
            before = self.load_cells(inst, type, address, self.mask)
            self.store_cells(inst, type, address, v.combine(combine, type, before, operands))

        if gives and address.offsets is None and not address.step and combine is ops.ADD and inst.type in (i32, i64):
            return self.count_off(inst, address.pointer, v.blend(self.mask, type, operands, ZEROS))
        if gives or address.offsets is not None or address.step not in (0, type.size):
            self.note(inst, "one lane at a time")
            before = in_turn()
            return self.from_memory(inst.type, before) if gives else None
        if address.step:
            self.w.conditional(alone, together, lambda: [in_turn()])
        else:
            self.note(inst, "once for all lanes")
            idle = v.constant(inst.type, ops.neutral(combine, inst.type))
            parts = v.blend(self.mask, inst.type, self.vector(inst.args[-1]), idle)
            total = v.reduce(combine, inst.type, parts)
            self.update(inst, address.pointer, total)
        return None

    def count_off(self, inst: Value, counter: str, amounts: str) -> str:
        """Adds to a counter once, and gives each lane what it would have found in its turn."""
        self.note(inst, "once for all lanes")
        v, type, sums, gap = self.v, inst.type, amounts, 1
        while gap < self.lanes:
            earlier = v.shuffle(v.type(type), ZEROS, range(self.lanes - gap, 2 * self.lanes - gap), sums)
            sums, gap = v.combine(ops.ADD, type, sums, earlier), 2 * gap
        before = v.splat(type, self.update(inst, counter, v.lane(type, sums, str(self.lanes - 1))))
        return v.combine(ops.ADD, type, before, v.arithmetic.apply(ops.SUB, type, sums, amounts))


def _stored(type: DataType) -> DataType:
    return u8 if type is u1 else type


def _why_scattered(address: Address) -> str:
    if address.offsets is not None:
        return "the index is not the loop's last index plus something that all lanes share"
    return f"neighbouring iterations are {abs(address.step)} bytes apart"
