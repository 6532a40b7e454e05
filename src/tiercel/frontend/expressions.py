"""How each kind of expression is evaluated."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinMethodType
from typing import Any

import numpy as np

from tiercel.errors import TaichiSyntaxError, TaichiTypeError
from tiercel.frontend import limits, text
from tiercel.frontend.builtins import REPLACEMENTS, any_of, static, typed_literal
from tiercel.frontend.expr import Expr, described
from tiercel.frontend.foreign import CFunction, call_c
from tiercel.frontend.frame import MISSING, Frame, rule
from tiercel.frontend.merge import choose
from tiercel.frontend.places import Place
from tiercel.frontend.staging import staging
from tiercel.frontend.values import Tensor, elementwise, is_static, load, logical_not, scalars_of, truth
from tiercel.ir import DataType, ops
from tiercel.ir.types import u1

_LISTS = {list, tuple}


def _contains(item: Any, container: Any) -> Any:
    if isinstance(item, Expr) or not is_static(container if not isinstance(container, dict) else ()):
        return any_of([item == candidate for candidate in container])
    return item in container


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: limits.multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: lambda x, y: text.format_percent(x, y) if isinstance(x, str) and not is_static(y) else x % y,
    ast.Pow: limits.power,
    ast.LShift: limits.shift_left,
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.BitAnd: operator.and_,
    ast.MatMult: operator.matmul,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: logical_not,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: _contains,
    ast.NotIn: lambda item, container: logical_not(_contains(item, container)),
}


@rule(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> Any:
    return node.value


@rule(ast.Name)
def _name(frame: Frame, node: ast.Name) -> Any:
    value = frame.names.get(node.id, MISSING)
    if value is MISSING:
        value = frame.outside(node.id)
        if value is MISSING:
            frame.at(node)
            raise frame.undefined(node.id)
    return value


@rule(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Any:
    owner = frame.run(node.value)
    frame.at(node)
    if isinstance(owner, Expr) and node.attr != "dtype":
        raise TaichiTypeError(f"{described(owner)} has no attribute `{node.attr}`")
    return getattr(owner, node.attr)


@rule(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    container, key = frame.run(node.value), frame.run(node.slice)
    frame.at(node)
    if isinstance(container, Expr):
        raise TaichiTypeError(f"{described(container)} cannot be indexed")
    if isinstance(container, np.ndarray) and _varies(key):
        raise TaichiTypeError(f"a run-time index cannot reach into {described(container)}")
    return container[key]


def _varies(key: Any) -> bool:
    return any(isinstance(x, Expr) and x.value.op is not ops.CONST for x in scalars_of(key))


@rule(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> slice:
    return slice(*[part and frame.run(part) for part in (node.lower, node.upper, node.step)])


def _operand(frame: Frame, node: ast.expr) -> Any:
    """Read at once, in case what is evaluated next assigns it."""
    value = frame.run(node)
    return Expr(value.value) if isinstance(value, Place) else value


@rule(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> Any:
    chain = [node]  # A generated formula may have more terms than Python has frames.
    while (first := chain[-1].left).__class__ is ast.BinOp:
        chain.append(first)
    result = _operand(frame, first)
    for link in reversed(chain):
        result = _apply(frame, link, result, frame.run(link.right))
    return result


def _apply(frame: Frame, node: ast.BinOp, left: Any, right: Any) -> Any:
    frame.at(node)
    if right.__class__ in _LISTS and isinstance(left, Expr):
        right = Tensor.from_list(right)
    elif left.__class__ in _LISTS and isinstance(right, Expr):
        left = Tensor.from_list(left)
    return OPERATORS[node.op.__class__](left, right)


@rule(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    operand = frame.run(node.operand)
    frame.at(node)
    return OPERATORS[node.op.__class__](operand)


def _short_circuit(first: Any, rest: Callable[[], Any], *, is_and: bool) -> Any:
    if isinstance(first, Tensor):
        combine = operator.and_ if is_and else operator.or_
        return elementwise(lambda x, y: combine(x != 0, y != 0), first, rest())
    if not isinstance(first, Expr):
        return rest() if bool(first) == is_and else first
    first = load(first)
    settled = (not is_and) if first.dtype is u1 else first
    return choose(truth(first) if is_and else ~truth(first), rest, lambda: settled)


@rule(ast.BoolOp)
def _logical(frame: Frame, node: ast.BoolOp) -> Any:
    result = frame.run(node.values[0])
    for operand in node.values[1:]:
        frame.at(node)
        rest = functools.partial(_conditionally, frame, operand)
        result = _short_circuit(result, rest, is_and=isinstance(node.op, ast.And))
    return result


def _conditionally(frame: Frame, node: ast.expr) -> Any:
    """Evaluates an operand that may be skipped. What it binds does not outlive it."""
    current = staging()
    frame.open_scope()
    current.depth += 1
    value = frame.run(node)
    current.depth -= 1
    frame.close_scope()
    return value


@rule(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> Any:
    def link(k: int, left: Any) -> Any:
        right = _operand(frame, node.comparators[k])
        frame.at(node)
        holds = OPERATORS[node.ops[k].__class__](left, right)
        return holds if k + 1 == len(node.ops) else _short_circuit(holds, lambda: link(k + 1, right), is_and=True)

    return link(0, _operand(frame, node.left))


@rule(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> Any:
    condition = frame.run(node.test)
    frame.at(node)
    if isinstance(condition, Tensor):
        raise TaichiSyntaxError("a conditional expression needs a scalar condition: use ti.select() for each entry")
    if not isinstance(condition, Expr):
        return frame.run(node.body if condition else node.orelse)
    then, otherwise = (functools.partial(_conditionally, frame, arm) for arm in (node.body, node.orelse))
    return choose(truth(condition), then, otherwise)


@rule(ast.List)
def _list(frame: Frame, node: ast.List) -> list[Any]:
    return _items(frame, node.elts)


@rule(ast.Tuple)
def _tuple(frame: Frame, node: ast.Tuple) -> tuple[Any, ...]:
    return tuple(_items(frame, node.elts))


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            iterable = frame.run(node.value)
            frame.at(node)
            items.extend(iterable)
        else:
            items.append(frame.run(node))
    return items


@rule(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        result.update({frame.run(key): frame.run(value)} if key else frame.run(value))
    return result


@rule(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Any:
    function, args = frame.run(node.func), _items(frame, node.args)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = frame.run(keyword.value)
        kwargs.update({keyword.arg: value} if keyword.arg else value)
    frame.at(node)
    if function is static:
        if node.args and frame.last_static is node.args[0]:
            raise TaichiSyntaxError("ti.static() stands directly inside another: one is enough")
        frame.last_static = node
    elif function.__class__ is DataType:
        return typed_literal(function, *args, **kwargs)
    elif isinstance(function, functools.partial) and hasattr(function, "launcher"):
        raise TaichiSyntaxError("a kernel cannot call another kernel: make the one that is called a ti.func")
    elif isinstance(function, CFunction):
        return call_c(function, *args, **kwargs)
    elif isinstance(function, np.ufunc) and any(isinstance(x, Expr) for x in args):
        raise TaichiTypeError(
            f"NumPy's {function.__name__}() cannot take a run-time value: use one of `ti` or `ti.math`"
        )
    elif (
        isinstance(function, BuiltinMethodType) and function.__name__ == "format" and isinstance(function.__self__, str)
    ):
        return text.format_braces(function.__self__, args, kwargs)
    return REPLACEMENTS.get(id(function), function)(*args, **kwargs)


@rule(ast.JoinedStr)
def _f_string(frame: Frame, node: ast.JoinedStr) -> Any:
    pieces: list[text.Piece] = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value, spec = frame.run(part.value), frame.run(part.format_spec) if part.format_spec else ""
            frame.at(node)
            pieces += text.interpolate(value, spec, chr(part.conversion) if part.conversion > 0 else None)
        else:
            pieces.append(frame.run(part))
    return text.text(pieces)


def unpacked(frame: Frame, target: ast.expr, value: Any) -> Iterator[tuple[ast.expr, Any]]:
    """Pairs each simple target within `target` with its part of the value."""
    if not isinstance(target, ast.Tuple | ast.List):
        yield target, value
        return
    frame.at(target)
    if isinstance(value, Expr) or not hasattr(value, "__iter__"):
        raise TaichiSyntaxError(f"{described(value)} cannot be unpacked")
    targets, items = list(target.elts), list(value)
    for k, part in enumerate(targets):
        if isinstance(part, ast.Starred) and (end := k + 1 + len(items) - len(targets)) >= k:
            targets[k], items[k:end] = part.value, [items[k:end]]
    if len(items) != len(targets):
        raise TaichiSyntaxError(f"{len(items)} values cannot be unpacked into {len(targets)} variables")
    for part, item in zip(targets, items, strict=True):
        yield from unpacked(frame, part, item)


def bind_constants(frame: Frame, target: ast.expr, value: Any, reason: str) -> None:
    for name, item in unpacked(frame, target, value):
        if not isinstance(name, ast.Name):
            frame.at(name)
            raise TaichiSyntaxError("only a plain name can take a compile-time value")
        frame.bind(name.id, item, None if isinstance(item, Place) else reason)


def _comprehend(frame: Frame, clauses: Sequence[ast.comprehension], produce: Callable[[], Any]) -> list[Any]:
    if not clauses:
        return [produce()]
    clause, results = clauses[0], []
    iterable = frame.run(clause.iter)
    frame.at(clause.iter)
    for item in frame.limits.unrolled(iterable):
        frame.open_scope()
        bind_constants(frame, clause.target, item, "it is the variable of a comprehension")
        if all(frame.run(condition) for condition in clause.ifs):
            results += _comprehend(frame, clauses[1:], produce)
        frame.close_scope()
    return results


@rule(ast.ListComp, ast.GeneratorExp)
def _list_comprehension(frame: Frame, node: ast.ListComp) -> list[Any]:
    return _comprehend(frame, node.generators, lambda: frame.run(node.elt))


@rule(ast.DictComp)
def _dict_comprehension(frame: Frame, node: ast.DictComp) -> dict[Any, Any]:
    return dict(_comprehend(frame, node.generators, lambda: (frame.run(node.key), frame.run(node.value))))
