"""Lets the runtime itself be written against the IR builder: raw memory, C functions, and the C calling convention.

An address is an i64, and so is every parameter and result of a native function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tiercel.ir import Block, Builder, DataType, Kernel, Op, Value, builder, ops
from tiercel.ir.nodes import Effect
from tiercel.ir.types import i64
from tiercel.targets.cpu.abi import CACHE_LINE, SHARED_SYMBOL, Shared
from tiercel.targets.cpu.machine import Machine
from tiercel.targets.cpu.scalar import CpuModule, ScalarEmitter
from tiercel.targets.llvm.arithmetic import Arithmetic
from tiercel.targets.llvm.writer import FunctionWriter, scalar_type

NativeFunction = Callable[..., Value | int | None]

_LLVM = Op("llvm", effect=Effect.WRITE)  # attr: a function of the emitter and the operands, which writes the code


def _llvm(type: DataType | None, write: Callable[..., str | None], *operands: Value | int) -> Value:
    b = builder()
    return b.emit(_LLVM, type, [b.value(x, i64) for x in operands], write)


def _at(type: DataType | None, template: str, address: Value, *operands: Value | int) -> Value:
    def write(emitter: ScalarEmitter, address: str, *names: str) -> str | None:
        text = template.format(emitter.w.convert("inttoptr", "i64", address, "ptr"), *names)
        if type is not None:
            return emitter.w.emit(text)
        emitter.w.do(text)
        return None

    return _llvm(type, write, address, *operands)


def peek(address: Value, type: DataType = i64) -> Value:
    return _at(type, f"load {scalar_type(type)}, ptr {{}}", address)


def poke(address: Value, value: Value | int) -> None:
    type = value.type if isinstance(value, Value) else i64
    _at(None, f"store {scalar_type(type)} {{1}}, ptr {{0}}", address, value)


def atomic_peek(address: Value) -> Value:
    """Like the two below, sequentially consistent."""
    return _at(i64, "load atomic i64, ptr {} seq_cst, align 8", address)


def exchange(address: Value, value: Value | int) -> Value:
    return _at(i64, "atomicrmw xchg ptr {}, i64 {} seq_cst", address, value)


def fetch_add(address: Value, value: Value | int) -> Value:
    return _at(i64, "atomicrmw add ptr {}, i64 {} seq_cst", address, value)


def stack(size: int) -> Value:
    return _llvm(i64, lambda e: e.w.convert("ptrtoint", "ptr", e.w.at_entry(f"alloca [{size} x i8], align 16"), "i64"))


def symbol(name: str) -> Value:
    """The address of a C function, of data, or of another function of this module."""

    def write(emitter: ScalarEmitter) -> str:
        if name != SHARED_SYMBOL and f"@{name}" not in emitter.module.parts:
            emitter.module.parts[f"@{name}"] = f"@{name} = external global i8"
        return emitter.w.convert("ptrtoint", "ptr", f"@{name}", "i64")

    return _llvm(i64, write)


def call(target: str | Value, *args: Value | int, gives: DataType | None = i64) -> Value:
    b = builder()
    address = symbol(target) if isinstance(target, str) else target
    return b.emit(ops.FOREIGN, gives, [address, *(b.value(x, i64) for x in args)])


def pause() -> None:
    """Tells the processor that this is a loop that waits."""

    def write(emitter: ScalarEmitter) -> None:
        if emitter.module.machine.is_x86:
            emitter.w.call("@llvm.x86.sse2.pause", "void")
        else:
            emitter.w.call("@llvm.aarch64.hint", "void", ("i32", "1"))

    _llvm(None, write)


@contextmanager
def keeping_float_mode() -> Iterator[None]:
    """Puts the thread's floating-point mode back afterwards."""
    modes: list[str] = []
    _llvm(None, lambda emitter: modes.append(emitter.set_float_mode()))
    yield
    _llvm(None, lambda emitter: modes.append(emitter.set_float_mode(modes[-1])))


def drain(target: Value, source: Value, type: DataType, count: int) -> None:
    """Adds `count` cells at `source` to those at `target`, and zeroes them."""

    def write(emitter: ScalarEmitter, *addresses: str) -> None:
        w, arithmetic = emitter.w, Arithmetic(emitter.w, count, fast_math=False)
        vector, pointers = arithmetic.type(type), [w.convert("inttoptr", "i64", x, "ptr") for x in addresses]
        total = arithmetic.combine(ops.ADD, type, *(w.emit(f"load {vector}, ptr {x}, align 1") for x in pointers))
        for value, pointer in zip((total, "zeroinitializer"), pointers, strict=True):
            w.do(f"store {vector} {value}, ptr {pointer}, align 1")

    _llvm(None, write, target, source)


class _NativeEmitter(ScalarEmitter):
    def __init__(self, module: CpuModule, writer: FunctionWriter) -> None:
        super().__init__(module, writer, "null")
        self.handlers[_LLVM] = lambda inst: inst.attr(self, *map(self.scalar, inst.args))

    def poll(self, loop: Value) -> None:
        """The runtime is never interrupted."""


def native_module(
    machine: Machine, functions: Sequence[NativeFunction], exports: Sequence[str], *, holds_shared: bool = False
) -> str:
    """LLVM text with each function under its Python name. One may call those before it in the list."""
    module = CpuModule(Kernel("runtime", fast_math=False), machine)
    if holds_shared:
        record = f"[{Shared.SIZE:d} x i8] zeroinitializer, align {CACHE_LINE}"
        module.parts["shared"] = f"@{SHARED_SYMBOL} = hidden global {record}"
    for function in functions:
        block = Block()
        block.params = [Value(ops.PARAM, i64) for _ in range(function.__code__.co_argcount)]
        with Builder(module.kernel, block) as b:
            result = function(*block.params)
            block.yields = [b.value(0 if result is None else result, i64)]
        linkage = "" if function.__name__ in exports else "internal"
        writer = FunctionWriter(module, f"@{function.__name__}", "i64", ["i64"] * len(block.params), linkage)
        emitter = _NativeEmitter(module, writer)
        emitter.bind(block.params, writer.params)
        writer.do(f"ret i64 {emitter.run(block)[0]}")
        writer.finish()
    return module.text()
