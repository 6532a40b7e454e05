"""Structs and their types."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tiercel.errors import TaichiSyntaxError, TaichiTypeError
from tiercel.frontend.annotations import assemble, convert, is_value_type, scalar_types
from tiercel.frontend.expr import SCALARS, described
from tiercel.frontend.signature import evaluated
from tiercel.frontend.values import Compound, load
from tiercel.ir import DataType
from tiercel.lang.matrix import Matrix
from tiercel.lang.matrix_types import ElementType


class overridable:
    """A read-only property that gives way to a member of the same name."""

    def __init__(self, get: Callable[[Any], Any]) -> None:
        self._get = get

    def __get__(self, instance: Any, _: object = None) -> Any:
        return self if instance is None else self._get(instance)


class Record:
    """Named members, held as the instance's attributes."""

    def _members(self) -> dict[str, Any]:
        return vars(self)

    @overridable
    def keys(self) -> list[str]:
        return list(self._members())

    @overridable
    def items(self) -> Any:
        return self._members().items()

    @overridable
    def entries(self) -> dict[str, Any]:
        return dict(self._members())

    def __len__(self) -> int:
        return len(self._members())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members().values())

    def __getitem__(self, name: str) -> Any:
        return self._members()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def to_dict(self) -> dict[str, Any]:
        """The members, with matrices as lists and structs as dictionaries."""
        return {
            name: Record.to_dict(x) if isinstance(x, Record) else x.to_list() if isinstance(x, Matrix) else x
            for name, x in self._members().items()
        }

    def __repr__(self) -> str:
        return str(Record.to_dict(self))


def _member(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Struct(value)
    return Matrix(value) if isinstance(value, list | tuple | np.ndarray) else load(value)


def _with_members(cls: type[Struct], members: Any) -> Struct:
    struct = object.__new__(cls)
    vars(struct).update(members)
    return struct


class Struct(Record, Compound):
    """`Struct(position=ti.Vector([0, 1]), mass=2.0)`, or the same from a dictionary."""

    _type: StructType | None = None

    def __init__(self, members: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        vars(self).update({name: _member(value) for name, value in {**(members or {}), **named}.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _member(value))

    @overridable
    def methods(self) -> dict[str, Any]:
        return self._type.methods if self._type else {}

    def _parts(self) -> Sequence[Any]:
        return list(self._members().values())

    def _like(self, parts: list[Any]) -> Struct:
        return _with_members(self._type._class if self._type else Struct, zip(self._form(), parts, strict=True))

    def _form(self) -> tuple[str, ...]:
        return tuple(vars(self))

    def _matching(self, value: Any) -> Sequence[Any]:
        names = self._form()
        if isinstance(value, SCALARS):
            return [value] * len(names)
        members = members_of(value)
        if members is None or set(members) != set(names):
            raise TaichiTypeError(f"{described(value)} does not fit {described(self)}")
        return [members[name] for name in names]

    def _described(self) -> str:
        return f"a struct of ({', '.join(self._form())})"

    def __reduce__(self) -> tuple[Any, ...]:
        members = dict(zip(self._form(), load(self._parts()), strict=True))
        return (self._type._convert, (members,)) if self._type else (Struct, (members,))

    @staticmethod
    def field(members: Mapping[str, Any], methods: Mapping[str, Any] | None = None, *args: Any, **kwargs: Any) -> Any:
        """A field of structs. The other arguments are those of `ti.field`."""
        return StructType(**members, __struct_methods=methods or {}).field(*args, **kwargs)


def members_of(value: Any) -> Mapping[str, Any] | None:
    return value._members() if isinstance(value, Record) else value if isinstance(value, Mapping) else None


def by_name(what: str, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call that gives some of these members."""
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or any(name in given or name not in names for name in kwargs):
        raise TaichiSyntaxError(f"{what} takes its members ({', '.join(names)}) in order or by name, each at most once")
    return {**given, **kwargs}


class StructType(ElementType):
    """`ti.types.struct(position=vec3, mass=float)`. Calling it makes a struct; members that are left out are zero."""

    def __init__(self, /, **members: Any) -> None:
        self.methods: dict[str, Any] = dict(members.pop("__struct_methods", {}))
        self.members = {name: _member_type(name, annotation) for name, annotation in members.items()}
        self._defaults: dict[str, Any] = {}
        self._class: type[Struct] = type("Struct", (Struct,), {**self.methods, "_type": self})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Struct:
        given = self._defaults | by_name(self._class.__name__, list(self.members), args, kwargs)
        return _with_members(self._class, {name: convert(given.get(name, 0), x) for name, x in self.members.items()})

    def _convert(self, value: Any) -> Struct:
        if isinstance(value, SCALARS):
            return self(value)
        members = members_of(value)
        if members is None or set(members) != set(self.members):
            raise TaichiTypeError(f"{described(value)} does not fit {self}")
        return self(**members)

    cast = _convert

    def _assemble(self, scalars: Iterator[Any]) -> Struct:
        return _with_members(self._class, {name: assemble(type, scalars) for name, type in self.members.items()})

    def _scalar_types(self) -> list[DataType]:
        return scalar_types(tuple(self.members.values()))

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._class)

    def __getattr__(self, name: str) -> Any:
        """The static methods and constants of a `ti.dataclass`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._class, name)

    def __repr__(self) -> str:
        return f"{self._class.__name__}({', '.join(f'{name}: {type}' for name, type in self.members.items())})"

    def __deepcopy__(self, _: object) -> StructType:
        return self

    def __reduce__(self) -> Any:
        if "<locals>" in vars(self).get("__qualname__", ""):
            from tiercel.lang.shipping import by_value

            return by_value(self)
        return vars(self).get("__qualname__") or (_struct_type, (self.members,))


def _struct_type(members: dict[str, Any]) -> StructType:
    return StructType(**members)


def _member_type(name: str, annotation: Any) -> Any:
    if not is_value_type(annotation):
        raise ValueError(f"the member `{name}` needs a scalar, matrix or struct type, not {annotation!r}")
    return annotation


def dataclass(cls: type) -> Any:
    """Makes a struct type from a class: annotations give the members and their defaults, and methods carry over."""
    namespace = getattr(inspect.getmodule(cls), "__dict__", {})
    members = {name: evaluated(written, namespace) for name, written in inspect.get_annotations(cls).items()}
    struct = StructType(**members)
    struct.methods = {name: x for name, x in vars(cls).items() if callable(x) and not name.startswith("__")}
    struct._defaults = {name: vars(cls)[name] for name in members if name in vars(cls)}
    struct._class = type(cls.__name__, (cls, Struct), {"_type": struct})
    vars(struct).update({name: getattr(cls, name) for name in ("__name__", "__qualname__", "__module__", "__doc__")})
    return struct
