"""Compute both arms of a branch that only does a little arithmetic, and select.

    c = b < n if 0 <= b else False      =>      c = (0 <= b) & (b < n)

`and`, `or` and chained comparisons arrive as such branches, and later steps learn more from the plain form.
"""

from __future__ import annotations

from tiercel.ir import Value, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import u1

_BUDGET = 6
_BUDGET_FOR_CONDITIONS = 24


class FlattenBranches(Rewriter):
    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is not ops.IF or args[0].op is ops.CONST or not is_cheap(inst):
            return super().visit(inst, args)
        then, otherwise = (self.block(block) for block in inst.blocks)
        self.bind(inst.results, [args[0].select(*pair) for pair in zip(then, otherwise, strict=True)])
        return None


def is_cheap(branch: Value) -> bool:
    left = _BUDGET_FOR_CONDITIONS if all(result.type is u1 for result in branch.results) else _BUDGET
    for block in branch.blocks:
        for inst in block.walk():
            left -= inst.op.cost
            if left < 0 or not (inst.op.pure or inst.op is ops.IF):
                return False
    return True
