"""Second copies of a kernel's memories, laid out as the first, and the check of Taichi's access rule that uses them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from typing import NamedTuple

from tiercel.autodiff.copying import Unmarking
from tiercel.autodiff.outline import is_write
from tiercel.errors import TaichiAssertionError
from tiercel.ir import Buffer, Kernel, Memory, Site, Value, ops
from tiercel.ir.excerpts import describe


class Shadowed(NamedTuple):
    kernel: Kernel
    originals: list[int]
    """For each memory that it takes in addition, the number of the one whose size and layout it has."""


def with_shadows(kernel: Kernel, buffers: Iterable[Buffer]) -> tuple[Shadowed, dict[Buffer, Buffer]]:
    """A kernel with the same body and more memories, and the buffers' counterparts in those."""
    memories: dict[Memory, Memory] = {}
    shadows = {
        buffer: dataclasses.replace(
            buffer, memory=memories.setdefault(buffer.memory, dataclasses.replace(buffer.memory))
        )
        for buffer in buffers
    }
    extended = dataclasses.replace(kernel, memories=[*kernel.memories, *memories.values()])
    return Shadowed(extended, [kernel.memories.index(memory) for memory in memories]), shadows


def validating(kernel: Kernel, buffers: Collection[Buffer]) -> Shadowed:
    """A kernel that marks the cells of these buffers as it reads them, and fails if it writes a marked one."""
    (extended, originals), marks = with_shadows(kernel, buffers)
    return Shadowed(_Validating(extended, marks).copy(), originals)


class _Validating(Unmarking):
    def __init__(self, source: Kernel, marks: dict[Buffer, Buffer]) -> None:
        super().__init__(source)
        self.marks = marks

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op in ops.ACCESSES and inst.attr in self.marks:
            marks = self.marks[inst.attr]
            if is_write(inst):
                self.b.check(self.b.load(marks, args[:-1]).eq(0), lambda: self.site(inst), *args[:-1])
            else:
                self.b.store(marks, args, 1)
        return super().visit(inst, args)

    def site(self, write: Value) -> Site:
        def render(*index: int) -> str:
            message = (
                f"`{self.source.name}` overwrites index {list(index)} of {write.attr.name or 'a field'} after it was "
                "read, which breaks Taichi's global data access rule. Tiercel's gradients do not need that rule"
            )
            return describe(message, write.position)

        return Site(render, TaichiAssertionError)
