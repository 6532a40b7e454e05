"""Arrays of the host as arguments: copied to the GPU before a launch, and back after it if it writes them."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.layout.remote import address_of, byte_range
from tiercel.targets.gpu.memory import Block, Gpu

_MOST_KEPT = 512 << 20  # Allocating is slow, so the rooms are kept for the next launch, up to this size.


@dataclass
class _Span:
    """Bytes of the host. Arrays that overlap there lie in one span, and so overlap alike on the GPU."""

    low: int
    high: int
    members: list[int]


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
    """Its methods need the GPU to be entered."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._rooms: dict[int, Block] = {}

    def send(self, arrays: Mapping[int, NDArray[Any]], written: Container[int]) -> dict[int, int]:
        """Gives the address of each on the GPU."""
        addresses: dict[int, int] = {}
        for k, span in enumerate(sorted(_spans(arrays), key=lambda span: span.low - span.high)):
            # Members of other types stay aligned only if the span's start keeps its remainder.
            lead, size = span.low % 8 if len(span.members) > 1 else 0, span.high - span.low
            if k not in self._rooms or self._rooms[k].size < lead + size:
                self._rooms.pop(k, None)
                self._rooms[k] = Block(self.gpu, lead + size, zeroed=False)
            start = self._rooms[k].address + lead
            if size:
                self.gpu.upload(start, span.low, size)
                if any(key in written for key in span.members):
                    self.gpu.expect_download(start, size)
            addresses |= {key: start + address_of(arrays[key]) - span.low for key in span.members}
        return addresses

    def fetch(self, arrays: Mapping[int, NDArray[Any]], addresses: Mapping[int, int], written: Container[int]) -> None:
        for key, array in arrays.items():
            if key not in written or not array.size:
                continue
            low, high = byte_range(array)
            lead = address_of(array) - low
            if array.flags.forc:
                self.gpu.download(low, addresses[key], array.nbytes)
            else:  # The gaps between its elements are not ours to write.
                room = np.empty(high - low, np.uint8)
                self.gpu.download(room.ctypes.data, addresses[key] - lead, room.size)
                array[...] = np.ndarray(array.shape, array.dtype, room, lead, array.strides)
        if sum(room.size for room in self._rooms.values()) > _MOST_KEPT:
            self._rooms.clear()
