"""Reuse what a cell is already known to hold.

    a = x[i]              a = x[i]
    y[i] = a      =>      y[i] = a
    b = x[i] + y[i]       b = a + a

Another thread's plain store is not waited for; only atomics are sure to see one.
"""

from __future__ import annotations

from collections.abc import Hashable

from tiercel.ir import Block, Buffer, Function, Kernel, Value, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.passes.addresses import split_constant
from tiercel.passes.aliasing import alias_class, classes_written

_MOST_REMEMBERED = 64  # For each class, across a store. It keeps the pass linear.

Cell = tuple[Buffer, tuple[Value, ...]]


class ShareLoads(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.known: list[dict[Hashable, dict[Cell, Value]]] = [{}]
        """For each open block, outermost first: what it found out, by alias class."""

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        self.known = [{}]
        return super().rewrite_body(owner)

    def forget(self, block: Block) -> None:
        written = classes_written(self.kernel, block)
        for layer in self.known:
            for key in list(layer) if written is None else written:
                layer.pop(key, None)

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        if inst.op is ops.IF and args[0].op is ops.CONST:
            return super().inner_block(inst, block, args)
        if inst.op is not ops.IF:
            self.forget(block)
        self.known.append({})
        yields = super().inner_block(inst, block, args)
        self.known.pop()
        return yields

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        op = inst.op
        if op not in ops.ACCESSES:
            if op is ops.CALL:
                self.forget(inst.attr.body)
            elif op is ops.FOREIGN:
                for layer in self.known:
                    layer.clear()
            return super().visit(inst, args)
        key, cell = alias_class(self.kernel, inst.attr), (inst.attr, tuple(args[: len(inst.attr.shape)]))
        for layer in self.known:
            cells = layer.get(key)
            if not cells:
                continue
            if op is ops.LOAD:
                if cell in cells:
                    return cells[cell]
            else:
                recent = list(cells.items())[-_MOST_REMEMBERED:]
                layer[key] = {other: value for other, value in recent if are_distinct(cell, other)}
        result = super().visit(inst, args)
        if result is not None and op.combine is None:
            self.known[-1].setdefault(key, {})[cell] = result if op is ops.LOAD else args[-1]
        return result


def are_distinct(one: Cell, other: Cell) -> bool:
    if one[0] is not other[0]:
        return False
    for x, y in zip(reversed(one[1]), reversed(other[1]), strict=True):
        if x is not y:
            (x_base, x_offset), (y_base, y_offset) = split_constant(x), split_constant(y)
            if x_base is y_base and x_offset != y_offset:
                return True
    return False
