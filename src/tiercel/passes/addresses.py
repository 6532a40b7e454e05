"""Where accesses lie relative to each other, and which loads can share one short read."""

from __future__ import annotations

from collections.abc import Container, Hashable
from dataclasses import dataclass

from tiercel.ir import Block, Buffer, Kernel, Space, Value, ops
from tiercel.ir.nodes import PADDING
from tiercel.ir.types import i64, u1
from tiercel.passes.aliasing import alias_class, classes_written

RUN_CELLS = 4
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


@dataclass(eq=False)
class Run:
    """Loads of one block whose cells all lie just after that of the first."""

    places: dict[Value, int]
    """How many cells after it, for each load in order."""
    readable: int
    """How many cells may be read wherever the first may."""

    @property
    def first(self) -> Value:
        return next(iter(self.places))


def find_runs(kernel: Kernel, body: Block, varying: Container[Value]) -> dict[Value, Run]:
    """The run of each varying load, from a buffer that the body leaves as it is."""
    written = classes_written(kernel, body)
    runs: dict[Value, Run] = {}
    blocks = [body, *(block for inst in body.walk() for block in inst.blocks)]
    for block in blocks if written is not None else ():
        reached: dict[Hashable, tuple[Run, int]] = {}
        for inst in block.body:
            if inst.op is not ops.LOAD or inst not in varying or alias_class(kernel, inst.attr) in (written or ()):
                continue
            if inst.type is u1 or inst.attr.synchronised or inst.attr.memory.space is Space.LOCAL:
                continue
            (constant, terms), size = address_terms(inst), inst.type.size
            place = inst.attr.memory, size, *terms
            if (place, constant) not in reached:
                run = Run({}, _readable(inst))
                for k in range(run.readable):
                    reached.setdefault((place, constant + k * size), (run, k))
            runs[inst], k = reached[place, constant]
            runs[inst].places[inst] = k
    return runs


def _readable(load: Value) -> int:
    buffer: Buffer = load.attr
    if buffer.memory.padded:
        return min(RUN_CELLS, 1 + PADDING // buffer.type.size)
    length, index = buffer.shape[-1], load.args[-1]
    if isinstance(length, int) and index.op is ops.CONST and buffer.strides[-1] == buffer.type.size:
        return max(1, min(RUN_CELLS, length - int(index.attr)))
    return 1
