"""Carves allocations out of a few large buffers, since a shader can bind only a few.

An address holds its buffer's number in the high half and its offset in the low half, which is all that a shader uses.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tiercel.layout.allocation import round_up

PAGE = 16 << 10
"""Every buffer is a whole number of these."""
_ALIGNMENT = 64
_SMALLEST_BUFFER, _LARGEST_SHARED_BUFFER = 1 << 20, 256 << 20
_FIRST_NUMBER = 1 << 25  # No address of the host is as high.


def split(address: int) -> tuple[int, int]:
    return address >> 32, address & 0xFFFFFFFF


@dataclass
class _Chunk:
    buffer: Any
    size: int
    gaps: list[tuple[int, int]]
    """Where each free stretch starts and ends, in order."""

    @property
    def is_empty(self) -> bool:
        return self.gaps == [(0, self.size)]


class Heap:
    def __init__(self, create: Callable[[int], Any], largest: int) -> None:
        self._create, self._largest = create, largest
        self.chunks: dict[int, _Chunk] = {}
        self._numbers = itertools.count(_FIRST_NUMBER)

    def locate(self, address: int) -> tuple[Any, int]:
        number, offset = split(address)
        return self.chunks[number].buffer, offset

    def take(self, size: int) -> tuple[int, int]:
        """Gives the address, and the size as it was rounded."""
        size = round_up(max(size, 1), _ALIGNMENT)
        for number, chunk in self.chunks.items():
            for k, (start, end) in enumerate(chunk.gaps):
                if end - start >= size:
                    chunk.gaps[k : k + 1] = [(start + size, end)] * (start + size < end)
                    return number << 32 | start, size
        # Doubling keeps the buffers few, and at most half unused.
        usual = min(sum(chunk.size for chunk in self.chunks.values()), _LARGEST_SHARED_BUFFER, self._largest)
        room = round_up(max(size, usual, _SMALLEST_BUFFER), PAGE)
        number = next(self._numbers)
        self.chunks[number] = _Chunk(self._create(room), room, [(size, room)] * (size < room))
        return number << 32, size

    def give_back(self, address: int, size: int) -> list[Any]:
        """Gives the buffers that are no longer needed. One may stay, for a program that allocates at every step."""
        number, start = split(address)
        chunk, end = self.chunks[number], start + size
        gaps = chunk.gaps
        low = high = bisect.bisect(gaps, (start, start))
        if low and gaps[low - 1][1] == start:
            low, start = low - 1, gaps[low - 1][0]
        if high < len(gaps) and gaps[high][0] == end:
            high, end = high + 1, gaps[high][1]
        gaps[low:high] = [(start, end)]
        if not chunk.is_empty:
            return []
        empty = [each for each, other in self.chunks.items() if other.is_empty]
        if len(empty) < len(self.chunks) and chunk.size <= _LARGEST_SHARED_BUFFER:
            empty.remove(number)
        return [self.chunks.pop(each).buffer for each in empty]
