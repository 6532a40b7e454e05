"""Reverse mode: turn the adjoints of what a kernel wrote into adjoints of what it read.

    y[i] = sin(x[i])    =>    g = y.grad[i]
                              y.grad[i] = 0
                              x.grad[i] += g * cos(x[i])

The reverse kernel writes nothing but adjoints. It computes again the values that it needs (see `demands`), from
memory as it finds it, so whoever launches it answers for what that memory holds (see `hazards`).
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from tiercel.autodiff import rules
from tiercel.autodiff.checkpoints import last_to_first
from tiercel.autodiff.copying import blank_like, each_cell, fixed_shape, types_of
from tiercel.autodiff.demands import Demands, Region, may_leave_early, step_of, trip_counter
from tiercel.autodiff.indices import Indices
from tiercel.autodiff.outline import bounds, carried, is_write
from tiercel.autodiff.refusal import NotDifferentiableError
from tiercel.autodiff.replay import Replay
from tiercel.ir import Block, Buffer, Builder, Kernel, Value, Variable, builder, ops


def reverse(demands: Demands) -> Kernel:
    """The reverse of a prepared kernel. It takes the same arguments and memories, and returns nothing."""
    source = demands.outline.kernel
    demands.activity.refuse_obstacles()
    for inst in demands.unrepeatable(demands.needed()):
        if getattr(demands.outline.function_of(inst), "outlined", False):
            continue
        raise NotDifferentiableError(
            "the gradient depends on a value that cannot be computed again, such as the result of an atomic "
            "operation. Run the kernel under ti.ad.Tape, which records it",
            inst.position,
        )
    target = dataclasses.replace(blank_like(source), name=f"{source.name}.grad")
    replay = Replay(demands.outline, target)
    with Builder(target) as replay.b:
        _Reversal(demands, replay).block(source.body, None, [])
    return target


Seed = tuple[Value, Value, bool]
"""An old value, its adjoint, and whether that is zero just because a branch was not taken."""


class _Adjoints:
    """The adjoints of one run of one block. A value without an entry has none."""

    def __init__(self) -> None:
        self.b = builder()
        self.scope = self.b.scope
        self.sums: dict[Value, Value] = {}
        self.certain: set[Value] = set()
        self._arriving: dict[Value, Variable] = {}

    def add(self, value: Value, adjoint: Value, conditional: bool) -> None:
        adjoint = adjoint.cast(value.type)
        self.sums[value] = self.sums[value] + adjoint if value in self.sums else adjoint
        if not conditional:
            self.certain.add(value)

    def take(self, value: Value) -> Value:
        return self.sums.pop(value) if value in self.sums else self.b.const(value.type, 0)

    def send(self, inner: _Adjoints) -> None:
        """Called at the end of a nested block: passes on the adjoints of the values that it used from outside."""
        for value, adjoint in inner.sums.items():
            if value not in self._arriving:
                self._arriving[value] = self.b.variable(self.b.const(value.type, 0), self.scope)
            self._arriving[value].update(ops.ADD, adjoint)

    def receive(self) -> None:
        """Called after the instruction that holds those blocks."""
        for value, variable in self._arriving.items():
            self.add(value, variable.get(), conditional=True)
        self._arriving.clear()


class _Reversal:
    def __init__(self, demands: Demands, replay: Replay) -> None:
        self.demands = demands
        self.replay = replay
        self.active = demands.activity.active
        self.buffers = dict(demands.activity.partners)
        self.indices = Indices(demands.outline)

    @property
    def b(self) -> Builder:
        return self.replay.b

    def value(self, old: Value) -> Value:
        return self.replay.new.get(old, old)

    def block(self, block: Block, owner: Value | None, seeds: Iterable[Seed]) -> _Adjoints:
        region = self.demands.region(block, owner)
        undo: dict[Value, Callable[[], None]] = {}
        for inst in block.body:
            if inst.op is ops.DECLARE and inst.attr in self.active:
                zeros = self.buffers[inst.attr] = self.b.declare(inst.attr.type, fixed_shape(inst.attr))
                with each_cell(zeros) as cell:
                    self.b.store(zeros, cell, 0)
            if inst in region.replayed:
                if region.restored and not inst.op.pure:
                    undo[inst] = self.preserve(inst, region)
                self.replay.run_slice([inst], region.replayed)
        adjoints = _Adjoints()
        for seed in seeds:
            if seed[0] in self.active:
                adjoints.add(*seed)
        for inst in reversed(block.body):
            if inst in undo:
                undo[inst]()
            if inst in self.demands.live:
                self.b.position = inst.position
                self.instruction(inst, adjoints)
        return adjoints

    def preserve(self, inst: Value, region: Region) -> Callable[[], None]:
        """Saves what `inst` is about to change in local buffers. Gives what builds the code to put it back."""
        b, outline, locals = self.b, self.demands.outline, self.replay.locals
        if is_write(inst) and inst.attr in region.restored:
            buffer, indices = locals[inst.attr], self.replay.checked_indices(inst)
            return partial(b.store, buffer, indices, b.load(buffer, indices))
        changed = [
            locals[buffer]
            for buffer in sorted(region.restored, key=outline.number.__getitem__)
            if any(outline.within(write, block) for write in outline.writes[buffer] for block in inst.blocks)
        ]
        copies = [b.declare(buffer.type, fixed_shape(buffer)) for buffer in changed]
        self.copy_buffers(changed, copies)
        return partial(self.copy_buffers, copies, changed)

    def copy_buffers(self, sources: Sequence[Buffer], targets: Sequence[Buffer]) -> None:
        for source, target in zip(sources, targets, strict=True):
            with each_cell(source) as cell:
                self.b.store(target, cell, self.b.load(source, cell))

    def instruction(self, inst: Value, adjoints: _Adjoints) -> None:
        op = inst.op
        if op.pure:
            self.arithmetic(inst, adjoints)
        elif op in ops.ACCESSES:
            self.access(inst, adjoints)
        elif op is ops.CALL:
            self.call(inst, adjoints)
        else:
            {ops.IF: self.branch, ops.PARALLEL: self.parallel_loop}.get(op, self.serial_loop)(inst, adjoints)
            adjoints.receive()

    def arithmetic(self, inst: Value, adjoints: _Adjoints) -> None:
        if inst not in adjoints.sums:
            return
        adjoint, conditional = adjoints.take(inst), inst not in adjoints.certain
        for k in rules.sensitive_operands(inst):
            if inst.args[k] in self.active:
                share, masked = rules.chain(inst, k, adjoint, self.value, guarded=conditional)
                adjoints.add(inst.args[k], share, conditional or masked)

    def access(self, inst: Value, adjoints: _Adjoints) -> None:
        b, buffer = self.b, self.buffers[inst.attr]
        if inst.op is ops.LOAD:
            if inst in adjoints.sums:
                b.atomic(ops.ADD, buffer, self.replay.checked_indices(inst), adjoints.take(inst).cast(buffer.type))
            return
        indices = self.replay.checked_indices(inst)
        if inst.args[-1] in self.active:
            adjoints.add(inst.args[-1], b.load(buffer, indices), conditional=inst.attr in self.active)
        if inst.op is ops.STORE:
            b.store(buffer, indices, 0)

    def branch(self, inst: Value, adjoints: _Adjoints) -> None:
        results = [
            (k, adjoints.take(x), x not in adjoints.certain) for k, x in enumerate(inst.results) if x in adjoints.sums
        ]

        def arm(block: Block) -> None:
            adjoints.send(self.block(block, inst, [(block.yields[k], *rest) for k, *rest in results]))  # type: ignore[misc]

        self.b.branch(self.value(inst.args[0]), lambda: arm(inst.blocks[0]), lambda: arm(inst.blocks[1]))

    def parallel_loop(self, inst: Value, adjoints: _Adjoints) -> None:
        block = inst.blocks[0]
        accesses = filter(self.demands.activity.touches_derivative, self.demands.outline.accesses_in(block))
        ordered = self.indices.order_matters(inst, list(accesses))
        limits = [(self.value(begin), self.value(end)) for _, begin, end in bounds(inst)]
        with self.b.parallel(limits, inst.attr) as indices:
            if ordered:
                indices = [begin + (end - 1) - index for index, (begin, end) in zip(indices, limits, strict=True)]
            self.replay.bind(block.params, indices)
            adjoints.send(self.block(block, inst, []))

    def serial_loop(self, inst: Value, adjoints: _Adjoints) -> None:
        b, replay, block, carries = self.b, self.replay, inst.blocks[0], carried(inst)
        region = self.demands.region(block, inst)
        state = {param: b.variable(self.value(initial)) for initial, param, _, _ in carries if param in region.state}
        flowing = {
            param: (b.variable(adjoints.take(result)), result not in adjoints.certain)
            for _, param, _, result in carries
            if param in self.active or result in self.active
        }

        def enter(k: Value) -> None:
            if inst.op is ops.FOR:
                replay.new[block.params[0]] = self.value(inst.args[0]) + k
            for initial, param, following, _ in carries:
                if param in state:
                    replay.new[param] = state[param].get()
                elif (param in region.replayed or param in region.advancing) and (
                    step := step_of(param, following)
                ) is not None:
                    replay.new[param] = self.value(initial) + k.cast(param.type) * step

        def advance(k: Value) -> None:
            enter(k)
            replay.run_slice(block.body, region.advancing)
            for _, param, following, _ in carries:
                if param in state:
                    state[param].set(self.value(following))

        def visit(k: Value) -> None:
            enter(k)
            seeds = [(x, flowing[param][0].get(), flowing[param][1]) for _, param, x, _ in carries if param in flowing]
            inner = self.block(block, inst, seeds)
            for param, (variable, _) in flowing.items():
                variable.set(inner.take(param))
            adjoints.send(inner)

        buffers = [replay.locals[node] for node in region.state if isinstance(node, Buffer)]
        last_to_first(*self.trips(inst), list(state.values()), buffers, advance, visit)
        for initial, param, _, _ in carries:
            if param in flowing and initial in self.active:
                adjoints.add(initial, flowing[param][0].get(), flowing[param][1])

    def trips(self, loop: Value) -> tuple[Value, int | None]:
        """How often a loop ran, and a number that this cannot exceed."""
        limit = None
        if loop.op is ops.FOR:
            begin, end = self.value(loop.args[0]), self.value(loop.args[1])
            count = ops.MAX(begin, end) - begin
            length = self.indices.constant_difference(loop.args[1], loop.args[0])
            if length is not None:
                count, limit = self.b.const(begin.type, max(length, 0)), max(length, 0)
        if may_leave_early(loop):
            counter = trip_counter(loop)
            assert counter is not None
            count = self.value(counter)
        return count, limit

    def call(self, inst: Value, adjoints: _Adjoints) -> None:
        body = inst.attr.body
        taken = [k for k, param in enumerate(body.params) if param in self.active]
        given = [k for k, value in enumerate(body.yields) if value in self.active]

        def build(added: Sequence[Value]) -> list[Value]:
            inner = self.block(body, None, [(body.yields[k], x, True) for k, x in zip(given, added, strict=True)])
            return [inner.take(body.params[k]) for k in taken]

        args = [*self.replay.lookup(inst.args), *(adjoints.take(inst.results[k]) for k in given)]
        types = types_of([body.params[k] for k in taken])
        for k, adjoint in zip(taken, self.replay.call_variant(inst.attr, "reverse", args, types, build), strict=True):
            if inst.args[k] in self.active:
                adjoints.add(inst.args[k], adjoint, conditional=True)
