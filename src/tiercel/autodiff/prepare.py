"""Brings a kernel from the frontend into the form that both modes expect.

- Random numbers are already arithmetic on the seed. That becomes an argument, so that a launch can be repeated,
  and one more argument says whether it prints.
- A value that was just stored or loaded is not loaded again.
- `stop_grad` marks and matrix decompositions become `detach` and `attach`.
- A loop that may end early counts its iterations.
- The only atomic on differentiable memory is an addition whose result has no derivative.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from tiercel.autodiff.activity import Activity, Partners
from tiercel.autodiff.copying import Copier, Pairing, key_of
from tiercel.autodiff.decompositions import Factors, rule_for
from tiercel.autodiff.demands import may_leave_early, trip_counter
from tiercel.autodiff.indices import Indices
from tiercel.autodiff.outline import Outline, is_local, is_serial_loop, is_write
from tiercel.autodiff.rules import ATTACH, DETACH
from tiercel.ir import Block, Buffer, Kernel, Space, Value, Variable, ops
from tiercel.ir.effects import effects_of
from tiercel.ir.types import i32, u1, u64


@dataclass
class Prepared:
    kernel: Kernel
    """It takes two more arguments: the seed, and whether to print."""
    draws: bool


def prepare(kernel: Kernel, partners: Partners, *, repeatable: bool = False) -> Prepared:
    """If `repeatable`, loops that use the results of atomics run in index order, so that each launch does the same."""
    tidying = _Tidying(kernel, partners)
    kernel = tidying.copy()
    if tidying.factors:
        kernel = _follow_nearby_values(kernel, partners, tidying.factors)
    if tidying.combines or repeatable:
        splitting = _Splitting(Activity(Outline(kernel), partners), repeatable)
        if splitting.atomics or splitting.ordered:
            kernel = splitting.copy()
    return Prepared(kernel, tidying.draws)


def _operands(kernel: Kernel) -> set[Value]:
    blocks = [kernel.body, *(function.body for function in kernel.functions.values())]
    used: set[Value] = set()
    for inst in kernel.walk():
        used.update(inst.args)
        blocks += inst.blocks
    return used.union(*(block.yields for block in blocks))


Cells = dict[Buffer, dict[tuple[Value, ...], Value]]


class _Tidying(Copier):
    def __init__(self, source: Kernel, partners: Partners) -> None:
        super().__init__(source)
        self.partners = partners
        self.seed, self.loud = Value(ops.ARG, u64), Value(ops.ARG, u1)
        self.kernel.args += [self.seed, self.loud]
        self.draws = self.combines = False
        self.factors: list[Factors] = []
        self.used = _operands(source)
        self.stopped: frozenset[Buffer] = frozenset()
        self.known: Cells = {}
        self.counters: dict[Value, Variable] = {}

    def block(self, block: Block) -> list[Value]:
        outer = self.stopped, self.known
        self.stopped |= {inst.attr for inst in block.body if inst.op is ops.STOP_GRAD}
        self.known = {buffer: dict(cells) for buffer, cells in self.known.items()}
        yields = super().block(block)
        self.stopped, self.known = outer
        return yields

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        if inst in self.counters:
            self.counters[inst].update(ops.ADD, self.b.const(self.counters[inst].type, 1))
        return self.block(block)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        op, b = inst.op, self.b
        if op is ops.SEED:
            self.draws = True
            return self.seed
        if op.pure:
            return b.apply(op, *args, attr=inst.attr)
        if op in ops.ACCESSES:
            return self.access(inst, args)
        if op is ops.PRINT:
            with b.when(self.loud):
                super().visit(inst, args)
        elif op is not ops.STOP_GRAD:
            if is_serial_loop(inst) and may_leave_early(inst) and trip_counter(inst) is None:
                self.counters[inst] = b.variable(b.const(args[0].type if op is ops.FOR else i32, 0))
            if op is ops.CALL or op is ops.FOREIGN:
                self.known = {}
            for block in inst.blocks if self.known else ():
                for buffer in effects_of(block).writes:
                    self.forget(buffer)
            return super().visit(inst, args)
        return None

    def forget(self, buffer: Buffer) -> None:
        self.known.pop(buffer, None)
        if self.kernel.arrays_overlap and buffer.memory.space is Space.ARRAY:
            self.known = {other: cells for other, cells in self.known.items() if other.memory.space is not Space.ARRAY}

    def access(self, inst: Value, args: list[Value]) -> Value:
        buffer, indices = inst.attr, tuple(args[: len(inst.attr.shape)])
        cells = self.known.setdefault(buffer, {})
        if inst.op is ops.LOAD:
            if indices not in cells:
                cells[indices] = self.b.load(buffer, indices)
            return DETACH(cells[indices]) if buffer in self.stopped and inst.type.is_float else cells[indices]
        self.forget(buffer)
        self.known[buffer] = {other: value for other, value in cells.items() if _differ(indices, other)}
        if inst.op is ops.STORE:
            constant = buffer.type.is_float and buffer not in self.partners and not is_local(buffer)
            self.known[buffer][indices] = DETACH(args[-1]) if constant else args[-1]
        elif buffer.type.is_float and (inst.op.combine is not ops.ADD or inst in self.used):
            self.combines = True
        return self.b.emit(inst.op, inst.type, args, buffer)

    def call(self, inst: Value, args: list[Value]) -> Sequence[Value]:
        function = inst.attr
        rule = rule_for(key_of(self.source, function))
        if rule is not None:
            self.factors.append(rule(args, super().call(inst, args)))
            return self.factors[-1].results
        return self.call_variant(
            function, self.stopped, args, function.result_types, lambda _: self.block(function.body)
        )


def _differ(a: Sequence[Value], b: Sequence[Value]) -> bool:
    return any(x.op is y.op is ops.CONST and x.attr != y.attr for x, y in zip(a, b, strict=True))


def _follow_nearby_values(kernel: Kernel, partners: Partners, decompositions: Sequence[Factors]) -> Kernel:
    activity = Activity(Outline(kernel), partners)
    sources = [
        value
        for results, values in decompositions
        if any(vector in activity.active for vector in results if vector not in values)
        for value in values
        if value in activity.active
    ]
    return _Nearby(activity, sources).copy() if sources else kernel


class _Nearby(Pairing):
    """Computes twice what follows from singular values: exactly for results and decisions, and nearby for derivatives.

    The vectors' derivatives divide by differences of the values, and what the program multiplies them by must hold
    the same differences if the quotient is to approach its limit.
    """

    def __init__(self, activity: Activity, sources: Collection[Value]) -> None:
        super().__init__(activity.outline.kernel, activity.downstream(sources))
        self.sources = set(sources)
        self.outputs = activity.partners

    def stand_in(self, value: Value) -> Value:
        return self.new.get(value, value)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst in self.sources:
            self.partners[inst] = self.partner(inst.args[1])
        elif inst.op.pure and inst in self.paired:
            self.partners[inst] = self.b.apply(inst.op, *map(self.partner, inst.args), attr=inst.attr)
        elif is_write(inst) and inst.attr in self.outputs and inst.args[-1] in self.paired:
            args[-1] = ATTACH(args[-1], self.partner(inst.args[-1]))
        return super().visit(inst, args)


class _Splitting(Copier):
    """Turns atomics into a load and a store. A loop whose iterations share such a cell then runs in order."""

    def __init__(self, activity: Activity, repeatable: bool) -> None:
        outline = activity.outline
        super().__init__(outline.kernel)
        self.atomics = {
            inst
            for inst in outline.accesses
            if inst.op.combine and activity.is_differentiable(inst.attr)
            if inst.op.combine is not ops.ADD or inst in activity.active
        }
        indices = Indices(outline)
        sensitive = self.atomics | {x for x in _operands(outline.kernel) if repeatable and x.op.combine}
        loops = {x: outline.accesses_in(x.blocks[0]) for x in outline.kernel.body.walk() if x.op is ops.PARALLEL}
        self.ordered = {
            loop
            for loop, accesses in loops.items()
            if indices.order_matters(loop, accesses, [x for x in accesses if x in sensitive])
        }

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        b = self.b
        if inst in self.atomics:
            assert inst.op.combine is not None
            before = b.load(inst.attr, args[:-1])
            b.store(inst.attr, args[:-1], inst.op.combine(before, args[-1]))
            return before
        if inst not in self.ordered:
            return super().visit(inst, args)
        with ExitStack() as loops:
            for index, begin, end in zip(inst.blocks[0].params, args[::2], args[1::2], strict=True):
                self.new[index] = loops.enter_context(b.loop(begin, end)).index
            self.block(inst.blocks[0])
        return None
