"""Forward mode: compute each value's tangent beside it.

y[i] = sin(x[i])    =>    y.dual[i] = cos(x[i]) * x.dual[i]
                          y[i] = sin(x[i])
"""

from __future__ import annotations

from functools import reduce

from tiercel.autodiff import rules
from tiercel.autodiff.activity import Activity, Partners
from tiercel.autodiff.copying import Pairing, Unmarking
from tiercel.autodiff.outline import Outline
from tiercel.ir import Kernel, Value, ops


def forward(prepared: Kernel, tangents: Partners) -> Kernel:
    """A kernel that does the same, and does it to the tangents as well."""
    activity = Activity(Outline(prepared), tangents)
    activity.refuse_obstacles()
    return _Forward(prepared, activity).copy()


class _Forward(Pairing, Unmarking):
    def __init__(self, source: Kernel, activity: Activity) -> None:
        super().__init__(source, activity.active)
        self.buffers.update(activity.partners)

    def stand_in(self, value: Value) -> Value:
        return self.b.const(value.type, 0)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        copy = super().visit(inst, args)
        if inst.op.pure and inst in self.paired:
            assert copy is not None
            self.new[inst] = copy
            self.partners[inst] = self.tangent(inst, args)
        return copy

    def tangent(self, inst: Value, args: list[Value]) -> Value:
        if inst.op is ops.SELECT:
            return args[0].select(*map(self.partner, inst.args[1:]))
        terms = [
            rules.chain(inst, k, self.partner(inst.args[k]), lambda value: self.new.get(value, value))[0]
            for k in rules.sensitive_operands(inst)
            if inst.args[k] in self.paired
        ]
        return reduce(ops.ADD, terms).cast(inst.type)
