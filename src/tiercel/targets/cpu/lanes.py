"""Emits the body of a parallel loop with one iteration in each lane.

A value is uniform (one scalar), affine (a scalar plus a fixed step a lane) or varying (a vector). Branches and
loops on varying conditions run under a mask, and are skipped when no lane is left, so at least one lane is on
wherever something could trap.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tiercel.ir import Block, Op, Value, ops
from tiercel.ir.types import f64, i32, i64
from tiercel.passes.divergence import Divergence
from tiercel.passes.loops import used_in
from tiercel.targets.cpu.scalar import CpuModule, ScalarEmitter
from tiercel.targets.cpu.vectors import ZEROS, Mask, Vectors
from tiercel.targets.llvm.emitter import FAILED
from tiercel.targets.llvm.writer import FunctionWriter, scalar_type

_LARGEST_STEP = 1 << 12
_MOST_PIECES = 3
_COST_OF_A_TEST = 12  # An arm cheaper than this runs even if no lane wants it.
_AFFINE = frozenset({ops.ADD, ops.SUB, ops.NEG, ops.MUL, ops.SHL, ops.CAST, ops.UNIQUE, ops.COPY})
_CHOICES = frozenset({ops.SELECT, ops.MIN, ops.MAX})


class Affine(NamedTuple):
    """`offset + step * index`, where `index` is the loop index that runs across the lanes."""

    offset: str
    step: int


Piece = tuple[Callable[[], Mask], Affine]
"""What an integer equals in some of its lanes. Clamped and wrapped indices are a few such runs."""


class LaneEmitter(ScalarEmitter):
    def __init__(self, module: CpuModule, writer: FunctionWriter, frame: str, body: Block, lanes: int) -> None:
        super().__init__(module, writer, frame)
        self.lanes = lanes
        self.index = body.params[-1]
        self.column = ""
        """The index in lane 0, as an i64."""
        self.mask: Mask = None
        self.v = Vectors(writer, module.machine, lanes, fast_math=module.kernel.fast_math)
        self.divergence = Divergence(body, self.index, lanes)
        self.varying = self.divergence.varying
        self.used = used_in(body)
        self.vectors: dict[Value, str] = {}
        self.affine: dict[Value, Affine] = {self.index: Affine("0", 1)}
        self.pieces: dict[Value, list[Piece]] = {}
        self.lane_handlers: dict[Op, Callable[[Value], str | None]] = {
            ops.CHECK: self.lane_check,
            ops.IF: self.lane_branch,
            ops.FOR: self.lane_loop,
            ops.WHILE: self.lane_loop,
            ops.CALL: self.lane_call,
        }

    # Values.

    def first_lane(self, type: str, form: Affine) -> str:
        w = self.w
        if form.step == 0:
            return form.offset
        first = w.convert("trunc", "i64", self.column, type)
        first = first if form.step == 1 else w.binary("mul", type, first, str(form.step))
        return first if form.offset == "0" else w.binary("add", type, first, form.offset)

    def vector(self, value: Value) -> str:
        name = self.vectors.get(value)
        if name is not None:
            return name
        if value.op is ops.CONST:
            return self.v.constant(value.type, value.attr)
        if value not in self.varying:
            return self.v.splat(value.type, self.scalar(value))
        form, type, element = self.affine[value], value.type, scalar_type(value.type)
        # The offset is added last, so that the values of a stencil share the rest.
        moving = self.v.splat(type, self.first_lane(element, Affine("0", form.step)))
        moving = self.w.binary("add", self.v.type(type), moving, self.v.ramp(element, form.step))
        return (
            moving
            if form.offset == "0"
            else self.w.binary("add", self.v.type(type), moving, self.v.splat(type, form.offset))
        )

    def shaped_like(self, model: Value, value: Value) -> str:
        return self.vector(value) if model in self.varying else self.scalar(value)

    def type_of(self, value: Value) -> str:
        return self.v.type(value.type) if value in self.varying else scalar_type(value.type)

    def bind(self, values: Sequence[Value], names: Sequence[str]) -> None:
        for value, name in zip(values, names, strict=True):
            (self.vectors if value in self.varying else self.scalars)[value] = name

    def in_lane(self, value: Value, lane: str) -> str:
        return self.v.lane(value.type, self.vector(value), lane) if value in self.varying else self.scalar(value)

    def instruction(self, inst: Value) -> None:
        handler = None if self.lanes == 1 else self.lane_handlers.get(inst.op)
        if handler is not None:
            name = handler(inst)
            if name is not None:
                self.bind([inst], [name])
        elif inst not in self.varying:
            super().instruction(inst)
        else:
            if (inst.op in _AFFINE or inst.op in _CHOICES) and (inst.type is i32 or inst.type is i64):
                self.find_shape(inst)
            if inst not in self.affine:
                self.vectors[inst] = self.lane_arithmetic(inst)

    def lane_arithmetic(self, inst: Value) -> str:
        if inst.op is ops.SELECT and inst.args[0] not in self.varying:
            condition, x, y = inst.args
            return self.w.select(self.scalar(condition), self.v.type(inst.type), self.vector(x), self.vector(y))
        if (inst.op is ops.QUOT or inst.op is ops.REM) and inst.type is i32:
            x, divisor = inst.args
            if divisor not in self.varying and divisor.op is not ops.CONST:
                return self.divide_by_uniform(inst.op, self.vector(x), self.scalar(divisor))
        return self.v.instruction(inst, [self.vector(arg) for arg in inst.args])

    def divide_by_uniform(self, op: Op, x: str, divisor: str) -> str:
        """Multiplies by a reciprocal that is a little too large: more than rounding loses, less than 1/x."""
        one, many = self.arithmetic, self.v.arithmetic
        small = one.apply(ops.WITHIN, i32, one.apply(ops.ADD, i32, divisor, "1"), "2")  # -1 overflows, 0 gives 0.
        safe = one.cast(self.w.select(small, "i32", "1", divisor), i32, f64)
        reciprocal = self.v.splat(f64, one.apply(ops.DIV, f64, one.constant(f64, 1 + 2**-40), safe, exact=True))
        quotient = many.cast(many.apply(ops.MUL, f64, many.cast(x, i32, f64), reciprocal, exact=True), f64, i32)
        factor = self.w.select(small, "i32", *((divisor, "1") if op is ops.QUOT else ("1", divisor)))
        product = many.apply(ops.MUL, i32, quotient, self.v.splat(i32, factor))
        return product if op is ops.QUOT else many.apply(ops.SUB, i32, x, product)

    # Affine and piecewise affine integers.

    def pieces_of(self, value: Value) -> list[Piece] | None:
        if value not in self.varying:
            return [(_every_lane, Affine(self.scalar(value), 0))]
        return [(_every_lane, self.affine[value])] if value in self.affine else self.pieces.get(value)

    def find_shape(self, inst: Value) -> None:
        operands = [self.pieces_of(arg) for arg in inst.args[inst.op is ops.SELECT :]]
        known = [pieces for pieces in operands if pieces is not None]
        if len(known) < len(operands) or sum(map(len, known)) > _MOST_PIECES + (inst.op in _AFFINE):
            return
        if inst.op in _CHOICES:
            self.pieces[inst] = [
                (lambda side=side, where=where: self.v.both(where(), self.side_taken(inst, side)), form)  # type: ignore[misc]
                for side, pieces in enumerate(known)
                for where, form in pieces
            ]
            return
        several = max(known, key=len)
        if sum(len(pieces) > 1 for pieces in known) > 1:
            return
        forms = [self.combine(inst, *(p[k % len(p)][1] for p in known)) for k in range(len(several))]
        found = [(where, form) for (where, _), form in zip(several, forms, strict=True) if form is not None]
        if len(found) == len(several) == 1:
            self.affine[inst] = found[0][1]
        elif len(found) == len(several):
            self.pieces[inst] = found

    def side_taken(self, choice: Value, side: int) -> str:
        if choice.op is ops.SELECT:
            first = self.vector(choice.args[0])
        else:
            x, y = (self.vector(arg) for arg in choice.args[:: 1 if choice.op is ops.MIN else -1])
            first = self.v.mask_of(self.v.arithmetic.apply(ops.LT, choice.type, x, y))
        return self.v.opposite(first) if side else first

    def combine(self, inst: Value, x: Affine, y: Affine | None = None) -> Affine | None:
        op, type = inst.op, scalar_type(inst.type)
        if y is None:
            if op is ops.NEG:
                return Affine(self.w.binary("sub", type, "0", x.offset), -x.step)
            # Widening is affine only if no lane has wrapped around.
            return x if op is not ops.CAST or inst.args[0] is self.index else None
        if op is ops.ADD or op is ops.SUB:
            step = x.step + y.step if op is ops.ADD else x.step - y.step
        elif inst.args[1].op is ops.CONST and (op is ops.MUL or 0 <= inst.args[1].attr < 32):
            step = x.step * inst.args[1].attr if op is ops.MUL else x.step << inst.args[1].attr
        else:
            return None
        if abs(step) > _LARGEST_STEP:
            return None
        if x.offset == "0" and op is not ops.SUB:
            return Affine(y.offset if op is ops.ADD else "0", step)
        return Affine(
            x.offset if y.offset == "0" and op is not ops.MUL else self.w.binary(op.name, type, x.offset, y.offset),
            step,
        )

    # Control flow.

    def under(self, mask: Mask, block: Block, models: Sequence[Value]) -> list[str]:
        """Emits a block under a mask, and gives its yields, each a vector if its model is."""
        outer, self.mask = self.mask, mask
        self.block(block)
        self.mask = outer
        return [self.shaped_like(model, value) for model, value in zip(models, block.yields, strict=True)]

    def lane_check(self, inst: Value) -> None:
        w, v, condition = self.w, self.v, inst.args[0]
        failing = v.both(self.mask, v.opposite(self.vector(condition))) if condition in self.varying else None
        with w.bail_out(v.any(failing) if failing else w.binary("xor", "i1", self.scalar(condition), "true")):
            lane = v.lowest_lane(v.word(failing or self.mask)) if inst in self.varying else "0"
            self.report(inst, [self.in_lane(detail, lane) for detail in inst.args[1:]])
            self.leave(str(FAILED))

    def lane_branch(self, inst: Value) -> None:
        w, v, results = self.w, self.v, inst.results
        types = [self.type_of(result) for result in results]
        then, otherwise = inst.blocks
        if inst.args[0] not in self.varying:
            arms = [lambda block=block: self.under(self.mask, block, results) for block in inst.blocks]
            skipped = arms[1] if otherwise.body else arms[1]()
            self.bind(results, w.conditional(self.scalar(inst.args[0]), arms[0], skipped, types))
            return

        def arm(block: Block, taken: str, elsewhere: Sequence[str] | None) -> list[str]:
            """The block's yields in the lanes that take it."""
            mask = v.both(self.mask, taken)

            def run() -> list[str]:
                values = self.under(mask, block, results)
                others = values if elsewhere is None else elsewhere
                return [v.blend(taken, x.type, a, b) for x, a, b in zip(results, values, others, strict=True)]

            idle = [ZEROS] * len(results) if elsewhere is None else elsewhere
            return run() if self.runs_idle(block) else w.conditional(v.any(mask), run, idle, types)

        # The arm that does less goes first, so that the other's blends are skipped along with it.
        condition = self.vector(inst.args[0])
        sides = sorted([(otherwise, v.opposite(condition)), (then, condition)], key=lambda side: len(side[0].body))
        self.bind(results, arm(*sides[1], arm(*sides[0], None)))

    def runs_idle(self, block: Block) -> bool:
        """Whether a block is cheap, and harmless with every lane off."""
        return sum(x.op.cost if x.op.pure else _COST_OF_A_TEST for x in block.body) < _COST_OF_A_TEST

    def lane_loop(self, inst: Value) -> None:
        w, v, (block,) = self.w, self.v, inst.blocks
        counted, divergent = inst.op is ops.FOR, inst in self.divergence.divergent_loops
        params = block.params
        initial = [inst.args[0], *inst.args[2:]] if counted else inst.args[1:]
        # A lane that has left keeps its results: in the carried vector itself, or else in one beside the scalar.
        kept = [k for k, x in enumerate(inst.results, counted) if divergent and x in self.used]
        beside = [k for k in kept if params[k] not in self.varying]

        def iteration(*values: str) -> tuple[str, Sequence[str]]:
            self.poll(inst)
            self.bind(params, values[: len(params)])
            mask = values[-1] if divergent else self.mask
            again, *following = self.under(mask, block, [block.yields[0], *params[counted:]])
            going, staying = ("true", [again]) if block.yields[0] in self.varying else (again, [])
            if counted:
                index, more, in_range = self.next_index(inst, values[0])
                following.insert(0, index)
                going, staying = self.both(going, more), staying + in_range
            if not divergent:
                return going, following
            for k in kept:
                slot = len(params) + beside.index(k) if k in beside else k
                fresh = v.blend(mask, params[k].type, self.vector(block.yields[k + 1 - counted]), values[slot])
                following[slot : slot + 1] = [fresh]
            for condition in staying:
                mask = v.both(mask, condition)
            return self.both(going, v.any(mask) if staying else "true"), [*following, mask or ""]

        types = [self.type_of(param) for param in params] + [v.type(params[k].type) for k in beside]
        first = [self.shaped_like(*pair) for pair in zip(params, initial, strict=True)]
        first += [self.vector(initial[k]) for k in beside]
        enter, mask = self.entering(inst)
        if divergent:
            types, first = [*types, v.mask_type], [*first, mask or v.every_lane]
        last = w.loop(enter, types, first, iteration)
        for k, result in enumerate(inst.results, counted):
            if result in self.used:
                self.bind([result], [last[len(params) + beside.index(k) if k in beside else k]])

    def entering(self, loop: Value) -> tuple[str, Mask]:
        """Whether any lane runs a loop at all, and which do."""
        v, controls = self.v, loop.args[: 1 + (loop.op is ops.FOR)]
        if self.varying.isdisjoint(controls):
            return self.has_iterations(loop) if loop.op is ops.FOR else self.scalar(controls[0]), self.mask
        vectors = [self.vector(value) for value in controls]
        wanted = (
            vectors[0] if loop.op is ops.WHILE else v.mask_of(v.arithmetic.apply(ops.LT, controls[0].type, *vectors))
        )
        mask = v.both(self.mask, wanted)
        return v.any(mask), mask

    def next_index(self, loop: Value, index: str) -> tuple[str, str, list[str]]:
        """The next index of a counted loop; whether it is in range, as a scalar or else as a mask."""
        v, (begin, end) = self.v, loop.args[:2]
        if begin in self.varying:
            following = spread = v.arithmetic.apply(ops.ADD, end.type, index, v.constant(end.type, 1))
        elif end in self.varying:
            following = self.w.binary("add nsw", scalar_type(end.type), index, "1")
            spread = v.splat(end.type, following)
        else:
            return *self.step(scalar_type(end.type), index, self.scalar(end)), []
        return following, "true", [v.mask_of(v.arithmetic.apply(ops.LT, end.type, spread, self.vector(end)))]

    def lane_call(self, inst: Value) -> None:
        """Calls the scalar function for each lane in turn. It writes nothing, or the loop would be in order."""
        if inst not in self.varying:
            super().instruction(inst)
            return

        def call(lane: str, *vectors: str) -> list[str]:
            returned = self.call(inst, [self.in_lane(arg, lane) for arg in inst.args])
            triples = zip(inst.results, vectors, returned, strict=True)
            return [self.v.with_lane(result.type, vector, lane, scalar) for result, vector, scalar in triples]

        types = [self.v.type(result.type) for result in inst.results]
        self.bind(inst.results, self.v.each_lane(self.v.word(self.mask), call, types, [ZEROS] * len(types)))


def _every_lane() -> Mask:
    return None
