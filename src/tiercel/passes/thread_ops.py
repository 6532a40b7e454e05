"""The ops with which the threads of a GPU tell themselves apart and work together.

A grid is made of blocks, whose threads share memory and barriers, and a block of warps, whose lanes swap values.
None of the ops is pure, since what it gives depends on which threads reach it. A mask is a `u32` with a bit for
each lane that takes part; a thread that has ended is never waited for.
"""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.ir import Block, Buffer, DataType, Kernel, Memory, Op, Space, Value, builder, ops
from tiercel.ir.builder import Operand, local_buffer
from tiercel.ir.nodes import Effect
from tiercel.ir.types import i32, i64, u1, u32, u64, unsigned
from tiercel.passes.loops import bodies

WARP = 32
"""The most lanes that a warp has."""
WHOLE_WARP = 2**WARP - 1


class ThreadOp(Op):
    def __init__(self, name: str, result: DataType | None, *operands: DataType, effect: Effect = Effect.WRITE) -> None:
        super().__init__(name, effect=effect, cost=2)
        self.result, self.operands = result, operands

    def __call__(self, *operands: Operand) -> Value:
        b = builder()
        typed = [b.value(x, type).cast(type) for x, type in zip(operands, self.operands, strict=True)]
        return b.emit(self, self.result, typed)


THREAD = ThreadOp("thread", i32, effect=Effect.READ)  # Within its block.
BLOCK = ThreadOp("block", i32, effect=Effect.READ)
BLOCK_SIZE = ThreadOp("block_size", i32, effect=Effect.READ)
GRID_SIZE = ThreadOp("grid_size", i32, effect=Effect.READ)  # In blocks.
LANE = ThreadOp("lane", i32, effect=Effect.READ)
WARP_SIZE = ThreadOp("warp_size", i32, effect=Effect.READ)

ACTIVE = ThreadOp("active", u32)  # The lanes that happen to run this together.
BALLOT = ThreadOp("ballot", u32, u32, u1)  # (mask, condition) to the lanes in which it holds
MATCH = ThreadOp("match", u32, u32, u32)  # (mask, value) to the lanes that have the same
# (mask, value, lane or distance). A lane whose source lies outside the warp keeps its own value.
SHUFFLE, SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_XOR = (
    ThreadOp(f"shuffle{kind}", u32, u32, u32, u32) for kind in ("", "_up", "_down", "_xor")
)

WARP_BARRIER = ThreadOp("warp_barrier", None, u32)
BARRIER = ThreadOp("barrier", None)
COUNTING_BARRIER = ThreadOp("counting_barrier", i32, u1)  # How many threads of the block came with a true operand.
BLOCK_FENCE = ThreadOp("block_fence", None)
GRID_FENCE = ThreadOp("grid_fence", None)
ATTEND = ThreadOp("attend", None, u1)  # Unless its operand holds, the thread does no more than come to the barriers.
BLOCK_BARRIERS = frozenset({BARRIER, COUNTING_BARRIER})
_ORDERING = frozenset({WARP_BARRIER, BARRIER, COUNTING_BARRIER, BLOCK_FENCE, GRID_FENCE})

SHARE = ThreadOp("share", None)  # attr: a buffer of which each block has its own copy, undefined at first


def shared_buffer(type: DataType, shape: Sequence[int]) -> Buffer:
    buffer = local_buffer(type, shape)
    buffer.memory = Memory(Space.FIELD)  # To the passes it is memory that every iteration can reach.
    builder().emit(SHARE, None, (), buffer)
    return buffer


def lowest_lane(mask: Value) -> Value:
    return ops.POPCOUNT((mask & -mask) - 1).cast(i32)


def global_thread() -> Value:
    return BLOCK() * BLOCK_SIZE() + THREAD()


def shuffle(op: ThreadOp, mask: Operand, value: Value, source: Operand) -> Value:
    """One of the shuffles, for a value of any type."""
    type = value.type
    bits = value.bitcast(unsigned(type.bits))
    moved = op(mask, bits, source)
    if type.bits == 64:
        moved = op(mask, bits >> 32, source).cast(u64) << 32 | moved.cast(u64)
    return moved.cast(bits.type).bitcast(type)


def match(mask: Operand, value: Value) -> Value:
    """`MATCH`, for a value of any type."""
    bits = value.bitcast(unsigned(value.type.bits))
    return MATCH(mask, bits) & MATCH(mask, bits >> 32) if value.type.bits == 64 else MATCH(mask, bits)


def combine_warp(combine: Op, value: Value) -> Value:
    """In every lane of a whole warp, the values of all its lanes combined."""
    for step in range(WARP.bit_length() - 1):
        value = combine(value, shuffle(SHUFFLE_XOR, WHOLE_WARP, value, 1 << step))
    return value


def combine_lanes(combine: Op, active: Value, value: Value, end: Operand = WARP) -> Value:
    """The values of the active lanes below `end`, combined one by one."""
    b = builder()
    total, left = b.variable(b.const(value.type, ops.neutral(combine, value.type))), b.variable(active)
    with b.repeat() as loop:
        source = lowest_lane(left.get())
        theirs = shuffle(SHUFFLE, active, value, source)
        total.set((source < end).select(combine(total.get(), theirs), total.get()))
        left.set(left.get() & left.get() - 1)
        loop.again = left.get().ne(0)
    return total.get()


def admit_thread_ops(kernel: Kernel) -> None:
    """Makes a kernel with these ops fit for the other passes.

    Shared buffers join its memories. Each barrier or fence is followed by a foreign call to nothing, since that is
    what the passes take to change any cell; a target emits no code for it.
    """

    def visit(block: Block) -> None:
        body = []
        for inst in block.body:
            body.append(inst)
            if inst.op in _ORDERING:
                body.append(Value(ops.FOREIGN, None, (nothing,)))
            elif inst.op is SHARE and inst.attr.memory not in kernel.memories:
                kernel.memories.append(inst.attr.memory)
            for inner in inst.blocks:
                visit(inner)
        block.body = body

    nothing = Value(ops.CONST, i64, (), 0)
    for body in bodies(kernel):
        visit(body)
