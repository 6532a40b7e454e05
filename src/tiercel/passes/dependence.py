"""Whether two accesses in a parallel loop can reach one cell from different iterations."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tiercel.ir import Block, Kernel, Value, ops
from tiercel.passes.loops import axes, defined_in, extent
from tiercel.passes.ranges import Form, Ranges


def kernel_ranges(kernel: Kernel) -> Ranges:
    """The facts that hold wherever a value is in scope."""
    ranges = Ranges(trusting=True)
    for inst in kernel.body.walk():
        if inst.type is not None:
            ranges.define(inst)
        for axis, (begin, end) in enumerate(axes(inst) if inst.blocks else ()):
            ranges.define_index(inst.blocks[0].params[axis], begin, end, runs=False)
    return ranges


class Dependence:
    def __init__(self, loop: Value, ranges: Ranges) -> None:
        body: Block = loop.blocks[0]
        self.ranges = ranges
        self.is_parallel = loop.op is ops.PARALLEL
        """`unique` says nothing of the serial loops within a parallel one."""
        self.inside = defined_in(body)
        self.loop_indices = {i for i, bounds in zip(body.params, axes(loop), strict=False) if extent(*bounds) != 1}

    def may_collide(self, one: Sequence[Value], other: Sequence[Value]) -> bool:
        """Takes the indices of two accesses to one buffer."""
        same = {x for x, y in zip(one, other, strict=True) if x is y}
        if same >= self.loop_indices or (self.is_parallel and any(index.op is ops.UNIQUE for index in same)):
            return False
        pairs = [(self.ranges.form(x), self.ranges.form(y)) for x, y in zip(one, other, strict=True)]
        if any(self._never_equal(*pair) for pair in pairs):
            return False
        # Suppose that the cells are the same, and find the loop indices that must then be equal too.
        equal = same & self.loop_indices
        while found := {index for pair in pairs for index in self._forced_equal(*pair, equal)}:
            equal |= found
        return equal != self.loop_indices

    def reach(self, accesses: Sequence[Value], index: Value) -> int | None:
        """How far apart in one loop index two iterations can be whose accesses, all to one buffer, meet."""
        for axis in range(len(accesses[0].attr.shape)):
            forms = [self.ranges.form(access.args[axis]) for access in accesses]
            terms = forms[0].terms
            if [atom for atom in terms if atom in self.inside] == [index] and all(f.terms == terms for f in forms):
                return max(form.constant for form in forms) - min(form.constant for form in forms)
        return None

    def _gaps(self, x: Form, y: Form) -> tuple[Form, Form]:
        """The most that `x - y` and `y - x` can be, when each is taken from any iteration."""
        highest, varies = self.ranges.highest, self.inside.__contains__
        return highest(x, varies) + highest(y * -1, varies), highest(y, varies) + highest(x * -1, varies)

    def _never_equal(self, x: Form, y: Form) -> bool:
        difference = x - y
        varying = [factor for form in (x, y) for atom, factor in form.terms.items() if atom in self.inside]
        step = math.gcd(*varying, *difference.terms.values())
        if difference.constant % step if step else difference.constant:
            return True
        return any(self.ranges.not_negative(gap * -1 - 1) for gap in self._gaps(x, y))

    def _forced_equal(self, x: Form, y: Form, equal: set[Value]) -> list[Value]:
        """The loop index, if any, whose smallest step moves this axis further than all the rest can make up."""
        for atom, factor in x.terms.items():
            if y.terms.get(atom) == factor and self._follows(atom)[0] in equal:
                x, y = x.without(atom), y.without(atom)
        for atom, factor in x.terms.items():
            index, step = self._follows(atom)
            if index is not None and index not in equal and y.terms.get(atom) == factor:
                gaps = self._gaps(x.without(atom), y.without(atom))
                if all(self.ranges.not_negative(step * abs(factor) - gap - 1) for gap in gaps):
                    return [index]
        return []

    def _follows(self, atom: Value) -> tuple[Value | None, Form]:
        """The one loop index that `atom` depends on, and the step that it takes when that index takes one."""
        if atom in self.loop_indices:
            return atom, Form(1)
        if atom.op is ops.MUL:
            for row, length in (atom.args, atom.args[::-1]):
                varying = [value for value in self.ranges.form(row).terms if value in self.inside]
                if length not in self.inside and len(varying) == 1 and varying[0] in self.loop_indices:
                    return varying[0], self.ranges.form(length)
        return None, Form(0)
