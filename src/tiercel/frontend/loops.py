"""`for` and `while`, and the ways out of them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tiercel.errors import TaichiSyntaxError, TaichiTypeError
from tiercel.frontend.expr import Expr, described
from tiercel.frontend.expressions import bind_constants
from tiercel.frontend.frame import Flag, Frame, Region, rule
from tiercel.frontend.ranges import Loopable, Range
from tiercel.frontend.source import assigned_names, statements
from tiercel.frontend.staging import NO_HINTS, staging
from tiercel.frontend.values import declare, truth
from tiercel.ir import Value
from tiercel.ir.types import u1


def _iteration(frame: Frame, node: ast.For | ast.While, region: Region, bind: Callable[[], None] | None = None) -> None:
    frame.open_scope()
    if bind:
        bind()
    frame.regions.append(region)
    frame.run_block(node.body)
    frame.regions.pop()
    frame.close_scope()


def _refuse_else(frame: Frame, node: ast.For | ast.While) -> None:
    if node.orelse:
        frame.at(node)
        raise TaichiSyntaxError("a loop in a kernel cannot have an `else`: set a flag before `break` and test that")


@rule(ast.For)
def _for(frame: Frame, node: ast.For) -> None:
    _refuse_else(frame, node)
    iterable = frame.run(node.iter)
    frame.at(node.iter)
    if frame.last_static is node.iter:
        _unroll(frame, node, iterable)
    elif isinstance(iterable, range):
        _loop(frame, node, Range(iterable.start, iterable.stop, iterable.step))
    elif isinstance(iterable, Loopable):
        _loop(frame, node, iterable)
    elif isinstance(iterable, list | tuple | zip | enumerate):
        _unroll(frame, node, iterable)
    else:
        raise TaichiTypeError(
            f"a loop cannot run over {described(iterable)}. It takes range(), ti.ndrange(), ti.grouped(), a field or "
            "an ndarray argument, and ti.static() unrolls any Python iterable"
        )


def _unroll(frame: Frame, node: ast.For, items: Iterable[Any]) -> None:
    going = Flag()

    def iteration(item: Any) -> None:
        bind = partial(bind_constants, frame, node.target, item, "it is the variable of a ti.static() loop")
        _iteration(frame, node, Region(going), bind)

    for item in frame.limits.unrolled(items):
        if not going.guard(partial(iteration, item)):
            break


def _facts(node: ast.For) -> tuple[bool, set[str]]:
    """Whether the body returns, and the names that it assigns."""
    if "_facts" not in vars(node):
        inner = list(statements(node.body))
        targets = [x for statement in inner if isinstance(statement, ast.Assign) for x in statement.targets]
        targets += [statement.target for statement in inner if isinstance(statement, ast.AugAssign)]
        returns = any(isinstance(statement, ast.Return) for statement in inner)
        vars(node)["_facts"] = returns, {name for target in targets for name in assigned_names(target)}
    facts: tuple[bool, set[str]] = vars(node)["_facts"]
    return facts


def _loop(frame: Frame, node: ast.For, iterable: Loopable) -> None:
    current = staging()
    hints, current.hints = current.hints, NO_HINTS
    returns, assigned = _facts(node)
    is_parallel = current.depth == 0 and not hints.serial and not returns
    domain = iterable._domain()

    def bind(indices: list[Expr]) -> None:
        targets = node.target.elts if isinstance(node.target, ast.Tuple | ast.List) else [node.target]
        group = iterable._group(indices)
        values = indices if group is None else [group]
        frame.at(node.target)
        if len(targets) != len(values) and (values or len(targets) > 1):
            raise TaichiSyntaxError(
                f"this loop gives {len(values)} value(s) at a time, but has {len(targets)} variable(s): "
                "write one for each axis, or a single one with ti.grouped()"
            )
        for target, value in zip(targets, values, strict=False):
            frame.at(target)
            if not isinstance(target, ast.Name):
                raise TaichiSyntaxError("a loop variable must be a plain name")
            if target.id in frame.names and target.id != "_" and not iterable._may_shadow:
                raise TaichiSyntaxError(f"`{target.id}` is a variable already: give the loop variable a new name")
            frame.bind(target.id, declare(value) if target.id in assigned else value)

    def body(indices: list[Value]) -> Value:
        region = Region(is_parallel=is_parallel)
        _iteration(frame, node, region, partial(bind, list(map(Expr, indices))))
        return region.going.get()

    frame.at(node)
    current.depth += 1
    domain.visit(body, hints.plan if is_parallel else None)
    current.depth -= 1
    if not current.depth:
        current.do_chores()


@rule(ast.While)
def _while(frame: Frame, node: ast.While) -> None:
    _refuse_else(frame, node)
    b, current = frame.builder, staging()

    def test() -> list[Value]:
        condition = frame.run(node.test)
        frame.at(node.test)
        return [truth(condition)]

    current.depth += 1
    [enter] = test()
    frame.at(node)
    with b.repeat(enter) as loop:
        region = Region()
        _iteration(frame, node, region)
        [loop.again] = b.choose(region.going.get(), test, lambda: [b.const(u1, 0)])
    current.depth -= 1


@rule(ast.Continue)
def _continue(frame: Frame, node: ast.Continue) -> None:
    frame.regions[-1].live.lower()


@rule(ast.Break)
def _break(frame: Frame, node: ast.Break) -> None:
    region = frame.regions[-1]
    if region.is_parallel:
        frame.at(node)
        raise TaichiSyntaxError(
            "`break` cannot leave a parallel loop, whose iterations run side by side. "
            "Put ti.loop_config(serialize=True) before the loop, or use `continue`"
        )
    region.live.lower()
    region.going.lower()
