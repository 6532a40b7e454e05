"""Compute graphs: a fixed sequence of launches, whose arguments are given by name at each run."""

from __future__ import annotations

import enum
import math
import operator
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any

from tiercel.errors import TaichiCompilationError, TaichiRuntimeError
from tiercel.frontend.annotations import is_scalar_type, scalar_type
from tiercel.lang.arguments import TemplateParameter
from tiercel.lang.array_arguments import NdarrayType, as_array
from tiercel.lang.kernel import BoundKernel, Kernel
from tiercel.lang.matrix import Matrix
from tiercel.lang.matrix_types import MatrixType
from tiercel.locking import cached_property
from tiercel.textures import Texture, TextureType

ArgKind = enum.Enum("ArgKind", "SCALAR MATRIX NDARRAY TEXTURE RWTEXTURE")
_WITHDRAWN = {
    "element_shape": "a matrix `dtype`",
    "shape": "`ndim`",
    "channel_format": "`fmt`",
    "num_channels": "`fmt`",
}


def element_of(dtype: Any) -> tuple[Any, tuple[int, ...]]:
    """The scalar type and the shape."""
    return (dtype.dtype, dtype.get_shape()) if isinstance(dtype, MatrixType) else (dtype and scalar_type(dtype), ())


class Arg:
    """Stands for the value that each run passes under `name`."""

    def __init__(
        self, tag: ArgKind, name: str, dtype: Any = None, ndim: int | None = None, fmt: Any = None, **others: Any
    ) -> None:
        for option in others:
            cure = f": pass {_WITHDRAWN[option]} in its place" if option in _WITHDRAWN else ""
            raise TaichiRuntimeError(f"ti.graph.Arg takes no `{option}`{cure}")
        if tag in (ArgKind.SCALAR, ArgKind.MATRIX) and isinstance(dtype, MatrixType) != (tag is ArgKind.MATRIX):
            raise TaichiRuntimeError(f"`{name}` is of the kind {tag.name}, so its `dtype` cannot be {dtype}")
        self.tag, self.name, self.dtype, self.ndim, self.fmt = tag, name, dtype, ndim, fmt

    def _facts(self) -> tuple[Any, ...]:
        return self.tag, element_of(self.dtype), self.ndim, self.fmt

    def _suits(self, annotation: Any) -> bool:
        if isinstance(annotation, NdarrayType):
            same_elements = annotation.dtype is None or element_of(annotation.dtype) == element_of(self.dtype)
            return self.tag is ArgKind.NDARRAY and same_elements and self.ndim in (None, annotation.ndim or self.ndim)
        if is_scalar_type(annotation) or isinstance(annotation, MatrixType):
            return self.tag in (ArgKind.SCALAR, ArgKind.MATRIX) and element_of(annotation) == element_of(self.dtype)
        if isinstance(annotation, TextureType):
            kinds = [ArgKind.RWTEXTURE] if annotation.writable else [ArgKind.TEXTURE, ArgKind.RWTEXTURE]
            return self.tag in kinds and self._fits_texture(annotation.num_dimensions, annotation.fmt)
        return True

    def _fits_texture(self, ndim: int | None, fmt: Any) -> bool:
        return self.ndim in (None, ndim or self.ndim) and self.fmt in (None, fmt or self.fmt)

    @cached_property
    def _elements(self) -> tuple[Any, tuple[int, ...]]:
        return element_of(self.dtype)

    def _taken_from(self, args: Mapping[str, Any]) -> Any:
        if self.name not in args:
            raise TaichiRuntimeError(f"the graph needs a value for `{self.name}`")
        value, tag, (dtype, shape) = args[self.name], self.tag, self._elements
        if tag is ArgKind.NDARRAY:
            array = as_array(value, self.name)
            if (dtype and array.dtype != dtype.numpy) or self.ndim not in (None, array.ndim - len(shape)):
                raise TaichiRuntimeError(f"`{self.name}` must be an array of {self.dtype} with ndim={self.ndim}")
        elif tag is ArgKind.MATRIX:
            if isinstance(value, Matrix) and value._shape != shape and len(value._entries) == math.prod(shape):
                return self.dtype(value)  # Only the entries count, in rows.
        elif tag is not ArgKind.SCALAR and not (
            isinstance(value, Texture) and self._fits_texture(value.num_dims, value.fmt)
        ):
            raise TaichiRuntimeError(f"`{self.name}` must be a texture of {self.fmt or 'any format'}, ndim={self.ndim}")
        return value


