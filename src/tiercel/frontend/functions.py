"""Runs the body of a function: inlined at its call, or once as a function of the IR."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from tiercel.errors import TaichiSyntaxError, TaichiTypeError
from tiercel.frontend import loops, statements  # noqa: F401  They register their rules.
from tiercel.frontend.annotations import (
    Annotation,
    Ref,
    assemble,
    cast,
    convert,
    is_scalar_type,
    is_value_type,
    scalar_types,
    several,
)
from tiercel.frontend.diagnostics import located
from tiercel.frontend.expr import SCALARS, Expr
from tiercel.frontend.frame import MISSING, Frame, rule
from tiercel.frontend.signature import Header, Signature
from tiercel.frontend.source import Definition, Source
from tiercel.frontend.staging import staging
from tiercel.frontend.values import Compound, Tensor, assign, declare, form_of, is_static, load, scalars_of
from tiercel.ir import Value, builder


def _run(frame: Frame, node: Definition) -> Any:
    """Gives what the function returns."""
    current = staging()
    try:
        current.limits.enter_call()
        frame.open_scope()
        if isinstance(node, ast.Lambda):
            frame.returned.offer(load(frame.run(node.body)))
        else:
            frame.run_block(node.body)
        current.limits.leave_call()
        frame.builder.position = frame.caller or frame.builder.position
        return frame.returned.result()
    except Exception as error:
        raise located(error, frame.builder.position) from (error if current.config.print_full_traceback else None)


def _admit(value: Any, annotation: Any, name: str) -> Any:
    if isinstance(annotation, Annotation):
        return annotation._admit(value, name)
    return declare(cast(value, annotation) if is_scalar_type(annotation) else value)


def _receiver(value: Any) -> Any:
    """A method's `self` is passed by reference, so a temporary struct needs variables to refer to."""
    is_temporary = isinstance(value, Compound) and any(x.__class__ is Expr for x in scalars_of(value))
    return declare(value) if is_temporary else value


def _loosely(annotation: Any) -> Callable[[Any], Any]:
    """The conversion of an inlined function's result: only scalar types are enforced."""
    types = several(annotation)

    def conform(value: Any) -> Any:
        if is_scalar_type(annotation) and isinstance(value, (Tensor, *SCALARS)):
            return cast(value, annotation)
        if types and isinstance(value, tuple) and len(value) == len(types):
            return tuple(_loosely(type)(item) for type, item in zip(types, value, strict=True))
        return value

    return conform


