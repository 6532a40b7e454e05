"""Recognises a serial loop that only accumulates, and turns it into a parallel loop with reductions."""

from __future__ import annotations

import dataclasses
from collections import Counter

from tiercel.ir import Block, Builder, Kernel, LoopPlan, Op, Value, ops
from tiercel.passes.loops import use_counts

_REDUCTIONS = {ops.ADD: ops.ADD, ops.SUB: ops.ADD, ops.MIN: ops.MIN, ops.MAX: ops.MAX}


def accumulating_ops(kernel: Kernel, loop: Value) -> list[Op] | None:
    """The op that each carried value is accumulated with; None if one is not, or if anything else looks at it."""
    (body,) = loop.blocks
    uses = use_counts(body)
    choices = {
        result: [block.yields[k] for block in inst.blocks]
        for inst in body.walk()
        if inst.op is ops.IF
        for k, result in enumerate(inst.results)
    }
    found: list[Op] = []
    for param, following in zip(body.params[1:], body.yields[1:], strict=True):
        # Walk back from the next value to the parameter, along every path.
        links: Counter[Value] = Counter()
        combiners: set[Op] = set()
        pending = [following]
        while pending:
            value = pending.pop()
            links[value] += 1
            if links[value] > 1 or value is param:
                continue
            if value in choices or value.op is ops.SELECT:
                pending += choices.get(value) or value.args[1:]
            elif value.op in _REDUCTIONS and value.attr != ops.EXACT:
                combiners.add(_REDUCTIONS[value.op])
                pending.append(value.args[value.op is not ops.SUB and value.args[1] is param])
            else:
                return None
        if len(combiners) != 1 or any(uses[value] != count for value, count in links.items()):
            return None
        if combiners == {ops.ADD} and param.type.is_float and not kernel.fast_math:
            return None
        found += combiners
    return found


def make_parallel(kernel: Kernel, block: Block, loop: Value, plan: LoopPlan) -> None:
    """`loop` stands in `block`, and has `accumulating_ops`."""
    (body,), combiners = loop.blocks, accumulating_ops(kernel, loop) or []
    initial = loop.args[2:]
    # Each iteration starts from nothing, and yields what it alone adds.
    for param, combine in zip(body.params[1:], combiners, strict=True):
        param.op, param.args = ops.COPY, (Builder(kernel).const(param.type, ops.neutral(combine, param.type)),)
    body.body[:0] = body.params[1:]
    body.params, body.yields = body.params[:1], body.yields[1:]
    loop.op, loop.args = ops.PARALLEL, loop.args[:2]
    loop.attr = dataclasses.replace(plan, reductions=tuple(combine.name for combine in combiners))
    totals, loop.results = loop.results, tuple(Value(ops.RESULT, x.type) for x in loop.results)
    for total, combine, start, part in zip(totals, combiners, initial, loop.results, strict=True):
        total.op, total.args, total.position = combine, (start, part), loop.position
    after = block.body.index(loop) + 1
    block.body[after:after] = totals
