"""The test that a pass needs when it moves an access away from its check."""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.ir import Buffer, Value, builder, ops
from tiercel.ir.types import i64, u1


def in_bounds(buffer: Buffer, indices: Sequence[Value]) -> Value:
    valid = builder().const(u1, True)
    for index, size in zip(indices, buffer.shape, strict=True):
        wide = i64 if (size.type is i64 if isinstance(size, Value) else size > index.type.high) else index.type
        valid &= ops.WITHIN(index.cast(wide), size.cast(wide) if isinstance(size, Value) else size)
    return valid
