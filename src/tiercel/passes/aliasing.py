"""Which buffers may share cells."""

from __future__ import annotations

from collections.abc import Hashable

from tiercel.ir import Block, Buffer, Kernel, Space, ops
from tiercel.ir.effects import effects_of


def alias_class(kernel: Kernel, buffer: Buffer) -> Hashable:
    """Buffers of different classes share no cell."""
    return Space.ARRAY if kernel.arrays_overlap and buffer.memory.space is Space.ARRAY else buffer


def classes_written(kernel: Kernel, block: Block) -> set[Hashable] | None:
    """The classes that a block may write. None means any: a C function can do as it likes."""
    effects = effects_of(block)
    return None if ops.FOREIGN in effects.others else {alias_class(kernel, buffer) for buffer in effects.writes}
