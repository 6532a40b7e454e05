"""Tells from their indices when two accesses can name the same cell, and which cells a launch may touch."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from tiercel.autodiff.outline import Outline, bounds, is_local, is_write
from tiercel.ir import Buffer, Function, Space, Value, ops

Range = tuple[float, float]
_ANY: Range = (-math.inf, math.inf)


class Form(NamedTuple):
    """An integer as a constant plus multiples of values that cannot be taken apart."""

    constant: int
    terms: dict[Value, int]

    def plus(self, other: Form, factor: int = 1) -> Form:
        terms = dict(self.terms)
        for atom, weight in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * weight
        return Form(self.constant + factor * other.constant, {atom: w for atom, w in terms.items() if w})


_ZERO = Form(0, {})


class Indices:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._forms: dict[Value, Form] = {}
        self._uniform: set[Value] = set(outline.kernel.args)
        self.limits: dict[Value, tuple[Value, Value]] = {}
        for inst in outline.kernel.walk():
            if inst.blocks and inst.op is not ops.IF:
                self.limits.update((index, (begin, end)) for index, begin, end in bounds(inst))
            elif inst.op is ops.LOAD and self._is_setting(inst):
                self._uniform.add(inst)
            elif inst.op.pure and inst.args and inst.type.is_integer:
                if all(arg.op is ops.CONST or arg in self._uniform for arg in inst.args):
                    self._uniform.add(inst)
                self._forms[inst] = self._take_apart(inst)

    def _is_setting(self, load: Value) -> bool:
        """Whether it reads an integer that is known before the launch, such as a step number kept in a field."""
        outline, buffer = self.outline, load.attr
        if buffer.memory.space is not Space.FIELD or buffer.synchronised or not buffer.type.is_integer:
            return False
        axes = zip(load.args, buffer.shape, strict=True)
        if not all(x.op is ops.CONST and isinstance(n, int) and 0 <= x.attr < n for x, n in axes):
            return False
        writes, outermost = outline.writes[buffer], [load, *outline.holders(load)][-1]
        if not writes or isinstance(outermost, Function):
            return not writes
        return all(
            outline.function_of(write) is None
            and outline.number[write] > outline.number[outermost]
            and outermost not in outline.holders(write)
            for write in writes
        )

    def form(self, value: Value) -> Form:
        if value.op is ops.CONST:
            return Form(value.attr, {})
        return self._forms.get(value) or Form(0, {value: 1})

    def _take_apart(self, inst: Value) -> Form:
        op, first, last = inst.op, inst.args[0], inst.args[-1]
        # Unsigned and narrow integers wrap around in ordinary use.
        if all(x.type.is_integer and x.type.is_signed and x.type.bits >= 32 for x in (inst, first)):
            if op is ops.ADD or op is ops.SUB:
                return self.form(first).plus(self.form(last), 1 if op is ops.ADD else -1)
            if op is ops.NEG or (op is ops.MUL and last.op is ops.CONST and abs(last.attr) < 2**24):
                return _ZERO.plus(self.form(first), -1 if op is ops.NEG else last.attr)
            if op is ops.CAST and inst.type.bits > first.type.bits:
                return self.form(first)
        return Form(0, {inst: 1})

    def constant_difference(self, a: Value, b: Value) -> int | None:
        difference = self.form(a).plus(self.form(b), -1)
        return None if difference.terms else difference.constant

    def extreme(self, form: Form, sign: int, stays: Callable[[Value], bool]) -> Form | None:
        """The largest (sign 1) or smallest (-1) value of a form over its loops, in terms of the atoms that stay."""
        found = Form(form.constant, {})
        for atom, weight in form.terms.items():
            part: Form | None = Form(0, {atom: 1})
            if not stays(atom):
                if atom not in self.limits:
                    return None
                begin, end = map(self.form, self.limits[atom])
                upper = weight * sign > 0
                part = self.extreme(end.plus(Form(-1, {})) if upper else begin, 1 if upper else -1, stays)
            if part is None:
                return None
            found = found.plus(part, weight)
        return found

    def launch_bounds(self, index: Value) -> list[Form | None]:
        """The least and the greatest value of an index, in terms of what is known before the launch."""
        return [self.extreme(self.form(index), sign, self._uniform.__contains__) for sign in (-1, 1)]

    def _gap(self, a: Form, b: Form, same: Callable[[Value], bool]) -> Range:
        """The range of `a - b`, where only the atoms that are `same` have one value in both."""
        ends = []
        for sign, unknown in zip((-1, 1), _ANY, strict=True):
            x, y = self.extreme(a, sign, same), self.extreme(b, -sign, same)
            difference = None if x is None or y is None else x.plus(y, -1)
            ends.append(unknown if difference is None or difference.terms else difference.constant)
        return ends[0], ends[1]

    def alias_class(self, buffer: Buffer) -> Hashable:
        overlap = buffer.memory.space is Space.ARRAY and self.outline.kernel.arrays_overlap
        return Space.ARRAY if overlap else buffer

    def _axes(self, a: Value, b: Value) -> list[tuple[Form, Form]]:
        if a.attr is not b.attr:
            return []
        return [(self.form(x), self.form(y)) for x, y in zip(ops.indices(a), ops.indices(b), strict=True)]

    def _fixed_in(self, loops: Sequence[Value]) -> Callable[[Value], bool]:
        """Tells the values that cannot change while these loops of the kernel's body run."""
        outline, body = self.outline, self.outline.kernel.body
        return lambda atom: (
            atom in self._uniform
            or (outline.within(atom, body) and not any(outline.within(atom, loop.blocks[0]) for loop in loops))
        )

    def _apart(self, axes: list[tuple[Form, Form]], same: Callable[[Value], bool]) -> bool:
        return any(low > 0 or high < 0 for low, high in (self._gap(x, y, same) for x, y in axes))

    def _distance(self, axes: list[tuple[Form, Form]], index: Value, same: Callable[[Value], bool]) -> Range:
        """By how much a loop's index can be greater for the second access than for the first, at the same cell."""
        low, high = _ANY
        for x, y in axes:
            weight = x.terms.get(index)
            if weight and weight == y.terms.get(index):
                own = Form(0, {index: weight})
                ends = sorted(end / weight for end in self._gap(x.plus(own, -1), y.plus(own, -1), same))
                low, high = max(low, ends[0]), min(high, ends[1])
        return low, high

    def _across_iterations(self, loop: Value, a: Value, b: Value) -> tuple[bool, bool]:
        """Whether `b` may touch a cell of `a` in an earlier, and in a later, iteration of a loop."""
        axes, fixed = self._axes(a, b), self._fixed_in([loop])
        if self._apart(axes, fixed):
            return False, False
        if loop.op is ops.PARALLEL and any(x == y and [t.op for t in x.terms] == [ops.UNIQUE] for x, y in axes):
            return False, False
        if loop.op is ops.FOR:
            low, high = self._distance(axes, loop.blocks[0].params[0], fixed)
            return low <= -1, high >= 1
        free = [index for index, begin, end in bounds(loop) if self.constant_difference(end, begin) != 1]
        equal: set[Value] = set()
        while free:
            distances = [self._distance(axes, index, lambda atom: atom in equal or fixed(atom)) for index in free]
            pinned = {index for index, (low, high) in zip(free, distances, strict=True) if low > -1 and high < 1}
            if not pinned:
                break
            equal.update(pinned)
            free = [index for index in free if index not in pinned]
        return (bool(free) or loop.op is ops.WHILE,) * 2

    def loops_around(self, inst: Value) -> list[Value]:
        return [x for x in self.outline.holders(inst) if isinstance(x, Value) and x.op is not ops.IF]

    def when(self, read: Value, write: Value) -> tuple[bool, bool]:
        """Whether a write may reach the cell of a read before it is read, and after."""
        outline = self.outline
        if any(isinstance(holder, Function) for x in (read, write) for holder in outline.holders(x)):
            return (not self._apart(self._axes(read, write), self._uniform.__contains__),) * 2
        around = [self.loops_around(read), self.loops_around(write)]
        common = [loop for loop in around[0] if loop in around[1]]
        own = [loop for loops in around for loop in loops if loop not in common]
        orders = [self._across_iterations(loop, read, write) for loop in common]
        if not self._apart(self._axes(read, write), self._fixed_in(own)):
            first = outline.number[write] < outline.number[read]
            orders.append((first, not first))
        return any(before for before, _ in orders), any(after for _, after in orders)

    def order_matters(self, loop: Value, accesses: Sequence[Value], among: Sequence[Value] | None = None) -> bool:
        """Whether one iteration of a parallel loop may change a cell that another uses, other than by both adding."""
        groups: dict[Hashable, dict[Hashable, Value]] = {}
        for x in accesses:
            private = is_local(x.attr) and not self._fixed_in([loop])(self.outline.declaration[x.attr])
            if not private:
                groups.setdefault(self.alias_class(x.attr), {})[x.op, x.attr, ops.indices(x)] = x
        adding = ops.ATOMICS[ops.ADD]
        for write in filter(is_write, accesses if among is None else among):
            for other in groups.get(self.alias_class(write.attr), {}).values():
                commute = among is None and write.op is other.op is adding
                if not commute and any(self._across_iterations(loop, other, write)):
                    return True
        return False
