"""Scalars, matrices, templates and groups of arguments as kernel arguments."""

from __future__ import annotations

import dataclasses
import enum
import math
import numbers
import sys
import types
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from tiercel.errors import TaichiRuntimeTypeError, TaichiSyntaxError
from tiercel.frontend.annotations import Annotation, Template, convert, is_scalar_type, is_value_type, scalar_type
from tiercel.frontend.expr import Expr
from tiercel.frontend.signature import evaluated
from tiercel.frontend.values import Compound, declare
from tiercel.ir import builder
from tiercel.ir.types import u1
from tiercel.lang.array_arguments import ArrayParameter, NdarrayType
from tiercel.lang.matrix import Matrix, Vector, of
from tiercel.lang.matrix_types import MatrixType
from tiercel.lang.ndarray import Ndarray
from tiercel.lang.struct import Record, Struct, StructType, by_name, members_of
from tiercel.runtime.parameters import Call, Inexpressible, Parameter, Slots, Translation
from tiercel.targets.routes import Equal, Instance, Items, Pattern, Same, Scalar


def parameter(name: str, annotation: Any) -> Parameter:
    kind = Parameter.kind_of(annotation)
    if kind is None:
        raise TaichiSyntaxError(
            f"`{name}` cannot be a kernel argument of type {annotation!r}. Annotate it with a scalar, matrix or "
            "struct type, with ti.types.ndarray() or with ti.template()"
        )
    return kind(name, annotation)


def _refusal(parameter: Parameter, wanted: object, value: Any) -> Exception:
    given = value._described() if isinstance(value, Compound) else f"a {type(value).__name__}"  # type: ignore[attr-defined]
    return TaichiRuntimeTypeError(f"the argument `{parameter.name}` takes {wanted}, not {given}")


class ScalarParameter(Parameter):
    def __init__(self, name: str, annotation: Any) -> None:
        super().__init__(name, annotation)
        self.type = scalar_type(annotation)

    accepts = staticmethod(is_scalar_type)

    def take(self, value: Any, call: Call) -> Hashable:
        type = self.type
        if type.is_float:
            if value.__class__ is not float:
                value = float(self._checked(value, numbers.Real))
        elif value.__class__ is not int or not type.low <= value <= type.high:
            value = self._checked(value, numbers.Integral)
            value = int(value != 0) if type is u1 else type.wrap(value)
        call.numbers.append(value)
        return None

    def _checked(self, value: Any, kind: type) -> Any:
        number = value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value
        if not isinstance(number, kind):
            raise _refusal(self, self.type, value)
        return number

    def declare(self, value: Any, translation: Translation) -> Expr:
        return Expr(builder().arg(self.type))

    def pattern(self, value: Any, slots: Slots) -> Pattern:
        return Scalar(next(slots.numbers))


class MatrixParameter(Parameter):
    def __init__(self, name: str, annotation: MatrixType) -> None:
        super().__init__(name, annotation)
        self._entry = ScalarParameter(name, annotation.dtype or float)

    @staticmethod
    def accepts(annotation: Any) -> bool:
        return isinstance(annotation, MatrixType)

    def _matrix(self, value: Any) -> Matrix:
        matrix = Matrix(value) if isinstance(value, list | tuple | np.ndarray) else value
        if not isinstance(matrix, Matrix) or not self.annotation._fits(matrix._shape):
            raise _refusal(self, self.annotation, matrix)
        return matrix

    def take(self, value: Any, call: Call) -> Hashable:
        matrix = self._matrix(value)
        for entry in matrix._entries:
            self._entry.take(entry, call)
        return matrix._shape

    def declare(self, value: Any, translation: Translation) -> Any:
        shape = self._matrix(value)._shape
        return declare(of(shape, [self._entry.declare(0, translation) for _ in range(math.prod(shape))]))

    def pattern(self, value: Any, slots: Slots) -> Pattern:
        shape = self._matrix(value)._shape
        entries = Items([self._entry.pattern(0, slots) for _ in range(math.prod(shape))])
        if isinstance(value, list | tuple) and len(shape) == 1:
            return entries
        if type(value) not in (Matrix, Vector):
            raise Inexpressible
        return Instance(type(value), {"_entries": entries, "_shape": Equal(shape)})


_IMMUTABLE = (int, str, bytes, complex, range, frozenset, enum.Enum, np.dtype, type(None))


