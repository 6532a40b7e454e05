"""The native entry of every kernel: a `METH_FASTCALL` function that follows routes.

Its `self` is the list `[fallback, *routes]`, and a route is a tuple that starts with a program, as bytes: a `Header`,
the initial frame, then steps. Steps test the objects in numbered registers and fill in the frame. The call's
arguments are the first registers.
"""

from __future__ import annotations

import functools
import signal
from collections.abc import Callable
from enum import IntEnum

from tiercel.ir import Value, Variable, builder, ops
from tiercel.ir.types import f64, i32, i64, u1
from tiercel.targets.cpu.abi import SHARED_SYMBOL, SLOT, Shared
from tiercel.targets.cpu.native import call, peek, poke, stack, symbol

MOST_REGISTERS = 256
MOST_FRAME_BYTES = 8192

_HEAD = object.__basicsize__
_TYPE = _HEAD - 8
_BYTES_DATA = bytes.__basicsize__ - 1
_EQUAL = 2


class NumPy(IntEnum):
    """Fields of an array, and of its dtype."""

    DATA = _HEAD
    RANK = _HEAD + 8
    SHAPE = _HEAD + 16
    STRIDES = _HEAD + 24
    DTYPE = _HEAD + 40
    FLAGS = _HEAD + 48
    DTYPE_CODES = _HEAD + 8  # Kind, character and byte order, a byte each.


class Header(IntEnum):
    ARITY = 0
    ENTRY = 8
    FRAME_WORDS = 16
    STEPS = 24
    RESULTS_OFFSET = 32
    RESULT = 40  # A `Result`.
    FINISH = 48  # A Python function of (status, frame address), for failures and for `Result.OTHER`.
    WATCH = 56  # A Python function to call first if the SIGINT handler has changed,
    QUICK_BYTES = 64  # unless the arrays together take no more than this.
    SIZE = 72


class Result(IntEnum):
    NONE = 0
    INTEGER = 1
    FLOAT = 2
    OTHER = 3


class Step(IntEnum):
    """Each is six words: this, a register, and operands a to d."""

    CLASS = 0  # Its class is a.
    SAME = 1  # It is a.
    EQUAL = 2  # It equals a.
    INTEGER = 3  # An int or a bool from b to c: to the frame at a.
    FLOAT = 4  # A float or an int: to the frame at a.
    ARRAY = 5  # Rank b, dtype codes c and flags d: its address to the frame at a.
    SIZE = 6  # Word b of the list at field a lies from 0 to d, or is -d - 1: to the frame at c.
    SPAN = 7  # With a bytes in a cell, it takes at most b bytes. Notes how many.
    APART = 8  # It overlaps no byte of the array in register a.
    ATTRIBUTE = 9  # The next register is its attribute a.
    LENGTH = 10  # A list or tuple of a items.
    ITEM = 11  # The next register is its item a.
    HOLD = 12  # The next register is a, which must live until the launch is over.


STEP_SIZE = 6 * SLOT


def launch(self: Value, args: Value, count: Value, keywords: Value) -> Value:
    b = builder()
    frame, registers, spans = stack(MOST_FRAME_BYTES), stack(MOST_REGISTERS * SLOT), stack(MOST_REGISTERS * SLOT)
    result, done = b.variable(b.const(i64, 0)), b.variable(b.const(u1, False))
    number = b.variable(b.const(i64, 1))
    with b.repeat(keywords.eq(0) & (call("PyList_Size", self) > 1)) as routes:
        route = call("PyList_GetItem", self, number.get())
        program = call("PyTuple_GetItem", route, 0) + _BYTES_DATA
        with b.when(peek(program + Header.ARITY).eq(count)):
            call("Py_IncRef", route, gives=None)
            _copy(registers, args, count)
            _copy(frame, program + Header.SIZE, peek(program + Header.FRAME_WORDS))
            filled = b.variable(count)
            matcher = _Matcher(frame, registers, spans, filled)
            done.set(matcher.follow(program))
            with b.when(done.get()):
                result.set(_run(program, frame, matcher.bytes.get()))
            with b.loop(count, filled.get()) as held:
                call("Py_DecRef", peek(registers + held.index * SLOT), gives=None)
            call("Py_DecRef", route, gives=None)
        number.set(number.get() + 1)
        (routes.again,) = b.choose(
            done.get(), lambda: [~done.get()], lambda: [number.get() < call("PyList_Size", self)]
        )
    with b.when(~done.get()):
        result.set(call("PyObject_Vectorcall", call("PyList_GetItem", self, 0), args, count, keywords))
    return result.get()