def unbound(kernel: Any) -> tuple[Kernel, list[Any]]:
    """The kernel itself, and the object if it is a method."""
    inner, bound = (kernel.func, list(kernel.args)) if isinstance(kernel, BoundKernel) else (kernel, [])
    if not isinstance(inner, Kernel):
        raise TypeError(f"this takes a ti.kernel, not a {type(inner).__name__}")
    return inner, bound


class Sequential:
    """Launches, in order."""

    def __init__(self) -> None:
        self._launches: list[tuple[Kernel, list[Any]]] = []
        self.args: dict[str, Arg] = {}

    def dispatch(self, kernel: Any, *args: Arg, template_args: Mapping[str, Any] | None = None) -> None:
        """Adds a launch. `args` stand for the kernel's arguments that are not templates."""
        kernel, bound = unbound(kernel)
        definition = kernel.definition
        parameters = dict(zip(definition.body.header.names, definition.annotations, strict=True))
        fixed = {
            name: value
            for name, value in (template_args or {}).items()
            if TemplateParameter.accepts(parameters.get(name))
        } | dict(zip(parameters, bound, strict=False))
        symbolic = [name for name in parameters if name not in fixed]
        if len(symbolic) != len(args) or not all(isinstance(arg, Arg) for arg in args):
            raise TaichiCompilationError(f"`{definition.name}` needs a ti.graph.Arg for each of {symbolic}")
        for name, arg in zip(symbolic, args, strict=True):
            if not arg._suits(parameters[name]):
                raise TaichiCompilationError(f"`{arg.name}` does not suit the annotation of the argument `{name}`")
        given = fixed | dict(zip(symbolic, args, strict=True))
        self._add(kernel, [given[name] for name in parameters])

    def _add(self, kernel: Kernel, values: list[Any]) -> None:
        for arg in values:
            if isinstance(arg, Arg) and self.args.setdefault(arg.name, arg)._facts() != arg._facts():
                raise TaichiRuntimeError(f"two different graph arguments are both named `{arg.name}`: rename one")
        self._launches.append((kernel, values))

    def append(self, sequence: Sequential) -> None:
        for launch in list(sequence._launches):
            self._add(*launch)


class GraphBuilder(Sequential):
    def create_sequential(self) -> Sequential:
        return Sequential()

    def compile(self) -> Graph:
        return Graph(self)


class Graph:
    def __init__(self, sequence: Sequential) -> None:
        self.args = dict(sequence.args)
        self.launches: list[tuple[Kernel, list[Any]]] = []
        """Each that differs from the others."""
        self.order: list[int] = []
        numbers: dict[tuple[Any, ...], int] = {}
        for kernel, values in sequence._launches:
            key = id(kernel), *(x.name if isinstance(x, Arg) else id(x) for x in values)
            self.order.append(numbers.setdefault(key, len(numbers)))
            if len(numbers) > len(self.launches):
                self.launches.append((kernel, values))

    def run(self, args: Mapping[str, Any]) -> None:
        given = {name: arg._taken_from(args) for name, arg in self.args.items()}
        calls = [
            partial(kernel, *[given[x.name] if x.__class__ is Arg else x for x in values])
            for kernel, values in self.launches
        ]
        # These are all C functions, so no Python runs from one native launcher to the next.
        deque(map(operator.call, map(calls.__getitem__, self.order)), maxlen=0)
