"""Turn a local array that is only ever indexed by constants into variables.

The frontend puts every large matrix in memory, since it cannot know whether a run-time index will follow.
"""

from __future__ import annotations

from tiercel.ir import Block, Buffer, Kernel, Value, Variable, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.variables import Scope
from tiercel.passes.loops import bodies

_MOST_CELLS_CARRIED = 64  # More than this through run-time control flow is better left in memory.


def promote_locals(kernel: Kernel) -> None:
    promotable: dict[Buffer, Block] = {}
    nested_stores: dict[Buffer, set[tuple[Value, ...]]] = {}

    def scan(block: Block) -> None:
        for inst in block.body:
            if inst.op is ops.DECLARE:
                promotable[inst.attr] = block
            elif isinstance(inst.attr, Buffer) and inst.attr in promotable:
                if inst.op is ops.ADDRESS or any(index.op is not ops.CONST for index in ops.indices(inst)):
                    del promotable[inst.attr]
                elif inst.op is not ops.LOAD and promotable[inst.attr] is not block:
                    nested_stores.setdefault(inst.attr, set()).add(ops.indices(inst))
            outer = set(promotable) if inst.op is ops.PARALLEL else set()
            for inner in inst.blocks:
                scan(inner)
            for access in inst.blocks[0].walk() if outer else ():
                if access.op in ops.ACCESSES and access.op is not ops.LOAD and access.attr in outer:
                    promotable.pop(access.attr, None)

    for body in bodies(kernel):
        scan(body)
    chosen = {buffer for buffer in promotable if len(nested_stores.get(buffer, ())) <= _MOST_CELLS_CARRIED}
    if chosen:
        _Promotion(kernel, chosen).run()


class _Promotion(Rewriter):
    def __init__(self, kernel: Kernel, chosen: set[Buffer]) -> None:
        super().__init__(kernel)
        self.chosen = chosen
        self.cells: dict[Buffer, tuple[Scope, dict[tuple[int, ...], Variable]]] = {}

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        buffer = inst.attr
        if not isinstance(buffer, Buffer) or buffer not in self.chosen:
            return super().visit(inst, args)
        if inst.op is ops.DECLARE:
            self.cells[buffer] = self.b.scope, {}
            return None
        scope, variables = self.cells[buffer]
        key = tuple(index.attr for index in ops.indices(inst))
        if key not in variables:
            variables[key] = self.b.variable(self.b.const(buffer.type, 0), scope)
        if inst.op is ops.LOAD:
            return variables[key].get()
        if inst.op.combine is not None:
            return variables[key].update(inst.op.combine, args[-1])
        variables[key].set(args[-1])
        return None
