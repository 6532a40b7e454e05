"""What the threads of a block do together. `ti.loop_config(block_dim=...)` sets how many there are."""

from __future__ import annotations

import numbers
import operator
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.annotations import scalar_type
from tiercel.frontend.values import assign, load
from tiercel.ir import Value
from tiercel.ir.types import i32, u1
from tiercel.lang.elements import element, indices_of
from tiercel.lang.matrix_types import MatrixType
from tiercel.layout.cells import DenseCells
from tiercel.passes import thread_ops as threads
from tiercel.simt.operation import operation, require_gpu


@operation
def sync() -> None:
    """Waits for every thread of the block that has not ended, and makes what they wrote visible."""
    threads.BARRIER()


@operation
def sync_all_nonzero(predicate: Value) -> Value:
    return threads.COUNTING_BARRIER(~predicate.cast(u1)).eq(0).cast(i32)


@operation
def sync_any_nonzero(predicate: Value) -> Value:
    return threads.COUNTING_BARRIER(predicate).ne(0).cast(i32)


@operation
def sync_count_nonzero(predicate: Value) -> Value:
    return threads.COUNTING_BARRIER(predicate)


@operation
def mem_sync() -> None:
    """The block sees this thread's earlier writes before its later ones."""
    threads.BLOCK_FENCE()


@operation
def thread_idx() -> Value:
    return threads.THREAD()


@operation
def global_thread_idx() -> Value:
    return threads.global_thread()


class SharedArray:
    """An array in fast memory, one for each block. Its elements are undefined until a thread sets them."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        require_gpu("ti.simt.block.SharedArray")
        extents = shape if isinstance(shape, tuple | list) else (shape,)
        if not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in extents):
            raise TaichiTypeError("the shape of a SharedArray must be positive integers known at compile time")
        self.shape, self.dtype = tuple(map(operator.index, extents)), dtype
        scalar, own_shape = (dtype.dtype, dtype.get_shape()) if isinstance(dtype, MatrixType) else (dtype, ())
        self._cells = DenseCells(threads.shared_buffer(scalar_type(scalar), self.shape + own_shape), own_shape)

    def __getitem__(self, key: Any) -> Any:
        return element(self._cells, indices_of(key, len(self.shape)))

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self[key], load(value))

    __iter__ = None
