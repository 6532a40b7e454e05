"""Moves a strip of adjacent cells for each lane: one plain access a lane, and shuffles in between.

Laid end to end, the lanes' strips are one long list of cells. Parting its even cells from its odd ones, as often as
it takes to halve the length of a strip down to one, leaves a vector for each place in the strip.
"""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.ir import DataType
from tiercel.targets.cpu.vectors import Vectors
from tiercel.targets.llvm.writer import scalar_type


def load_strips(v: Vectors, type: DataType, pointers: Sequence[str], length: int) -> list[str]:
    """Lane `k` of vector `j` is cell `j` from `pointers[k]` on. `length` is a power of two, and at most the lanes."""
    element, size = scalar_type(type), length
    parts = [v.w.emit(f"load <{length} x {element}>, ptr {pointer}, align 1") for pointer in pointers]
    while size < v.lanes:
        parts = [v.shuffle(f"<{size} x {element}>", x, range(2 * size), y) for x, y in _neighbours(parts)]
        size *= 2
    for _ in range(length.bit_length() - 1):
        pairs = _neighbours(parts)
        parts = [v.shuffle(v.type(type), x, range(odd, 2 * v.lanes, 2), y) for odd in (0, 1) for x, y in pairs]
    return parts


def store_strips(v: Vectors, type: DataType, pointers: Sequence[str], parts: Sequence[str]) -> None:
    """The reverse of `load_strips`."""
    length, lanes = len(parts), v.lanes
    woven = [lane + side for lane in range(lanes) for side in (0, lanes)]
    for _ in range(length.bit_length() - 1):
        pairs = zip(parts[: length // 2], parts[length // 2 :], strict=True)
        parts = [v.shuffle(v.type(type), x, picks, y) for x, y in pairs for picks in (woven[:lanes], woven[lanes:])]
    for lane, pointer in enumerate(pointers):
        part, first = divmod(lane * length, lanes)
        cells = v.shuffle(v.type(type), parts[part], range(first, first + length))
        v.w.do(f"store <{length} x {scalar_type(type)}> {cells}, ptr {pointer}, align 1")


def _neighbours(parts: Sequence[str]) -> list[tuple[str, str]]:
    return list(zip(parts[::2], parts[1::2], strict=True))
