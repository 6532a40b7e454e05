"""Strings with run-time numbers in them, for `print` and `assert`."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tiercel.errors import TaichiSyntaxError, TaichiTypeError
from tiercel.frontend.expr import NUMBERS, Expr
from tiercel.frontend.values import Compound, Tensor
from tiercel.ir import Value
from tiercel.ir.nodes import Blank
from tiercel.ir.types import f64

Piece = str | tuple[Value, Callable[[Any], str]]

_C_SPEC = r"([-+ #0]*\d*(?:\.\d*)?)(?:hh|ll|[hlL])?([diuoxXeEfFgG]?)"


class Text:
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.pieces = list(pieces)

    @property
    def values(self) -> list[Value]:
        return [piece[0] for piece in self.pieces if not isinstance(piece, str)]

    def renderer(self) -> Callable[..., str]:
        """A function from the numbers behind `values` to the string."""
        parts = [piece if isinstance(piece, str) else piece[1] for piece in self.pieces]

        def render(*numbers: Any) -> str:
            rest = iter(numbers)
            return "".join(part if isinstance(part, str) else part(next(rest)) for part in parts)

        return render

    def __add__(self, other: Text | str) -> Text:
        return Text([*self.pieces, *show(other)])

    def __radd__(self, other: str) -> Text:
        return Text([other, *self.pieces])


def text(pieces: Iterable[Piece]) -> Text | str:
    result = Text(pieces)
    return result if result.values else result.renderer()()


def _printf(spec: str) -> Callable[[Any], str]:
    return lambda number: format(number, spec) if isinstance(number, Blank) else spec % number


def _formatter(spec: str, *, is_float: bool) -> Callable[[Any], str]:
    """A spec is read as C's printf would, or else as Python would."""
    match = re.fullmatch(_C_SPEC, spec)
    try:
        if match is None:
            format(0.0 if is_float else 0, spec)
            return lambda number: format(number, spec)
        if not match[2] or (match[2] in "eEfFgG") == is_float:
            return _printf(f"%{match[1]}{match[2] or 'df'[is_float]}")
    except ValueError:
        pass
    raise TaichiTypeError(f"the format `{spec}` does not suit {'a float' if is_float else 'an integer'}")


def show(value: Any, spec: str = "", *, plain: Callable[[Any], str] | None = None) -> Iterator[Piece]:
    """`plain` shows a Python number that has no spec; by default it looks like a run-time one."""
    if isinstance(value, Text):
        yield from value.pieces
    elif isinstance(value, Expr):
        yield value.value, _formatter(spec or ".12f" * (value.dtype is f64), is_float=value.dtype.is_float)
    elif isinstance(value, NUMBERS):
        yield plain(value) if plain and not spec else _formatter(spec, is_float=not hasattr(value, "__index__"))(value)
    elif isinstance(value, Tensor | list | tuple):
        items: Any = value
        yield from ("[", *join([show(item, spec) for item in items], ", "), "]")
    elif isinstance(value, Compound):
        names: Any = value._form()
        members = [(f"{name}: ", *show(part, spec)) for name, part in zip(names, value._parts(), strict=True)]
        yield from ("{", *join(members, ", "), "}")
    else:
        yield format(value, spec)


def join(items: Sequence[Iterable[Piece]], separator: str) -> Iterator[Piece]:
    for k, item in enumerate(items):
        yield separator * (k > 0)
        yield from item


def interpolate(value: Any, spec: str, conversion: str | None) -> Iterable[Piece]:
    if conversion and not isinstance(value, Expr | Compound | Text):
        value = string.Formatter().convert_field(value, conversion)
    return show(value, spec, plain=str)


def format_braces(template: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Text | str:
    """`template.format(*args, **kwargs)`."""
    given: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
    unused, unnumbered = set(given), 0
    pieces: list[Piece] = []
    for before, name, spec, conversion in string.Formatter().parse(template):
        pieces.append(before)
        if name is None:
            continue
        key = (int(name) if name.isdigit() else name) if name else unnumbered
        unnumbered += not name
        if key not in given:
            raise TaichiSyntaxError(f"format() is given no value for {{{key}}}")
        unused.discard(key)
        pieces += interpolate(given[key], spec or "", conversion)
    if unused:
        raise TaichiSyntaxError(f"format() is given a value for {{{unused.pop()}}}, which the string does not use")
    return text(pieces)


def format_percent(template: str, operand: Any) -> Text | str:
    """`template % operand`."""
    values = list(operand) if isinstance(operand, tuple) else [operand]
    parts = re.split(r"(%[^%a-zA-Z]*[hlL]*[%a-zA-Z])", template)
    if (wanted := sum(part != "%%" for part in parts[1::2])) != len(values):
        raise TaichiSyntaxError(f"the string has places for {wanted} values, but is given {len(values)}")
    pieces: list[Piece] = []
    for k, part in enumerate(parts):
        if k % 2 == 0 or part == "%%":
            pieces.append(part[k % 2 :])
        elif isinstance(value := values.pop(0), Expr):
            pieces.append((value.value, _printf(re.sub("[hlL]", "", part))))
        else:
            pieces += show(value, part[1:].rstrip("sr")) if isinstance(value, Compound | Text) else [part % (value,)]
    return text(pieces)