def _copy(target: Value, source: Value, words: Value) -> None:
    with builder().loop(0, words) as loop:
        poke(target + loop.index * SLOT, peek(source + loop.index * SLOT))


def _switch(value: Value, cases: dict[int, Callable[[], Value]]) -> Value:
    """The result of the case for `value`; the last one if there is none."""
    (number, case), *others = cases.items()
    if not others:
        return case()
    return builder().choose(value.eq(number), lambda: [case()], lambda: [_switch(value, dict(others))])[0]


def _only_if(condition: Value, test: Callable[[], Value]) -> Value:
    b = builder()
    return b.choose(condition, lambda: [test()], lambda: [b.const(u1, False)])[0]


def _run(program: Value, frame: Value, array_bytes: Value) -> Value:
    b, watch = builder(), peek(program + Header.WATCH)
    known = peek(symbol(SHARED_SYMBOL) + Shared.KNOWN_HANDLER)
    raised = _only_if(
        array_bytes > peek(program + Header.QUICK_BYTES),
        lambda: _only_if(call("PyOS_getsig", int(signal.SIGINT)).ne(known), lambda: _raises(watch)),
    )

    def run() -> list[Value]:
        thread = call("PyEval_SaveThread")
        status = call(peek(program + Header.ENTRY), frame, gives=i32).cast(i64)
        call("PyEval_RestoreThread", thread, gives=None)
        first = frame + peek(program + Header.RESULTS_OFFSET)
        cases: dict[int, Callable[[], Value]] = {
            Result.NONE: none,
            Result.INTEGER: lambda: call("PyLong_FromLongLong", peek(first)),
            Result.FLOAT: lambda: call("PyFloat_FromDouble", peek(first, f64)),
            Result.OTHER: lambda: in_python(status),
        }
        return [_switch(status.eq(0).select(peek(program + Header.RESULT), int(Result.OTHER)), cases)]

    def none() -> Value:
        call("Py_IncRef", symbol("_Py_NoneStruct"), gives=None)
        return symbol("_Py_NoneStruct")

    def in_python(status: Value) -> Value:
        args = stack(2 * SLOT)
        numbers = [call("PyLong_FromLongLong", word) for word in (status, frame)]
        for k, number in enumerate(numbers):
            poke(args + k * SLOT, number)
        result = call("PyObject_Vectorcall", peek(program + Header.FINISH), args, 2, 0)
        for number in numbers:
            call("Py_DecRef", number, gives=None)
        return result

    return b.choose(raised, lambda: [b.const(i64, 0)], run)[0]


def _raises(function: Value) -> Value:
    result = call("PyObject_CallNoArgs", function)
    call("Py_DecRef", result, gives=None)
    return result.eq(0)


