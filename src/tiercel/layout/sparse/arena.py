"""Arenas of numbered blocks, and the grids of cells that lie in each block.

A sparse pointer is a block's number, kept in a table in a block of the arena above. The first two blocks of an arena
stay zero for ever, and an inactive pointer names one of them, so a read is a chain of loads with no branch. Every
free block is zero too.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tiercel.errors import TaichiRuntimeError
from tiercel.ir import Buffer, DataType, Memory, Space
from tiercel.ir.types import i32
from tiercel.layout.allocation import round_up

ABSENT = 0
CLAIMED = 1
"""A thread is taking a block for this pointer."""
FIRST_BLOCK = 2

Coordinates = Mapping[int, Any]
"""An index by axis number. Its entries are IR values, numbers or NumPy arrays."""

_ALIGNMENT = 32
_ROOM_FOR_THE_DEAD = 64 << 20  # Bytes. A block that is deactivated within a loop is free only after that loop.


class Grid:
    """A box of cells that each block of an arena has, in row-major order."""

    def __init__(self, arena: Arena, extents: Mapping[int, int]) -> None:
        self.arena = arena
        self.extents = {axis: extents.get(axis, 1) for axis in sorted({*arena.totals, *extents})}
        self.totals = {axis: n * arena.totals.get(axis, 1) for axis, n in self.extents.items()}
        """Cells along each axis, in all blocks together."""
        self.size = math.prod(self.extents.values())
        self.strides = {axis: math.prod(n for k, n in self.extents.items() if k > axis) for axis in self.extents}
        if max([self.size, *self.totals.values()]) > i32.high:
            raise TaichiRuntimeError(
                f"a sparse tree can have at most {i32.high:,} cells along an axis, and as many from one pointer node "
                "to the next: use smaller nodes, with more pointer levels"
            )

    def refined(self, extents: Mapping[int, int]) -> Grid:
        """The grid in which each of its cells is cut into `extents`."""
        return Grid(self.arena, {k: self.extents.get(k, 1) * extents.get(k, 1) for k in {*self.extents, *extents}})

    def split_axis(self, axis: int, index: Any) -> tuple[Any, Any]:
        """Which block along an axis, and which cell of that block."""
        extent = self.extents[axis]
        if extent == self.totals[axis]:
            return 0, index
        return (index, 0) if extent == 1 else (index // extent, index % extent)

    def split(self, index: Coordinates) -> tuple[Coordinates, Any]:
        """The coordinates of a cell's block, and the cell's number there."""
        return self.join({axis: self.split_axis(axis, index[axis]) for axis in self.extents})

    def join(self, parts: Mapping[int, tuple[Any, Any]]) -> tuple[Coordinates, Any]:
        cell = sum(parts[axis][1] * stride for axis, stride in self.strides.items())
        return {axis: parts[axis][0] for axis in self.arena.totals}, cell

    def buffer(
        self, type: DataType, element_shape: tuple[int, ...] = (), name: str = "", *, synchronised: bool = False
    ) -> Buffer:
        """Room for an element in each cell, indexed by (block, cell, *component). Each component is a plane."""
        arena, plane = self.arena, self.size * type.size
        alignment = min(_ALIGNMENT, plane & -plane)
        offset = round_up(arena.block_size, alignment)
        arena.block_size = offset + plane * math.prod(element_shape)
        arena.alignment = max(arena.alignment, alignment)
        planes = [plane * math.prod(element_shape[k + 1 :]) for k in range(len(element_shape))]
        shape, strides = (0, self.size, *element_shape), (0, type.size, *planes)
        arena.buffers.append(Buffer(arena.memory, type, shape, strides, offset, name=name, synchronised=synchronised))
        return arena.buffers[-1]


class Arena:
    """The blocks that one level of pointers leads to. The arena at the root has no pointers, and a single block.

    `entries[0, :count]` are the blocks in use, and the further rows give their coordinates. Free blocks follow them in
    that list, and then zeros, which stand for blocks that were never used. So the one list is both what a loop runs
    over and the free list, and nothing has to be rebuilt when a block is taken.
    """

    table: Buffer
    entries: Buffer
    spare_entries: Buffer
    count: Buffer
    tallies: Buffer
    words: Buffer
    """The blocks as plain words, for clearing."""

    def __init__(self, pointers: Grid | None = None, *, is_directory: bool = False) -> None:
        self.pointers = pointers
        self.is_directory = is_directory
        """Whether it stands for no node, and so can drop a block that leads nowhere."""
        self.totals: dict[int, int] = pointers.totals if pointers else {}
        self.axes = [axis for axis, n in self.totals.items() if n > 1]
        self.memory = Memory(Space.FIELD)
        self.buffers: list[Buffer] = []
        self.block_size, self.alignment, self.capacity = 0, i32.size, 1
        if pointers:
            self.table = pointers.buffer(i32, synchronised=True)

    def bytes_per_block(self) -> int:
        return round_up(self.block_size, self.alignment) + 2 * (1 + len(self.axes)) * i32.size

    def bytes_wanted(self) -> int:
        return 2 * math.prod(self.totals.values()) * self.bytes_per_block() + _ROOM_FOR_THE_DEAD

    def close(self, budget: int) -> int:
        """Fixes the number of blocks, once all buffers are made. Gives the size of the memory."""
        stride = max(round_up(self.block_size, self.alignment), i32.size)
        if self.pointers:
            self.capacity = max(1, min(budget // self.bytes_per_block(), 1 << 30))
        blocks = self.capacity + FIRST_BLOCK * bool(self.pointers)
        for buffer in self.buffers:
            buffer.shape, buffer.strides = (blocks, *buffer.shape[1:]), (stride, *buffer.strides[1:])
        self.words = Buffer(self.memory, i32, (blocks, stride // i32.size), (stride, i32.size))
        self._size = blocks * stride
        self.count, self.tallies = self._bookkeeping(), self._bookkeeping(2)
        self.entries, self.spare_entries = (self._bookkeeping(1 + len(self.axes), self.capacity) for _ in range(2))
        self.memory.huge = self._size >= 2**31
        return self._size

    def _bookkeeping(self, *shape: int) -> Buffer:
        # A slot's rows lie side by side, so that the memory in use is one run.
        strides = tuple(i32.size * math.prod(shape[:k]) for k in range(len(shape)))
        buffer = Buffer(self.memory, i32, shape, strides, round_up(self._size, 64), synchronised=True)
        self._size = buffer.offset + i32.size * math.prod(shape)
        return buffer
