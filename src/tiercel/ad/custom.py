"""Functions whose gradient the user supplies, or that have none."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tiercel.ad.watching import current
from tiercel.errors import TaichiRuntimeError
from tiercel.lang.kernel import BoundKernel


def _nothing(*_: Any, **__: Any) -> None:
    pass


class _Opaque:
    """A function that a tape does not look into. As a method, it binds its `grad` too."""

    def __init__(self, function: Callable[..., Any], grad: Callable[..., Any] | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._grad = function, grad
        self.grad = functools.partial(self._backward)

    def _backward(self, *args: Any, **kwargs: Any) -> None:
        if self._grad is None:
            name = getattr(self._function, "__name__", "this function")
            raise TaichiRuntimeError(f"`{name}` has no gradient yet: define one under @ti.ad.grad_for({name})")
        self._grad(*args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current.watcher is None:
            return self._function(*args, **kwargs)
        with current.watcher.opaque(None if self._grad is _nothing else functools.partial(self.grad, *args, **kwargs)):
            return self._function(*args, **kwargs)

    def __get__(self, instance: Any, _: object = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)


def grad_replaced(function: Callable[..., Any]) -> Any:
    """In place of the gradients of the kernels that this function calls, a tape runs the one given to `grad_for`."""
    return _Opaque(function, None)


def no_grad(function: Callable[..., Any]) -> Any:
    """The kernels that this function calls leave all derivatives as they are."""
    return _Opaque(function, _nothing)


def grad_for(primal: Any) -> Callable[[Callable[..., Any]], Any]:
    """Marks the gradient of a `grad_replaced` function. It gets the same arguments."""
    if not isinstance(primal, _Opaque) or primal._grad is not None:
        raise TaichiRuntimeError(
            "grad_for() takes a function that is under @ti.ad.grad_replaced and has no gradient yet"
        )

    def register(function: Callable[..., Any]) -> Any:
        primal._grad = function
        return function

    return register
