"""Give a parallel loop a second body for the interior of its rows, where nothing needs a clamp, a guard or a mask.

    parallel i, j:                                parallel i, j:
        y[i, j] = x[i, min(j + 1, n - 1)]    =>       if interior(j, 0, n - 1):  y[i, j] = x[i, j + 1]
                                                      else:                      y[i, j] = x[i, min(j + 1, n - 1)]

Where the last index, plus something fixed for the row, is compared with something fixed for the row, the second body
takes the likely outcome for granted, and the interior shrinks to where that is true. Bounds checks go the same way.
A wrong guess only sends more iterations through the general body.

Afterwards the loop's body is arithmetic that is fixed for a row, then `interior`, then the branch on it.
"""

from __future__ import annotations

from tiercel.ir import Block, Builder, Kernel, Op, Value, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import i32, i64, u1
from tiercel.passes.hoist_invariants import take_invariant_arithmetic
from tiercel.passes.loops import axes, defined_in, extent, parallel_loops

INTERIOR = Op("interior", lambda *_: u1, lambda _, index, low, high: low <= index < high)
"""`low <= index < high`, with i64 limits. A target may also answer false, as it does for part of a vector."""

_LARGEST_BODY = 500  # Instructions. Two copies of a larger body cost more compile time than the masks cost to run.
_LARGEST_BODY_WITH_LOOPS = 60
_SHORTEST_ROW = 16


def split_borders(kernel: Kernel) -> None:
    for _, loop in parallel_loops(kernel.body):
        instructions = list(loop.blocks[0].walk())
        loops = any(inst.op is ops.FOR or inst.op is ops.WHILE for inst in instructions)
        length = extent(*axes(loop)[-1])
        small = len(instructions) <= (_LARGEST_BODY_WITH_LOOPS if loops else _LARGEST_BODY)
        if small and loop.attr.lanes > 1 and (length is None or length >= _SHORTEST_ROW):
            _Splitter(kernel, loop).split()


def interior_branch(loop: Value) -> Value | None:
    """The branch that `split_borders` gave this loop, if it did."""
    last = loop.blocks[0].body[-1:]
    return last[0] if last and last[0].op is ops.IF and last[0].args[0].op is INTERIOR else None


class _Splitter(Rewriter):
    def __init__(self, kernel: Kernel, loop: Value) -> None:
        super().__init__(kernel)
        self.loop = loop
        self.general: Block = loop.blocks[0]
        self.index = self.general.params[-1]
        self.varying = defined_in(self.general).difference(self.general.params[:-1])
        self.outer = Block()
        self.outer.body = take_invariant_arithmetic(self.general, self.varying)
        self.row = Builder(kernel, self.outer)
        self.offsets: dict[Value, Value] = {self.index: self.row.const(i64, 0)}
        """Values of the interior body that are the index plus something fixed for the row."""
        with self.row:
            self.low, self.high = (bound.cast(i64) for bound in axes(loop)[-1])
        self.whole_row = self.low, self.high

    def split(self) -> None:
        fast, general, outer = Block(), self.general, self.outer
        with Builder(self.kernel, fast) as self.b:
            fast.yields = self.block(general)
        condition = self.row.emit(INTERIOR, u1, [self.index, self.low, self.high])
        branch = self.row.emit(ops.IF, None, [condition])
        branch.blocks, branch.results = (fast, general), tuple(Value(ops.RESULT, x.type) for x in general.yields)
        outer.params, outer.yields, general.params = general.params, list(branch.results), []
        self.loop.blocks = (outer,)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        op = inst.op
        if op is ops.CHECK and inst.args[0] not in self.varying:
            with self.row:
                self.high = args[0].select(self.high, self.low)
            return None
        side = self.moving_side(inst, args) if op.pure and len(args) == 2 else None
        if side is None:
            return super().visit(inst, args)
        with self.row:
            offset, fixed = self.offsets[args[side]], args[1 - side].cast(i64)
            if op is ops.ADD or (op is ops.SUB and side == 0):
                offset = op(offset, fixed)
            elif (decided := self.decide(op, args, side, offset, fixed)) is not None:
                return decided
        value = super().visit(inst, args)
        if value is not None and (op is ops.ADD or (op is ops.SUB and side == 0)):
            self.offsets[value] = offset
        return value

    def moving_side(self, inst: Value, args: list[Value]) -> int | None:
        for side in (0, 1):
            if args[side] in self.offsets and inst.args[1 - side] not in self.varying and args[side].type is i32:
                return side
        return None

    def decide(self, op: Op, args: list[Value], side: int, offset: Value, fixed: Value) -> Value | None:
        if op is ops.WITHIN and side == 0:
            self.confine(offset, self.row.const(i64, 0), fixed)
            return self.row.const(u1, True)
        above = self.guess_above(fixed - offset, fixed) if op in _ORDERINGS else None
        if above is None:
            return None
        # At the very point where the two sides are equal, the outcome may already be the one guessed.
        outcome = {ops.EQ: False, ops.NE: True}.get(op, above == bool(side))
        tie_agrees = op in (ops.MIN, ops.MAX) or (op in (ops.LT, ops.LE) and outcome == (op is ops.LE))
        if above:
            self.confine(offset, fixed + (not tie_agrees), self.row.const(i64, i32.high + 1))
        else:
            self.confine(offset, self.row.const(i64, i32.low), fixed + tie_agrees)
        if op is ops.MIN or op is ops.MAX:
            return args[side if above == (op is ops.MAX) else 1 - side]
        return self.row.const(u1, outcome)

    def guess_above(self, crossing: Value, fixed: Value) -> bool | None:
        """Whether most of the row lies beyond the index `crossing`; None if it is cut near its middle."""
        begin, end = self.whole_row
        if not (begin.op is end.op is crossing.op is ops.CONST):
            first = begin.attr if begin.op is ops.CONST else 0
            return fixed.op is ops.CONST and bool(end.op is not ops.CONST or 2 * fixed.attr < first + end.attr)
        part = (crossing.attr - begin.attr) / (end.attr - begin.attr)
        return True if part <= 0.25 else False if part >= 0.75 else None

    def confine(self, offset: Value, low: Value, high: Value) -> None:
        """Shrinks the interior to where `low <= index + offset < high`."""
        self.low, self.high = ops.MAX(self.low, low - offset), ops.MIN(self.high, high - offset)


_ORDERINGS = frozenset({ops.LT, ops.LE, ops.EQ, ops.NE, ops.MIN, ops.MAX})
