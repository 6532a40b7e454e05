"""Mutable variables over SSA values, resolved while the IR is built.

A branch remembers what each variable held before it, so that the builder can merge the two arms. A loop gives a
variable a block parameter when it is first touched there; a parallel loop gives it a cell of memory. If the loop
turns out not to change it, those become copies of the value from outside, which the next rewrite drops.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from tiercel.errors import InternalError
from tiercel.ir import ops
from tiercel.ir.nodes import Block, Buffer, Memory, Op, Space, Value

if TYPE_CHECKING:
    from tiercel.ir.builder import Builder


class Scope:
    """A block that is being built."""

    def __init__(self, block: Block, op: Op | None, parent: Scope | None) -> None:
        self.block = block
        self.op = op
        self.depth: int = parent.depth + 1 if parent else 0
        self.outer_loop: Scope | None = parent.loop if parent else None
        self.loop: Scope | None = self if op in (ops.FOR, ops.WHILE, ops.PARALLEL) else self.outer_loop
        self.keys: list[Hashable] = []
        """Expressions that the builder may share until this block ends."""
        self.before: dict[Variable, Value] = {}
        """What outer variables held on entry: those that a branch changes, or a loop touches."""
        self.params: dict[Variable, Value] = {}

    def undo(self) -> dict[Variable, Value]:
        """Ends a branch: puts the variables back, and tells what it left in them."""
        left = {variable: variable.value for variable in self.before}
        for variable, value in self.before.items():
            variable.value = value
        return left

    def carry(self, args: list[Value]) -> list[Variable]:
        """Ends a serial loop: threads the variables that it changes through its block, and lists them."""
        carried, copies = [], []
        for variable, param in self.params.items():
            initial = self.before[variable]
            if variable.value is param:
                param.op, param.args = ops.COPY, (initial,)
                copies.append(param)
            else:
                carried.append(variable)
                args.append(initial)
                self.block.params.append(param)
                self.block.yields.append(variable.value)
            variable.value, variable.loop = initial, self.outer_loop
        self.block.body[:0] = copies
        return carried

    def share(self) -> list[tuple[Variable, Buffer]]:
        """Ends a parallel loop: lists the variables that it changes, each with its cell."""
        shared = []
        for variable, initial in self.before.items():
            assert variable.cell is not None
            if variable.reads is None:
                shared.append((variable, variable.cell))
            else:
                for load in variable.reads:
                    load.op, load.args, load.attr = ops.COPY, (initial,), None
            variable.cell, variable.loop = None, self.outer_loop
        return shared


class Variable:
    """A scalar that can be assigned. Made by `Builder.variable`."""

    __slots__ = ("builder", "cell", "depth", "loop", "reads", "type", "value")

    def __init__(self, builder: Builder, initial: Value, scope: Scope) -> None:
        self.builder = builder
        self.type = initial.type
        self.value = initial
        self.depth = scope.depth
        self.loop = scope.loop
        """The innermost loop that knows of this variable."""
        self.cell: Buffer | None = None
        self.reads: list[Value] | None = None
        """The loads from `cell`; None once it is written."""

    def _enter(self, loop: Scope | None) -> None:
        if loop is self.loop or self.cell is not None:
            return
        if loop is None:
            raise InternalError("a variable is used after the loop that made it")
        self._enter(loop.outer_loop)
        if self.cell is not None:
            return
        loop.before[self] = self.value
        self.loop = loop
        if loop.op is ops.PARALLEL:
            self.cell, self.reads = Buffer(Memory(Space.LOCAL), self.type, (), (), solid=True), []
        else:
            self.value = loop.params[self] = Value(ops.PARAM, self.type)

    def get(self) -> Value:
        loop = self.builder.scope.loop
        if loop is not self.loop:
            self._enter(loop)
        if self.cell is None:
            return self.value
        load = self.builder.load(self.cell)
        if self.reads is not None:
            self.reads.append(load)
        return load

    def set(self, value: Value | float) -> None:
        builder = self.builder
        scope = builder.scope
        value = builder.value(value, self.type)
        if value.type is not self.type:
            raise TypeError(f"a variable of type {self.type} cannot hold {value.type}")
        if scope.loop is not self.loop:
            self._enter(scope.loop)
        if self.cell is not None:
            self.reads = None
            builder.store(self.cell, (), value)
            return
        if scope.op is ops.IF and self.depth < scope.depth:
            scope.before.setdefault(self, self.value)
        self.value = value

    def update(self, combine: Op, operand: Value) -> Value:
        """Combines `operand` into the variable, atomically if iterations share it. Gives what it held before."""
        self._enter(self.builder.scope.loop)
        if self.cell is not None:
            self.reads = None
            return self.builder.atomic(combine, self.cell, (), operand)
        before = self.value
        self.set(combine(before, operand))
        return before
