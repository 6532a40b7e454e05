"""Runs the IR one instruction at a time. It defines what a kernel means, and is the oracle for other targets.

A parallel loop runs in index order. An access outside its buffer is a fault of the compiler, and is reported so.
"""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from tiercel.errors import InternalError
from tiercel.ir import Block, Buffer, DataType, Kernel, Memory, Op, Value, ops
from tiercel.ir.verify import verify
from tiercel.passes.lower_random import lower_random
from tiercel.targets.device import (
    MAX_CALL_DEPTH,
    Device,
    DeviceOptions,
    Executable,
    Storage,
    failure_at,
    print_site,
    recursive_calls,
    too_deep,
)

# A running block pauses at each call, so that deep recursion needs no deep Python stack.
Running = Generator[tuple[Block, list[Any]], list[Any], list[Any]]


class Interpreter(Device):
    def __init__(self, options: DeviceOptions | None = None) -> None:
        super().__init__(options or DeviceOptions())

    def compile(self, kernel: Kernel) -> Executable:
        verify(kernel)
        lower_random(kernel)
        return _Interpreted(self, kernel)


class _Interpreted(Executable):
    def __init__(self, device: Interpreter, kernel: Kernel) -> None:
        super().__init__(device)
        self.kernel = kernel
        self.draws = any(inst.op is ops.SEED for inst in kernel.walk())

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        kernel = self.kernel
        given = {arg: arg.type.wrap(number) for arg, number in zip(kernel.args, args, strict=True)}
        storage = dict(zip(kernel.memories, memories, strict=True))
        seed = self.seed_cell.value = self.device.next_seed() if self.draws else 0
        stack = [_Frame(kernel, given, storage, seed).block(kernel.body, [])]
        returned: Any = None
        while stack:
            try:
                callee, values = stack[-1].send(returned)
            except StopIteration as done:
                stack.pop()
                returned = done.value
            else:
                if len(stack) > MAX_CALL_DEPTH:
                    raise too_deep(kernel.name, recursive_calls(kernel))
                stack.append(_Frame(kernel, given, storage, seed).block(callee, values))
                returned = None
        return tuple(returned)


def _c_type(type: DataType | None) -> Any:
    return None if type is None else np.ctypeslib.as_ctypes_type(type.numpy)


class _Frame:
    def __init__(self, kernel: Kernel, given: dict[Value, Any], storage: dict[Memory, Storage], seed: int) -> None:
        self.kernel = kernel
        self.values = dict(given)
        self.storage = dict(storage)
        self.seed = seed

    def read(self, operands: Sequence[Value]) -> list[Any]:
        return [x.attr if x.op is ops.CONST else self.values[x] for x in operands]

    def block(self, block: Block, params: Sequence[Any]) -> Running:
        values = self.values
        values.update(zip(block.params, params, strict=True))
        for inst in block.body:
            op, args = inst.op, self.read(inst.args)
            if op is ops.SEED:
                values[inst] = self.seed
            elif op.pure:
                values[inst] = ops.evaluate(op, inst.args[0].type, inst.type, args)
            elif op is ops.CALL:
                values.update(zip(inst.results, (yield inst.attr.body, args), strict=True))
            elif inst.blocks:
                values.update(zip(inst.results, (yield from self.control(inst, args)), strict=True))
            else:
                values[inst] = self.effect(inst, args)
        return self.read(block.yields)

    def control(self, inst: Value, args: list[Any]) -> Running:
        body = inst.blocks[0]
        if inst.op is ops.IF:
            return (yield from self.block(body if args[0] else inst.blocks[1], []))
        if inst.op is ops.WHILE:
            again, *carried = args
            while again:
                again, *carried = yield from self.block(body, carried)
        elif inst.op is ops.FOR:
            begin, end, *carried = args
            for index in range(begin, end):
                again, *carried = yield from self.block(body, [index, *carried])
                if not again:
                    break
        else:
            combiners = [(Op.table[name], x.type) for name, x in zip(inst.attr.reductions, inst.results, strict=True)]
            carried = [ops.neutral(op, type) for op, type in combiners]
            for indices in itertools.product(*map(range, args[::2], args[1::2])):
                parts = yield from self.block(body, indices)
                carried = [ops.evaluate(op, t, t, [carried[k], parts[k]]) for k, (op, t) in enumerate(combiners)]
        return carried

    def effect(self, inst: Value, args: list[Any]) -> Any:
        op = inst.op
        if op is ops.CHECK:
            if not args[0]:
                raise failure_at(self.kernel.sites[inst.attr], args[1:])
        elif op is ops.PRINT:
            print_site(self.kernel.sites[inst.attr], args)
        elif op is ops.DECLARE:
            self.storage[inst.attr.memory] = np.full(math.prod(inst.attr.shape) * inst.attr.type.size, 0x55, np.uint8)
        elif op is ops.FOREIGN:
            result, *params = (_c_type(x.type) for x in (inst, *inst.args[1:]))
            return ctypes.CFUNCTYPE(result, *params)(args[0])(*args[1:])
        elif op is ops.ADDRESS:
            return self.address(inst.attr, args)
        else:
            return self.access(inst, args)
        return None

    def address(self, buffer: Buffer, indices: list[int]) -> int:
        address: int = self.storage[buffer.memory].ctypes.data + buffer.offset
        for index, *axis in zip(indices, buffer.shape, buffer.strides, strict=False):
            extent, stride = (self.values[size] if isinstance(size, Value) else size for size in axis)
            if not 0 <= index < extent:
                raise InternalError(f"unchecked index {index} on an axis of {extent} cells")
            address += index * stride
        return address

    def access(self, inst: Value, args: list[Any]) -> Any:
        type = inst.attr.type
        cell = (ctypes.c_char * type.size).from_address(self.address(inst.attr, args))
        before = type.from_bits(int.from_bytes(cell.raw, "little"))
        if inst.op is not ops.LOAD:
            combine, values = inst.op.combine, args[len(inst.attr.shape) :]
            after = args[-1] if combine is None else ops.evaluate(combine, type, type, [before, *values])
            cell.raw = type.to_bits(after).to_bytes(type.size, "little")
        return before
