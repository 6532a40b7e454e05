"""Where accesses lie relative to each other."""

from __future__ import annotations

from tiercel.ir import Buffer, Value, ops
from tiercel.ir.types import i64

_SMALL_OFFSET = 1 << 12


def split_constant(index: Value) -> tuple[Value | None, int]:
    """`index` as a value, if any, plus a number."""
    if index.op is ops.CONST:
        return None, index.attr
    if index.op is ops.ADD and index.args[1].op is ops.CONST:
        return index.args[0], index.args[1].attr
    return index, 0


def address_terms(access: Value) -> tuple[int, list[tuple[Value, int | Value]]]:
    """A cell's offset in bytes, as a number plus (index, stride) products.

    Constants are peeled off the indices, so that the accesses of a stencil share the rest.
    """
    buffer: Buffer = access.attr
    constant = buffer.offset
    terms: list[tuple[Value, int | Value]] = []
    for index, extent, stride in zip(access.args, buffer.shape, buffer.strides, strict=False):
        rest, shift = split_constant(index)
        largest = extent if isinstance(extent, int) else (extent.attr or (0, i64.high))[1]
        if isinstance(stride, int) and (rest is None or (abs(shift) < _SMALL_OFFSET and largest <= 1 << 30)):
            constant += shift * stride
            terms += [] if rest is None else [(rest, stride)]
        else:
            terms.append((index, stride))
    return constant, terms