class TemplateParameter(Parameter):
    """Numbers, matrices, structs and Python's containers count by their contents, and other objects by identity."""

    def __init__(self, name: str, annotation: Any) -> None:
        super().__init__(name, annotation)
        self._array = ArrayParameter(name, NdarrayType())

    @staticmethod
    def accepts(annotation: Any) -> bool:
        return isinstance(annotation, Template) or annotation is Template

    def take(self, value: Any, call: Call) -> Hashable:
        return self._array.take(value, call) if isinstance(value, Ndarray) else _key(value, [])

    def declare(self, value: Any, translation: Translation) -> Any:
        if isinstance(value, Ndarray):
            return self._array.declare(value, translation)
        _key(value, translation.anchors)
        return value

    def pattern(self, value: Any, slots: Slots) -> Pattern:
        if isinstance(value, Ndarray):
            return self._array.pattern(value, slots)
        if isinstance(value, _IMMUTABLE) or (isinstance(value, float) and abs(value) > 0):
            return Equal(value)
        if isinstance(value, tuple | list) and not any(isinstance(item, Ndarray) for item in value):
            return Items([self.pattern(item, slots) for item in value])
        if isinstance(value, _BY_CONTENTS):
            raise Inexpressible
        return Same(value)


_BY_CONTENTS = (*_IMMUTABLE, float, tuple, list, dict, Compound, np.generic, np.ndarray, types.MethodType)


def _key(value: Any, anchors: list[object]) -> Any:
    if not isinstance(value, _BY_CONTENTS):
        anchors.append(value)
        return id(value)
    if isinstance(value, _IMMUTABLE):
        return value.__class__, value
    if isinstance(value, float):
        return value.hex()
    if isinstance(value, np.generic | np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, Compound):
        return type(value), value._form(), _key(value._parts(), anchors)
    if isinstance(value, types.MethodType):
        return types.MethodType, _key((value.__func__, value.__self__), anchors)
    return list, *[_key(item, anchors) for item in (value.items() if isinstance(value, dict) else value)]


class ArgPack(Record):
    """Named arguments that travel together. Make one by calling a `ti.types.argpack` type."""

    def __init__(self, annotations: Mapping[str, Any], dtype: Any = None, /, *args: Any, **members: Any) -> None:
        vars(self).update(*args, **members)


class ArgPackType(Annotation):
    """`ti.types.argpack(dt=float, points=ti.types.ndarray())`. A member may be anything that a kernel argument can."""

    def __init__(self, /, **members: Any) -> None:
        for name, annotation in members.items():
            parameter(name, annotation)
        self.members = members

    def __call__(self, /, *args: Any, **kwargs: Any) -> ArgPack:
        given = by_name("an argument pack", list(self.members), args, kwargs)
        return ArgPack(
            self.members,
            self,
            {
                name: convert(given.get(name, 0), x) if is_value_type(x) else given.get(name)
                for name, x in self.members.items()
            },
        )

    def __repr__(self) -> str:
        return f"argpack({', '.join(self.members)})"


class GroupParameter(Parameter):
    """A struct, an argument pack or a Python dataclass: one parameter for each member."""

    def __init__(self, name: str, annotation: Any) -> None:
        super().__init__(name, annotation)
        members = _dataclass_members(annotation) if isinstance(annotation, type) else annotation.members
        self._members = {key: parameter(f"{name}.{key}", x) for key, x in members.items()}

    @staticmethod
    def accepts(annotation: Any) -> bool:
        is_dataclass = isinstance(annotation, type) and dataclasses.is_dataclass(annotation)
        return is_dataclass or isinstance(annotation, StructType | ArgPackType)

    def _values(self, value: Any) -> Mapping[str, Any]:
        if isinstance(self.annotation, type) and isinstance(value, self.annotation):
            return {key: getattr(value, key) for key in self._members}
        given = members_of(value)
        if given is None or given.keys() != self._members.keys():
            raise _refusal(self, self.annotation, value)
        return given

    def take(self, value: Any, call: Call) -> Hashable:
        values = self._values(value)
        return tuple([member.take(values[key], call) for key, member in self._members.items()])

    def declare(self, value: Any, translation: Translation) -> Any:
        values, annotation = self._values(value), self.annotation
        is_struct = isinstance(annotation, StructType)
        seen = object.__new__(
            annotation._class if is_struct else annotation if isinstance(annotation, type) else ArgPack
        )
        for key, member in self._members.items():
            object.__setattr__(seen, key, member.declare(values[key], translation))
        return declare(seen) if isinstance(seen, Struct) else seen

    def pattern(self, value: Any, slots: Slots) -> Pattern:
        if isinstance(value, Mapping):
            raise Inexpressible
        values = self._values(value)
        return Instance(type(value), {key: x.pattern(values[key], slots) for key, x in self._members.items()})


def _dataclass_members(cls: Any) -> dict[str, Any]:
    """A member whose type no kind of argument knows, such as `ti.Field`, is a template."""
    namespace = vars(sys.modules[cls.__module__])
    members = {field.name: evaluated(field.type, namespace) for field in dataclasses.fields(cls)}
    return {name: x if Parameter.kind_of(x) else Template() for name, x in members.items()}
