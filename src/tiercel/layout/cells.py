"""How the cells of a field or an array are reached, from a kernel and from Python.

An index has one entry for each axis of `shape`, counted from zero, and then one for each axis of `element_shape`.
Whoever passes one has checked it. A new kind of storage is a new subclass of `Cells`.
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.ir import Buffer, DataType, Op, Value, builder, ops
from tiercel.ir.types import Number, i32, i64, u1
from tiercel.layout.allocation import Allocation
from tiercel.layout.domains import Box, Domain, Mapped

Index = tuple[int, ...]
Access = Callable[[Sequence[Value]], Value | None]
"""Builds an access from the indices into a buffer."""
Guard = Callable[..., Any]
"""`guard(type, access, *args)` builds `access(*args)` behind the bounds checks of a subscript."""


class Cells(ABC):
    dtype: DataType
    shape: tuple[Any, ...]
    element_shape: tuple[int, ...]
    origin: tuple[int, ...]
    """What the user calls the first index of each axis."""
    allocations: Sequence[Allocation]
    buffers: Sequence[Buffer]
    """Those that hold its values."""
    holds_lists = False
    """Whether its last axis is that of a dynamic node."""

    @abstractmethod
    def load(self, index: Sequence[Value]) -> Value: ...

    @abstractmethod
    def store(self, index: Sequence[Value], value: Value) -> None: ...

    @abstractmethod
    def atomic(self, combine: Op, index: Sequence[Value], value: Value) -> Value: ...

    @abstractmethod
    def address(self, index: Sequence[Value]) -> Value: ...

    def store_if(self, guard: Guard, index: Sequence[Value], value: Value) -> None:
        guard(None, self.store, index, value)

    def reach(self, index: Sequence[Value], type: DataType | None, access: Access) -> Any:
        """What `access` gives at a cell of the one buffer, which it may write. Words of packed fields need this."""
        raise NotImplementedError

    @abstractmethod
    def domain(self) -> Domain:
        """The indices that a struct-for visits, as the user counts them."""

    @abstractmethod
    def get(self, index: Index) -> Number: ...

    @abstractmethod
    def set(self, index: Index, number: Number) -> None: ...

    def set_element(self, index: Index, numbers: Sequence[Number]) -> None:
        for own, number in zip(itertools.product(*map(range, self.element_shape)), numbers, strict=True):
            self.set(index + own, number)

    @abstractmethod
    def read(self, component: Index = ()) -> NDArray[Any]:
        """A copy of every element, or of one component of each."""

    @abstractmethod
    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        """Sets what `read` gives. `values` has that shape, the shape of one element, or none."""

    def transform(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        """Replaces each scalar by a function of itself."""
        self.write(function(self.read()))

    def view(self) -> NDArray[Any] | None:
        """The cells as one array that can be indexed directly, if they form one."""
        return None


class Digit(NamedTuple):
    """One axis of a buffer: it takes `index[axis] // weight % extent`."""

    axis: int
    weight: int
    extent: int


class DenseCells(Cells):
    """Cells that all exist. Without `digits`, the buffer has just the axes of the index."""

    def __init__(
        self,
        buffer: Buffer,
        element_shape: tuple[int, ...] = (),
        allocation: Allocation | None = None,
        origin: tuple[int, ...] | None = None,
        digits: Sequence[Digit] | None = None,
    ) -> None:
        self.buffer, self.digits = buffer, digits
        self.dtype, self.element_shape = buffer.type, element_shape
        self.shape = buffer.shape[: len(buffer.shape) - len(element_shape)]
        if digits is not None:
            self.shape = tuple({d.axis: d.weight * d.extent for d in reversed(digits)}.values())[::-1]
        self.origin = origin or (0,) * len(self.shape)
        self.allocations = [allocation] if allocation else []
        self.buffers = [buffer]
        self._array: NDArray[Any] | None = None
        if allocation:
            allocation.watchers.add(self)

    def _locate(self, index: Sequence[Value]) -> Sequence[Value]:
        if self.digits is None:
            return index
        return [*(self._digit_of(index[digit.axis], digit) for digit in self.digits), *index[len(self.shape) :]]

    def _digit_of(self, index: Value, digit: Digit, known: Value | None = None) -> Value:
        """With `known`, it notes the answer for later."""
        _, weight, extent = digit

        def work_out() -> list[Value]:
            high = index >> weight.bit_length() - 1 if weight.bit_count() == 1 else ops.QUOT(index, weight)
            if weight * extent == self.shape[digit.axis]:
                return [high]
            return [high & extent - 1 if extent.bit_count() == 1 else ops.REM(high, extent)]

        return builder().once(
            (weight, extent, self.shape[digit.axis], index), work_out if known is None else lambda: [known]
        )[0]

    def load(self, index: Sequence[Value]) -> Value:
        return builder().emit(ops.LOAD, self.dtype, self._locate(index), self.buffer)

    def store(self, index: Sequence[Value], value: Value) -> None:
        builder().store(self.buffer, self._locate(index), value)

    def atomic(self, combine: Op, index: Sequence[Value], value: Value) -> Value:
        return builder().atomic(combine, self.buffer, self._locate(index), value)

    def address(self, index: Sequence[Value]) -> Value:
        return builder().emit(ops.ADDRESS, i64, self._locate(index), self.buffer)

    def reach(self, index: Sequence[Value], type: DataType | None, access: Access) -> Any:
        return access(self._locate(index))

    def domain(self) -> Domain:
        if self.digits and len({digit.axis for digit in self.digits}) < len(self.digits) and self._fits_i32():
            by_blocks = Mapped(Box([(0, digit.extent) for digit in self.digits]), self._joined)
            by_blocks.rank = len(self.shape)
            return by_blocks
        bounds = [(low, low + n if low else n) for low, n in zip(self.origin, self.shape, strict=True)]
        axes = [digit.axis for digit in self.digits] if self.digits else range(len(self.shape))
        steps = dict(zip(axes, self.buffer.strides, strict=False))
        if any(isinstance(step, Value) for step in steps.values()):
            return Box(bounds)
        # An axis of one cell costs nothing outermost, and would leave a single lane innermost.
        return Box(bounds, sorted(steps, key=lambda axis: -math.inf if self.shape[axis] == 1 else -steps[axis]))

    def _fits_i32(self) -> bool:
        return all(abs(low) + n <= i32.high for low, n in zip(self.origin, self.shape, strict=True))

    def _joined(self, values: list[Value]) -> list[Value]:
        """The index that has these digits. Taking it apart again then costs nothing."""
        pairs = list(zip(self.digits or (), values, strict=True))
        index: list[Any] = [sum(x * d.weight for d, x in pairs if d.axis == axis) for axis in range(len(self.shape))]
        for digit, value in pairs:
            self._digit_of(index[digit.axis], digit, value)
        return [own + low for own, low in zip(index, self.origin, strict=True)]

    def _released(self) -> None:
        self._array = None

    @property
    def array(self) -> NDArray[Any]:
        if self._array is None:
            self._array = self.allocations[0].view(self.buffer)
        return self._array

    def view(self) -> NDArray[Any] | None:
        return self.array if self.digits is None else None

    def _split(self, index: Index) -> Index:
        if self.digits is None:
            return index
        return (*(index[axis] // weight % extent for axis, weight, extent in self.digits), *index[len(self.shape) :])

    def get(self, index: Index) -> Number:
        number: Number = self.array.item(self._split(index))
        return number

    def set(self, index: Index, number: Number) -> None:
        self.array[self._split(index)] = number

    def read(self, component: Index = ()) -> NDArray[Any]:
        source = np.asarray(component_of(self.array, component))
        result = np.empty(source.shape, source.dtype)
        copy_cells(result, source, len(self.element_shape) - len(component))
        return result.reshape(self.shape + self.element_shape[len(component) :])

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        target = component_of(self.array, component)
        element_axes = len(self.element_shape) - len(component)
        if values.ndim > element_axes:
            values = values.reshape(target.shape)
        if isinstance(target, np.ndarray):
            copy_cells(target, values, element_axes)
        else:
            target[...] = values


def component_of(array: NDArray[Any], component: Index) -> Any:
    key: Any = (..., *component)
    return array[key]


_CACHED_BYTES = 1 << 17


def copy_cells(target: NDArray[Any], source: NDArray[Any], element_axes: int) -> None:
    """`target[...] = source`. Between planes and interleaved components, NumPy alone is several times slower."""
    if not element_axes or target.size < 512 or source.shape != target.shape or source.strides == target.strides:
        np.copyto(target, source, "unsafe")
        return
    components = list(np.ndindex(target.shape[-element_axes:]))
    rows = max(1, _CACHED_BYTES * len(target) // target.nbytes)
    for start, component in itertools.product(range(0, len(target), rows), components):
        part: Any = (slice(start, start + rows), ..., *component)
        target[part] = source[part]


class SplitCells(Cells):
    """A matrix field whose components were placed one by one."""

    def __init__(self, parts: dict[Index, Cells], element_shape: tuple[int, ...]) -> None:
        self.parts, self.element_shape = parts, element_shape
        self.first = next(iter(parts.values()))
        self.dtype, self.shape, self.origin = self.first.dtype, self.first.shape, self.first.origin
        self.holds_lists = self.first.holds_lists
        self.allocations = [allocation for part in parts.values() for allocation in part.allocations]
        self.buffers = [buffer for part in parts.values() for buffer in part.buffers]

    def _route(self, index: Sequence[Value], type: DataType, access: Callable[..., Value | None]) -> Value:
        b, rank = builder(), len(self.shape)
        result = b.variable(b.const(type, 0))

        def visit(part: Cells) -> None:
            if (value := access(part, index[:rank])) is not None:
                result.set(value)

        for component, part in self.parts.items():
            chosen = b.const(u1, 1)
            for given, own in zip(index[rank:], component, strict=True):
                chosen &= given.eq(own)
            b.branch(chosen, partial(visit, part), lambda: None)
        return result.get()

    def load(self, index: Sequence[Value]) -> Value:
        return self._route(index, self.dtype, lambda part, cell: part.load(cell))

    def store(self, index: Sequence[Value], value: Value) -> None:
        self._route(index, self.dtype, lambda part, cell: part.store(cell, value))

    def store_if(self, guard: Guard, index: Sequence[Value], value: Value) -> None:
        rank = len(self.shape)
        component = tuple(entry.attr if entry.op is ops.CONST else -1 for entry in index[rank:])
        if component in self.parts:
            self.parts[component].store_if(guard, index[:rank], value)
        else:
            super().store_if(guard, index, value)

    def atomic(self, combine: Op, index: Sequence[Value], value: Value) -> Value:
        return self._route(index, self.dtype, lambda part, cell: part.atomic(combine, cell, value))

    def address(self, index: Sequence[Value]) -> Value:
        return self._route(index, i64, lambda part, cell: part.address(cell))

    def domain(self) -> Domain:
        return self.first.domain()

    def get(self, index: Index) -> Number:
        return self.parts[index[len(self.shape) :]].get(index[: len(self.shape)])

    def set(self, index: Index, number: Number) -> None:
        self.parts[index[len(self.shape) :]].set(index[: len(self.shape)], number)

    def read(self, component: Index = ()) -> NDArray[Any]:
        if component:
            return self.parts[component].read()
        return np.stack([part.read() for part in self.parts.values()], -1).reshape(self.shape + self.element_shape)

    def write(self, values: NDArray[Any], component: Index = ()) -> None:
        if component:
            self.parts[component].write(values)
        else:
            for own, part in self.parts.items():
                part.write(component_of(values, own) if values.ndim else values)
