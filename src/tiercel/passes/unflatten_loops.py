"""Give a parallel loop back the axes that its body recovers by division.

    parallel k in 40 * 30:                 parallel i, j in (40, 30):
        i, j = k // 30, k % 30      =>         k = 30 * i + j

What the body derives from `i` is then the same in all lanes, and `j` walks adjacent cells. The order stays.
"""

from __future__ import annotations

from tiercel.ir import Block, Builder, Kernel, Value, ops
from tiercel.passes.loops import parallel_loops

_SHORT, _LONG = 4, 12  # A row of a length between these would leave too many lanes idle.


def unflatten_loops(kernel: Kernel) -> None:
    for _, loop in parallel_loops(kernel.body):
        while _split_first_axis(kernel, loop):
            pass


def _split_first_axis(kernel: Kernel, loop: Value) -> bool:
    (body,), (begin, end) = loop.blocks, loop.args[:2]
    flat = body.params[0]
    if not (begin.op is end.op is ops.CONST and begin.attr == 0):
        return False
    divisions = [
        inst
        for inst in body.walk()
        if inst.op in (ops.FLOORDIV, ops.MOD) and inst.args[0] is flat and inst.args[1].op is ops.CONST
    ]
    length = min((inst.args[1].attr for inst in divisions if inst.op is ops.FLOORDIV), default=0)
    length = min((x.args[1].attr for x in divisions if length % max(1, x.args[1].attr) == 0), default=0)
    if not 1 < length < end.attr or end.attr % length or _SHORT < length < _LONG:
        return False
    if not any(inst.op is ops.FLOORDIV for inst in divisions):
        return False
    prelude, (row, column) = Block(), (Value(ops.PARAM, flat.type) for _ in range(2))
    with Builder(kernel, prelude) as b:
        same = {flat: row * length + column}
        for inst in divisions:
            rows, inexact = divmod(inst.args[1].attr, length)
            if inst.op is ops.FLOORDIV and not inexact:
                same[inst] = row // rows
            elif not inexact:
                same[inst] = column if rows == 1 else row % rows * length + column
        bounds = [begin, b.const(flat.type, end.attr // length), begin, b.const(flat.type, length)]
    for block in (body, *(inner for inst in body.walk() for inner in inst.blocks)):
        block.body = [inst for inst in block.body if inst not in same]
        block.yields = [same.get(value, value) for value in block.yields]
        for inst in block.body:
            inst.args = tuple(same.get(arg, arg) for arg in inst.args)
    body.body[:0], body.params[:1] = prelude.body, [row, column]
    loop.args = (*bounds, *loop.args[2:])
    return True
