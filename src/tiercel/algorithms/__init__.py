"""Sorting and prefix sums, in place and on the device."""

from tiercel.algorithms.scan import PrefixSumExecutor
from tiercel.algorithms.sort import parallel_sort

__all__ = ["PrefixSumExecutor", "parallel_sort"]
