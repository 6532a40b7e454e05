"""Copies the part of a block that some values need, and checks the indices of what it accesses."""

from __future__ import annotations

from collections.abc import Container, Sequence

from tiercel.autodiff.copying import Copier, fixed_shape
from tiercel.autodiff.outline import Node, Outline, carried, is_serial_loop
from tiercel.autodiff.rules import ATTACH
from tiercel.errors import OutOfBoundsError
from tiercel.ir import Block, Buffer, Kernel, Position, Site, Value, ops
from tiercel.ir.excerpts import describe
from tiercel.ir.types import i64


def _out_of_bounds(buffer: Buffer, axis: int, position: Position | None) -> Site:
    what = f"axis {axis} of `{buffer.name}`" if buffer.name else f"axis {axis}"

    def render(index: int, extent: int) -> str:
        message = (
            f"in a gradient kernel, index {index} is out of bounds for {what}, which has {extent} cells. "
            "Call it with the kernel's own arguments, and leave the indices that it reads from memory unchanged"
        )
        return describe(message, position)

    return Site(render, OutOfBoundsError)


class Replay(Copier):
    def __init__(self, outline: Outline, target: Kernel) -> None:
        super().__init__(outline.kernel, target)
        self.outline = outline
        self.kept: Container[Node] = ()
        self.locals: dict[Buffer, Buffer] = {}

    def run_slice(self, insts: Sequence[Value], kept: Container[Node]) -> None:
        outer, self.kept = self.kept, kept
        for inst in insts:
            if inst in kept:
                self.b.position = inst.position
                inst = self._pruned(inst) if inst.blocks else inst
                copy = self.visit(inst, self.lookup(inst.args))
                if copy is not None:
                    self.new[inst] = copy
        self.kept = outer

    def block(self, block: Block) -> list[Value]:
        self.run_slice(block.body, self.kept)
        return self.lookup(block.yields)

    def _pruned(self, inst: Value) -> Value:
        """The same control instruction without the results that nobody wants."""
        pruned = Value(inst.op, None, inst.args, inst.attr, inst.position)
        pruned.blocks = tuple(Block() for _ in inst.blocks)
        looping = is_serial_loop(inst)
        carries = [(param, result) for _, param, _, result in carried(inst)] if looping else zip(inst.results)
        wanted = [k for k, values in enumerate(carries) if any(value in self.kept for value in values)]

        def keep(values: Sequence[Value]) -> list[Value]:
            fixed = len(values) - len(inst.results)
            return [*values[:fixed], *(values[fixed + k] for k in wanted)]

        pruned.results = tuple(keep(inst.results))
        pruned.args = tuple(keep(inst.args)) if looping else inst.args
        for copy, block in zip(pruned.blocks, inst.blocks, strict=True):
            copy.body, copy.yields = block.body, keep(block.yields)
            copy.params = keep(block.params) if looping else block.params
        return pruned

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is ATTACH:
            return args[0]
        if inst.op is ops.DECLARE:
            self.locals[inst.attr] = self.b.declare(inst.attr.type, fixed_shape(inst.attr))
            return None
        if inst.op in ops.ACCESSES:
            self.checked_indices(inst)
            return self.b.emit(inst.op, inst.type, args, self.locals.get(inst.attr, inst.attr))
        return super().visit(inst, args)

    def checked_indices(self, access: Value) -> list[Value]:
        """The kernel's own checks are not replayed: many guard accesses that the reverse does not make."""
        b, buffer = self.b, access.attr
        indices = self.lookup(ops.indices(access))
        for axis, (index, size) in enumerate(zip(indices, buffer.shape, strict=True)):
            fits = size.type is index.type if isinstance(size, Value) else size <= index.type.high
            type = index.type if fits else i64
            extent = b.value(size, type).cast(type)
            site = lambda axis=axis: _out_of_bounds(buffer, axis, access.position)  # noqa: E731
            b.check(ops.WITHIN(index.cast(type), extent), site, index, extent)
        return indices

    def call(self, inst: Value, args: list[Value]) -> Sequence[Value]:
        body = inst.attr.body

        def build(_: Sequence[Value]) -> list[Value]:
            outer, self.locals = self.locals, {}
            # An outlined function activates cells of a sparse field. That does no harm if it is done twice, but whole.
            whole = self.outline.number if inst.attr.outlined else None
            self.run_slice(body.body, whole or self.outline.slice(body, body.yields))
            self.locals = outer
            return self.lookup(body.yields)

        return self.call_variant(inst.attr, None, args, inst.attr.result_types, build)
