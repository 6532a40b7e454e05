"""Builds IR, folding constants, sharing equal expressions and turning variables into SSA as it goes.

with Builder(kernel) as b:
    total = b.variable(b.const(f32, 0))
    with b.loop(0, n) as loop:
        x = b.load(buffer, [loop.index])
        with b.when(x > 0):
            total.set(total.get() + x)
    kernel.body.yields = [total.get()]
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from tiercel.ir import ops
from tiercel.ir.identities import simplify_conversion
from tiercel.ir.nodes import Block, Buffer, Function, Kernel, LoopPlan, Memory, Op, Position, Site, Space, Value, active
from tiercel.ir.ops import CONST
from tiercel.ir.types import DataType, Number, i32, u1, u32
from tiercel.ir.variables import Scope, Variable

Operand = Value | Number
_ROUNDING = frozenset({ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.SQRT, ops.FMA})


class Loop:
    """The loop being built. Set `again` to say whether another iteration may follow this one."""

    index: Value

    def __init__(self) -> None:
        self.again: Value | bool = True


class Builder:
    """Appends to `block`, by default the kernel's body. Operators on values work inside `with builder:`."""

    def __init__(self, kernel: Kernel, block: Block | None = None) -> None:
        self.kernel = kernel
        self.position: Position | None = None
        self.scopes = [Scope(kernel.body if block is None else block, None, None)]
        self.scope = self.scopes[0]
        self._exact = False
        self._known: dict[Hashable, Value] = {}
        self._outer: list[Any] = []

    def __enter__(self) -> Self:
        self._outer.append(getattr(active, "builder", None))
        active.builder = self
        return self

    def __exit__(self, *_: object) -> None:
        active.builder = self._outer.pop()

    # Pure values.

    def const(self, type: DataType, number: Number) -> Value:
        constants = self.kernel.constants
        # 0.0 equals -0.0 and NaN equals nothing, so those two go by their sign.
        key = (type, number) if number and number == number else (type, number == 0, math.copysign(1, number))
        found = constants.get(key)
        if found is None:
            wrapped = type.wrap(number)
            if wrapped != number and wrapped == wrapped:
                found = self.const(type, wrapped)
            elif type.is_integer and number == 0:
                found = constants.setdefault((type, True, 1.0), Value(CONST, type, (), 0))
            else:
                found = Value(CONST, type, (), wrapped)
            constants[key] = found
        return found

    def value(self, operand: Operand, type: DataType) -> Value:
        """`operand` itself, or a constant of `type` if it is a number."""
        return operand if isinstance(operand, Value) else self.const(type, operand)

    def arg(self, type: DataType, bounds: tuple[int, int] | None = None) -> Value:
        """A new scalar argument of the kernel. Every launch must keep it within `bounds`, ends included."""
        self.kernel.args.append(Value(ops.ARG, type, (), bounds))
        return self.kernel.args[-1]

    def apply(self, op: Op, *operands: Any, attr: Any = None) -> Value:
        """A pure instruction, or a simpler value that equals it."""
        constant = True
        for operand in operands:
            if operand.__class__ is not Value:
                return self.apply(op, *self._typed(op, operands), attr=attr)
            if operand.op is not CONST:
                constant = False
        if op.commutes and operands[0].op is CONST:
            operands = operands[::-1]
        if self._exact and op in _ROUNDING and operands[0].type.is_float:
            attr = ops.EXACT
        key = (op, attr, operands)
        found = self._known.get(key)
        if found is not None:
            return found
        type = ops.result_type(op, operands, attr)
        if constant and operands:
            number = ops.evaluate(op, operands[0].type, type, [x.attr for x in operands])
            # A constant NaN has only a sign, and a program may keep an integer in the other bits.
            found = None if op is ops.BITCAST and number != number else self.const(type, number)
        elif attr is None:
            if op.simplify is not None:
                found = op.simplify(self, *operands)
        elif op is ops.CAST or op is ops.BITCAST:
            found = simplify_conversion(op, operands[0], attr)
        if found is None:
            found = Value(op, type, operands, attr, self.position)
            self.scope.block.body.append(found)
        self._known[key] = found
        self.scope.keys.append(key)
        return found

    def _typed(self, op: Op, operands: tuple[Operand, ...]) -> list[Value]:
        skip = op is ops.SELECT
        type = next(x.type for x in operands[skip:] if isinstance(x, Value))
        return [self.value(x, u1 if k < skip else type) for k, x in enumerate(operands)]

    def once(self, key: Hashable, build: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        """What `build` gives. It is not called again for `key` while those values are in scope."""
        if key not in self._known:
            self._known[key] = Value(ops.COPY, None, tuple(build()))
            self.scope.keys.append(key)
        return self._known[key].args

    @contextmanager
    def exact(self) -> Iterator[None]:
        """Float arithmetic built in here is rounded step by step as written, whatever `fast_math` says."""
        before, self._exact = self._exact, True
        try:
            yield
        finally:
            self._exact = before

    # Effects.

    def emit(self, op: Op, type: DataType | None, args: Sequence[Value] = (), attr: Any = None) -> Value:
        """Appends an instruction as it is."""
        inst = Value(op, type, tuple(args), attr, self.position)
        self.scope.block.body.append(inst)
        return inst

    def _indices(self, indices: Sequence[Operand]) -> list[Value]:
        return [self.value(index, i32) for index in indices]

    def load(self, buffer: Buffer, indices: Sequence[Operand] = ()) -> Value:
        return self.emit(ops.LOAD, buffer.type, self._indices(indices), buffer)

    def store(self, buffer: Buffer, indices: Sequence[Operand], value: Operand) -> None:
        self.emit(ops.STORE, None, [*self._indices(indices), self.value(value, buffer.type)], buffer)

    def atomic(self, combine: Op, buffer: Buffer, indices: Sequence[Operand], value: Operand) -> Value:
        args = [*self._indices(indices), self.value(value, buffer.type)]
        return self.emit(ops.ATOMICS[combine], buffer.type, args, buffer)

    def declare(self, type: DataType, shape: Sequence[int] = ()) -> Buffer:
        """A local array, undefined until stored to, that lives to the end of the present block."""
        buffer = local_buffer(type, shape)
        self.emit(ops.DECLARE, None, (), buffer)
        return buffer

    def check(self, condition: Value, site: Callable[[], Site] | int, *details: Value) -> None:
        """Ends the launch unless `condition` holds. `site` is called only if the check is really needed."""
        key = (ops.CHECK, condition)
        if key not in self._known and not (condition.op is CONST and condition.attr):
            number = site if isinstance(site, int) else self._register(site())
            self._known[key] = self.emit(ops.CHECK, None, (condition, *details), number)
            self.scope.keys.append(key)

    def print(self, site: Site, *details: Value) -> None:
        self.emit(ops.PRINT, None, details, self._register(site))

    def _register(self, site: Site) -> int:
        self.kernel.sites.append(site)
        return len(self.kernel.sites) - 1

    def random(self) -> Value:
        return self.emit(ops.RANDOM, u32)

    # Functions.

    def function(
        self,
        key: Hashable,
        param_types: Sequence[DataType],
        result_types: Sequence[DataType],
        build: Callable[..., Sequence[Value]],
    ) -> Function:
        """The kernel's function for `key`. The first time, `build(*params)` makes it, under a builder of its own."""
        function = self.kernel.functions.get(key)
        if function is None:
            function = self.kernel.functions[key] = Function(tuple(result_types))
            function.body.params = [Value(ops.PARAM, type) for type in param_types]
            with Builder(self.kernel, function.body) as inner:
                inner.position = self.position
                function.body.yields = list(build(*function.body.params))
        return function

    def call(self, function: Function, args: Sequence[Value]) -> tuple[Value, ...]:
        inst = self.emit(ops.CALL, None, args, function)
        inst.results = tuple(Value(ops.RESULT, type) for type in function.result_types)
        return inst.results

    # Variables and control flow.

    def variable(self, initial: Value, scope: Scope | None = None) -> Variable:
        """A mutable scalar that lives to the end of `scope`, by default the present one.

        An outer scope needs an `initial` value that is defined there, such as a constant.
        """
        return Variable(self, initial, scope or self.scope)

    def _open(self, op: Op) -> Scope:
        self.scope = Scope(Block(), op, self.scope)
        self.scopes.append(self.scope)
        return self.scope

    def _close(self) -> None:
        for key in self.scopes.pop().keys:
            self._known.pop(key, None)
        self.scope = self.scopes[-1]

    def _attach(self, op: Op, args: Sequence[Value], blocks: Sequence[Block], attr: Any = None) -> Value:
        inst = self.emit(op, None, args, attr)
        inst.blocks = tuple(blocks)
        return inst

    def branch(self, condition: Value, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        """`if condition: then() else: otherwise()`. A constant condition builds only the arm that runs."""
        if condition.op is CONST:
            (then if condition.attr else otherwise)()
            return
        position, arms = self.position, []
        for build in (then, otherwise):
            scope = self._open(ops.IF)
            build()
            self._close()
            arms.append((scope.block, scope.undo()))
        self.position = position
        self._join(condition, *arms)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """`if condition:` with no other arm."""
        position = self.position
        scope = self._open(ops.IF)
        yield
        self._close()
        self.position = position
        self._join(condition, (scope.block, scope.undo()), (Block(), {}))

    def choose(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """The values of whichever arm runs."""
        outer = self.scope
        results: list[Variable] = []

        def arm(build: Callable[[], Sequence[Value]]) -> None:
            values = build()
            results.extend(self.variable(self.const(x.type, 0), outer) for x in values[len(results) :])
            for result, value in zip(results, values, strict=True):
                result.set(value)

        self.branch(condition, lambda: arm(then), lambda: arm(otherwise))
        return [result.get() for result in results]

    def _join(self, condition: Value, *arms: tuple[Block, dict[Variable, Value]]) -> None:
        (then, then_values), (otherwise, otherwise_values) = arms
        outcomes = {
            variable: (then_values.get(variable, variable.value), otherwise_values.get(variable, variable.value))
            for variable in then_values | otherwise_values
        }
        merged: dict[tuple[Value, Value], Value] = {}
        if then.body or otherwise.body:
            for pair in outcomes.values():
                # Flags that two constants decide are better known as functions of the condition.
                if pair not in merged and pair[0] is not pair[1] and not all(x.op is CONST for x in pair):
                    merged[pair] = Value(ops.RESULT, pair[0].type)
                    then.yields.append(pair[0])
                    otherwise.yields.append(pair[1])
            self._attach(ops.IF, [condition], [then, otherwise]).results = tuple(merged.values())
        for variable, pair in outcomes.items():
            variable.set(merged[pair] if pair in merged else condition.select(*pair))

    @contextmanager
    def loop(self, begin: Operand, end: Operand) -> Iterator[Loop]:
        """`for index in range(begin, end):`, one iteration after another."""
        bounds = self._bounds(begin, end)
        with self._serial_loop(ops.FOR, bounds) as loop:
            loop.index = Value(ops.PARAM, bounds[0].type)
            self.scope.block.params.append(loop.index)
            yield loop

    @contextmanager
    def repeat(self, enter: Value | bool = True) -> Iterator[Loop]:
        """If `enter` holds, runs the body until its `again` is false."""
        with self._serial_loop(ops.WHILE, [self.value(enter, u1)]) as loop:
            yield loop

    def _bounds(self, begin: Operand, end: Operand) -> list[Value]:
        type = next((x.type for x in (begin, end) if isinstance(x, Value)), i32)
        return [self.value(begin, type), self.value(end, type)]

    @contextmanager
    def _serial_loop(self, op: Op, args: list[Value]) -> Iterator[Loop]:
        position, loop = self.position, Loop()
        scope = self._open(op)
        yield loop
        self._close()
        self.position = position
        scope.block.yields.append(self.value(loop.again, u1))
        carried = scope.carry(args)
        inst = self._attach(op, args, [scope.block])
        inst.results = tuple(Value(ops.RESULT, variable.type) for variable in carried)
        for variable, result in zip(carried, inst.results, strict=True):
            variable.set(result)

    @contextmanager
    def parallel(
        self, bounds: Sequence[tuple[Operand, Operand]], plan: LoopPlan | None = None
    ) -> Iterator[list[Value]]:
        """A loop over a box of indices, in any order. Outer variables that it changes are shared by all iterations.

        The instruction is the last one of the enclosing block unless such variables are then read back.
        """
        position = self.position
        args = [bound for pair in bounds for bound in self._bounds(*pair)]
        scope = self._open(ops.PARALLEL)
        scope.block.params = [Value(ops.PARAM, begin.type) for begin in args[::2]]
        yield list(scope.block.params)
        self._close()
        self.position = position
        shared = scope.share()
        for variable, cell in shared:
            self.emit(ops.DECLARE, None, (), cell)
            self.store(cell, (), variable.get())
        self._attach(ops.PARALLEL, args, [scope.block], plan or LoopPlan())
        for variable, cell in shared:
            variable.set(self.load(cell))


def local_buffer(type: DataType, shape: Sequence[int]) -> Buffer:
    strides = tuple(type.size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Buffer(Memory(Space.LOCAL), type, tuple(shape), strides, solid=True)


def builder() -> Builder:
    """The builder of the innermost `with Builder(...)` on this thread."""
    return active.builder
