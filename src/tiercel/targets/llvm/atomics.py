"""Loads, stores and read-modify-writes of one cell."""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.ir import DataType, Op, ops
from tiercel.ir.types import f16, u1
from tiercel.targets.llvm.arithmetic import Arithmetic, flavour
from tiercel.targets.llvm.writer import FunctionWriter, memory_type

_NATIVE = {
    ops.ADD: ("fadd", "add", "add"),
    ops.MIN: ("fmin", "min", "umin"),
    ops.MAX: ("fmax", "max", "umax"),
    **{op: ("", op.name, op.name) for op in (ops.AND, ops.OR, ops.XOR)},
}


def load(w: FunctionWriter, type: DataType, pointer: str) -> str:
    return _from_memory(w, type, w.emit(f"load {memory_type(type)}, ptr {pointer}"))


def store(w: FunctionWriter, type: DataType, pointer: str, value: str) -> None:
    w.do(f"store {memory_type(type)} {_to_memory(w, type, value)}, ptr {pointer}")


def _from_memory(w: FunctionWriter, type: DataType, value: str) -> str:
    return w.binary("icmp ne", "i8", value, "0") if type is u1 else value


def _to_memory(w: FunctionWriter, type: DataType, value: str) -> str:
    return w.convert("zext", "i1", value, "i8") if type is u1 else value


def plain_update(w: FunctionWriter, combine: Op, type: DataType, pointer: str, operand: str) -> str:
    """For a cell that no other thread touches. Gives what it held."""
    before = load(w, type, pointer)
    store(w, type, pointer, Arithmetic(w, 1, fast_math=False).combine(combine, type, before, operand))
    return before


def compare_exchange(w: FunctionWriter, bits: str, pointer: str, expected: str, after: str, scope: str) -> list[str]:
    """Gives what the cell held, and whether that was as expected."""
    outcome = w.emit(f"cmpxchg ptr {pointer}, {bits} {expected}, {bits} {after} {scope} monotonic monotonic")
    return [w.emit(f"extractvalue {{{bits}, i1}} {outcome}, {k}") for k in (0, 1)]


def atomic_update(w: FunctionWriter, combine: Op, type: DataType, pointer: str, operand: str, scope: str = "") -> str:
    """A relaxed atomic. Gives what the cell held."""
    stored = memory_type(type)
    if combine in _NATIVE and type is not f16:
        name, operand = _NATIVE[combine][flavour(type)], _to_memory(w, type, operand)
        return _from_memory(w, type, w.emit(f"atomicrmw {name} ptr {pointer}, {stored} {operand} {scope} monotonic"))
    bits = f"i{8 * type.size}"

    def attempt(expected: str) -> tuple[str, Sequence[str]]:
        after = Arithmetic(w, 1, fast_math=False).combine(
            combine, type, w.convert("bitcast", bits, expected, stored), operand
        )
        after = w.convert("bitcast", stored, after, bits)
        found, swapped = compare_exchange(w, bits, pointer, expected, after, scope)
        return w.binary("xor", "i1", swapped, "true"), [found]

    (before,) = w.loop("true", [bits], [w.emit(f"load {bits}, ptr {pointer}")], attempt)
    return w.convert("bitcast", bits, before, stored)