class _Matcher:
    def __init__(self, frame: Value, registers: Value, spans: Value, filled: Variable) -> None:
        self.frame, self.registers, self.spans, self.filled = frame, registers, spans, filled
        self.bytes = builder().variable(builder().const(i64, 0))

    def follow(self, program: Value) -> Value:
        """Whether every step holds."""
        b = builder()
        matches = b.variable(b.const(u1, True))
        first = program + Header.SIZE + peek(program + Header.FRAME_WORDS) * SLOT
        with b.loop(0, peek(program + Header.STEPS)) as loop:
            step = first + loop.index * STEP_SIZE
            self.register = peek(step + SLOT) * SLOT
            self.it = peek(self.registers + self.register)
            self.a, self.b, self.c, self.d = (peek(step + k * SLOT) for k in range(2, 6))
            loop.again = _switch(peek(step), {kind: getattr(self, f"on_{kind.name.lower()}") for kind in Step})
            matches.set(loop.again)
        return matches.get()

    def is_a(self, *classes: str) -> Value:
        type = peek(self.it + _TYPE)
        return functools.reduce(ops.OR, (type.eq(symbol(name)) for name in classes))

    def on_class(self) -> Value:
        return peek(self.it + _TYPE).eq(self.a)

    def on_same(self) -> Value:
        return self.it.eq(self.a)

    def on_equal(self) -> Value:
        return call("PyObject_RichCompareBool", self.it, self.a, _EQUAL, gives=i32).eq(1)

    def integer(self, accept: Callable[[Value], Value]) -> Value:
        def test() -> Value:
            overflowed = stack(SLOT)
            number = call("PyLong_AsLongLongAndOverflow", self.it, overflowed)
            return peek(overflowed, i32).eq(0) & accept(number)

        return _only_if(self.is_a("PyLong_Type", "PyBool_Type"), test)

    def fill(self, offset: Value, number: Value) -> Value:
        poke(self.frame + offset, number)
        return builder().const(u1, True)

    def on_integer(self) -> Value:
        return self.integer(lambda number: self.fill(self.a, number) & (self.b <= number) & (number <= self.c))

    def on_float(self) -> Value:
        return builder().choose(
            self.is_a("PyFloat_Type"),
            lambda: [self.fill(self.a, peek(self.it + _HEAD))],
            lambda: [self.integer(lambda number: self.fill(self.a, number.cast(f64)))],
        )[0]

    def on_array(self) -> Value:
        rank, flags = (peek(self.it + field, i32).cast(i64) for field in (NumPy.RANK, NumPy.FLAGS))
        codes = peek(peek(self.it + NumPy.DTYPE) + NumPy.DTYPE_CODES) & 0xFFFFFF
        self.fill(self.a, peek(self.it + NumPy.DATA))
        return rank.eq(self.b) & codes.eq(self.c) & (flags & self.d).eq(self.d)

    def on_size(self) -> Value:
        size = peek(peek(self.it + self.a) + self.b * SLOT)
        return self.fill(self.c, size) & (self.d < 0).select(size.eq(~self.d), (size >= 0) & (size <= self.d))

    def on_span(self) -> Value:
        b = builder()
        span = b.variable(self.a)
        with b.loop(0, peek(self.it + NumPy.RANK, i32).cast(i64)) as axes:
            span.set(span.get() * peek(peek(self.it + NumPy.SHAPE) + axes.index * SLOT))
        poke(self.spans + self.register, span.get())
        self.bytes.set(self.bytes.get() + span.get())
        return span.get() <= self.b

    def on_apart(self) -> Value:
        one, other = peek(self.it + NumPy.DATA), peek(peek(self.registers + self.a * SLOT) + NumPy.DATA)
        return (one + peek(self.spans + self.register) <= other) | (other + peek(self.spans + self.a * SLOT) <= one)

    def push(self, owned: Value) -> Value:
        def keep() -> None:
            poke(self.registers + self.filled.get() * SLOT, owned)
            self.filled.set(self.filled.get() + 1)

        builder().branch(owned.ne(0), keep, lambda: call("PyErr_Clear", gives=None))
        return owned.ne(0)

    def on_attribute(self) -> Value:
        return self.push(call("PyObject_GetAttr", self.it, self.a))

    def on_length(self) -> Value:
        return _only_if(self.is_a("PyList_Type", "PyTuple_Type"), lambda: call("PySequence_Size", self.it).eq(self.a))

    def on_item(self) -> Value:
        return self.push(call("PySequence_GetItem", self.it, self.a))

    def on_hold(self) -> Value:
        call("Py_IncRef", self.a, gives=None)
        return self.push(self.a)
