"""Inline functions that do not recurse, so that their callers can be analysed and vectorised as a whole.

A function is left alone if its copies would add more than a fixed number of instructions.
"""

from __future__ import annotations

import dataclasses
from collections import Counter

from tiercel.ir import Block, Buffer, Function, Kernel, Memory, Space, Value, ops
from tiercel.ir.rewrite import Rewriter

_MOST_GROWTH = 4000


def inline_calls(kernel: Kernel, *, everything: bool = False) -> None:
    """With `everything`, only recursive functions stay."""
    while kernel.functions:
        calls = Counter(inst.attr for inst in kernel.walk() if inst.op is ops.CALL)
        kernel.functions = {key: function for key, function in kernel.functions.items() if calls[function]}
        leaves = {
            f: f.body
            for f in kernel.functions.values()
            if (everything or not f.outlined) and _is_small_leaf(f.body, 1 if everything else calls[f])
        }
        if not leaves:
            return
        _Inliner(kernel, leaves).run()


def _is_small_leaf(body: Block, calls: int) -> bool:
    instructions = list(body.walk())
    return len(instructions) * (calls - 1) <= _MOST_GROWTH and all(x.op is not ops.CALL for x in instructions)


class _Inliner(Rewriter):
    def __init__(self, kernel: Kernel, leaves: dict[Function, Block]) -> None:
        super().__init__(kernel)
        self.leaves = leaves
        self.locals: dict[Buffer, Buffer] = {}

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is ops.CALL and inst.attr in self.leaves:
            body = self.leaves[inst.attr]
            self.bind(body.params, args)
            self.bind(inst.results, self.block(body))
            for param in body.params:
                del self.new[param]
            return None
        if inst.op is ops.DECLARE:  # Each copy of a function gets locals of its own.
            self.locals[inst.attr] = dataclasses.replace(inst.attr, memory=Memory(Space.LOCAL))
        if isinstance(inst.attr, Buffer) and inst.attr in self.locals:
            return self.b.emit(inst.op, inst.type, args, self.locals[inst.attr])
        return super().visit(inst, args)
