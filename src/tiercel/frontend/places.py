"""Scalars that can be assigned. Each is read only when its value is used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tiercel.errors import OutOfBoundsError, TaichiSyntaxError, TaichiTypeError
from tiercel.frontend.expr import Expr, value_of
from tiercel.frontend.staging import staging
from tiercel.ir import DataType, Op, Position, Site, Value, Variable, builder, ops
from tiercel.ir.excerpts import describe
from tiercel.ir.nodes import active
from tiercel.ir.types import i32, i64, u1
from tiercel.layout.cells import Cells


class Place(Expr):
    __slots__ = ()

    def store(self, value: Value) -> None:
        raise NotImplementedError

    def update(self, combine: Op, operand: Value) -> Value:
        """Combines `operand` into it, atomically where that matters. Gives what it held before."""
        raise NotImplementedError


class Local(Place):
    __slots__ = ("variable",)

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    @property
    def value(self) -> Value:  # type: ignore[override]
        return self.variable.get()

    @property
    def dtype(self) -> DataType:
        return self.variable.type

    def store(self, value: Value) -> None:
        self.variable.set(value)

    def update(self, combine: Op, operand: Value) -> Value:
        return self.variable.update(combine, operand)


class _Test(NamedTuple):
    """That one index lies on its axis."""

    holds: Value
    given: Value
    axis: int
    shape: Sequence[int | Value]
    origin: Sequence[int]
    position: Position | None

    def enforce(self) -> None:
        extents = [extent for extent in self.shape if isinstance(extent, Value)]
        builder().check(self.holds, self.site, self.given, *extents)

    def site(self) -> Site:
        axis, origin, position = self.axis, tuple(self.origin), self.position
        known = [None if isinstance(extent, Value) else extent for extent in self.shape]

        def render(index: int, *extents: int) -> str:
            passed = iter(extents)
            shape = tuple(next(passed) if extent is None else extent for extent in known)
            return describe(
                f"index {index} is out of bounds on axis {axis} of shape {shape}"
                + (f" and offset {origin}" if any(origin) else "")
                + ". Guard the access, or pass check_out_of_bound=False to ti.init() to make such reads give zero "
                "and to drop such writes",
                position,
            )

        return Site(render, OutOfBoundsError)


class Bounds:
    """What must hold before a subscript may be followed. It is tested where the access is made."""

    __slots__ = ("clamps", "position", "scope", "tests")

    def __init__(self, outer: Bounds | None = None, *, clamps: bool = False) -> None:
        self.clamps: bool = outer.clamps if outer else clamps
        self.tests: list[_Test] = list(outer.tests) if outer else []
        self.position = active.builder.position
        self.scope: object = None
        """The block in which the tests were last made."""

    def admit(self, indices: Sequence[Any], shape: Sequence[int | Value], origin: Sequence[int] = ()) -> list[Value]:
        """The indices as IR counts them: from zero, in 32 or 64 bits."""
        b, admitted = active.builder, []
        for axis, extent in enumerate(shape):
            given = index = value_of(indices[axis], i64)
            narrow = extent.type is i32 if isinstance(extent, Value) else extent <= i32.high
            if given.type is not i32 or not narrow:
                if given.type.is_float:
                    raise TaichiTypeError(f"an index must be an integer, not {given.type}: convert it with int()")
                index = given.cast(i32 if narrow and given.type.high <= i32.high else i64)
            if origin and origin[axis]:
                index = index - origin[axis]
            limit = extent.cast(index.type) if isinstance(extent, Value) else b.const(index.type, extent)
            if self.clamps:
                index = ops.MAX(ops.MIN(index, limit - 1), 0)
            holds = b.apply(ops.WITHIN, index, limit)
            if holds.op is not ops.CONST or not holds.attr:
                self.tests.append(_Test(holds, given, axis, shape, origin, self.position))
            admitted.append(index.cast(i32) if narrow and given.type.bits < 64 else index)
        return admitted

    def guard(self, type: DataType | None, access: Callable[..., Any], *args: Any) -> Any:
        """`access(*args)`, which gives a value of `type` or nothing, if the tests hold."""
        b = active.builder
        outer, b.position = b.position, self.position
        if self.scope is b.scope or not self.tests:
            result = access(*args)
        elif staging().config.check_out_of_bound:
            for test in self.tests:
                test.enforce()
            self.scope = b.scope
            result = access(*args)
        else:
            inside = b.const(u1, 1)
            for test in self.tests:
                inside &= test.holds
            if type is None:
                result = None
                b.branch(inside, lambda: access(*args), lambda: None)
            else:
                [result] = b.choose(inside, lambda: [access(*args)], lambda: [b.const(type, 0)])
        b.position = outer
        return result


class Cell(Place):
    """A scalar in memory."""

    __slots__ = ("bounds", "cells", "index")

    def __init__(self, cells: Cells, index: Sequence[Value], bounds: Bounds) -> None:
        self.cells, self.index, self.bounds = cells, index, bounds

    @property
    def value(self) -> Value:  # type: ignore[override]
        loaded: Value = self.bounds.guard(self.cells.dtype, self.cells.load, self.index)
        return loaded

    @property
    def dtype(self) -> DataType:
        return self.cells.dtype

    def store(self, value: Value) -> None:
        self.cells.store_if(self.bounds.guard, self.index, value)

    def update(self, combine: Op, operand: Value) -> Value:
        before: Value = self.bounds.guard(self.cells.dtype, self.cells.atomic, combine, self.index, operand)
        return before

    def address(self) -> Value:
        address: Value = self.bounds.guard(i64, self.cells.address, self.index)
        return address


class Chosen(Place):
    """One of a few scalars of one type, picked by a run-time index."""

    __slots__ = ("bounds", "choices", "index")

    def __init__(self, choices: Sequence[Expr], index: Value, bounds: Bounds) -> None:
        self.choices, self.index, self.bounds = choices, index, bounds

    def _pick(self, values: Sequence[Value]) -> Value:
        picked = values[0]
        for k, value in enumerate(values[1:], 1):
            picked = self.index.eq(k).select(value, picked)
        return picked

    def _places(self) -> list[tuple[Value, Place]]:
        places = [(self.index.eq(k), x) for k, x in enumerate(self.choices) if isinstance(x, Place)]
        if len(places) < len(self.choices):
            raise not_assignable()
        return places

    @property
    def value(self) -> Value:  # type: ignore[override]
        picked: Value = self.bounds.guard(self.dtype, lambda: self._pick([x.value for x in self.choices]))
        return picked

    @property
    def dtype(self) -> DataType:
        return self.choices[0].dtype

    def store(self, value: Value) -> None:
        def access() -> None:
            for hit, place in self._places():
                with builder().when(hit):
                    place.store(value)

        self.bounds.guard(None, access)

    def update(self, combine: Op, operand: Value) -> Value:
        def access() -> Value:
            idle = ops.neutral(combine, self.dtype)
            return self._pick([place.update(combine, hit.select(operand, idle)) for hit, place in self._places()])

        before: Value = self.bounds.guard(self.dtype, access)
        return before


def not_assignable() -> Exception:
    return TaichiSyntaxError(
        "this cannot be assigned: it is a temporary result or a compile-time constant. "
        "Copy it into a variable first, or keep the value in a field"
    )
