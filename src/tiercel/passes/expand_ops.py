"""Replace the ops that a target has no instruction for by their expansions, and compute f16 in f32."""

from __future__ import annotations

from collections.abc import Container

import tiercel.numerics.elementary  # noqa: F401  (registers its expansions)
from tiercel.ir import Kernel, Op, Value, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import DataType, f16, f32
from tiercel.numerics.expansions import EXPANSIONS

_MOVES = (ops.BITCAST, ops.SELECT, ops.COPY)


def expand_ops(kernel: Kernel, *, native: Container[tuple[Op, DataType]] = ()) -> None:
    """`native` holds the ops that the target keeps, each with the type of its first operand."""
    expander = _Expander(kernel, native)
    while any(map(expander.must_change, kernel.walk())):  # An expansion may use ops that have one too.
        expander.run()


class _Expander(Rewriter):
    def __init__(self, kernel: Kernel, native: Container[tuple[Op, DataType]]) -> None:
        super().__init__(kernel)
        self.native = native

    def must_change(self, inst: Value) -> bool:
        op = inst.op
        if not op.pure or not inst.args or op in _MOVES:
            return False
        source = inst.args[0].type
        if source is f16 or inst.type is f16:
            return op is not ops.CAST or f32 not in (source, inst.type)
        return op in EXPANSIONS and (op, source) not in self.native

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if not self.must_change(inst):
            return super().visit(inst, args)
        if inst.op is ops.CAST:
            return args[0].cast(f32).cast(inst.type)
        if args[0].type is f16:
            wide = self.b.apply(inst.op, *(x.cast(f32) if x.type is f16 else x for x in args), attr=inst.attr)
            return wide.cast(inst.type)
        return EXPANSIONS[inst.op](*args)
