"""Finds a value, or a local buffer, that is used where it is not defined."""

from __future__ import annotations

from tiercel.ir import ops
from tiercel.ir.nodes import Block, Buffer, Kernel, Space, Value


def first_stray(kernel: Kernel) -> Value | None:
    """The instruction that makes such a use or, if a block yields it, the value itself."""
    visible: set[Value | Buffer] = {*kernel.args}

    def search(block: Block) -> Value | None:
        defined: list[Value | Buffer] = [*block.params]
        visible.update(defined)
        for inst in block.body:
            if not visible.issuperset(inst.args) and any(x.op is not ops.CONST and x not in visible for x in inst.args):
                return inst
            if inst.op in ops.ACCESSES and inst.attr.memory.space is Space.LOCAL and inst.attr not in visible:
                return inst
            for inner in inst.blocks:
                if (found := search(inner)) is not None:
                    return found
            fresh = (inst.attr,) if inst.op is ops.DECLARE else (inst, *inst.results)
            defined += fresh
            visible.update(fresh)
        stray = next((x for x in block.yields if x.op is not ops.CONST and x not in visible), None)
        visible.difference_update(defined)
        return stray

    visible.update(kernel.constants.values())
    for body in (kernel.body, *(function.body for function in kernel.functions.values())):
        if (stray := search(body)) is not None:
            return stray
    return None
