"""Runs the routines of `numerics.matrices` on users' entries: inline in a kernel, and otherwise in the interpreter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tiercel.frontend.arithmetic import promote
from tiercel.frontend.expr import Expr, value_of
from tiercel.frontend.staging import now
from tiercel.ir import Builder, DataType, Kernel, Value, builder
from tiercel.ir.types import f64, i32, i64

Routine = Callable[[Sequence[Value]], Sequence[Value]]


def common_type(entries: Sequence[Any], *, real: bool) -> DataType:
    """What to compute in. In Python scope that is the widest type of the entries' kind."""
    if now.staging is None:
        return i64 if not real and all(isinstance(x, int) for x in entries) else f64
    type = promote(*{value_of(x).type for x in entries})
    if type.is_float:
        return type
    return now.staging.config.default_fp if real else type if type.bits > 1 else i32


def run(routine: Routine, entries: Sequence[Any], type: DataType) -> list[Any]:
    if now.staging:
        b = builder()
        return list(
            map(Expr, routine([x.value.cast(type) if isinstance(x, Expr) else b.const(type, x) for x in entries]))
        )
    from tiercel.targets.interpreter import Interpreter

    kernel = Kernel("python_scope", fast_math=False)
    with Builder(kernel) as b:
        kernel.body.yields = list(routine([b.arg(type) for _ in entries]))
    return list(Interpreter().compile(kernel).launch(entries, []))
