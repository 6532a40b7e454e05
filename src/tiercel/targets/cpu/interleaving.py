"""Finds stores that together fill one vector or matrix element of an array, whose components lie side by side."""

from __future__ import annotations

from tiercel.ir import Block, Buffer, Value, ops
from tiercel.passes.lane_costs import WIDEST_STRIDE


def find_element_stores(block: Block, *, arrays_overlap: bool) -> dict[Value, list[Value]]:
    """For each such store, those of all the components. Each can wait until the last of them is due."""
    found: dict[Value, list[Value]] = {}
    pending: dict[Buffer, list[Value]] = {}
    for inst in block.body:
        if inst.op.pure:
            continue
        for inner in inst.blocks:
            found |= find_element_stores(inner, arrays_overlap=arrays_overlap)
        if inst.op not in ops.ACCESSES or arrays_overlap:
            pending.clear()
            continue
        buffer = inst.attr
        run = pending.pop(buffer, [])
        if inst.op is not ops.STORE or not _has_short_rows(buffer) or inst.args[-2].op is not ops.CONST:
            continue
        if inst.args[-2].attr != len(run) or (run and run[0].args[:-2] != inst.args[:-2]):
            run = []
        if inst.args[-2].attr == len(run):
            pending[buffer] = run = [*run, inst]
        if len(run) == buffer.shape[-1]:
            found |= dict.fromkeys(run, run)
    return found


def _has_short_rows(buffer: Buffer) -> bool:
    length = buffer.shape[-1] if len(buffer.shape) > 1 else None
    return isinstance(length, int) and 1 < length <= WIDEST_STRIDE and buffer.strides[-1] == buffer.type.size
