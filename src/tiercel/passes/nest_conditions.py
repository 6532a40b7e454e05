"""Move a branch into the `and` that decides it.

    c = x[j] < h if i != j else False           if i != j:
    if c:                                 =>        if x[j] < h:
        s += x[j]                                       s += x[j]

The body then shares the loads and bounds checks of the condition, and knows that its first part holds.
"""

from __future__ import annotations

from collections import Counter

from tiercel.ir import Block, Kernel, Value, ops
from tiercel.passes.flatten_branches import is_cheap
from tiercel.passes.loops import bodies, use_counts


def nest_conditions(kernel: Kernel) -> None:
    for body in bodies(kernel):
        _nest(body, use_counts(body))


def _nest(block: Block, uses: Counter[Value]) -> None:
    kept: list[Value] = []
    for inst in block.body:
        while kept and _decides(kept[-1], inst, uses):
            inst = _swallow(kept.pop(), inst)
        kept.append(inst)
    block.body = kept
    for inst in kept:
        for inner in inst.blocks:
            _nest(inner, uses)


def _decides(first: Value, second: Value, uses: Counter[Value]) -> bool:
    if not (first.op is second.op is ops.IF and first.results == second.args and uses[second.args[0]] == 1):
        return False
    (skipped,) = first.blocks[1].yields
    is_and = not first.blocks[1].body and skipped.op is ops.CONST and not skipped.attr
    return is_and and not second.blocks[1].body and not is_cheap(first)


def _swallow(first: Value, second: Value) -> Value:
    then, otherwise = first.blocks
    first.results, second.results = second.results, tuple(Value(ops.RESULT, x.type) for x in second.results)
    second.args = tuple(then.yields)
    then.body.append(second)
    then.yields, otherwise.yields = list(second.results), list(second.blocks[1].yields)
    return first
