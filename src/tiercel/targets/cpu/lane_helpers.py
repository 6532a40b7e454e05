"""Functions that write scattered cells one lane at a time, for what the machine cannot do in one instruction.

They are called rather than inlined: a kernel with a hundred scatters then compiles as fast as one with a few.
"""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.ir import DataType, Op, ops
from tiercel.ir.types import u1, u8
from tiercel.targets.cpu.scalar import CpuModule
from tiercel.targets.cpu.vectors import Vectors
from tiercel.targets.llvm import atomics
from tiercel.targets.llvm.writer import FunctionWriter, scalar_type


def lane_helper(module: CpuModule, lanes: int, op: Op, type: DataType, offset_type: DataType, *, gives: bool) -> str:
    """The name of `f(base, byte offsets, operands, word of lanes, alone?)`, which does `op` at each lane's cell.

    If it `gives`, its result is what the cells held. An atomic is only atomic if it is not alone.
    """
    type = u8 if type is u1 else type
    name = f"@{op.name}.{type}.{offset_type}.{lanes}{'.gives' * gives}"
    if name in module.parts:
        return name
    vector, offsets = (f"<{lanes} x {scalar_type(t)}>" for t in (type, offset_type))
    w = FunctionWriter(module, name, vector if gives else "void", ["ptr", offsets, vector, "i32", "i1"], "internal")
    v = Vectors(w, module.machine, lanes, fast_math=False)
    base, _, _, word, alone = w.params
    offset_list, value_list = (w.at_entry(f"alloca {t}") for t in (offsets, vector))
    w.do(f"store {offsets} {w.params[1]}, ptr {offset_list}")
    w.do(f"store {vector} {w.params[2]}, ptr {value_list}")

    def visit(lane: str, *, shared: bool) -> Sequence[str]:
        offset_element, element = scalar_type(offset_type), scalar_type(type)
        offset = w.emit(f"getelementptr {offset_element}, ptr {offset_list}, i32 {lane}")
        cell = w.emit(f"getelementptr i8, ptr {base}, {offset_element} {atomics.load(w, offset_type, offset)}")
        slot = w.emit(f"getelementptr {element}, ptr {value_list}, i32 {lane}")
        if op is ops.STORE:
            atomics.store(w, type, cell, atomics.load(w, type, slot))
            return []
        assert op.combine is not None
        update = atomics.atomic_update if shared else atomics.plain_update
        before = update(w, op.combine, type, cell, atomics.load(w, type, slot))
        if gives:
            atomics.store(w, type, slot, before)
        return []

    def plainly() -> None:
        v.each_lane_quickly(word, lambda lane: visit(lane, shared=False))

    if op.combine is None:
        plainly()
    else:
        w.conditional(alone, plainly, lambda: v.each_lane(word, lambda k: visit(k, shared=True)))
    w.do(f"ret {vector} {w.emit(f'load {vector}, ptr {value_list}')}" if gives else "ret void")
    w.finish()
    return name
