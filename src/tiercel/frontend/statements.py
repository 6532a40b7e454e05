"""How each kind of statement other than a loop is run."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiercel.errors import TaichiAssertionError, TaichiSyntaxError, TaichiTypeError
from tiercel.frontend.annotations import cast, is_value_type
from tiercel.frontend.diagnostics import site_here
from tiercel.frontend.expr import Expr, described, value_of
from tiercel.frontend.expressions import OPERATORS, bind_constants, unpacked
from tiercel.frontend.frame import MISSING, Frame, rule
from tiercel.frontend.places import Place
from tiercel.frontend.staging import staging
from tiercel.frontend.text import Text, show
from tiercel.frontend.values import Tensor, assign, declare, form_of, load, scalars_of, truth, update
from tiercel.ir import ops

_ATOMIC = {
    ast.Add: ops.ADD,
    ast.Sub: ops.SUB,
    ast.Mult: ops.MUL,
    ast.BitAnd: ops.AND,
    ast.BitOr: ops.OR,
    ast.BitXor: ops.XOR,
}


@rule(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    frame.run(node.value)


@rule(ast.Pass, ast.Global)
def _nothing(frame: Frame, node: ast.stmt) -> None:
    pass


@rule(ast.Nonlocal)
def _nonlocal(frame: Frame, node: ast.Nonlocal) -> None:
    frame.at(node)
    for name in node.names:
        if (value := frame.outside(name)) is MISSING:
            raise frame.undefined(name)
        frame.bind(name, value)


def _target(frame: Frame, node: ast.expr) -> Any:
    target = frame.run(node)
    frame.at(node)
    if isinstance(node, ast.Name) and node.id in frame.fixed:
        raise TaichiSyntaxError(f"`{node.id}` cannot be assigned, since {frame.fixed[node.id]}: use a new name")
    return target


def _assign(frame: Frame, node: ast.expr, value: Any) -> None:
    if isinstance(node, ast.Name) and node.id not in frame.names:
        frame.at(node)
        if isinstance(value, np.ndarray) and value.ndim:
            raise TaichiTypeError(f"a variable cannot hold {described(value)}")
        frame.bind(node.id, declare(value))
    elif isinstance(node, ast.Tuple | ast.List):
        for part, item in unpacked(frame, node, value):
            _assign(frame, part, item)
    else:
        assign(_target(frame, node), value)


@rule(ast.Assign)
def _assignment(frame: Frame, node: ast.Assign) -> None:
    value = frame.run(node.value)
    if frame.last_static is node.value:
        for target in node.targets:
            _name_constants(frame, target, value)
        return
    if not (_is_fresh_name(frame, node.targets) and isinstance(value, Tensor)):
        value = load(value)
    for target in node.targets:
        _assign(frame, target, value)


def _is_fresh_name(frame: Frame, targets: Sequence[ast.expr]) -> bool:
    """Declaring a variable copies the value anyway, and a large matrix is copied best as a whole."""
    return len(targets) == 1 and isinstance(targets[0], ast.Name) and targets[0].id not in frame.names


def _name_constants(frame: Frame, target: ast.expr, value: Any) -> None:
    for name, item in unpacked(frame, target, value):
        if isinstance(name, ast.Name) and frame.is_own(name.id):
            frame.at(name)
            raise TaichiSyntaxError(f"`{name.id}` exists already, so ti.static() cannot define it: use a new name")
        bind_constants(frame, name, item, "it was defined by ti.static()")


@rule(ast.NamedExpr)
def _walrus(frame: Frame, node: ast.NamedExpr) -> Any:
    _assign(frame, node.target, load(frame.run(node.value)))
    return load(frame.run(node.target))


@rule(ast.AnnAssign)
def _annotated_assignment(frame: Frame, node: ast.AnnAssign) -> None:
    annotation = frame.run(node.annotation)
    value = load(frame.run(node.value)) if node.value else 0
    frame.at(node)
    if is_value_type(annotation):
        value = cast(value, annotation)
        if isinstance(node.target, ast.Name) and _type_of(frame.names.get(node.target.id, value)) != _type_of(value):
            raise TaichiSyntaxError(f"`{node.target.id}` has another type already: use a new name")
    elif not node.value:
        return
    _assign(frame, node.target, value)


def _type_of(value: Any) -> object:
    return form_of(value), [getattr(scalar, "dtype", None) for scalar in scalars_of(value)]


@rule(ast.AugAssign)
def _augmented_assignment(frame: Frame, node: ast.AugAssign) -> None:
    target, operand = _target(frame, node.target), load(frame.run(node.value))
    frame.at(node)
    combine = _ATOMIC.get(node.op.__class__)
    if combine and isinstance(target, Place | Tensor) and (combine is not ops.MUL or _scales_in_kind(target, operand)):
        update(target, combine, operand)
    else:
        assign(target, load(OPERATORS[node.op.__class__](target, operand)))


def _scales_in_kind(target: Any, factor: Any) -> bool:
    """False for `count *= 0.5`, where the factor must not be made an integer first."""
    first, given = scalars_of(target)[0], scalars_of(factor)
    return (
        not given
        or not isinstance(first, Expr)
        or first.dtype.is_float
        or value_of(given[0], first.dtype).type.is_integer
    )


@rule(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    condition = frame.run(node.test)
    if frame.last_static is node.test:
        frame.at(node.test)
        frame.run_block(node.body if condition else node.orelse)
        return
    frame.at(node.test)
    current = staging()
    current.depth += 1
    frame.builder.branch(truth(condition), lambda: frame.run_scope(node.body), lambda: frame.run_scope(node.orelse))
    current.depth -= 1


@rule(ast.Return)
def _return(frame: Frame, node: ast.Return) -> None:
    value = load(frame.run(node.value)) if node.value else None
    frame.at(node)
    value = frame.convert_result(value)
    if value is not None:
        frame.returned.offer(value)
    for region in frame.regions:
        region.live.lower()
    for region in frame.regions[1:]:
        region.going.lower()


@rule(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    condition = frame.run(node.test)
    if staging().config.debug:
        frame.at(node)
        holds = truth(condition)
        message = Text(show(frame.run(node.msg) if node.msg else "this assertion does not hold"))
        frame.at(node)
        frame.builder.check(holds, site_here(TaichiAssertionError, message.renderer()), *message.values)
