"""Move what does not change out of loops.

    for j in range(n):                  if 0 < n:
        check(0 <= i < m)         =>        check(0 <= i < m)
        s += x[i] * y[j]                    t = x[i]
                                            for j in range(n):
                                                s += t * y[j]

Arithmetic moves from anywhere in the loop. Loads and checks move only if every iteration makes them, and go behind
a test that there is an iteration.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from tiercel.ir import Block, Builder, Kernel, Op, Value, ops
from tiercel.ir.effects import effects_of
from tiercel.passes.aliasing import alias_class, classes_written
from tiercel.passes.loops import axes, bodies, defined_in, trip_count

_LOOPS = (ops.FOR, ops.WHILE, ops.PARALLEL)


def hoist_invariants(kernel: Kernel, *, from_parallel: bool = True) -> None:
    def visit(block: Block) -> None:
        body: list[Value] = []
        for inst in block.body:
            for inner in inst.blocks:  # Inner loops go first, so that a value can climb several levels.
                visit(inner)
            if inst.op in _LOOPS and (from_parallel or inst.op is not ops.PARALLEL):
                body += _hoist(kernel, inst)
            else:
                body.append(inst)
        block.body = body

    for body in bodies(kernel):
        visit(body)


def take_invariant_arithmetic(block: Block, varying: set[Value]) -> list[Value]:
    """Removes the pure instructions that depend on nothing `varying`, nested ones too, and gives them in order."""
    return _take(block, varying, lambda _: False)


def _take(block: Block, varying: set[Value], may_move: Callable[[Value], bool]) -> list[Value]:
    taken, left = [], []
    for inst in block.body:
        if (inst.op.pure or may_move(inst)) and varying.isdisjoint(inst.args):
            varying.discard(inst)
            taken.append(inst)
        else:
            left.append(inst)
            for inner in inst.blocks:
                taken += take_invariant_arithmetic(inner, varying)
    block.body = left
    return taken


def _hoist(kernel: Kernel, loop: Value) -> list[Value]:
    (body,) = loop.blocks
    written = classes_written(kernel, body)
    declared = {inst.attr for inst in body.body if inst.op is ops.DECLARE}
    varying = defined_in(body)
    # A check that moved would fail before the loop had printed anything, and no load may pass a check that stays.
    stuck = ops.PRINT in effects_of(body).others

    def may_move(inst: Value) -> bool:
        nonlocal stuck
        if inst.op is ops.CHECK:
            stuck |= inst.args[0] not in varying and not varying.isdisjoint(inst.args)
            return not stuck
        if inst.op is not ops.LOAD or stuck or written is None:
            return False
        return inst.attr not in declared and alias_class(kernel, inst.attr) not in written

    taken = _take(body, varying, may_move)
    if all(inst.op.pure for inst in taken) or trip_count(loop):
        return [*taken, loop]
    return _guarded(kernel, loop, taken)


def _guarded(kernel: Kernel, loop: Value, prelude: list[Value]) -> list[Value]:
    around, then, otherwise = Block(), Block(), Block()
    with Builder(kernel, around) as b:
        b.position = loop.position
        tests = [begin < end for begin, end in axes(loop)] or [loop.args[0]]
        branch = b.emit(ops.IF, None, [functools.reduce(operator.and_, tests)])
    branch.blocks, branch.results = (then, otherwise), loop.results
    loop.results = tuple(Value(ops.RESULT, result.type) for result in loop.results)
    then.body, then.yields = [*prelude, loop], list(loop.results)
    if loop.op is ops.PARALLEL:
        pairs = zip(loop.attr.reductions, loop.results, strict=True)
        otherwise.yields = [b.const(x.type, ops.neutral(Op.table[name], x.type)) for name, x in pairs]
    else:
        otherwise.yields = list(loop.args[len(loop.args) - len(loop.results) :])
    return around.body
