"""What the 32 lanes of a warp do together. Every lane in `mask` must make the same call, or have ended."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tiercel.ir import DataType, Value
from tiercel.ir.types import f32, i32, u1, u32
from tiercel.passes import thread_ops as threads
from tiercel.simt.operation import operation


@operation
def all_nonzero(mask: Value, predicate: Value) -> Value:
    return threads.BALLOT(mask, ~predicate.cast(u1)).eq(0).cast(i32)


@operation
def any_nonzero(mask: Value, predicate: Value) -> Value:
    return threads.BALLOT(mask, predicate).ne(0).cast(i32)


@operation
def unique(mask: Value, predicate: Value) -> Value:
    """1 if the predicate is zero in all the lanes, or in none."""
    return (threads.BALLOT(mask, predicate).eq(0) | threads.BALLOT(mask, ~predicate.cast(u1)).eq(0)).cast(i32)


@operation
def ballot(predicate: Value) -> Value:
    """A bit for each lane of the whole warp in which the predicate is not zero."""
    return threads.BALLOT(threads.WHOLE_WARP, predicate)


def _shuffle(name: str, op: threads.ThreadOp, type: DataType) -> Callable[..., Any]:
    def build(mask: Value, val: Value, offset: Value) -> Value:
        return threads.shuffle(op, mask, val.cast(type), offset)

    build.__name__ = build.__qualname__ = f"shfl_{name}_{type}"
    return operation(build)


shfl_sync_i32, shfl_sync_f32 = (_shuffle("sync", threads.SHUFFLE, type) for type in (i32, f32))
shfl_up_i32, shfl_up_f32 = (_shuffle("up", threads.SHUFFLE_UP, type) for type in (i32, f32))
shfl_down_i32, shfl_down_f32 = (_shuffle("down", threads.SHUFFLE_DOWN, type) for type in (i32, f32))
shfl_xor_i32, shfl_xor_f32 = (_shuffle("xor", threads.SHUFFLE_XOR, type) for type in (i32, f32))


@operation
def match_any(mask: Value, value: Value) -> Value:
    """The lanes whose value has the same bits as this one's."""
    return threads.match(mask, value)


@operation
def match_all(mask: Value, val: Value) -> Value:
    """`mask` if all its lanes have the same value, or else 0."""
    return threads.match(mask, val).eq(threads.BALLOT(mask, True)).select(mask.cast(u32), 0)


@operation
def active_mask() -> Value:
    return threads.ACTIVE()


@operation
def sync(mask: Value) -> None:
    threads.WARP_BARRIER(mask)
