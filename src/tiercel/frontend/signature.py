"""A function's parameters and annotations."""

from __future__ import annotations
import __future__

import inspect
import sys
from collections.abc import Mapping, Sequence
from types import FrameType, FunctionType
from typing import Any

from tiercel.errors import TaichiSyntaxError
from tiercel.frontend.annotations import Template
from tiercel.ir import Position
from tiercel.ir.excerpts import describe, is_ours


def defining_scopes() -> dict[str, Any]:
    """The local names of the user's code that is applying a decorator, class bodies and their surroundings included."""
    frame: FrameType | None = sys._getframe(1)
    while frame and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    names: dict[str, Any] = {}
    while frame and frame.f_code.co_name != "<module>":
        names = {**frame.f_locals, **names}
        frame = None if frame.f_code.co_flags & inspect.CO_OPTIMIZED else frame.f_back
    return names


def evaluated(annotation: Any, namespace: dict[str, Any]) -> Any:
    """What an annotation means if it was postponed or quoted. Raises `NameError` if it names something undefined."""
    while isinstance(annotation, str):
        annotation = eval(annotation, namespace, defining_scopes())
    return Template() if annotation is Template else annotation


class Signature:
    def __init__(self, name: str, signature: inspect.Signature) -> None:
        self.name = name
        self._signature = signature
        self.names = list(signature.parameters)
        kinds = {parameter.kind for parameter in signature.parameters.values()}
        self.is_variadic = bool(kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD})
        self._is_positional = not self.is_variadic and inspect.Parameter.KEYWORD_ONLY not in kinds
        self._defaults = {name: x.default for name, x in signature.parameters.items() if x.default is not x.empty}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """A value for each parameter."""
        if self._is_positional and not kwargs and len(args) == len(self.names):
            return tuple(args)
        if self._is_positional and len(args) <= len(self.names):  # The usual cases, ten times faster than `inspect`.
            rest, given = self.names[len(args) :], {**self._defaults, **kwargs}
            if given.keys() >= set(rest) >= kwargs.keys():
                return (*args, *[given[name] for name in rest])
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TaichiSyntaxError(f"{self.name}({', '.join(self.names)}) is called wrongly: {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())


class Header(Signature):
    """Of a decorated function. A missing annotation is None."""

    def __init__(self, function: FunctionType) -> None:
        super().__init__(function.__name__, inspect.signature(function))
        code = function.__code__
        self.position = Position(code.co_filename, code.co_firstlineno, 0, 0, self.name)
        self.owner = ([""] + function.__qualname__.split("."))[-2].replace("<locals>", "")  # noqa: RUF005
        """The class in whose body it is defined, if any."""
        self.annotations = [self._annotation(function, name) for name in self.names]
        self.result = self._annotation(function, "return")

    def _annotation(self, function: FunctionType, name: str) -> Any:
        written = function.__annotations__.get(name)
        try:
            return evaluated(written, function.__globals__)
        except NameError as error:
            if error.name == self.owner or function.__code__.co_flags & __future__.annotations.compiler_flag:
                return None  # The class being defined, or a name that only type checkers import.
            raise self.refusal(f"the annotation of `{name}` is not a type: {error}") from None

    def refusal(self, message: str) -> Exception:
        return TaichiSyntaxError(describe(message, self.position))
