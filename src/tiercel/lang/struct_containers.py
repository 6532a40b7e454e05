"""Fields and arrays of structs: one container for each member."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from tiercel.errors import ArrayMismatchError
from tiercel.frontend.expr import SCALARS, described
from tiercel.frontend.ranges import Loopable
from tiercel.frontend.staging import now
from tiercel.frontend.values import load
from tiercel.lang.container import Exchange
from tiercel.lang.field import Field
from tiercel.lang.ndarray import Ndarray
from tiercel.lang.sparsity import FieldList, names_a_list
from tiercel.lang.struct import Struct, StructType, members_of
from tiercel.layout.domains import Domain
from tiercel.layout.tree import Leaf
from tiercel.locking import cached_property


class _Element(Struct):
    """Reaches each member only when it is used. A subclass has a property for each."""

    _containers: Mapping[str, Any]
    _key: Any

    def _members(self) -> dict[str, Any]:
        return {name: container[self._key] for name, container in self._containers.items()}

    def _form(self) -> tuple[str, ...]:
        return tuple(self._containers)


def _member_property(name: str) -> property:
    def put(element: _Element, value: Any) -> None:
        element._containers[name][element._key] = value

    return property(lambda element: element._containers[name][element._key], put)


class StructContainer(Exchange, Loopable):
    def __init__(self, struct_type: StructType, containers: dict[str, Any]) -> None:
        self._struct_type = struct_type
        self.field_dict = containers
        self._first = next(iter(containers.values()))
        for name, container in containers.items():
            if not isinstance(getattr(type(self), name, None), property):  # A member hides a method of its name.
                setattr(self, name, container)

    @cached_property
    def _element_class(self) -> type[_Element]:
        properties = {name: _member_property(name) for name in self.field_dict}
        return type(self._struct_type._class.__name__, (_Element, self._struct_type._class), properties)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self._first.shape)

    @property
    def keys(self) -> list[str]:
        return list(self.field_dict)

    def get_member_field(self, key: str) -> Any:
        return self.field_dict[key]

    def _domain(self) -> Domain:
        domain: Domain = self._first._domain()
        return domain

    def __getitem__(self, key: Any) -> Any:
        if not now.staging:
            self._first[key]  # A bad index fails here, and not at some later use.
        element = object.__new__(self._element_class)
        vars(element).update(_containers=self.field_dict, _key=load(key))
        return element

    def _pairs(self, value: Any) -> list[tuple[Any, Any]]:
        members = dict.fromkeys(self.field_dict, value) if isinstance(value, SCALARS) else members_of(value)
        if members is None or set(members) != set(self.field_dict):
            raise ArrayMismatchError(f"{described(value)} does not give the members of {self._struct_type}")
        return [(container, members[name]) for name, container in self.field_dict.items()]

    def __setitem__(self, key: Any, value: Any) -> None:
        for container, member in self._pairs(load(value)):
            container[key] = member

    def fill(self, val: Any) -> None:
        """Sets every element to a struct, or every member to a scalar."""
        for container, member in self._pairs(load(val)):
            container.fill(member)

    def to_numpy(self, *, copy: bool = True) -> dict[str, Any]:
        """An array for each member."""
        return {name: container.to_numpy(copy=copy) for name, container in self.field_dict.items()}

    def from_numpy(self, arr: Any) -> None:
        """From a dictionary of arrays, or from a structured array."""
        names = getattr(getattr(arr, "dtype", None), "names", None)
        for container, member in self._pairs({name: arr[name] for name in names} if names else arr):
            container.from_numpy(member)

    def copy_from(self, other: Any) -> None:
        if not isinstance(other, StructContainer):
            raise TypeError(f"copy_from() takes a field or an ndarray of structs, not {described(other)}")
        for container, member in self._pairs(other.field_dict):
            container.copy_from(member)

    def __setstate__(self, code: StructType | dict[str, Any]) -> None:
        """Takes its `ti.dataclass`, or its methods."""
        members = self._struct_type.members
        self._struct_type = code if isinstance(code, StructType) else StructType(**members, __struct_methods=code)

    def _companion(self, role: str) -> Self | None:
        members = {name: x for name, member in self.field_dict.items() if (x := getattr(member, role)) is not None}
        types = {name: self._struct_type.members[name] for name in members}
        return type(self)(StructType(**types), members) if members else None

    @cached_property
    def grad(self) -> Self | None:
        """The gradients of the members that are floats."""
        return self._companion("grad")

    @cached_property
    def dual(self) -> Self | None:
        return self._companion("dual")

    def __repr__(self) -> str:
        return f"<ti.{type(self).__name__} of {self._struct_type}>"

    def __str__(self) -> str:
        return repr(self) if now.staging else str(self.to_numpy())


class StructField(StructContainer, Field):
    def __getitem__(self, key: Any) -> Any:
        return FieldList(self, key) if now.staging and names_a_list(self, key) else super().__getitem__(key)

    def _leaves(self) -> Sequence[Leaf]:
        return [leaf for member in self.field_dict.values() for leaf in member._leaves()]


class StructNdarray(StructContainer, Ndarray):
    pass
