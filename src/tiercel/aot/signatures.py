"""Settles what an exported kernel takes, from its annotations and from what the caller adds to them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tiercel.aot.format import DATA_TYPES, Kind, Parameter
from tiercel.errors import TaichiCompilationError
from tiercel.frontend.annotations import from_numpy, is_scalar_type
from tiercel.graph import Arg, element_of
from tiercel.lang.array_arguments import NdarrayType, as_array
from tiercel.lang.creation import ndarray
from tiercel.lang.matrix_types import MatrixType, element_type
from tiercel.lang.ndarray import PlainNdarray
from tiercel.lang.struct import StructType
from tiercel.textures import Texture, TextureType
from tiercel.textures.encoding import encoding_of
from tiercel.types.formats import Format

_USUAL_EXTENT = 5  # A shorter last axis would be compiled in.


def parameter_of(kernel: str, name: str, annotation: Any, given: Any) -> Parameter:
    """`given` is a graph's `Arg`, a type, an example, or None. A texture's format may stay unknown."""
    annotation = annotation() if annotation is NdarrayType else annotation

    def fact(*names: str) -> Any:
        found = (getattr(x, each, None) for x in (annotation, given) for each in names)
        return next((x for x in found if x is not None), None)

    def refusal(reason: str) -> Exception:
        return TaichiCompilationError(f"kernel `{kernel}` cannot be exported, since its argument `{name}` {reason}")

    if is_scalar_type(annotation) or isinstance(annotation, MatrixType):
        type, shape = element_of(annotation)
        if type is None or None in shape:
            raise refusal("needs its sizes and its element type: put them in the annotation")
        return Parameter(name, Kind.MATRIX if shape else Kind.SCALAR, DATA_TYPES.index(type), 0, list(shape))
    if isinstance(annotation, TextureType):
        if (rank := fact("num_dimensions", "num_dims", "ndim")) is None:
            raise refusal("needs `num_dimensions`: put it in the annotation")
        return Parameter(name, Kind.TEXTURE, 0, rank, format=getattr(fact("fmt"), "value", 0))
    if not isinstance(annotation, NdarrayType) or isinstance(fact("dtype"), StructType):
        raise refusal("is a group of values, which the C API cannot pass: pass each member by itself")
    if isinstance(given, PlainNdarray):
        given = NdarrayType(given.element_type, len(given.shape))
    elif given is not None and not isinstance(given, Arg | NdarrayType):
        array = as_array(given, name)
        given = NdarrayType(from_numpy(array.dtype), array.ndim - len(element_of(annotation.dtype)[1]))
    elements = [element_of(x.dtype) for x in (annotation, given) if x is not None]
    complete = [(type, shape) for type, shape in elements if type is not None and None not in shape]
    if not complete or fact("ndim") is None:
        raise refusal("needs `dtype` and `ndim`: put them in the annotation, or give an example in template_args")
    return Parameter(name, Kind.NDARRAY, DATA_TYPES.index(complete[0][0]), fact("ndim"), list(complete[0][1]))


def with_format(texture: Parameter, format: int) -> Parameter:
    """To generated code, a texture is an array of words."""
    encoding = encoding_of(Format(format))
    return Parameter(
        texture.name, Kind.TEXTURE, DATA_TYPES.index(encoding.word), texture.rank, [encoding.words], format
    )


def example(parameter: Parameter) -> Any:
    type, shape = DATA_TYPES[parameter.type], (*[1] * parameter.rank, _USUAL_EXTENT)[1:]
    if parameter.kind is Kind.TEXTURE:
        return Texture(Format(parameter.format), shape)
    if parameter.kind is Kind.NDARRAY:
        return ndarray(element_type(type, tuple(parameter.element)), shape)
    return np.zeros(parameter.element, type.numpy)
