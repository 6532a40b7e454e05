"""Arrays in the memory of a GPU, which Python reaches only by copying."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiercel.locking import cached_property

_WORTH_A_TRANSFER = 1 << 16  # Bytes that take about as long to copy as it takes to start a copy.


class RemoteMemory(ABC):
    """Transfers follow the kernels launched so far. `read` waits for them, and raises the error of one that failed."""

    @abstractmethod
    def read(self, address: int, target: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def write(self, address: int, source: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def fill(self, address: int, count: int, pattern: bytes) -> None: ...

    def copy(self, address: int, source: RemoteMemory, source_address: int, size: int) -> None:
        source.read(source_address, between := np.empty(size, np.uint8))
        self.write(address, between)


class Flags(NamedTuple):
    c_contiguous: bool
    forc: bool
    aligned: bool
    writeable: bool


class RemoteArray:
    """Stands in for the NumPy array that a host device would give, as far as Tiercel itself uses one.

    Indexing gives views. `np.asarray` gives a read-only copy on the host, and `copy` one that can be written.
    """

    def __init__(
        self,
        base: RemoteMemory,
        address: int,
        dtype: np.dtype[Any],
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        *,
        writeable: bool = True,
    ) -> None:
        self.base, self.address, self.dtype, self.writeable = base, address, dtype, writeable
        self.shape, self.ndim, self.size, self.itemsize = tuple(shape), len(shape), math.prod(shape), dtype.itemsize
        self.nbytes = self.size * self.itemsize
        self.strides = self._packed_strides() if strides is None else tuple(strides)

    def _packed_strides(self) -> tuple[int, ...]:
        return tuple(self.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))

    @cached_property
    def flags(self) -> Flags:
        axes = list(zip(self.shape, self.strides, self._packed_strides(), strict=True))
        in_order = not self.size or all(n == 1 or step == packed for n, step, packed in axes)
        aligned = not any(x % self.itemsize for x in (self.address, *(step for n, step, _ in axes if n > 1)))
        return Flags(in_order, in_order, aligned, self.writeable)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on a GPU>"

    def __getitem__(self, key: Any) -> RemoteArray:
        """Takes integers, slices and an ellipsis."""
        keys = list(key) if isinstance(key, tuple) else [key]
        gap = next((k for k, x in enumerate(keys) if x is ...), len(keys))
        keys[gap : gap + 1] = [slice(None)] * (self.ndim - len(keys) + (gap < len(keys)))
        address, shape, strides = self.address, [], []
        for given, extent, stride in zip(keys, self.shape, self.strides, strict=True):
            chosen = range(extent)[given]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(stride * chosen.step)
            address += stride * (chosen.start if isinstance(chosen, range) else chosen)
        return RemoteArray(self.base, address, self.dtype, shape, strides, writeable=self.writeable)

    def __setitem__(self, key: Any, values: Any) -> None:
        target = self[key]
        if not target.size:
            return
        layout = target.dtype, target.shape, target.strides
        if isinstance(values, RemoteArray) and (values.dtype, values.shape, values.strides) == layout and target._solid:
            self.base.copy(byte_range(target)[0], values.base, byte_range(values)[0], target.nbytes)
        else:
            target._write(np.asarray(values))

    @property
    def _solid(self) -> bool:
        low, high = byte_range(self)
        return high - low == self.nbytes

    def _pieces(self) -> Iterator[tuple[Any, ...]]:
        """Subscripts that each take one transfer: several, where that skips long gaps."""
        low, high = byte_range(self)
        axis = max(range(self.ndim), key=lambda k: abs(self.strides[k]) * (self.shape[k] > 1), default=None)
        if axis is None or high - low - self.nbytes <= self.shape[axis] * _WORTH_A_TRANSFER:
            yield (slice(None),) * self.ndim
            return
        for k in range(self.shape[axis]):
            one = slice(k, k + 1)
            for piece in self[(slice(None),) * axis + (one,)]._pieces():
                yield (*piece[:axis], one, *piece[axis + 1 :])

    def _mirror(self, *, filled: bool) -> tuple[NDArray[np.uint8], NDArray[Any]]:
        """Bytes on the host for all from its first cell to its last, and its cells among them."""
        low, high = byte_range(self)
        room = np.empty(high - low, np.uint8)
        if filled:
            self.base.read(low, room)
        return room, np.ndarray(self.shape, self.dtype, room, self.address - low, self.strides)

    def _write(self, values: NDArray[Any]) -> None:
        for piece in self._pieces():
            part = self[piece]
            if values.size == 1 < part.size and part._solid:
                self.base.fill(byte_range(part)[0], part.size, values.astype(self.dtype).tobytes())
                continue
            room, cells = part._mirror(filled=not part._solid)
            np.copyto(cells, np.broadcast_to(values, self.shape)[piece], "unsafe")
            self.base.write(byte_range(part)[0], room)

    def copy(self, order: str = "K") -> NDArray[Any]:
        if self.size and self._solid:
            return self._mirror(filled=True)[1]
        result = np.empty(self.shape, self.dtype)
        for piece in self._pieces() if self.size else ():
            result[piece] = self[piece]._mirror(filled=True)[1]
        return result

    def item(self, index: tuple[int, ...]) -> Any:
        return self[index].copy().item()

    def reshape(self, shape: Sequence[int]) -> Any:
        return self if tuple(shape) == self.shape else np.asarray(self).reshape(shape)

    def ravel(self) -> NDArray[Any]:
        return self.copy().ravel()

    def tolist(self) -> Any:
        return self.copy().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        result = self.copy().astype(dtype or self.dtype, copy=False)
        result.flags.writeable = bool(copy)  # A write to what was taken for a view would be lost.
        return result

    def __array_function__(self, function: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
        if function is np.may_share_memory:
            (low, high), (other_low, other_high) = map(byte_range, args)
            return max(low, other_low) < min(high, other_high)
        return function(*(np.asarray(x) if isinstance(x, RemoteArray) else x for x in args), **kwargs)


def address_of(array: Any) -> int:
    """Of the first element, on the host or not. A GPU's addresses differ from all of the host's."""
    address: int = array.address if isinstance(array, RemoteArray) else array.__array_interface__["data"][0]
    return address


def byte_range(array: Any) -> tuple[int, int]:
    low = high = address_of(array)
    if not array.size:
        return low, high
    for extent, stride in zip(array.shape, array.strides, strict=True):
        low, high = low + min(0, (extent - 1) * stride), high + max(0, (extent - 1) * stride)
    return low, high + array.itemsize


def view_of(storage: Any, buffer: Any) -> NDArray[Any]:
    """A buffer's cells within the bytes of its memory."""
    view: Any
    if isinstance(storage, RemoteArray):
        view = RemoteArray(
            storage.base, storage.address + buffer.offset, buffer.type.numpy, buffer.shape, buffer.strides
        )
        return view  # type: ignore[no-any-return]
    return np.ndarray(buffer.shape, buffer.type.numpy, storage, buffer.offset, buffer.strides)
