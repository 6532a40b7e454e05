"""Turn each access into one to an array of 32-bit or 64-bit words, which is all that WGSL has.

    store x[i, j], v   (u8)     =>      a = base + i * 40 + j
                                        replace byte a & 3 of words[a >> 2], by compare-and-swap

A view is such an array: a `Buffer` with one axis, `synchronised` if its words are atomic. All of a task's accesses to
one alias class go through one view, since WGSL does not keep those through different views in order.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from tiercel.ir import Buffer, DataType, Function, Kernel, Memory, Op, Space, Value, ops
from tiercel.ir.nodes import Effect
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import f16, f32, i32, i64, u1, u32, u64, unsigned
from tiercel.passes.addresses import address_terms
from tiercel.passes.aliasing import alias_class
from tiercel.passes.loops import used_in
from tiercel.passes.thread_ops import SHARE
from tiercel.targets.gpu.plan import Input
from tiercel.targets.llvm.emitter import local_size
from tiercel.targets.webgpu.guards import Slots

INPUT = Op("input", effect=Effect.READ)  # attr: (slot, 0 for its low half or 1 for its high half). A u32.
SWAP = Op("swap", effect=Effect.WRITE)  # (index, expected, new); attr: the view. Gives whether it stored.


def lower_memory(task: Kernel, slots: Slots, *, has_float_atomics: bool) -> None:
    _Words(task, slots, has_float_atomics).run()


def _from_bits(bits: Value, type: DataType) -> Value:
    return (bits & 0xFF).ne(0) if type is u1 else bits.cast(unsigned(type.bits)).bitcast(type)


def _to_bits(value: Value, word: DataType) -> Value:
    return value.bitcast(unsigned(value.type.bits)).cast(word)


def _unit(buffer: Buffer, view: Buffer) -> int:
    """What its addresses count, in bytes: words, unless its cells are smaller."""
    return 1 if buffer.type.size < view.type.size else view.type.size


def _combine(op: Op, x: Value, operands: list[Value]) -> Value:
    if op is ops.EXCHANGED:
        return x.eq(operands[0]).select(operands[1], x)
    return op(x.cast(f32), operands[0].cast(f32)).cast(f16) if x.type is f16 else op(x, *operands)


class _Words(Rewriter):
    def __init__(self, task: Kernel, slots: Slots, has_float_atomics: bool) -> None:
        super().__init__(task)
        self.slots, self.has_float_atomics = slots, has_float_atomics
        self.views: dict[Buffer, Buffer] = {}
        classes: dict[Hashable, list[Value]] = {}
        for inst in task.body.walk():
            if inst.op in ops.ACCESSES:
                classes.setdefault(alias_class(task, inst.attr), []).append(inst)
        for accesses in classes.values():
            self.choose_views(accesses)

    def choose_views(self, accesses: list[Value]) -> None:
        buffers = list(dict.fromkeys(x.attr for x in accesses))
        type, memory = buffers[0].type, buffers[0].memory
        if memory.space is Space.LOCAL:
            self.views[buffers[0]] = Buffer(memory, type, (local_size(buffers[0]) // type.size,), (type.size,))
            return
        combines = {x.op.combine for x in accesses} - {None}
        is_atomic = bool(combines) or any(x.op is ops.STORE and x.attr.type.bits < 32 for x in accesses)
        if type.bits < 32 or any(buffer.type is not type for buffer in buffers):
            word = u32
        elif type is f32 and combines == {ops.ADD} and self.has_float_atomics and memory in self.slots:
            word = f32
        else:
            word = type if combines and type.is_integer else unsigned(type.bits)
        wide = {x.attr for x in accesses if x.op.combine and x.type.bits > word.bits}
        for buffer in buffers:
            own = u64 if buffer in wide else word
            count = -(-local_size(buffer) // own.size)
            self.views[buffer] = Buffer(buffer.memory, own, (count,), (own.size,), synchronised=is_atomic)

    # Inputs, which are all read at the top.

    def half(self, slot: int, half: int = 0) -> Value:
        return self.b.once((INPUT, slot, half), lambda: [self.b.emit(INPUT, u32, (), (int(slot), half))])[0]

    def input(self, slot: int, type: DataType) -> Value:
        low = self.half(slot)
        return _from_bits(self.half(slot, 1).cast(u64) << 32 | low.cast(u64) if type.bits == 64 else low, type)

    def in_units(self, size: Memory | Value | int, unit: int) -> Value:
        """A base address or a stride."""
        if isinstance(size, int) or size not in self.slots:
            return self.b.const(i32, size // unit if isinstance(size, int) else 0)
        return self.half(self.slots[size]).bitcast(i32) >> unit.bit_length() - 1

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        self.new |= {x: self.input(self.slots[x], x.type) for x in used_in(owner.body) if x.op is ops.ARG}
        self.seed = self.input(Input.SEED, u64)
        self.seed_halves = {self.seed: self.half(Input.SEED), self.seed >> 32: self.half(Input.SEED, 1)}
        for buffer, view in self.views.items():
            for x in (buffer.memory, *buffer.strides):
                self.in_units(x, _unit(buffer, view))
        return self.block(owner.body)

    # Accesses.

    def place(self, access: Value, unit: int) -> Value:
        constant, terms = address_terms(access)
        place = self.in_units(access.attr.memory, unit)
        for index, stride in terms:
            place += self.new.get(index, index).cast(i32) * self.in_units(stride, unit)
        return (place + constant // unit).bitcast(u32)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is ops.SEED:
            return self.seed
        if inst.op is ops.CAST and inst.type is u32 and args[0] in self.seed_halves:  # The adapter may have no u64.
            return self.seed_halves[args[0]]
        if inst.op is ops.DECLARE or inst.op is SHARE:
            return None
        if inst.op is ops.ADDRESS:
            base = self.input(self.slots[inst.attr.memory], i64) if inst.attr.memory in self.slots else 0
            return (self.place(inst, 1) - self.in_units(inst.attr.memory, 1).bitcast(u32)).cast(i64) + base
        if inst.op not in ops.ACCESSES:
            return super().visit(inst, args)
        b, type, view = self.b, inst.attr.type, self.views[inst.attr]
        place = self.place(inst, _unit(inst.attr, view))
        if view.memory.space is Space.LOCAL:
            return b.emit(inst.op, inst.type, [place, *args[len(inst.attr.shape) :]], view)
        if type.bits < view.type.bits:
            return self.part_of_a_word(inst, view, place, args)
        if type.bits > view.type.bits:
            return self.two_words(inst, view, place, args)
        if inst.op is ops.LOAD:
            return b.load(view, [place]).bitcast(type)
        operands, combine = args[len(inst.attr.shape) :], inst.op.combine
        if combine is None:
            b.store(view, [place], operands[0].bitcast(view.type))
            return None
        if view.type is type and combine not in (ops.MUL, ops.EXCHANGED):  # WGSL's own exchange may fail for no reason.
            return b.atomic(combine, view, [place], *operands)
        before = self.change(view, place, lambda x: _combine(combine, x.bitcast(type), operands).bitcast(view.type))
        return before.bitcast(type)

    def part_of_a_word(self, inst: Value, view: Buffer, byte: Value, args: list[Value]) -> Value | None:
        type, shift, combine = inst.attr.type, (byte & 3) << 3, inst.op.combine
        if inst.op is ops.LOAD:
            return _from_bits(self.b.load(view, [byte >> 2]) >> shift, type)

        def replace(word: Value) -> Value:
            operands = args[len(inst.attr.shape) :]
            value = _combine(combine, _from_bits(word >> shift, type), operands) if combine else operands[0]
            return word & ~ops.SHL(self.b.const(u32, 256**type.size - 1), shift) | _to_bits(value, u32) << shift

        before = self.change(view, byte >> 2, replace)
        return _from_bits(before >> shift, type) if combine else None

    def two_words(self, inst: Value, view: Buffer, place: Value, args: list[Value]) -> Value | None:
        if inst.op is ops.LOAD:
            low, high = (self.b.load(view, [place + k]).cast(u64) for k in range(2))
            return (high << 32 | low).bitcast(inst.type)
        for k in range(2):
            self.b.store(view, [place + k], (args[-1].bitcast(u64) >> 32 * k).cast(u32))
        return None

    def change(self, view: Buffer, place: Value, new_word: Callable[[Value], Value]) -> Value:
        """Atomically. Gives the word from before."""
        b = self.b
        before = b.variable(b.const(view.type, 0))
        with b.repeat() as loop:
            before.set(old := b.load(view, [place]))
            new = new_word(old)
            swap = [place, old, new]
            loop.again = ~b.choose(new.eq(old), lambda: [b.const(u1, 1)], lambda: [b.emit(SWAP, u1, swap, view)])[0]
        return before.get()
