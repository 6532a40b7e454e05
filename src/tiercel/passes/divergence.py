"""Finds the values of a parallel loop that can differ between lanes. The rest stay scalar."""

from __future__ import annotations

from tiercel.ir import Block, Buffer, Value, ops


class Divergence:
    def __init__(self, body: Block, lane_index: Value, lanes: int) -> None:
        self.varying: set[Value] = {lane_index} if lanes > 1 else set()
        self.divergent_loops: set[Value] = set()
        """Loops that some lanes may leave before others."""
        self.per_lane: set[Buffer] = set()
        size = 0
        while size != len(self.varying):
            size = len(self.varying)
            self._block(body)

    def _block(self, block: Block) -> None:
        varying = self.varying
        for inst in block.body:
            op = inst.op
            if op is ops.DECLARE:
                self.per_lane.add(inst.attr)
            elif op is ops.IF:
                self._branch(inst)
            elif inst.blocks:
                self._loop(inst)
            elif op.combine or not varying.isdisjoint(inst.args) or (op is ops.LOAD and inst.attr in self.per_lane):
                varying.add(inst)
                varying.update(inst.results)

    def _branch(self, inst: Value) -> None:
        then, otherwise = inst.blocks
        self._block(then)
        self._block(otherwise)
        for result, *choices in zip(inst.results, then.yields, otherwise.yields, strict=True):
            if not self.varying.isdisjoint((inst.args[0], *choices)):
                self.varying.add(result)

    def _loop(self, inst: Value) -> None:
        varying, (body,) = self.varying, inst.blocks
        counted = inst.op is ops.FOR
        if counted and inst.args[0] in varying:
            varying.add(body.params[0])
        carried = list(zip(body.params[counted:], inst.args[1 + counted :], body.yields[1:], inst.results, strict=True))
        varying.update(param for param, initial, _, _ in carried if initial in varying)
        self._block(body)
        if not varying.isdisjoint((*inst.args[: 1 + counted], body.yields[0])):
            self.divergent_loops.add(inst)
        for param, _, following, result in carried:
            if following in varying:
                varying.add(param)
            # Lanes that agree at every iteration still differ once they have left at different ones.
            if param in varying or inst in self.divergent_loops:
                varying.add(result)
