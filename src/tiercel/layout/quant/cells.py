"""The cells of fields that are packed together, one of each in a word."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import TaichiTypeError
from tiercel.ir import Op, Value
from tiercel.ir.types import Number
from tiercel.layout.cells import Cells, Guard, Index, SplitCells, component_of
from tiercel.layout.domains import Domain
from tiercel.layout.quant import updates
from tiercel.layout.quant.host_numbers import HostNumbers
from tiercel.layout.quant.words import Member, combined, value_in, with_values


def unguarded(_: object, access: Callable[..., Any], *args: Any) -> Any:
    return access(*args)


class PackedCells(Cells):
    def __init__(self, words: Cells, member: Member, member_count: int) -> None:
        self.words, self.member, self.member_count = words, member, member_count
        self.dtype, self.element_shape = member.type.compute, ()
        self.shape, self.origin, self.holds_lists = words.shape, words.origin, words.holds_lists
        self.allocations, self.buffers = words.allocations, words.buffers

    def _find(self, index: Sequence[Any]) -> tuple[Any, Member]:
        """The index of a cell's word, and its place there."""
        return index, self.member

    def load(self, index: Sequence[Value]) -> Value:
        word, member = self._find(index)
        value: Value = value_in(self.words.load(word), member)
        return value

    def store(self, index: Sequence[Value], value: Value) -> None:
        self.store_if(unguarded, index, value)

    def store_if(self, guard: Guard, index: Sequence[Value], value: Value) -> None:
        word, member = self._find(index)
        updates.store(self.words, word, member, value, self.member_count, guard)

    def atomic(self, combine: Op, index: Sequence[Value], value: Value) -> Value:
        word, member = self._find(index)

        def update(at: Sequence[Value]) -> Value:
            return updates.exchange(self.buffers[0], at, lambda held: combined(held, member, combine, value))

        before: Value = value_in(self.words.reach(word, self.words.dtype, update), member)
        return before

    def address(self, index: Sequence[Value]) -> Value:
        raise TaichiTypeError("a quantised number is part of a word, so it has no address: copy it into a variable")

    def domain(self) -> Domain:
        return self.words.domain()

    def _as_words(self, numbers: Any) -> HostNumbers:
        return HostNumbers(np.asarray(numbers, self.words.dtype.numpy), self.words.dtype)

    def _with(self, words: Any, values: Mapping[Member, Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            given = {x: HostNumbers(np.asarray(value), self.dtype).cast(self.dtype) for x, value in values.items()}
            return np.asarray(with_values(self._as_words(words), given).array)

    def _decoded(self, words: Any, member: Member) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            return np.asarray(value_in(self._as_words(words), member).array)

    def get(self, index: Index) -> Number:
        word, member = self._find(index)
        number: Number = self._decoded(self.words.get(word), member).item()
        return number

    def set(self, index: Index, number: Number) -> None:
        word, member = self._find(index)
        self.set_members(word, {member: number})

    def set_members(self, word: Index, numbers: Mapping[Member, Number]) -> None:
        self.words.set(word, self._with(self.words.get(word), numbers).item())

    def read(self, component: Index = ()) -> NDArray[Any]:
        return self._decoded(self.words.read(), self.member)

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        self.write_members({self.member: values})

    def write_members(self, values: Mapping[Member, NDArray[Any]]) -> None:
        if len(values) == self.member_count:
            self.words.write(self._with(0, values))
        elif any(array.ndim for array in values.values()):
            self.words.write(self._with(self.words.read(), values))
        else:
            self.words.transform(lambda words: self._with(words, values))


class PackedMatrixCells(SplitCells):
    """Python writes the components that share a word together, as a kernel does."""

    def __init__(self, parts: dict[Index, Cells], element_shape: tuple[int, ...]) -> None:
        super().__init__(parts, element_shape)
        by_word: dict[Cells, dict[Index, PackedCells]] = {}
        for component, part in parts.items():
            if isinstance(part, PackedCells) and part.member.sharing:
                by_word.setdefault(part.words, {})[component] = part
        self._groups = [(next(iter(group.values())), group) for group in by_word.values()]
        self._loose = {own: part for own, part in parts.items() if not any(own in x for x in by_word.values())}

    def set_element(self, index: Index, numbers: Sequence[Number]) -> None:
        given = dict(zip(self.parts, numbers, strict=True))
        for first, group in self._groups:
            first.set_members(index, {part.member: given[own] for own, part in group.items()})
        for own, loose in self._loose.items():
            loose.set(index, given[own])

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        if component:
            super().write(values, component)
            return
        given = {own: component_of(values, own) if values.ndim else values for own in self.parts}
        for first, group in self._groups:
            first.write_members({part.member: given[own] for own, part in group.items()})
        for own, loose in self._loose.items():
            loose.write(given[own])
