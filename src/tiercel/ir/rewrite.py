"""Copies IR through a builder, which is how passes change it.

A subclass overrides `visit` for the instructions that it cares about. The rest is folded and shared again on the
way, and the subclass may use the builder's variables across the control flow that it is copying.
"""

from __future__ import annotations

from collections.abc import Sequence

from tiercel.ir import ops
from tiercel.ir.builder import Builder
from tiercel.ir.nodes import Block, Function, Kernel, Value


class Rewriter:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.new: dict[Value, Value] = {}
        """Old value to new. Constants, arguments and function parameters stand for themselves."""
        self.b: Builder

    def run(self) -> None:
        """Replaces the kernel's body and functions."""
        owners: list[Kernel | Function] = [self.kernel, *self.kernel.functions.values()]
        for owner in owners:
            fresh = Block()
            fresh.params = list(owner.body.params)
            with Builder(self.kernel, fresh) as self.b:
                fresh.yields = self.rewrite_body(owner)
            owner.body = fresh

    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        return self.block(owner.body)

    def lookup(self, values: Sequence[Value]) -> list[Value]:
        new = self.new
        return [new.get(value, value) for value in values]

    def block(self, block: Block) -> list[Value]:
        """Copies a block's instructions to where the builder stands, and gives what it yields."""
        new, b, visit = self.new, self.b, self.visit
        for inst in block.body:
            b.position = inst.position
            replacement = visit(inst, [new.get(arg, arg) for arg in inst.args])
            if replacement is not None:
                new[inst] = replacement
        return self.lookup(block.yields)

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        """Copies one block of a control instruction, whose parameters are already in `new`."""
        return self.block(block)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        """Builds what takes the place of `inst`, whose operands are now `args`."""
        op, b = inst.op, self.b
        if op.pure:
            return b.apply(op, *args, attr=inst.attr)
        if op is ops.CHECK:
            b.check(args[0], inst.attr, *args[1:])
        elif op is ops.IF:
            then, otherwise = inst.blocks
            values = b.choose(
                args[0], lambda: self.inner_block(inst, then, args), lambda: self.inner_block(inst, otherwise, args)
            )
            self.bind(inst.results, values)
        elif op is ops.FOR or op is ops.WHILE:
            self._serial_loop(inst, args)
        elif op is ops.PARALLEL:
            self._parallel_loop(inst, args)
        elif op is ops.CALL:
            self.bind(inst.results, b.call(inst.attr, args))
        else:
            return b.emit(op, inst.type, args, inst.attr)
        return None

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.new.update(zip(old, new, strict=True))

    def _serial_loop(self, inst: Value, args: list[Value]) -> None:
        b, (block,) = self.b, inst.blocks
        counted = inst.op is ops.FOR
        params, initial = block.params[counted:], args[1 + counted :]
        if all(arg.op is ops.CONST for arg in args[: 1 + counted]):
            trips = args[1].attr - args[0].attr if counted else args[0].attr
            if trips <= 0:
                self.bind(inst.results, initial)
                return
        variables = [b.variable(value) for value in initial]
        with b.loop(args[0], args[1]) if counted else b.repeat(args[0]) as loop:
            if counted:
                self.new[block.params[0]] = loop.index
            fixed = [param is following for param, following in zip(params, block.yields[1:], strict=True)]
            self.bind(params, [x if same else v.get() for same, x, v in zip(fixed, initial, variables, strict=True)])
            loop.again, *following = self.inner_block(inst, block, args)
            for same, variable, value in zip(fixed, variables, following, strict=True):
                if not same:
                    variable.set(value)
        self.bind(inst.results, [variable.get() for variable in variables])

    def _parallel_loop(self, inst: Value, args: list[Value]) -> None:
        b, (block,) = self.b, inst.blocks
        with b.parallel(list(zip(args[::2], args[1::2], strict=True)), inst.attr) as indices:
            self.bind(block.params, indices)
            copy = b.scope.block
            copy.yields = self.inner_block(inst, block, args)
        loop = next(x for x in reversed(b.scope.block.body) if x.blocks == (copy,))
        loop.results = tuple(Value(ops.RESULT, value.type) for value in copy.yields)
        self.bind(inst.results, loop.results[: len(inst.results)])


class SelectiveRewriter(Rewriter):
    """Replaces the chosen instructions and copies the rest."""

    def __init__(self, kernel: Kernel, chosen: set[Value]) -> None:
        super().__init__(kernel)
        self.chosen = chosen

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        return self.substitute(inst, args) if inst in self.chosen else super().visit(inst, args)

    def substitute(self, inst: Value, args: list[Value]) -> Value | None:
        raise NotImplementedError
