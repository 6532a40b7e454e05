"""Make a very short last axis of a parallel loop a serial loop, so that the axis before it gets the lanes.

parallel i, k in (n, 3):      =>      parallel i in n:
    ...                                   for k in range(3): ...
"""

from __future__ import annotations

from tiercel.ir import Block, Builder, Kernel, Value, ops
from tiercel.ir.types import u1
from tiercel.passes.loops import axes, extent, parallel_loops, used_in

_SHORT = 4


def sink_short_axes(kernel: Kernel) -> None:
    for _, loop in parallel_loops(kernel.body):
        if len(loop.args) == 2 or loop.results or any(value.op.combine for value in used_in(loop.blocks[0])):
            continue  # What an atomic gives would no longer come in the order of the indices.
        while len(loop.args) > 2 and (extent(*axes(loop)[-1]) or _SHORT + 1) <= _SHORT:
            (inner,), outer = loop.blocks, Block()
            outer.params, inner.params = inner.params[:-1], inner.params[-1:]
            inner.yields = [Builder(kernel).const(u1, True)]
            outer.body = [Value(ops.FOR, None, loop.args[-2:], None, loop.position)]
            outer.body[0].blocks = (inner,)
            loop.args, loop.blocks = loop.args[:-2], (outer,)
