"""Arrays of the host as arguments: copied to the GPU before a launch, and back after it if it writes them."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.layout.remote import address_of, byte_range
from tiercel.targets.cuda.driver import Context
from tiercel.targets.cuda.memory import Block

_ALIGNMENT = 256
_MOST_KEPT = 512 << 20  # Allocating waits for the GPU, so the room is kept for the next launch, up to this size.


@dataclass
class _Span:
    """Bytes of the host. Arrays that overlap there lie in one span, and so overlap alike on the GPU."""

    low: int
    high: int
    members: list[int]
    offset: int = 0


def _spans(arrays: Mapping[int, NDArray[Any]]) -> list[_Span]:
    spans: list[_Span] = []
    for (low, high), key in sorted((byte_range(array), key) for key, array in arrays.items()):
        if spans and low < spans[-1].high:
            spans[-1].high = max(spans[-1].high, high)
            spans[-1].members.append(key)
        else:
            spans.append(_Span(low, high, [key]))
    return spans


class Stage:
    """Both methods need the context to be entered."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._room: Block | None = None

    def send(self, arrays: Mapping[int, NDArray[Any]]) -> dict[int, int]:
        """Gives the address of each on the GPU."""
        spans, size = _spans(arrays), 0
        for span in spans:
            # Members of other types stay aligned only if the span's start keeps its remainder.
            span.offset = size + (span.low % 8 if len(span.members) > 1 else 0)
            size = -(-(span.offset + span.high - span.low) // _ALIGNMENT) * _ALIGNMENT
        if self._room is None or self._room.size < size:
            self._room = None
            self._room = Block(self.context, size, zeroed=False)
        addresses: dict[int, int] = {}
        for span in spans:
            start = self._room.address + span.offset
            if span.high > span.low:
                self.context.call("cuMemcpyHtoD", start, span.low, span.high - span.low)
            addresses |= {key: start + address_of(arrays[key]) - span.low for key in span.members}
        return addresses

    def fetch(self, arrays: Mapping[int, NDArray[Any]], addresses: Mapping[int, int], written: Container[int]) -> None:
        for key, array in arrays.items():
            if key not in written or not array.size:
                continue
            low, high = byte_range(array)
            lead = address_of(array) - low
            if array.flags.forc:
                self.context.call("cuMemcpyDtoH", low, addresses[key], array.nbytes)
            else:  # The gaps between its elements are not ours to write.
                room = np.empty(high - low, np.uint8)
                self.context.call("cuMemcpyDtoH", room.ctypes.data, addresses[key] - lead, room.size)
                array[...] = np.ndarray(array.shape, array.dtype, room, lead, array.strides)
        if self._room is not None and self._room.size > _MOST_KEPT:
            self._room = None
