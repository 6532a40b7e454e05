"""`x[2:8, ::2]` in Python scope. Reading gives a copy, as a NumPy array."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tiercel.errors import OutOfBoundsError, TaichiIndexError
from tiercel.lang.container import Container
from tiercel.lang.interop import from_dlpack, view_of
from tiercel.lang.matrix import Matrix
from tiercel.lang.slice_kernels import move_window


def _parts(key: Any) -> list[Any]:
    return list(key) if isinstance(key, tuple) else [key]


def is_slice(key: Any) -> bool:
    return any(part is ... or isinstance(part, slice) for part in _parts(key))


def _chosen(part: Any, low: int, extent: int) -> range:
    """Counted from zero. On an axis with an offset, a negative bound is an index, not a distance from the end."""
    if not isinstance(part, slice):
        if not 0 <= operator.index(part) - low < extent:
            raise OutOfBoundsError(f"index {part} is out of bounds for an axis from {low} to {low + extent - 1}")
        return range(part - low, part - low + 1)
    if low:
        start, stop = (x if x is None else x - low if x >= low else -extent - 1 for x in (part.start, part.stop))
        part = slice(start, stop, part.step)
    return range(*part.indices(extent))


class Window:
    def __init__(self, x: Container, key: Any) -> None:
        self.x, self.origin = x, x._open().origin
        parts, rank = _parts(key), len(x.shape)
        gap = next((k for k, part in enumerate(parts) if part is ...), len(parts))
        parts[gap : gap + 1] = [slice(None)] * (rank - len(parts) + (gap < len(parts)))
        if len(parts) != rank or any(part is ... for part in parts):
            raise TaichiIndexError(f"{key} does not fit the {rank} axes of shape {x.shape}")
        self.ranges = list(map(_chosen, parts, self.origin, x.shape))
        self.full_shape = (*map(len, self.ranges), *x._element_shape)
        kept = [len(own) for own, part in zip(self.ranges, parts, strict=True) if isinstance(part, slice)]
        self.shape = (*kept, *x._element_shape)
        self._key = (*(slice(own.start, None if own.stop < 0 else own.stop, own.step) for own in self.ranges), ...)

    def read(self) -> Any:
        values = np.empty(self.full_shape, self.x.dtype.numpy)
        self._move(values, inwards=False)
        return values.reshape(self.shape)

    def write(self, value: Any) -> None:
        values = np.asarray(value.to_numpy() if isinstance(value, Matrix) else value, self.x.dtype.numpy)
        self.x._touch(None, written=True)
        self._move(np.broadcast_to(values, self.shape).reshape(self.full_shape), inwards=True)

    def _move(self, values: Any, *, inwards: bool) -> None:
        view = view_of(self.x)
        if not values.size:
            return
        if view is None:  # A kernel visits just the window, however vast a sparse field is.
            starts = [own.start + low for own, low in zip(self.ranges, self.origin, strict=True)]
            steps = [own.step for own in self.ranges]
            shared = from_dlpack(np.ascontiguousarray(values), len(self.x._element_shape))
            move_window.launcher.launch((self.x, starts, steps, shared, inwards))  # A tape has seen it already.
        elif inwards:
            view[self._key] = values
        else:
            values[...] = view[self._key]
