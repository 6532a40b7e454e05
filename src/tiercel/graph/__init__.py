"""Compute graphs: a fixed sequence of launches, whose arguments are given by name at each run."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

from tiercel.errors import TaichiCompilationError, TaichiRuntimeError
from tiercel.frontend.annotations import Template, is_scalar_type, scalar_type
from tiercel.lang.array_arguments import NdarrayType, as_array
from tiercel.lang.kernel import BoundKernel
from tiercel.lang.matrix_types import MatrixType
from tiercel.textures import Texture, TextureType

ArgKind = enum.Enum("ArgKind", "SCALAR MATRIX NDARRAY TEXTURE RWTEXTURE")
_WITHDRAWN = {
    "element_shape": "a matrix `dtype`",
    "shape": "`ndim`",
    "channel_format": "`fmt`",
    "num_channels": "`fmt`",
}


def _element(dtype: Any) -> tuple[Any, tuple[int, ...]]:
    return (dtype.dtype, dtype.get_shape()) if isinstance(dtype, MatrixType) else (dtype and scalar_type(dtype), ())


class Arg:
    """Stands for the value that each run passes under `name`."""

    def __init__(
        self, tag: ArgKind, name: str, dtype: Any = None, ndim: int | None = None, fmt: Any = None, **others: Any
    ) -> None:
        for option in others:
            cure = f": pass {_WITHDRAWN[option]} in its place" if option in _WITHDRAWN else ""
            raise TaichiRuntimeError(f"ti.graph.Arg takes no `{option}`{cure}")
        self.tag, self.name, self.dtype, self.ndim, self.fmt = tag, name, dtype, ndim, fmt

    def _facts(self) -> tuple[Any, ...]:
        return self.tag, _element(self.dtype), self.ndim, self.fmt

    def _suits(self, annotation: Any) -> bool:
        if isinstance(annotation, NdarrayType):
            same_elements = annotation.dtype is None or _element(annotation.dtype) == _element(self.dtype)
            return self.tag is ArgKind.NDARRAY and same_elements and self.ndim in (None, annotation.ndim or self.ndim)
        if is_scalar_type(annotation) or isinstance(annotation, MatrixType):
            return self.tag in (ArgKind.SCALAR, ArgKind.MATRIX) and _element(annotation) == _element(self.dtype)
        if isinstance(annotation, TextureType):
            kinds = [ArgKind.RWTEXTURE] if annotation.writable else [ArgKind.TEXTURE, ArgKind.RWTEXTURE]
            return self.tag in kinds and self._fits_texture(annotation.num_dimensions, annotation.fmt)
        return True

    def _fits_texture(self, ndim: int | None, fmt: Any) -> bool:
        return self.ndim in (None, ndim or self.ndim) and self.fmt in (None, fmt or self.fmt)

    def _check(self, value: Any) -> None:
        is_texture = self.tag in (ArgKind.TEXTURE, ArgKind.RWTEXTURE)
        if is_texture and not (isinstance(value, Texture) and self._fits_texture(value.num_dims, value.fmt)):
            raise TaichiRuntimeError(f"`{self.name}` must be a texture of {self.fmt or 'any format'}, ndim={self.ndim}")
        if self.tag is ArgKind.NDARRAY:
            array, (dtype, shape) = as_array(value, self.name), _element(self.dtype)
            if (dtype and array.dtype != dtype.numpy) or self.ndim not in (None, array.ndim - len(shape)):
                raise TaichiRuntimeError(f"`{self.name}` must be an array of {self.dtype} with ndim={self.ndim}")


class Sequential:
    """Launches, in order."""

    def __init__(self) -> None:
        self._launches: list[tuple[Any, list[Any]]] = []
        self._args: dict[str, Arg] = {}

    def dispatch(self, kernel: Any, *args: Arg, template_args: Mapping[str, Any] | None = None) -> None:
        """Adds a launch. `args` stand for the kernel's arguments that are not templates."""
        definition, skip = kernel.definition, isinstance(kernel, BoundKernel)
        parameters = dict(list(zip(definition.body.header.names, definition.annotations, strict=True))[skip:])
        fixed = template_args or {}
        symbolic = [name for name, x in parameters.items() if not (isinstance(x, Template) and name in fixed)]
        if len(symbolic) != len(args):
            raise TaichiCompilationError(f"`{definition.name}` needs a ti.graph.Arg for each of {symbolic}")
        for name, arg in zip(symbolic, args, strict=True):
            if not arg._suits(parameters[name]):
                raise TaichiCompilationError(f"`{arg.name}` does not suit the annotation of the argument `{name}`")
        given = {**fixed, **dict(zip(symbolic, args, strict=True))}
        self._add(kernel, [given[name] for name in parameters])

    def _add(self, kernel: Any, values: list[Any]) -> None:
        for arg in values:
            if isinstance(arg, Arg) and self._args.setdefault(arg.name, arg)._facts() != arg._facts():
                raise TaichiRuntimeError(f"two different graph arguments are both named `{arg.name}`: rename one")
        self._launches.append((kernel, values))

    def append(self, sequence: Sequential) -> None:
        for launch in list(sequence._launches):
            self._add(*launch)


class GraphBuilder(Sequential):
    def create_sequential(self) -> Sequential:
        return Sequential()

    def compile(self) -> Graph:
        graph = Graph()
        graph.append(self)
        return graph


class Graph(Sequential):
    def run(self, args: Mapping[str, Any]) -> None:
        for name, arg in self._args.items():
            if name not in args:
                raise TaichiRuntimeError(f"the graph needs a value for `{name}`")
            arg._check(args[name])
        for kernel, values in self._launches:
            kernel(*[args[x.name] if isinstance(x, Arg) else x for x in values])
