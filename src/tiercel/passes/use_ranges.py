"""Drop what the ranges of integers decide: bounds checks, clamps, comparisons and the hard cases of `//` and `%`.

    for i in range(n):                    for i in range(n):
        check(0 <= i < n)           =>        j = i + 1 if i + 1 < n else i + 1 - n
        j = max(0, (i + 1) % n)

Afterwards there is no `floordiv` or `mod`.
"""

from __future__ import annotations

from tiercel.ir import Block, Kernel, Op, Value, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import u1
from tiercel.passes.ranges import COMPARISONS, Form, Ranges


class UseRanges(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.ranges = Ranges()

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        ranges = self.ranges
        with ranges.scope():
            if inst.op is ops.IF:
                ranges.assume(args[0], block is inst.blocks[0])
            elif inst.op is not ops.WHILE:
                indices = self.lookup(block.params if inst.op is ops.PARALLEL else block.params[:1])
                for index, begin, end in zip(indices, args[::2], args[1::2], strict=False):
                    ranges.define_index(index, begin, end)
            return super().inner_block(inst, block, args)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        op, ranges = inst.op, self.ranges
        if op in _DECIDABLE and args[0].type.is_integer:
            simpler = self.decide(op, args)
            if simpler is not None:
                ranges.define(simpler)
                return simpler
        elif op is ops.IF or op is ops.SELECT or op is ops.CHECK:
            args[0] = self.settled(args[0])
        value = super().visit(inst, args)
        if value is not None and value.type is not None:
            ranges.define(value)
        elif op is ops.CHECK and self.concerns_one_atom(args[0]):
            ranges.assume(args[0], True)
        return value

    def settled(self, condition: Value) -> Value:
        """A shared comparison may have been made before the branch that decides it."""
        truth = self.ranges.truths.get(condition)
        if truth is not None:
            return self.b.const(u1, truth)
        if condition.op in COMPARISONS and condition.args[0].type.is_integer:
            truth = self.compare(condition.op, *map(self.ranges.form, condition.args))
        return condition if truth is None else self.b.const(u1, truth)

    def concerns_one_atom(self, condition: Value) -> bool:
        # A load may be hoisted over checks that vary with the loop, so such a check must not vouch for it.
        if condition.op is not ops.WITHIN or condition.args[1].op not in (ops.CONST, ops.ARG):
            return False
        index = condition.args[0]
        if index.op is ops.ADD and index.args[1].op is ops.CONST:
            index = index.args[0]
        return index in self.ranges.atoms

    def decide(self, op: Op, args: list[Value]) -> Value | None:
        forms = [self.ranges.form(arg) for arg in args]
        if op in COMPARISONS:
            truth = self.compare(op, *forms)
            return None if truth is None else self.b.const(u1, truth)
        if op is ops.ABS:
            return args[0] if self.ranges.not_negative(forms[0]) else None
        if op is ops.MIN or op is ops.MAX:
            for smaller, larger in ((0, 1), (1, 0)):
                if self.ranges.not_negative(forms[larger] - forms[smaller]):
                    return args[smaller if op is ops.MIN else larger]
            return None
        return self.floor_divide(*args) if op is ops.FLOORDIV else self.modulo(*args)

    def compare(self, op: Op, x: Form, y: Form) -> bool | None:
        ranges = self.ranges
        if op is ops.WITHIN:
            return (ranges.not_negative(x) and ranges.not_negative(y - x - 1)) or None
        if op is ops.LT or op is ops.LE:
            return ranges.less(x, y + (op is ops.LE))
        if ranges.not_negative(x - y - 1) or ranges.not_negative(y - x - 1):
            return op is ops.NE
        return None

    def floor_divide(self, x: Value, divisor: Value) -> Value:
        if _is_power_of_two(divisor):
            return x >> int(divisor.attr).bit_length() - 1
        quotient = ops.QUOT(x, divisor)
        if self.both_positive(x, divisor):
            return quotient
        return quotient - _rounded_up(ops.REM(x, divisor), divisor).cast(x.type)

    def modulo(self, x: Value, divisor: Value) -> Value:
        ranges = self.ranges
        form, period = ranges.form(x), ranges.form(divisor)
        from_zero, below_period = ranges.not_negative(form), ranges.not_negative(period - form - 1)
        if from_zero and below_period:
            return x
        # An index that wraps at most once stays a choice between two runs of adjacent cells.
        if below_period and ranges.not_negative(form + period):
            result = (x < 0).select(x + divisor, x)
        elif from_zero and ranges.not_negative(period * 2 - form - 1):
            result = (x < divisor).select(x, x - divisor)
        elif _is_power_of_two(divisor):
            return x & divisor - 1
        elif self.both_positive(x, divisor):
            return ops.REM(x, divisor)
        else:
            remainder = ops.REM(x, divisor)
            result = _rounded_up(remainder, divisor).select(remainder + divisor, remainder)
        if result.op is not ops.CONST and result not in ranges.forms and ranges.not_negative(period - 1):
            ranges.define_remainder(result, period)
        return result

    def both_positive(self, x: Value, y: Value) -> bool:
        return all(self.ranges.not_negative(self.ranges.form(value)) for value in (x, y))


def _is_power_of_two(value: Value) -> bool:
    return value.op is ops.CONST and value.attr > 0 and bool(value.attr.bit_count() == 1)


def _rounded_up(remainder: Value, divisor: Value) -> Value:
    """Whether rounding toward zero went the other way from rounding down."""
    if divisor.op is ops.CONST and divisor.attr > 0:
        return remainder < 0
    return remainder.ne(0) & ((remainder ^ divisor) < 0)


_DECIDABLE = COMPARISONS | {ops.ABS, ops.MIN, ops.MAX, ops.FLOORDIV, ops.MOD}
