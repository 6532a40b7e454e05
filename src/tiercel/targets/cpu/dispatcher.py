"""Turns routes into programs for the native launcher."""

from __future__ import annotations

import ctypes
import functools
import struct
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tiercel.ir import Value
from tiercel.ir.types import i64
from tiercel.targets.cpu import launcher, stack
from tiercel.targets.cpu.abi import SLOT, WAITING, Frame
from tiercel.targets.cpu.device import CpuExecutable
from tiercel.targets.cpu.host import keep_past_exit, python_function
from tiercel.targets.cpu.launcher import NumPy, Result, Step
from tiercel.targets.cpu.process import process
from tiercel.targets.routes import Address, Array, Dispatcher, Equal, Instance, Items, Pattern, Route, Same, Scalar

_MOST_ROUTES = 64  # They are tried one after another, so the oldest makes way.
_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _definition() -> int:
    library = process().load_native("launcher", lambda: [launcher.launch], ["launch"])
    definition = _MethodDefinition(b"launch", library["launch"], _FASTCALL_WITH_KEYWORDS, None)
    keep_past_exit(definition)  # Functions made from it may outlive this module.
    return ctypes.addressof(definition)


class NativeDispatcher(Dispatcher):
    def __init__(self, fallback: Callable[..., Any]) -> None:
        self._table: list[Any] = [fallback]
        make = python_function(
            "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        self.call = make(_definition(), self._table, None)

    def add(self, route: Route) -> Callable[[], None]:
        program, token, owner = _Program(route), object(), weakref.ref(self)
        if program.fits():
            self._table.insert(1, (program.assemble(), token, program.kept))
            del self._table[1 + _MOST_ROUTES :]

        def remove() -> None:
            dispatcher = owner()
            for entry in dispatcher._table[1:] if dispatcher else ():
                if dispatcher and entry[1] is token:
                    dispatcher._table.remove(entry)

        return remove


class _Program:
    def __init__(self, route: Route) -> None:
        assert isinstance(route.executable, CpuExecutable)
        self.executable = route.executable
        self.route = route
        self.kept: list[object] = [self.executable]
        self.steps: list[tuple[int, ...]] = []
        self.registers = len(route.patterns)
        self.arrays: list[tuple[int, bool]] = []
        for register, pattern in enumerate(route.patterns):
            self.match(register, pattern)
        if not self.executable.arrays_overlap:
            for k, (one, written) in enumerate(self.arrays):
                for other, other_written in self.arrays[:k]:
                    if written or other_written:
                        self.step(Step.APART, one, other)
        for storage in route.fixed.values():
            self.next_register(Step.HOLD, 0, id(storage))

    def step(self, *words: int) -> None:
        self.steps.append((*words, *[0] * (6 - len(words))))

    def next_register(self, *words: int) -> int:
        self.step(*words)
        self.registers += 1
        return self.registers - 1

    def keep(self, item: object) -> int:
        self.kept.append(item)
        return id(item)

    def match(self, register: int, pattern: Pattern) -> None:
        match pattern:
            case Same(target):
                self.step(Step.SAME, register, id(target))
            case Equal(value):
                self.step(Step.CLASS, register, self.keep(type(value)))
                self.step(Step.EQUAL, register, self.keep(value))
            case Scalar(arg) if arg.type.is_float:
                self.step(Step.FLOAT, register, self.executable.offsets[arg])
            case Scalar(arg):
                low, high = arg.attr or (arg.type.low, arg.type.high)
                self.step(Step.INTEGER, register, self.executable.offsets[arg], low, min(high, i64.high))
            case Array():
                self.match_array(register, pattern)
            case Address(memory):
                self.step(Step.INTEGER, register, self.executable.offsets[memory], 0, i64.high)
            case Instance(cls, attributes):
                self.step(Step.CLASS, register, self.keep(cls))
                for name, inner in attributes.items():
                    self.match(self.next_register(Step.ATTRIBUTE, register, self.keep(name)), inner)
            case Items(items):
                self.step(Step.LENGTH, register, len(items))
                for k, inner in enumerate(items):
                    self.match(self.next_register(Step.ITEM, register, k), inner)

    def match_array(self, register: int, pattern: Array) -> None:
        buffer, offsets = pattern.buffer, self.executable.offsets
        codes = ctypes.c_uint32.from_address(id(buffer.type.numpy) + NumPy.DTYPE_CODES).value & 0xFFFFFF
        flags = _CONTIGUOUS | _ALIGNED | _WRITEABLE * pattern.written
        self.step(Step.CLASS, register, id(np.ndarray))
        self.step(Step.ARRAY, register, offsets[buffer.memory], len(buffer.shape), codes, flags)
        for field, sizes in ((NumPy.SHAPE, buffer.shape), (NumPy.STRIDES, buffer.strides)):
            for axis, size in enumerate(sizes):
                if isinstance(size, Value):
                    self.step(Step.SIZE, register, field, axis, offsets[size], (size.attr or (0, size.type.high))[1])
                else:  # The seed's slot is free until the launch.
                    self.step(Step.SIZE, register, field, axis, Frame.SEED, ~size)
        self.step(Step.SPAN, register, buffer.type.size, i64.high if buffer.memory.huge else 2**31 - 1)
        self.arrays.append((register, pattern.written))

    def fits(self) -> bool:
        frame_size = self.executable.results_offset + self.executable.results.size
        is_small = self.registers <= launcher.MOST_REGISTERS and frame_size <= launcher.MOST_FRAME_BYTES
        return is_small and self.executable.stack_bytes <= stack.ANY_THREAD_HAS

    def assemble(self) -> bytes:
        executable, route = self.executable, self.route
        frame = [*executable.header, *[0] * len(executable.offsets)]
        for memory, storage in route.fixed.items():
            frame[executable.offsets[memory] // SLOT] = storage.ctypes.data
        simple = {"=": Result.NONE, "=q": Result.INTEGER, "=d": Result.FLOAT}.get(executable.results.format)
        header = (
            len(route.patterns),
            executable.entry_address,
            len(frame),
            len(self.steps),
            executable.results_offset,
            Result.OTHER if simple is None or route.finish else simple,
            self.keep(functools.partial(_finish, executable, route.finish)),
            self.keep(process().watch_interrupts),
            executable.quick_bytes,
        )
        words = [*header, *frame, *(word for step in self.steps for word in step)]
        return struct.pack(f"={len(words)}q", *words)


def _finish(executable: CpuExecutable, finish: Callable[[tuple[Any, ...]], Any] | None, status: int, frame: int) -> Any:
    if status == WAITING:
        executable.run(frame)
    elif status:
        executable.fail(status, process().failures.pop(frame, None))
    results = executable.results.unpack(ctypes.string_at(frame + executable.results_offset, executable.results.size))
    return finish(results) if finish else results[0] if results else None
