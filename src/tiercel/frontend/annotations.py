"""The types that annotate arguments, results and variables."""

from __future__ import annotations

import array
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tiercel.errors import TaichiTypeError
from tiercel.frontend.expr import Expr, converted, described
from tiercel.frontend.staging import now
from tiercel.frontend.values import declare, elementwise
from tiercel.ir import DataType
from tiercel.ir.types import TYPES, u1
from tiercel.layout.quant.types import QuantType
from tiercel.runtime.program import default_type

_BY_NUMPY = {type.numpy: type for type in TYPES.values()}


class Annotation:
    """A kind of annotation other than a scalar type."""

    def _admit(self, value: Any, name: str) -> Any:
        """What the body of a `ti.func` sees of an argument. By default it is passed by reference."""
        return value


class Template(Annotation):
    """Marks an argument that is fixed at compile time. The kernel is compiled once for each value."""

    def __repr__(self) -> str:
        return "ti.template()"


class Ref(Annotation):
    """Marks an argument of a `ti.real_func` that is passed by reference."""

    def __init__(self, type: Any) -> None:
        self.type = type


class CompoundType(Annotation):
    """The type of a matrix or a struct."""

    def _convert(self, value: Any) -> Any:
        raise NotImplementedError

    def _assemble(self, scalars: Iterator[Any]) -> Any:
        raise NotImplementedError

    def _scalar_types(self) -> list[DataType]:
        raise NotImplementedError

    def _admit(self, value: Any, name: str) -> Any:
        return declare(self._convert(value) if isinstance(value, list | tuple) else value)


def is_scalar_type(annotation: Any) -> bool:
    return (
        isinstance(annotation, DataType | QuantType) or annotation is float or annotation is int or annotation is bool
    )


def is_value_type(annotation: Any) -> bool:
    return is_scalar_type(annotation) or isinstance(annotation, CompoundType)


def from_numpy(dtype: Any) -> DataType | None:
    return _BY_NUMPY.get(dtype)


def scalar_type(annotation: Any) -> DataType:
    """`float` and `int` stand for the default types."""
    if isinstance(annotation, DataType):
        return annotation
    if isinstance(annotation, QuantType):
        return annotation.compute
    if is_scalar_type(annotation):
        return u1 if annotation is bool else default_type(annotation)
    is_numpy = isinstance(annotation, np.dtype) or (isinstance(annotation, type) and issubclass(annotation, np.generic))
    if is_numpy and (found := from_numpy(np.dtype(annotation))):
        return found
    raise TaichiTypeError(f"{annotation!r} is not a scalar type: use one such as ti.f32, ti.i32, float or int")


def cast_number(number: Any, type: DataType) -> Any:
    """A conversion in Python scope."""
    if type is u1:
        return bool(number)
    return type.wrap(number)


def cast_numbers(numbers: Sequence[Any], type: DataType) -> list[Any]:
    try:
        return array.array(type.code, numbers).tolist()
    except (TypeError, ValueError, OverflowError):
        return [cast_number(number, type) for number in numbers]


def cast_scalar(x: Any, type: DataType) -> Any:
    return Expr(converted(x, type)) if now.staging else cast_number(x, type)


def cast(value: Any, dtype: Any) -> Any:
    """Converts a scalar, or each entry of a matrix, to another type. A float is cut toward zero."""
    if isinstance(dtype, CompoundType):
        return dtype._convert(value)
    type = scalar_type(dtype)
    return elementwise(lambda x: cast_scalar(x, type), value)


def several(annotation: Any) -> tuple[Any, ...] | None:
    """The types in an annotation of several results."""
    if typing.get_origin(annotation) is tuple:
        return typing.get_args(annotation)
    return tuple(annotation) if isinstance(annotation, tuple | list) else None


def convert(value: Any, annotation: Any) -> Any:
    """The value as one of exactly this type."""
    if isinstance(annotation, CompoundType):
        return annotation._convert(value)
    if (types := several(annotation)) is None:
        return cast_scalar(value, scalar_type(annotation))
    if not isinstance(value, tuple | list) or len(value) != len(types):
        raise TaichiTypeError(f"{len(types)} values are needed here, not {described(value)}")
    return tuple(map(convert, value, types))


def scalar_types(annotation: Any) -> list[DataType]:
    if isinstance(annotation, CompoundType):
        return annotation._scalar_types()
    if (types := several(annotation)) is None:
        return [scalar_type(annotation)]
    return [scalar for type in types for scalar in scalar_types(type)]


def assemble(annotation: Any, scalars: Iterator[Any]) -> Any:
    """A value of this type, from scalars of the types that `scalar_types` lists."""
    if isinstance(annotation, CompoundType):
        return annotation._assemble(scalars)
    if (types := several(annotation)) is None:
        return next(scalars)
    return tuple([assemble(type, scalars) for type in types])
