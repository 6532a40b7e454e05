"""Scattered additions to several fields at one place, made as one short vector addition.

    momentum[node] += p        # three planes
    mass[node] += m            # a fourth

Done plane by plane, these touch four cache lines. A thread's private copy is ours to lay out, so it holds the four
side by side, and the pool parts them again when it drains the copy.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiercel.ir import Block, Buffer, DataType, Memory, Space, Value, ops
from tiercel.ir.types import i32
from tiercel.targets.cpu.abi import PACK_WIDTH, PACKED_TYPES, SLOT, Private
from tiercel.targets.cpu.scalar import CpuModule, ScalarEmitter
from tiercel.targets.cpu.vectors import Vectors
from tiercel.targets.llvm import atomics
from tiercel.targets.llvm.writer import FunctionWriter, scalar_type

_MOST_BYTES = 1 << 30
_FEWEST_ADDITIONS_A_PACKET = 2


class Part(NamedTuple):
    """One component of a buffer: its cell `k`, in row-major order, is at `offset + k * step` bytes of its memory."""

    buffer: Buffer
    offset: int
    step: int


@dataclass(eq=False)
class Pack:
    parts: list[Part]
    copy: Buffer
    """The layout of a private copy. One cell stands for `PACK_WIDTH` numbers."""

    @property
    def size(self) -> int:
        return math.prod(n for n in self.copy.shape if isinstance(n, int)) * PACK_WIDTH * self.copy.type.size


@dataclass(eq=False)
class Packet:
    """Atomics of one block and one place, by part. They are made together, where the last of them stands."""

    pack: Pack
    atomics: dict[int, Value]
    last: Value


def find_packets(body: Block, accumulators: Mapping[Buffer, Sequence[Value]]) -> dict[Value, Packet]:
    """The packet of each atomic that has one. Of a buffer's atomics, all have one or none has."""
    parts: dict[Value, Part] = {}
    kinds: dict[tuple[DataType, tuple[int, ...]], dict[Buffer, dict[Part, None]]] = defaultdict(dict)
    for buffer, additions in accumulators.items():
        shape = _grid_shape(buffer, additions)
        if shape:
            parts |= {addition: _part(addition, len(shape)) for addition in additions}
            kinds[buffer.type, shape][buffer] = dict.fromkeys(parts[addition] for addition in additions)
    packets: dict[Value, Packet] = {}
    for (type, shape), buffers in kinds.items():
        listed = [part for components in buffers.values() for part in components]
        strides = tuple(PACK_WIDTH * type.size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        places: dict[Part, tuple[Pack, int]] = {}
        for first in range(0, len(listed), PACK_WIDTH):
            pack = Pack(listed[first : first + PACK_WIDTH], Buffer(Memory(Space.LOCAL), type, shape, strides))
            places |= {part: (pack, k) for k, part in enumerate(pack.parts)}
        found = _gather_packets(body, {atomic: places[part] for atomic, part in parts.items() if part in places})
        if len(found) >= _FEWEST_ADDITIONS_A_PACKET * len(set(found.values())):
            packets |= found
    return packets


def _grid_shape(buffer: Buffer, additions: Sequence[Value]) -> tuple[int, ...]:
    """The axes before the components, if they are evenly laid out and worth packing."""
    rank = len(buffer.shape)
    while rank and all(addition.args[rank - 1].op is ops.CONST for addition in additions):
        rank -= 1
    shape = tuple(n for n in buffer.shape[:rank] if isinstance(n, int))
    strides = [stride for stride in buffer.strides if isinstance(stride, int)]
    if additions[0].op.combine is not ops.ADD or buffer.type not in PACKED_TYPES:
        return ()
    if len(shape) < rank or len(strides) < len(buffer.strides):
        return ()
    even = all(strides[axis - 1] == strides[axis] * shape[axis] for axis in range(1, rank))
    return shape if even and math.prod(shape) * PACK_WIDTH * buffer.type.size <= _MOST_BYTES else ()


def _part(addition: Value, rank: int) -> Part:
    buffer = addition.attr
    components = zip(addition.args[rank:-1], buffer.strides[rank:], strict=True)
    return Part(buffer, buffer.offset + sum(k.attr * stride for k, stride in components), buffer.strides[rank - 1])


def _gather_packets(block: Block, places: Mapping[Value, tuple[Pack, int]]) -> dict[Value, Packet]:
    packets: dict[Value, Packet] = {}
    filling: dict[Hashable, Packet] = {}
    for inst in block.body:
        for inner in inst.blocks:
            packets |= _gather_packets(inner, places)
        if inst in places:
            pack, part = places[inst]
            key = pack, inst.args[: len(pack.copy.shape)]
            if key not in filling or part in filling[key].atomics:
                filling[key] = Packet(pack, {}, inst)
            packet = packets[inst] = filling[key]
            packet.atomics[part], packet.last = inst, inst
    return packets


def packet_helper(module: CpuModule, lanes: int, type: DataType) -> str:
    """The name of `f(copy, record, byte shift, byte offsets, *parts, word of lanes, alone?)`.

    Where `copy` is null, it adds to the real buffers, which the `Private` record describes.
    """
    name, element = f"@add_packets.{type}.{lanes}", scalar_type(type)
    if name in module.parts:
        return name
    vector, offsets, packet = f"<{lanes} x {element}>", f"<{lanes} x i32>", f"<{PACK_WIDTH} x {element}>"
    params = ["ptr", "ptr", "i64", offsets, *[vector] * PACK_WIDTH, "i32", "i1"]
    w = FunctionWriter(module, name, "void", params, "internal")
    copy, record, shift, _, *parts, word, alone = w.params
    v, e = Vectors(w, module.machine, lanes, fast_math=False), ScalarEmitter(module, w, "null")
    offset_list, packet_list = w.at_entry(f"alloca {offsets}"), w.at_entry(f"alloca [{PACK_WIDTH} x {vector}]")
    w.do(f"store {offsets} {w.params[3]}, ptr {offset_list}")
    for k, row in enumerate(v.transpose(vector, parts)):
        e.write(packet_list, k * lanes * type.size, row, vector)

    def place(lane: str) -> tuple[str, str]:
        """The offset of a lane's cell within a copy, and the address of its packet."""
        offset = atomics.load(w, i32, w.emit(f"getelementptr i32, ptr {offset_list}, i32 {lane}"))
        row = w.binary("mul", "i32", w.binary("and", "i32", lane, "3"), str(lanes))
        first = w.binary("add", "i32", row, w.binary("and", "i32", lane, "-4"))
        return w.convert("sext", "i32", offset, "i64"), w.emit(
            f"getelementptr {element}, ptr {packet_list}, i32 {first}"
        )

    def to_copy(lane: str) -> Sequence[str]:
        offset, source = place(lane)
        cell = w.offset(w.offset(copy, shift), offset)
        w.do(f"store {packet} {w.binary('fadd', packet, *(e.read(x, 0, packet) for x in (cell, source)))}, ptr {cell}")
        return []

    def to_buffers(lane: str) -> Sequence[str]:
        offset, source = place(lane)
        number = w.binary("udiv", "i64", w.binary("add", "i64", offset, shift), str(PACK_WIDTH * type.size))

        def one_part(k: str) -> tuple[str, Sequence[str]]:
            entry = w.offset(record, e.product(k, SLOT))
            step = w.binary("mul", "i64", number, e.read(entry, Private.PART_STEPS))
            cell = w.offset(e.read(entry, Private.PART_ADDRESSES, "ptr"), step)
            args = w, ops.ADD, type, cell, atomics.load(w, type, w.offset(source, e.product(k, type.size)))
            w.conditional(alone, lambda: [atomics.plain_update(*args)], lambda: [atomics.atomic_update(*args)])
            k, more = e.step("i64", k, e.read(record, Private.PARTS))
            return more, [k]

        w.loop("true", ["i64"], ["0"], one_part)
        return []

    has_copy = w.binary("icmp ne", "ptr", copy, "null")
    w.conditional(
        has_copy, lambda: v.each_lane_quickly(word, to_copy), lambda: v.each_lane(word, to_buffers), likely=True
    )
    w.do("ret void")
    w.finish()
    return name
