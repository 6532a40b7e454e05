"""The cells of a field under a `quant_array`: a small block of them in each word."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.ir import LoopPlan, Value, builder
from tiercel.ir.types import i32, u1
from tiercel.layout.cells import Cells, Guard, Index
from tiercel.layout.domains import Body, Domain
from tiercel.layout.quant import slicing
from tiercel.layout.quant.cells import PackedCells, unguarded
from tiercel.layout.quant.types import QuantType
from tiercel.layout.quant.words import Member


class Tiling:
    """How indices fall into words. Axes are counted by their position in the field's index."""

    def __init__(self, extents: Mapping[int, int], word_axes: Sequence[int]) -> None:
        numbers = sorted({*extents, *word_axes})
        self.extents = [extents.get(axis, 1) for axis in numbers]
        self.word_axes = [numbers.index(axis) for axis in word_axes]
        """Those that the words have too."""
        self.strides = [math.prod(self.extents[axis + 1 :]) for axis in range(len(numbers))]
        self.size = math.prod(self.extents)

    def split(self, index: Sequence[Any]) -> tuple[tuple[Any, ...], Any]:
        """The index of the word, and the cell's number there."""
        parts = [_divided(i, extent) for i, extent in zip(index, self.extents, strict=True)]
        slots = (slot * stride for (_, slot), stride in zip(parts, self.strides, strict=True))
        return tuple(parts[axis][0] for axis in self.word_axes), sum(slots)

    def join(self, word: Sequence[Value], slot: Value) -> list[Value]:
        b, index = builder(), []
        for axis, (extent, stride) in enumerate(zip(self.extents, self.strides, strict=True)):
            high = word[self.word_axes.index(axis)] if axis in self.word_axes else b.const(i32, 0)
            low = slot // stride % extent if 1 < extent < self.size else slot if extent > 1 else b.const(i32, 0)
            index.append(high * extent + low.cast(high.type))
            # A loop's own word is then known to be that, with no division.
            b.once((_divided, index[-1], extent), partial(list, (high, low)))
        return index


def _divided(index: Any, extent: int) -> Sequence[Any]:
    if extent == 1:
        return index, 0
    if isinstance(index, Value):
        return builder().once((_divided, index, extent), lambda: [index // extent, (index % extent).cast(i32)])
    return index // extent, index % extent


class ArrayCells(PackedCells):
    def __init__(self, words: Cells, type: QuantType, tiling: Tiling, shape: Index, origin: Index) -> None:
        super().__init__(words, Member(type, 0), tiling.size)
        self.tiling, self.shape, self.origin = tiling, shape, origin or (0,) * len(shape)
        self.row: slicing.Row | None = None
        if type.bits == 1 and type.compute.is_integer and tiling.size > 1 and tiling.size in tiling.extents:
            axis = tiling.extents.index(tiling.size)
            self.row = slicing.Row(words, type, axis, tiling.size, tuple(tiling.word_axes))

    def _find(self, index: Sequence[Any]) -> tuple[Any, Member]:
        word, slot = self.tiling.split(index)
        offset = slot * self.member.bits
        return word, Member(self.member.type, offset.cast(self.words.dtype) if isinstance(offset, Value) else offset)

    def load(self, index: Sequence[Value]) -> Value:
        value: Value = slicing.noted(self.row, index, None, partial(super().load, index))
        return value

    def store_if(self, guard: Guard, index: Sequence[Value], value: Value) -> None:
        guard(None, slicing.noted, self.row, index, value, partial(super().store_if, unguarded, index, value))

    def domain(self) -> Domain:
        return CellsOfWords(self.words, self.tiling, self.origin, self.row)

    def _every_slot(self) -> Member:
        offsets = np.arange(self.tiling.size).reshape([n for extent in self.tiling.extents for n in (1, extent)])
        return Member(self.member.type, self._as_words(offsets * self.member.bits))

    def _tiles(self, *, whole: bool) -> list[int]:
        """A shape with two axes for each of the field's: the word, and the cell within it."""
        return [
            n for total, k in zip(self.shape, self.tiling.extents, strict=True) for n in (total // k, k if whole else 1)
        ]

    def read(self, component: Index = ()) -> NDArray[Any]:
        words = self.words.read().reshape(self._tiles(whole=False))
        return self._decoded(words, self._every_slot()).reshape(self.shape)

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        parts = self._with(0, {self._every_slot(): values.reshape(self._tiles(whole=True)) if values.ndim else values})
        words = np.bitwise_or.reduce(parts, tuple(range(1, parts.ndim, 2)))
        self.words.write(words.reshape(self.words.shape if values.ndim else ()))


class CellsOfWords(Domain):
    """An iteration takes a whole word, so that it has the word to itself."""

    def __init__(self, words: Cells, tiling: Tiling, origin: Index, row: slicing.Row | None = None) -> None:
        self.words, self.tiling, self.origin, self.row = words, tiling, origin, row
        self.rank = len(tiling.extents)

    def visit(self, body: Body, plan: LoopPlan | None) -> None:
        b = builder()

        def cell_by_cell(word: list[Value], index: list[Value]) -> Value:
            going = b.variable(b.const(u1, True))
            with b.loop(0, self.tiling.size) as loop:
                index += self.tiling.join(word, loop.index)
                loop.again = body([i + low for i, low in zip(index, self.origin, strict=True)])
                if plan is None:
                    going.set(loop.again)
            return going.get()

        def one_word(word: list[Value]) -> Value:
            if plan is None or self.row is None:
                return cell_by_cell(word, [])
            slicing.all_at_once_if_possible(self.row, word, partial(cell_by_cell, word))
            return b.const(u1, True)

        self.words.domain().visit(one_word, plan)
