"""A radix sort, from the lowest byte to the highest. Each round counts the digits in every chunk, and then moves."""

from __future__ import annotations

from typing import Any

from tiercel.algorithms import kernels
from tiercel.algorithms.chunks import chunks_of, length_of
from tiercel.errors import ArrayMismatchError
from tiercel.ir.types import i32
from tiercel.lang.creation import ndarray
from tiercel.lang.scratch import origin_of, spare_for


def parallel_sort(keys: Any, values: Any = None) -> None:
    """Sorts `keys` upwards, with NaN last, and moves `values` with them. Equal keys keep their order."""
    n = length_of(keys, "keys")
    values = None if values is keys else values
    if values is not None and length_of(values, "values", scalars=False) != n:
        raise ArrayMismatchError(f"there are {n} keys, but {values.shape[0]} values")
    chunks = chunks_of(n)
    places, starts = ndarray(i32, (chunks.number, kernels.DIGITS)), ndarray(i32, kernels.DIGITS)
    home = source = _side(keys, values)
    target = _side(*(x if x is None else spare_for(x, n) for x in (keys, values)))
    for shift in range(0, 8 * keys.dtype.size, 8):
        if kernels.count_digits(*source[:2], shift, chunks.size, places, starts) < n:
            kernels.move_by_digit(*source, *target, shift, chunks.size, places, starts)
            source, target = target, source
    if source is not home:
        for k in (0,) if values is None else (0, 2):
            kernels.copy(source[k], *home[k : k + 2])


def _side(keys: Any, values: Any) -> tuple[Any, ...]:
    """Each with its first index."""
    return keys, origin_of(keys)[0], values, 0 if values is None else origin_of(values)[0]
