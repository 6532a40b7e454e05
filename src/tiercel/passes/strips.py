"""Finds loads, or stores, with which an iteration walks along adjacent cells: `a[i, 0]`, `a[i, 1]` ... `a[i, 15]`.

With `i` across the lanes each would be a gather. Together they are one plain access a lane, and a transposition.
"""

from __future__ import annotations

from tiercel.ir import Block, Buffer, Space, Value, ops
from tiercel.passes.addresses import split_constant

STRIP = 16


def find_strips(block: Block) -> dict[Value, list[Value]]:
    """For each such access, its strip. Nothing stands between them that would notice if they were made all at once."""
    found: dict[Value, list[Value]] = {}
    strip: list[Value] = []
    for inst in block.body:
        for inner in inst.blocks:
            found |= find_strips(inner)
        if inst.op.pure:
            continue
        if inst.op is not ops.LOAD and inst.op is not ops.STORE:
            strip = []
        elif inst.attr.memory.space is not Space.LOCAL:
            strip = [*strip, inst] if strip and _follows(strip[-1], inst) else [inst]
            if len(strip) == STRIP:
                found |= dict.fromkeys(strip, strip)
                strip = []
    return found


def _follows(earlier: Value, later: Value) -> bool:
    buffer: Buffer = earlier.attr
    if later.op is not earlier.op or later.attr is not buffer:
        return False
    distance = 0
    for x, y, stride in zip(earlier.args, later.args, buffer.strides, strict=False):
        if x is not y:
            (x_base, x_offset), (y_base, y_offset) = split_constant(x), split_constant(y)
            if x_base is not y_base or not isinstance(stride, int):
                return False
            distance += (y_offset - x_offset) * stride
    return bool(distance == buffer.type.size)