class Body:
    """A decorated Python function, ready to be staged."""

    def __init__(self, function: Callable[..., Any]) -> None:
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType):
            raise TaichiSyntaxError(f"only a function made by `def` or `lambda` can be compiled, not {function!r}")
        self.function = function
        self.source = Source(function)
        self.header = Header(function)
        self._cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self._conform = _loosely(self.header.result)

    def _outside(self, name: str) -> Any:
        if name in self._cells:
            try:
                return self._cells[name].cell_contents
            except ValueError:
                return MISSING
        value = self.function.__globals__.get(name, MISSING)
        return getattr(builtins, name, MISSING) if value is MISSING else value

    def _frame(self) -> Frame:
        return Frame(self.source.file, self.header.name, self._outside, self.function.__globals__)

    def inline(self, values: Sequence[Any], *, has_self: bool) -> Any:
        frame, header = self._frame(), self.header
        for k, (name, annotation, value) in enumerate(zip(header.names, header.annotations, values, strict=True)):
            frame.bind(name, _receiver(value) if k < has_self else _admit(value, annotation, name))
        frame.convert_result = self._conform
        return _run(frame, self.source.node)

    def run_strictly(self, values: Sequence[Any], fixed: str | None = None) -> list[Value]:
        """Runs with the parameters bound as given. Gives the scalars of a result of exactly the annotated type."""
        frame, header = self._frame(), self.header
        for name, value in zip(header.names, values, strict=True):
            frame.bind(name, value, fixed)

        def conform(value: Any) -> Any:
            if header.result is not None:
                return convert(value, header.result)
            if value is not None:
                raise TaichiSyntaxError(
                    f"`{header.name}` returns a value, so it needs a return type, as in `-> ti.f32`"
                )
            return None

        frame.convert_result = conform
        result = _run(frame, self.source.node)
        if header.result is not None and not frame.returned:
            raise header.refusal(f"`{header.name}` has a return type, but never returns a value")
        return [scalar.value for scalar in scalars_of(result)]

    def call(self, values: Sequence[Any]) -> Any:
        """Calls it as a function of the IR, which is built once for each set of compile-time arguments."""
        header, current = self.header, staging()
        types = [x.type if isinstance(x, Ref) else x if is_value_type(x) else None for x in header.annotations]
        by_reference = [k for k, annotation in enumerate(header.annotations) if isinstance(annotation, Ref)]
        result_types = [*(types[k] for k in by_reference), () if header.result is None else header.result]
        constants = [
            self._constant(*parameter) if type is None else None
            for type, *parameter in zip(types, values, header.annotations, header.names, strict=True)
        ]

        def build(*params: Value) -> list[Value]:
            scalars = map(Expr, params)
            seen = [
                x if type is None else declare(assemble(type, scalars))
                for x, type in zip(constants, types, strict=True)
            ]
            current.depth += 1
            results = self.run_strictly(seen)
            current.depth -= 1
            return [scalar.value for k in by_reference for scalar in scalars_of(seen[k])] + results

        passed = [convert(value, type) for value, type in zip(values, types, strict=True) if type is not None]
        args = [scalar.value for scalar in scalars_of(passed)]
        key = (id(self), form_of(constants), repr(scalars_of(constants)))
        function = builder().function(key, [arg.type for arg in args], scalar_types(result_types), build)
        *copies, result = assemble(result_types, map(Expr, builder().call(function, args)))
        for k, copy in zip(by_reference, copies, strict=True):
            assign(values[k], copy)
        return None if header.result is None else result

    @staticmethod
    def _constant(value: Any, annotation: Any, name: str) -> Any:
        if not is_static(value):
            raise TaichiTypeError(f"`{name}` is given a run-time value: annotate it with its type, or ti.ref(type)")
        return annotation._admit(value, name) if isinstance(annotation, Annotation) else value


class Closure:
    """A `def` or a `lambda` within a kernel. It is inlined, and sees the variables around it."""

    def __init__(self, frame: Frame, node: Definition) -> None:
        self._outer, self._node = frame, node
        self._captured = dict(frame.names)
        spec, kind = node.args, inspect.Parameter
        positional = [*spec.posonlyargs, *spec.args]
        defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults
        described = [
            *((arg, kind.POSITIONAL_OR_KEYWORD, default) for arg, default in zip(positional, defaults, strict=True)),
            (spec.vararg, kind.VAR_POSITIONAL, None),
            *((arg, kind.KEYWORD_ONLY, x) for arg, x in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)),
            (spec.kwarg, kind.VAR_KEYWORD, None),
        ]
        parameters = [
            kind(arg.arg, how, default=load(frame.run(default)) if default else kind.empty)
            for arg, how, default in described
            if arg
        ]
        self._signature = Signature(getattr(node, "name", "<lambda>"), inspect.Signature(parameters))
        self._annotations = [arg.annotation and frame.run(arg.annotation) for arg, _, _ in described if arg]
        self._conform = _loosely(
            frame.run(node.returns) if isinstance(node, ast.FunctionDef) and node.returns else None
        )

    def _outside(self, name: str) -> Any:
        return self._captured[name] if name in self._captured else self._outer.find(name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        frame = Frame(self._outer.file, self._signature.name, self._outside, self._outer.namespace)
        values = self._signature.bind(args, kwargs)
        for name, annotation, value in zip(self._signature.names, self._annotations, values, strict=True):
            # A lambda cannot assign its parameters, so constants may stay constants.
            frame.bind(name, load(value) if isinstance(self._node, ast.Lambda) else _admit(value, annotation, name))
        frame.convert_result = self._conform
        return _run(frame, self._node)


rule(ast.Lambda)(Closure)


@rule(ast.FunctionDef)
def _define(frame: Frame, node: ast.FunctionDef) -> None:
    frame.bind(node.name, Closure(frame, node), "it is a function")
