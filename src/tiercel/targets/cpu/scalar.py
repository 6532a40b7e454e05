"""Scalar code for the CPU: where a kernel's arguments are, how it reaches the host, and when it gives up."""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.ir import Block, Kernel, Memory, Space, Value, ops
from tiercel.ir.types import DataType, f16, f32, i64
from tiercel.passes.addresses import split_constant
from tiercel.passes.loops import cost, trip_count
from tiercel.targets.cpu import abi
from tiercel.targets.cpu.abi import Frame, Shared
from tiercel.targets.cpu.machine import Machine
from tiercel.targets.llvm.emitter import FAILED, Emitter
from tiercel.targets.llvm.writer import FunctionWriter, Module, scalar_type

SHARED = f"@{abi.SHARED_SYMBOL}"
ALWAYS_LONG = -1
_LONG = 1_000_000  # The cost of a loop that is worth interrupting.
_USUAL_ARRAY = 10_000
_LONGEST_BLOCK = 1500
_PIECE_OF_A_LONG_BLOCK = 150


def walks_an_array(loop: Value) -> bool:
    """Then it is no longer than the array, so it need not look for interrupts itself."""
    (body,) = loop.blocks
    accesses = (x for x in body.walk() if x.op in ops.ACCESSES) if loop.op is ops.PARALLEL else body.body
    walked = (split_constant(index)[0] for x in accesses if x.op in ops.ACCESSES for index in ops.indices(x))
    return not any(x.op in (ops.FOR, ops.WHILE, ops.PARALLEL) for x in body.walk()) and body.params[0] in walked


class CpuModule(Module):
    """The code of one kernel, with what its emitters have in common."""

    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        super().__init__(machine.function_attributes)
        self.kernel = kernel
        self.machine = machine
        self.offsets, self.results_offset = abi.frame_offsets(kernel)
        self.quick_bytes = i64.high
        """A launch whose arrays take no more than this together is over too soon to need interrupting."""
        self.notes: list[tuple[Value, str]] = []
        """How loops and accesses were lowered, for `tiercel explain`."""
        self.parts["shared"] = f"{SHARED} = external global i8"


class ScalarEmitter(Emitter):
    def __init__(self, module: CpuModule, writer: FunctionWriter, frame: str) -> None:
        super().__init__(module.kernel, writer, frame)
        self.module = module
        self.handlers[ops.SEED] = lambda _: self.read(self.frame, Frame.SEED)
        self._details: dict[int, str] = {}

    def for_function(self, writer: FunctionWriter, frame: str) -> Emitter:
        callee = ScalarEmitter(self.module, writer, frame)
        callee.poll_now()  # Recursion can take as long as any loop.
        return callee

    def block(self, block: Block) -> None:
        if len(block.body) <= _LONGEST_BLOCK:
            super().block(block)
            return
        # LLVM takes quadratic time over one basic block, and joins again any that an ordinary branch parts.
        for first in range(0, len(block.body), _PIECE_OF_A_LONG_BLOCK):
            following = self.w.label()
            self.w.do(f'callbr void asm sideeffect "", ""() to label %{following} []')
            self.w.begin(following)
            for inst in block.body[first : first + _PIECE_OF_A_LONG_BLOCK]:
                self.instruction(inst)

    def read(self, record: str, offset: int, type: str = "i64") -> str:
        return self.w.emit(f"load {type}, ptr {self.w.offset(record, int(offset))}")

    def write(self, record: str, offset: int, value: str | int, type: str = "i64") -> None:
        self.w.do(f"store {type} {value}, ptr {self.w.offset(record, int(offset))}")

    def read_at_entry(self, record: str, offset: int, type: str = "i64") -> str:
        pointer = self.w.at_entry(f"getelementptr i8, ptr {record}, i64 {offset}")
        return self.w.at_entry(f"load {type}, ptr {pointer}")

    def outer_value(self, value: Value) -> str:
        type, carrier = value.type, scalar_type(abi.carrier(value.type))
        name = self.read_at_entry(self.frame, self.module.offsets[value], carrier)
        for step in (f32, f16) if type is f16 else (type,) if type.bits < 64 else ():
            name = self.w.at_entry(f"{'fptrunc' if type.is_float else 'trunc'} {carrier} {name} to {scalar_type(step)}")
            carrier = scalar_type(step)
        return name

    def outer_memory(self, memory: Memory) -> str:
        offset = Frame.WORKSPACE if memory.space is Space.WORKSPACE else self.module.offsets[memory]
        return self.read_at_entry(self.frame, offset, "ptr")

    def hand_over(self, record: str, offset: int, type: DataType, name: str) -> None:
        """Writes a number for Python to read."""
        carrier = abi.carrier(type)
        self.write(record, offset, self.arithmetic.cast(name, type, carrier), scalar_type(carrier))

    def report(self, inst: Value, details: Sequence[str]) -> None:
        size = max(4, len(details))
        if size not in self._details:
            self._details[size] = self.w.at_entry(f"alloca [{size} x i64]")
        record = self._details[size]
        for k, (value, name) in enumerate(zip(inst.args[inst.op is ops.CHECK :], details, strict=True)):
            self.hand_over(record, abi.SLOT * k, value.type, name)
        report = self.read(SHARED, Shared.HOST + abi.Host.REPORT, "ptr")
        if inst.op is ops.PRINT:  # Python would raise a waiting interrupt where nothing can catch it.
            self.poll_now()
        self.w.call(report, "void", ("ptr", self.frame), ("i64", str(inst.attr)), ("ptr", record))
        if inst.op is ops.PRINT:  # It may have failed.
            self.poll_now()

    def poll(self, loop: Value) -> None:
        (body,), trips = loop.blocks, trip_count(loop)
        if loop.op is ops.FOR and trips is None:
            trips = _USUAL_ARRAY if walks_an_array(loop) else None
        if trips is None or trips * cost(body) > _LONG:
            self.poll_now()

    def poll_now(self, quick_bytes: int = ALWAYS_LONG) -> None:
        self.module.quick_bytes = min(self.module.quick_bytes, quick_bytes)
        stop = self.w.emit(f"load atomic i64, ptr {SHARED} monotonic, align 8")
        with self.w.bail_out(self.w.binary("icmp ne", "i64", stop, "0")):
            self.leave(str(FAILED))

    def set_float_mode(self, saved: str | None = None) -> str:
        """Sets the mode that `saved` holds, or else the kernel's own. Gives the mode from before."""
        w, flush = self.w, self.kernel.fast_math
        if not self.module.machine.is_x86:
            before = w.call("@llvm.aarch64.get.fpcr", "i64")
            w.call("@llvm.aarch64.set.fpcr", "void", ("i64", saved or str(flush << 24)))
            return before
        cell = w.at_entry("alloca i32")
        w.call("@llvm.x86.sse.stmxcsr", "void", ("ptr", cell))
        before = w.emit(f"load i32, ptr {cell}")
        w.do(f"store i32 {saved or 0x1F80 | flush * 0x8040}, ptr {cell}")  # Traps off; flush to and from zero.
        w.call("@llvm.x86.sse.ldmxcsr", "void", ("ptr", cell))
        return before
