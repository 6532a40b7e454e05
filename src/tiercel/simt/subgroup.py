"""Operations over the lanes of a warp that reach the call together. They take values of any type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.ir import Op, Value, builder, ops
from tiercel.ir.types import i32, u1, u32
from tiercel.passes import thread_ops as threads
from tiercel.passes.thread_ops import WARP, WHOLE_WARP
from tiercel.simt.operation import operation


@operation
def barrier() -> None:
    threads.WARP_BARRIER(WHOLE_WARP)


@operation
def memory_barrier() -> None:
    threads.BLOCK_FENCE()


@operation
def group_size() -> Value:
    return threads.WARP_SIZE()


@operation
def invocation_id() -> Value:
    return threads.LANE()


@operation
def elect() -> Value:
    """1 in the first lane, and 0 in the others."""
    return threads.lowest_lane(threads.ACTIVE()).eq(threads.LANE()).cast(i32)


@operation
def all_true(cond: Value) -> Value:
    return threads.BALLOT(threads.ACTIVE(), ~cond.cast(u1)).eq(0).cast(i32)


@operation
def any_true(cond: Value) -> Value:
    return threads.BALLOT(threads.ACTIVE(), cond).ne(0).cast(i32)


@operation
def all_equal(value: Value) -> Value:
    active = threads.ACTIVE()
    first = threads.shuffle(threads.SHUFFLE, active, value, threads.lowest_lane(active))
    return threads.BALLOT(active, value.ne(first)).eq(0).cast(i32)


@operation
def broadcast_first(value: Value) -> Value:
    active = threads.ACTIVE()
    return threads.shuffle(threads.SHUFFLE, active, value, threads.lowest_lane(active))


@operation
def shuffle(value: Value, index: Value) -> Value:
    return threads.shuffle(threads.SHUFFLE, threads.ACTIVE(), value, index)


broadcast = shuffle


@operation
def shuffle_xor(value: Value, mask: Value) -> Value:
    return threads.shuffle(threads.SHUFFLE_XOR, threads.ACTIVE(), value, mask)


@operation
def shuffle_up(value: Value, offset: Value) -> Value:
    return threads.shuffle(threads.SHUFFLE_UP, threads.ACTIVE(), value, offset)


@operation
def shuffle_down(value: Value, offset: Value) -> Value:
    return threads.shuffle(threads.SHUFFLE_DOWN, threads.ACTIVE(), value, offset)


def _inclusive(combine: Op, value: Value) -> Value:
    lane = threads.LANE()
    for distance in (1 << step for step in range(WARP.bit_length() - 1)):
        earlier = threads.shuffle(threads.SHUFFLE_UP, WHOLE_WARP, value, distance)
        value = (lane >= distance).select(combine(earlier, value), value)
    return value


def _exclusive(combine: Op, value: Value) -> Value:
    earlier = threads.shuffle(threads.SHUFFLE_UP, WHOLE_WARP, _inclusive(combine, value), 1)
    return threads.LANE().eq(0).select(ops.neutral(combine, value.type), earlier)


def _family(
    kind: str, of_whole_warp: Callable[[Op, Value], Value], end: Callable[[Value], Value]
) -> list[Callable[..., Any]]:
    """The operation for each of add, mul, min, max, and, or and xor. `end` gives a lane the first that it omits."""

    def member(combine: Op) -> Callable[..., Any]:
        def build(value: Value) -> Value:
            if value.type.is_float and combine in (ops.AND, ops.OR, ops.XOR):
                raise TaichiTypeError(f"ti.simt.subgroup.{build.__name__}() takes integers, not {value.type}")
            value, active = value.cast(u32 if value.type is u1 else value.type), threads.ACTIVE()
            return builder().choose(
                active.eq(WHOLE_WARP),
                lambda: [of_whole_warp(combine, value)],
                lambda: [threads.combine_lanes(combine, active, value, end(threads.LANE()))],
            )[0]

        build.__name__ = build.__qualname__ = f"{kind}_{combine.name}"
        return operation(build)

    return [member(combine) for combine in (ops.ADD, ops.MUL, ops.MIN, ops.MAX, ops.AND, ops.OR, ops.XOR)]


reduce_add, reduce_mul, reduce_min, reduce_max, reduce_and, reduce_or, reduce_xor = _family(
    "reduce", threads.combine_warp, lambda lane: lane + WARP
)
inclusive_add, inclusive_mul, inclusive_min, inclusive_max, inclusive_and, inclusive_or, inclusive_xor = _family(
    "inclusive", _inclusive, lambda lane: lane + 1
)
exclusive_add, exclusive_mul, exclusive_min, exclusive_max, exclusive_and, exclusive_or, exclusive_xor = _family(
    "exclusive", _exclusive, lambda lane: lane
)
