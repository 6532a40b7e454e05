"""Prefix sums."""

from __future__ import annotations

from typing import Any

from tiercel.algorithms import kernels
from tiercel.algorithms.chunks import chunks_of, length_of
from tiercel.errors import ArrayMismatchError, TaichiRuntimeTypeError
from tiercel.ir.types import f16, f32, u1
from tiercel.lang.scratch import origin_of, spare_for


class PrefixSumExecutor:
    """Replaces each of the first `length` elements by the sum of itself and all before it. Integers wrap around."""

    def __init__(self, length: int) -> None:
        self.length = length

    def run(self, input_arr: Any) -> None:
        if not 0 <= self.length <= length_of(input_arr, "input_arr"):
            raise ArrayMismatchError(f"this executor sums {self.length} elements, but is given {input_arr.shape[0]}")
        if input_arr.dtype is u1:
            raise TaichiRuntimeTypeError("ti.u1 cannot hold a sum: keep the flags in a field of ti.i32")
        if self.length:
            chunks = chunks_of(self.length)
            sums = spare_for(input_arr, chunks.number, f32 if input_arr.dtype is f16 else input_arr.dtype)
            kernels.scan(input_arr, origin_of(input_arr)[0], self.length, chunks.size, sums)
