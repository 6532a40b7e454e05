"""Emits IR as scalar LLVM code. A target adds how arguments arrive, how the host is told, and parallel loops.

Every emitted function gives an `i32` status: `OK`, or the reason why the launch must end.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from tiercel.ir import Block, Buffer, Function, Kernel, Memory, Op, Value, ops
from tiercel.ir.types import i64
from tiercel.passes.addresses import address_terms
from tiercel.targets.device import MAX_CALL_DEPTH
from tiercel.targets.llvm import atomics
from tiercel.targets.llvm.arithmetic import Arithmetic
from tiercel.targets.llvm.writer import FunctionWriter, literal, scalar_type

OK, FAILED, TOO_DEEP = 0, 1, 2
_STACK_PER_CALL = 2048  # Bytes of locals that count as one more level of recursion.


def local_size(buffer: Buffer) -> int:
    return math.prod(n for n in buffer.shape if isinstance(n, int)) * buffer.type.size


def levels_of(body: Block) -> int:
    """How many levels of recursion one call of a function counts as."""
    return 1 + sum(local_size(x.attr) for x in body.walk() if x.op is ops.DECLARE) // _STACK_PER_CALL


class Emitter(ABC):
    def __init__(self, kernel: Kernel, writer: FunctionWriter, frame: str) -> None:
        self.kernel = kernel
        self.w = writer
        self.frame = frame
        """A pointer that the target gives meaning to, and that is handed on to every function."""
        self.call_depth = "0"
        self.arithmetic = Arithmetic(writer, 1, fast_math=kernel.fast_math)
        self.scalars: dict[Value, str] = {}
        self.bases: dict[Memory, str] = {}
        self.handlers: dict[Op, Callable[[Value], str | None]] = {
            ops.DECLARE: self.declare,
            ops.LOAD: lambda inst: atomics.load(self.w, inst.type, self.address(inst)),
            ops.STORE: self.store,
            **dict.fromkeys(ops.ATOMICS.values(), self.atomic),
            ops.COMPARE_EXCHANGE: self.compare_exchange,
            ops.ADDRESS: lambda inst: self.w.convert("ptrtoint", "ptr", self.address(inst), "i64"),
            ops.CHECK: self.check,
            ops.PRINT: lambda inst: self.report(inst, [self.scalar(arg) for arg in inst.args]),
            ops.FOREIGN: self.foreign,
            ops.IF: self.branch,
            ops.FOR: self.loop,
            ops.WHILE: self.loop,
            ops.CALL: lambda inst: self.bind(inst.results, self.call(inst, [self.scalar(x) for x in inst.args])),
        }

    # What a target supplies.

    @abstractmethod
    def outer_value(self, value: Value) -> str:
        """A kernel argument, or another value that is defined outside this function, loaded at its entry."""

    @abstractmethod
    def outer_memory(self, memory: Memory) -> str:
        """The same for the base address of a memory."""

    @abstractmethod
    def report(self, inst: Value, details: Sequence[str]) -> None:
        """Tells the host of a `print`, or of a `check` that failed."""

    @abstractmethod
    def for_function(self, writer: FunctionWriter, frame: str) -> Emitter:
        """An emitter for a function that this one calls."""

    def poll(self, loop: Value) -> None:  # noqa: B027
        """Called at the top of each iteration of a serial loop: the place to give up if the launch has ended."""

    # Values.

    def scalar(self, value: Value) -> str:
        name = self.scalars.get(value)
        if name is None:
            name = literal(value.type, value.attr) if value.op is ops.CONST else self.outer_value(value)
            self.scalars[value] = name
        return name

    def bind(self, values: Sequence[Value], names: Sequence[str]) -> None:
        self.scalars.update(zip(values, names, strict=True))

    def block(self, block: Block) -> None:
        for inst in block.body:
            self.instruction(inst)

    def run(self, block: Block) -> list[str]:
        self.block(block)
        return [self.scalar(value) for value in block.yields]

    def instruction(self, inst: Value) -> None:
        handler = self.handlers.get(inst.op)
        name = handler(inst) if handler else self.arithmetic.instruction(inst, [self.scalar(x) for x in inst.args])
        if name is not None:
            self.scalars[inst] = name

    # Memory.

    def base(self, buffer: Buffer) -> str:
        return self.base_of(buffer.memory)

    def base_of(self, memory: Memory) -> str:
        if memory not in self.bases:
            self.bases[memory] = self.outer_memory(memory)
        return self.bases[memory]

    def declare(self, inst: Value) -> None:
        self.bases[inst.attr.memory] = self.w.at_entry(f"alloca [{local_size(inst.attr)} x i8], align 8")

    def wide(self, value: Value | int) -> str:
        return str(value) if isinstance(value, int) else self.arithmetic.cast(self.scalar(value), value.type, i64)

    def product(self, index: str, stride: Value | int) -> str:
        return index if stride == 1 else self.w.binary("mul", "i64", index, self.wide(stride))

    def pointer(self, base: str, offsets: Sequence[str], constant: int) -> str:
        for offset in sorted(offsets, key=lambda name: self.w.depths.get(name, 0)):  # The invariant part first.
            base = self.w.offset(base, offset)
        return self.w.offset(base, constant)

    def address(self, access: Value) -> str:
        constant, terms = address_terms(access)
        return self.pointer(self.base(access.attr), [self.product(self.wide(i), s) for i, s in terms], constant)

    def store(self, inst: Value) -> None:
        atomics.store(self.w, inst.attr.type, self.address(inst), self.scalar(inst.args[-1]))

    def atomic(self, inst: Value) -> str:
        return self.update(inst, self.address(inst), self.scalar(inst.args[-1]))

    def compare_exchange(self, inst: Value, scope: str = "") -> str:
        expected, after = map(self.scalar, inst.args[-2:])
        return atomics.compare_exchange(self.w, scalar_type(inst.type), self.address(inst), expected, after, scope)[0]

    def update(self, inst: Value, pointer: str, operand: str) -> str:
        assert inst.op.combine is not None
        return atomics.atomic_update(self.w, inst.op.combine, inst.type, pointer, operand)

    # The host.

    def check(self, inst: Value) -> None:
        with self.w.bail_out(self.w.binary("xor", "i1", self.scalar(inst.args[0]), "true")):
            self.report(inst, [self.scalar(arg) for arg in inst.args[1:]])
            self.leave(str(FAILED))

    def leave(self, status: str) -> None:
        self.w.do(f"ret i32 {status}")

    def leave_unless_ok(self, status: str) -> None:
        with self.w.bail_out(self.w.binary("icmp ne", "i32", status, str(OK))):
            self.leave(status)

    def foreign(self, inst: Value) -> str:
        target = self.w.convert("inttoptr", "i64", self.scalar(inst.args[0]), "ptr")
        args = [(scalar_type(arg.type), self.scalar(arg)) for arg in inst.args[1:]]
        return self.w.call(target, "void" if inst.type is None else scalar_type(inst.type), *args)

    # Control flow.

    def branch(self, inst: Value) -> None:
        then, otherwise = inst.blocks
        skipped = (lambda: self.run(otherwise)) if otherwise.body else self.run(otherwise)
        types = [scalar_type(result.type) for result in inst.results]
        self.bind(inst.results, self.w.conditional(self.scalar(inst.args[0]), lambda: self.run(then), skipped, types))

    def loop(self, inst: Value) -> None:
        w, (block,) = self.w, inst.blocks
        args = [self.scalar(arg) for arg in inst.args]
        counted = inst.op is ops.FOR
        types = [scalar_type(param.type) for param in block.params]

        def iteration(*params: str) -> tuple[str, Sequence[str]]:
            self.poll(inst)
            self.bind(block.params, params)
            again, *following = self.run(block)
            if not counted:
                return again, following
            index, more = self.step(types[0], params[0], args[1])
            return self.both(again, more), [index, *following]

        enter, initial = (self.has_iterations(inst), [args[0], *args[2:]]) if counted else (args[0], args[1:])
        self.bind(inst.results, w.loop(enter, types, initial, iteration)[counted:])

    def has_iterations(self, loop: Value) -> str:
        begin, end = loop.args[:2]
        if begin.op is end.op is ops.CONST:
            return "true" if begin.attr < end.attr else "false"
        return self.arithmetic.apply(ops.LT, begin.type, self.scalar(begin), self.scalar(end))

    def step(self, type: str, index: str, end: str) -> tuple[str, str]:
        following = self.w.binary("add nsw", type, index, "1")
        return following, self.w.binary("icmp slt", type, following, end)

    def both(self, x: str, y: str) -> str:
        return y if x == "true" else x if y == "true" else self.w.binary("and", "i1", x, y)

    def call(self, inst: Value, args: Sequence[str]) -> list[str]:
        w = self.w
        cells = [w.at_entry(f"alloca {scalar_type(result.type)}") for result in inst.results]
        typed = [(scalar_type(arg.type), name) for arg, name in zip(inst.args, args, strict=True)]
        context = ("ptr", self.frame), ("i32", self.call_depth)
        self.leave_unless_ok(w.call(self.define(inst.attr), "i32", *context, *typed, *(("ptr", c) for c in cells)))
        return [w.emit(f"load {scalar_type(x.type)}, ptr {cell}") for x, cell in zip(inst.results, cells, strict=True)]

    def define(self, function: Function) -> str:
        name = f"@function{list(self.kernel.functions.values()).index(function)}"
        if name not in self.w.module.parts:
            body = function.body
            types = ["ptr", "i32", *(scalar_type(param.type) for param in body.params), *["ptr"] * len(body.yields)]
            writer = FunctionWriter(self.w.module, name, "i32", types, "internal")
            self.for_function(writer, writer.params[0]).function_body(body)
        return name

    def function_body(self, body: Block) -> None:
        w, count = self.w, len(body.params)
        with w.bail_out(w.binary("icmp sge", "i32", w.params[1], str(MAX_CALL_DEPTH))):
            self.leave(str(TOO_DEEP))
        self.call_depth = w.binary("add", "i32", w.params[1], str(levels_of(body)))
        self.bind(body.params, w.params[2 : 2 + count])
        for value, name, cell in zip(body.yields, self.run(body), w.params[2 + count :], strict=True):
            w.do(f"store {scalar_type(value.type)} {name}, ptr {cell}")
        self.leave(str(OK))
        w.finish()
