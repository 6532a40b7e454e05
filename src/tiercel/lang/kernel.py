"""`ti.kernel`."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tiercel.errors import TaichiSyntaxError
from tiercel.frontend.annotations import Template, assemble, is_scalar_type, is_value_type, several
from tiercel.frontend.functions import Body
from tiercel.frontend.staging import now, staged
from tiercel.lang.arguments import parameter
from tiercel.lang.creation import require_all_placed
from tiercel.locking import cached_property
from tiercel.runtime.launcher import Launcher
from tiercel.runtime.parameters import Parameter, Translation

Transform = Callable[[Translation], None]


class Definition:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.body = Body(function)
        header = self.body.header
        self.name = header.name
        self.annotations = list(header.annotations)
        if header.is_variadic:
            raise header.refusal("a kernel cannot take *args or **kwargs: name each argument, or use an argpack")
        self._is_method = bool(header.owner and self.annotations) and Parameter.kind_of(self.annotations[0]) is None
        if self._is_method:
            self.annotations[0] = Template()
        for name, annotation in zip(header.names, self.annotations, strict=True):
            if Parameter.kind_of(annotation) is None:
                raise header.refusal(
                    f"the kernel argument `{name}` needs an annotation: a scalar, matrix or struct type, "
                    "ti.types.ndarray(), or ti.template() for a field or a constant"
                )
        if header.result is not None and not all(map(is_value_type, several(header.result) or [header.result])):
            raise header.refusal("a kernel can return scalars, matrices and structs, or a tuple of them")

    def parameters(self) -> list[Parameter]:
        return list(map(parameter, self.body.header.names, self.annotations))

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return self.body.header.bind(args, kwargs)

    def translate(self, translation: Translation, parameters: Sequence[Parameter], values: Sequence[Any]) -> None:
        if now.staging:
            raise TaichiSyntaxError(f"the kernel `{self.name}` is called while another is compiled: make it a ti.func")
        if self._is_method and not hasattr(values[0], "_data_oriented"):
            raise self.body.header.refusal("a class with kernels needs the mark @ti.data_oriented")
        require_all_placed()
        with staged(translation):
            seen = [x.declare(value, translation) for x, value in zip(parameters, values, strict=True)]
            translation.kernel.body.yields = self.body.run_strictly(seen, "it is an argument of the kernel")
        result = self.body.header.result
        if result is not None and not is_scalar_type(result):
            translation.finish = lambda numbers: assemble(result, iter(numbers))


class Kernel(functools.partial[Any]):
    """A function that is compiled at its first call, once for each set of template arguments and array types.

    Being a `partial` lets a call reach native code with no Python frame in between.
    """

    launcher: Launcher
    definition: Definition

    def __new__(
        cls, definition: Definition, transform: Transform | None = None, differentiated: bool = False
    ) -> Kernel:
        def redirect(target: Callable[..., Any]) -> None:
            if kernel := this():
                kernel.__setstate__((target, (), None, vars(kernel)))  # type: ignore[attr-defined]

        launcher = Launcher(definition, redirect, transform, differentiated)
        self = super().__new__(cls, launcher.call)
        this = weakref.ref(self)
        self.launcher, self.definition = launcher, definition
        functools.update_wrapper(self, definition.body.function)
        return self

    def transformed(self, transform: Transform, *, differentiated: bool = False) -> Kernel:
        """A kernel with the same source and arguments, whose IR goes through `transform` before it is compiled."""
        return Kernel(self.definition, transform, differentiated)

    @cached_property
    def grad(self) -> Callable[..., None]:
        """The kernel in reverse mode. It takes the same arguments."""
        from tiercel.lang.derivatives import launch_reverse

        return functools.partial(launch_reverse, self.launcher)

    def __get__(self, instance: Any, _: object = None) -> Any:
        return self if instance is None else BoundKernel(self, instance)

    def __reduce__(self) -> Any:
        from tiercel.lang.shipping import reduced

        return reduced(self)

    def __deepcopy__(self, _: object) -> Kernel:
        return self

    def __repr__(self) -> str:
        return f"<ti.kernel {self.definition.name}>"


class BoundKernel(functools.partial[Any]):
    """A kernel that is a method, with its object. Kernels derived from it, such as `grad`, are bound too."""

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.func, name)
        return BoundKernel(found, *self.args) if isinstance(found, functools.partial) else found


def kernel(fn: Any = None, *, fastcache: bool = False, pure: bool = False) -> Any:
    """Compiles a function. Its outermost `for` loops run in parallel. The two options have no effect."""
    return kernel if fn is None else Kernel(Definition(fn))


def pure(fn: Any) -> Any:
    """Says that a kernel reads nothing but its arguments. It has no effect."""
    return fn


def data_oriented(cls: Any) -> Any:
    """Marks a class whose methods are kernels and functions."""
    cls._data_oriented = True
    return cls
