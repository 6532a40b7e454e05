"""Finds the values that have a derivative worth computing.

A value is active if it depends on differentiable memory, and differentiable memory depends on it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tiercel.autodiff import rules
from tiercel.autodiff.decompositions import rule_for
from tiercel.autodiff.outline import Node, Outline, closure, is_local, is_write
from tiercel.autodiff.refusal import NotDifferentiableError
from tiercel.ir import Buffer, Value, ops

Partners = Mapping[Buffer, Buffer]
"""For each differentiable buffer, the one that holds its adjoints or its tangents."""


class Activity:
    def __init__(self, outline: Outline, partners: Partners) -> None:
        self.outline = outline
        self.partners = partners
        self._ruled = {function for key, function in outline.kernel.functions.items() if rule_for(key)}
        outputs: list[Node] = [inst.args[-1] for inst in outline.accesses if is_write(inst) and inst.attr in partners]
        self._users: dict[Node, list[Node]] = defaultdict(list)
        self.useful = closure(outputs, self._record_inputs)
        self.active = self.downstream(x for x in outline.accesses if x in self.useful and x.attr in partners)

    def downstream(self, sources: Iterable[Node]) -> dict[Node, None]:
        """The useful nodes that these ones flow into."""
        return closure(sources, lambda node: self._users.get(node, ()))

    def _record_inputs(self, node: Node) -> Sequence[Node]:
        inputs = self._inputs(node)
        for source in inputs:
            self._users[source].append(node)
        return inputs

    def _inputs(self, node: Node) -> Sequence[Node]:
        if isinstance(node, Buffer):
            return [write.args[-1] for write in self.outline.writes[node]]
        op = node.op
        if op is ops.PARAM or op is ops.RESULT:
            holder = self.outline.parent[node]
            return () if isinstance(holder, Value) and holder.attr in self._ruled else self.outline.copies(node)
        if op in ops.ACCESSES:
            return [node.attr] if is_local(node.attr) else ()
        if not node.args:
            return ()
        if rules.has_rule(node):
            return [node.args[k] for k in rules.sensitive_operands(node)]
        # Bits may carry a float, so they are followed in order to be refused. Rounding and comparing end the trail.
        ended = node.type.bits == 1 or (op is ops.CAST and node.args[0].type.is_float)
        return () if ended else node.args

    def is_differentiable(self, buffer: Buffer) -> bool:
        return buffer in self.partners or buffer in self.active

    def touches_derivative(self, access: Value) -> bool:
        if access.op is ops.LOAD:
            return access in self.active
        return self.is_differentiable(access.attr) and (access.op is ops.STORE or access.args[-1] in self.active)

    def refuse_obstacles(self) -> None:
        """Raises where a derivative would be lost."""
        for node in self.active:
            if isinstance(node, Buffer) or not node.args or node.op in ops.ACCESSES:
                continue
            if node.type.is_float and not rules.has_rule(node):
                what = {ops.BITCAST: "a number that is put together from bits", ops.FOREIGN: "an external function"}
                raise NotDifferentiableError(
                    f"a gradient cannot pass through {what.get(node.op, f'`{node.op.name}`')}. Write it with "
                    "arithmetic, stop the gradient with ti.stop_grad(), or supply one with ti.ad.grad_replaced",
                    node.position,
                )
        derivatives = set(self.partners.values())
        for inst in self.outline.kernel.walk():
            if inst.op is ops.ADDRESS and self.is_differentiable(inst.attr):
                raise NotDifferentiableError(
                    "a gradient cannot follow the address of a value. Supply one with ti.ad.grad_replaced",
                    inst.position,
                )
            if inst.op is ops.LOAD and inst.attr in derivatives and inst in self.useful:
                raise NotDifferentiableError(
                    "a kernel that computes its results from a gradient cannot be differentiated. Copy the gradient "
                    "to another field first, or use ti.ad.hessian_vector_product() for second derivatives",
                    inst.position,
                )
