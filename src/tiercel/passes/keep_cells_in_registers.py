"""Carry a cell that a serial loop keeps updating in a register.

    for k in range(n):                 t = y[i]
        y[i] += a[k]         =>        for k in range(n):
                                           t += a[k]
                                       y[i] = t

Expects loops to be planned: a cell that is plainly loaded and stored is then no other iteration's business.
"""

from __future__ import annotations

from collections.abc import Hashable

from tiercel.ir import Block, Buffer, Kernel, Value, Variable, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.rewrite import Rewriter
from tiercel.passes.bounds import in_bounds
from tiercel.passes.loops import defined_in
from tiercel.passes.plan_loops import called_effects, shared_accesses
from tiercel.passes.share_loads import Cell, are_distinct

_MOST_CELLS = 16


def keep_cells_in_registers(kernel: Kernel) -> bool:
    """Tells whether it changed anything. If so, there is some simplifying to do."""
    chosen: dict[Value, list[Cell]] = {}

    def scan(block: Block, taken: frozenset[Buffer]) -> None:
        for inst in block.body:
            if inst.op is ops.PARALLEL and inst.attr.in_order:
                continue
            cells = _fixed_cells(kernel, inst.blocks[0]) if inst.op in (ops.FOR, ops.WHILE) else []
            cells = [cell for cell in cells if cell[0] not in taken]
            if cells:
                chosen[inst] = cells
            for inner in inst.blocks:
                scan(inner, taken | {buffer for buffer, _ in cells})

    scan(kernel.body, frozenset())
    if chosen:
        _Keeper(kernel, chosen).run()
    return bool(chosen)


def _fixed_cells(kernel: Kernel, body: Block) -> list[Cell]:
    if ops.FOREIGN in effects_of(body).others or any(inst.op is ops.PARALLEL for inst in body.walk()):
        return []
    inside = defined_in(body)
    elsewhere: set[Hashable] = set().union(*called_effects(kernel, body))
    found: list[Cell] = []
    for key, accesses in shared_accesses(kernel, body).items():
        if not isinstance(key, Buffer) or key in elsewhere or {x.op for x in accesses} != {ops.LOAD, ops.STORE}:
            continue
        cells = list(dict.fromkeys((key, ops.indices(x)) for x in accesses))
        updated = all(
            {x.op for x in accesses if ops.indices(x) == at} == {ops.LOAD, ops.STORE} for _, at in cells[:_MOST_CELLS]
        )
        if len(found) + len(cells) <= _MOST_CELLS and updated and all(inside.isdisjoint(at) for _, at in cells):
            found += cells if all(are_distinct(a, b) for k, a in enumerate(cells) for b in cells[:k]) else []
    return found


class _Keeper(Rewriter):
    def __init__(self, kernel: Kernel, chosen: dict[Value, list[Cell]]) -> None:
        super().__init__(kernel)
        self.chosen = chosen
        self.held: dict[Cell, Variable] = {}

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is ops.LOAD or inst.op is ops.STORE:
            variable = self.held.get((inst.attr, ops.indices(inst)))
            if variable is not None and inst.op is ops.LOAD:
                return variable.get()
            if variable is not None:
                variable.set(args[-1])
                return None
        # The loop may never come to the cell, and then its indices were never checked.
        b, cells = self.b, self.chosen.get(inst, ())
        for buffer, indices in cells:
            variable = self.held[buffer, indices] = b.variable(b.const(buffer.type, 0))
            with b.when(in_bounds(buffer, self.lookup(indices))):
                variable.set(b.load(buffer, self.lookup(indices)))
        result = super().visit(inst, args)
        for buffer, indices in cells:
            with b.when(in_bounds(buffer, self.lookup(indices))):
                b.store(buffer, self.lookup(indices), self.held.pop((buffer, indices)).get())
        return result
