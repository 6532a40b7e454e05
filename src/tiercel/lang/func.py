"""Functions that kernels call."""

from __future__ import annotations

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

from tiercel.frontend.functions import Body
from tiercel.frontend.staging import now, staging


class Func:
    """A function that is inlined wherever a kernel calls it. Arguments are copied, unless they are templates."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._body = Body(fn)
        self._has_self = self._body.header.names[:1] == ["self"]
        functools.update_wrapper(self, fn)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs, has_self=self._has_self)

    def _call_as_method(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs, has_self=True)

    def __get__(self, instance: Any, _: object = None) -> Any:
        if instance is None:
            return self
        return types.MethodType(self if self._has_self else self._call_as_method, instance)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, has_self: bool) -> Any:
        if now.staging is None:
            staging(f"the ti.func `{self._body.header.name}`")
        return self._body.inline(self._body.header.bind(args, kwargs), has_self=has_self)

    def __reduce__(self) -> Any:
        from tiercel.lang.shipping import reduced

        return reduced(self)

    def __deepcopy__(self, _: object) -> Func:
        return self


class PyFunc(Func):
    """A `ti.func` that Python can call too."""

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, has_self: bool) -> Any:
        return super()._call(args, kwargs, has_self=has_self) if now.staging else self._body.function(*args, **kwargs)


class RealFunc(Func):
    """A function that is called rather than inlined, so it may recurse. Its arguments need types."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        super().__init__(fn)
        header = self._body.header
        for k, (name, annotation) in enumerate(zip(header.names, header.annotations, strict=True)):
            if annotation is None and not (k == 0 and header.owner):
                raise header.refusal(f"the argument `{name}` of a ti.real_func needs a type annotation")

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, has_self: bool) -> Any:
        staging(f"the ti.real_func `{self._body.header.name}`")
        return self._body.call(self._body.header.bind(args, kwargs))


def func(fn: Any = None, is_real_function: bool = False, *, requires_top_level: bool = False) -> Any:
    """Makes a function that kernels can call. It is inlined, and its arguments are copied unless they are templates."""
    kind = RealFunc if is_real_function else Func
    return kind if fn is None else kind(fn)


def pyfunc(fn: Callable[..., Any]) -> Any:
    """Makes a function that both kernels and Python can call."""
    return PyFunc(fn)


def real_func(fn: Callable[..., Any]) -> Any:
    """Makes a function that kernels call without inlining it, so it may recurse. Its arguments need types."""
    return RealFunc(fn)


def _experimental_real_func(fn: Callable[..., Any]) -> Any:
    warnings.warn("ti.experimental.real_func is now ti.real_func", DeprecationWarning, stacklevel=2)
    return RealFunc(fn)


experimental = types.SimpleNamespace(real_func=_experimental_real_func)
