"""Remove whatever has no effect and feeds none: instructions, results of branches, values that loops carry."""

from __future__ import annotations

import dataclasses

from tiercel.ir import Block, Buffer, Kernel, Space, Value, ops
from tiercel.ir.nodes import Effect
from tiercel.passes.loops import bodies


def remove_dead_code(kernel: Kernel) -> None:
    liveness = _Liveness()
    for body in bodies(kernel):
        liveness.scan(body, None)
        liveness.pending += body.yields
    live = liveness.spread()
    for body in bodies(kernel):
        _sweep(body, live)


class _Liveness:
    def __init__(self) -> None:
        self.pending: list[Value | Buffer] = []
        self.needs: dict[Value | Buffer, list[Value]] = {}
        """What something needs, for those that do not simply need their operands."""
        self.owner: dict[Value, Value] = {}

    def scan(self, block: Block, owner: Value | None) -> None:
        for inst in block.body:
            op = inst.op
            if op.pure or op.effect is Effect.READ:
                continue
            if owner is not None:
                self.owner[inst] = owner
            if inst.blocks:
                self.control(inst)
            elif isinstance(inst.attr, Buffer) and inst.attr.memory.space is Space.LOCAL and op is not ops.ADDRESS:
                self.needs.setdefault(inst.attr, []).append(inst)  # A local matters only if it is read.
            else:
                self.pending.append(inst)
                self.needs.update((result, [inst]) for result in inst.results)

    def control(self, inst: Value) -> None:
        needs, body = self.needs, inst.blocks[0]
        if inst.op is ops.IF or inst.op is ops.PARALLEL:
            for k, result in enumerate(inst.results):
                needs[result] = [inst, *(block.yields[k] for block in inst.blocks)]
        else:
            controls = len(inst.args) - len(inst.results)
            needs[inst] = [*inst.args[:controls], body.yields[0]]
            for k, result in enumerate(inst.results):
                param = body.params[controls - 1 + k]
                needs[result] = [param]
                needs[param] = [inst, result, inst.args[controls + k], body.yields[1 + k]]
        for block in inst.blocks:
            self.scan(block, inst)

    def spread(self) -> set[Value | Buffer]:
        live: set[Value | Buffer] = set()
        pending, needs = self.pending, self.needs
        while pending:
            item = pending.pop()
            if item in live:
                continue
            live.add(item)
            if isinstance(item, Buffer):
                pending += needs.get(item, ())
                continue
            pending += needs.get(item, item.args)
            if not item.op.pure:
                if item in self.owner:
                    pending.append(self.owner[item])
                if isinstance(item.attr, Buffer):
                    pending.append(item.attr)
        return live


def _sweep(block: Block, live: set[Value | Buffer]) -> None:
    block.body = [inst for inst in block.body if inst in live]
    for inst in block.body:
        if not inst.blocks:
            continue
        kept = [k for k, result in enumerate(inst.results) if result in live]
        if inst.op is ops.PARALLEL:
            names = tuple(inst.attr.reductions[k] for k in kept)
            inst.attr = dataclasses.replace(inst.attr, reductions=names)
        count = len(inst.results)
        inst.results = tuple(inst.results[k] for k in kept)
        for inner in inst.blocks:
            inner.yields = _keep(inner.yields, count, kept)
            _sweep(inner, live)
        if inst.op is ops.FOR or inst.op is ops.WHILE:
            inst.args = tuple(_keep(list(inst.args), count, kept))
            inst.blocks[0].params = _keep(inst.blocks[0].params, count, kept)


def _keep(values: list[Value], count: int, kept: list[int]) -> list[Value]:
    """Of the last `count` values, only those at the positions `kept`."""
    first = len(values) - count
    return values[:first] + [values[first + k] for k in kept]
