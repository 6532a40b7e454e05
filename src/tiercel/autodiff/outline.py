"""Where each value of a kernel stands, and what computing it takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from tiercel.autodiff.rules import ATTACH
from tiercel.ir import Block, Buffer, Function, Kernel, Space, Value, ops

Node = Value | Buffer
"""A value, or the contents of a local buffer."""
_T = TypeVar("_T")


def closure(seeds: Iterable[_T], neighbours: Callable[[_T], Iterable[_T]]) -> dict[_T, None]:
    """All that can be reached from the seeds, as a set with a repeatable order."""
    found = dict.fromkeys(seeds)
    pending = list(found)
    while pending:
        for neighbour in neighbours(pending.pop()):
            if neighbour not in found:
                found[neighbour] = None
                pending.append(neighbour)
    return found


def is_local(buffer: Buffer) -> bool:
    return buffer.memory.space is Space.LOCAL


def is_write(inst: Value) -> bool:
    return inst.op in ops.ACCESSES and inst.op is not ops.LOAD


def is_serial_loop(inst: Value) -> bool:
    return inst.op is ops.FOR or inst.op is ops.WHILE


def carried(loop: Value) -> list[tuple[Value, Value, Value, Value]]:
    """(initial value, parameter, next value, result) for each value that a serial loop carries."""
    counted, block = loop.op is ops.FOR, loop.blocks[0]
    return list(zip(loop.args[1 + counted :], block.params[counted:], block.yields[1:], loop.results, strict=True))


def bounds(loop: Value) -> list[tuple[Value, Value, Value]]:
    """(index, begin, end) for each axis of a loop."""
    indices = loop.blocks[0].params[: {ops.FOR: 1, ops.WHILE: 0}.get(loop.op)]
    return list(zip(indices, loop.args[::2], loop.args[1::2], strict=False))


class Outline:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.number: dict[Node, int] = {}
        """Place in the text. Constants and kernel arguments have none."""
        self.span: dict[Block, range] = {}
        self.parent: dict[Value, Value | Function | None] = {}
        """What holds an instruction or a parameter. For a result, the instruction that gives it."""
        self.sources: dict[Value, Sequence[Value]] = {}
        """What a parameter or a result may be a copy of, in the same function."""
        self.accesses: list[Value] = []
        self.writes: dict[Buffer, list[Value]] = defaultdict(list)
        self.declaration: dict[Buffer, Value] = {}
        self.calls: dict[Function, list[Value]] = defaultdict(list)
        self._index(kernel.body, None)
        for function in kernel.functions.values():
            self._index(function.body, function)

    def _index(self, block: Block, owner: Value | Function | None) -> None:
        number, parent = self.number, self.parent
        start = len(number)
        for param in block.params:
            number[param], parent[param] = len(number), owner
        for inst in block.body:
            number[inst], parent[inst] = len(number), owner
            if not inst.op.pure:
                self._index_effect(inst)
        self.span[block] = range(start, len(number))

    def _index_effect(self, inst: Value) -> None:
        op = inst.op
        for block in inst.blocks:
            self._index(block, inst)
        for result in inst.results:
            self.number[result], self.parent[result] = len(self.number), inst
        if op in ops.ACCESSES:
            self.accesses.append(inst)
            if op is not ops.LOAD:
                self.writes[inst.attr].append(inst)
        elif op is ops.DECLARE:
            self.number[inst.attr], self.declaration[inst.attr] = len(self.number), inst
        elif op is ops.CALL:
            self.calls[inst.attr].append(inst)
        elif op is ops.IF:
            for k, result in enumerate(inst.results):
                self.sources[result] = [block.yields[k] for block in inst.blocks]
        elif is_serial_loop(inst):
            for initial, param, following, result in carried(inst):
                self.sources[param] = self.sources[result] = (initial, following)

    def within(self, node: Node, block: Block) -> bool:
        return self.number.get(node, -1) in self.span[block]

    def holders(self, value: Value) -> Iterator[Value | Function]:
        """What encloses a value, innermost first."""
        holder = self.parent.get(value)
        while holder is not None:
            yield holder
            holder = self.parent[holder] if isinstance(holder, Value) else None

    def function_of(self, value: Value) -> Function | None:
        return next((holder for holder in self.holders(value) if isinstance(holder, Function)), None)

    def entrances(self, value: Value) -> Sequence[Value]:
        """The instruction that holds this one, or the calls of the function that does."""
        holder = self.parent.get(value)
        return () if holder is None else self.calls[holder] if isinstance(holder, Function) else (holder,)

    def copies(self, value: Value) -> Sequence[Value]:
        """What a parameter or a result may be a copy of, across calls too."""
        holder = self.parent.get(value)
        if isinstance(holder, Function):
            return [call.args[holder.body.params.index(value)] for call in self.calls[holder]]
        if holder is not None and holder.op is ops.CALL:
            return [holder.attr.body.yields[holder.results.index(value)]]
        return self.sources.get(value, ())

    def inputs(self, node: Node) -> list[Node]:
        """What must be computed, in the same function, in order to compute a node."""
        if isinstance(node, Buffer):
            return [self.declaration[node], *self.writes[node]]
        op = node.op
        found: list[Node]
        if op is ops.PARAM or op is ops.RESULT:
            found = [*self.sources.get(node, ())]
        elif op is ATTACH:
            found = [node.args[0]]
        elif is_serial_loop(node):
            found = [*node.args[: 1 + (op is ops.FOR)], node.blocks[0].yields[0]]
        else:
            found = [*node.args]
            if op in ops.ACCESSES and is_local(node.attr):
                found.append(node.attr)
        holder = self.parent.get(node)
        if isinstance(holder, Value):
            found.append(holder)
        return found

    def slice(self, block: Block, seeds: Iterable[Node]) -> dict[Node, None]:
        """What computing the seeds takes in one run of a block, with the values that this needs from outside."""
        span, number, params = self.span[block], self.number, set(block.params)

        def inputs(node: Node) -> Iterable[Node]:
            if isinstance(node, Buffer):
                return [x for x in self.inputs(node) if number[x] in span]
            if number.get(node, -1) not in span or node in params:
                return ()
            return [x for x in self.inputs(node) if isinstance(x, Buffer) or block not in x.blocks]

        return closure(seeds, inputs)

    def support(self, seeds: Iterable[Node]) -> dict[Node, None]:
        """What computing the seeds takes in the whole kernel."""

        def inputs(node: Node) -> Iterable[Node]:
            if isinstance(node, Buffer):
                return self.inputs(node)
            returned = node.attr.body.yields if node.op is ops.CALL else ()
            return [*self.inputs(node), *self.entrances(node), *returned]

        return closure(seeds, inputs)

    def accesses_in(self, block: Block) -> list[Value]:
        """The accesses that a block makes, with those of the functions that it calls."""
        blocks = closure([block], lambda each: [x.attr.body for x in each.walk() if x.op is ops.CALL])
        return [inst for each in blocks for inst in each.walk() if inst.op in ops.ACCESSES]
