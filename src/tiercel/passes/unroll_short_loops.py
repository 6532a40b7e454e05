"""Write out a serial loop of a few iterations and a small body.

    for c in range(3):             y[i, 0] = x[i, 0]
        y[i, c] = x[i, c]    =>    y[i, 1] = x[i, 1]
                                   y[i, 2] = x[i, 2]

Constant indices let the components of an element move together, and a local array stay in registers.
"""

from __future__ import annotations

from tiercel.ir import Block, Kernel, Value, ops
from tiercel.ir.rewrite import SelectiveRewriter
from tiercel.passes.loops import bodies, never_leaves_early, trip_count

_MOST_TRIPS = 4
_LARGEST_RESULT = 320  # Instructions, with those of the loops within it that are written out too.


def unroll_short_loops(kernel: Kernel) -> None:
    chosen: set[Value] = set()

    def size(block: Block) -> float:
        """Infinite if it holds a loop that stays."""
        total = 0.0
        for inst in block.body:
            inner = sum(map(size, inst.blocks))
            if inst.op in (ops.FOR, ops.WHILE, ops.PARALLEL):
                trips = trip_count(inst) if inst.op is ops.FOR and never_leaves_early(inst) else None
                inner = inner * trips if trips and trips <= _MOST_TRIPS else float("inf")
                if inner <= _LARGEST_RESULT:
                    chosen.add(inst)
            total += float("inf") if inst.op is ops.DECLARE else 1 + inner
        return total

    for body in bodies(kernel):
        size(body)
    if chosen:
        _Unroller(kernel, chosen).run()


class _Unroller(SelectiveRewriter):
    def substitute(self, inst: Value, args: list[Value]) -> Value | None:
        (body,), (begin, end, *carried) = inst.blocks, args
        for index in range(begin.attr, end.attr):
            self.bind(body.params, [self.b.const(begin.type, index), *carried])
            carried = self.block(body)[1:]
        self.bind(inst.results, carried)
        return None
