"""Leave only arithmetic that WGSL has, and that means there what it means in the IR.

WGSL has no integers of fewer than 32 bits, and its drivers rearrange float arithmetic as they like. A float that must
be rounded as written is hidden from them: its bits are combined with a zero that only the launch knows.
"""

from __future__ import annotations

import math

from tiercel.ir import Function, Kernel, Op, Value, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import i32, u1, u32, unsigned
from tiercel.targets.gpu.plan import Input
from tiercel.targets.webgpu.words import INPUT

_OF_ANY_TYPE = frozenset({ops.CAST, ops.BITCAST, ops.SELECT, ops.EQ, ops.NE, ops.AND, ops.OR, ops.XOR})
_ROUNDING = frozenset({ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.SQRT})


def lower_arithmetic(task: Kernel) -> None:
    _Arithmetic(task).run()


def _multiply_high(x: Value, y: Value) -> Value:
    half, type = x.type.bits // 2, x.type
    a, b = x.bitcast(unsigned(type.bits)), y.bitcast(unsigned(type.bits))
    mask = (1 << half) - 1
    middle = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    other = (a & mask) * (b >> half) + (middle & mask)
    high = ((a >> half) * (b >> half) + (middle >> half) + (other >> half)).bitcast(type)
    return high - (x < 0).select(y, 0) - (y < 0).select(x, 0) if type.is_signed else high


def _copy_sign(x: Value, y: Value) -> Value:
    bits, sign = unsigned(x.type.bits), 1 << x.type.bits - 1
    return (x.bitcast(bits) & sign - 1 | y.bitcast(bits) & sign).bitcast(x.type)


class _Arithmetic(Rewriter):
    def rewrite_body(self, owner: Kernel | Function) -> list[Value]:
        self.zero = self.b.emit(INPUT, u32, (), (int(Input.NUMBER), 1))
        return self.block(owner.body)

    def hide(self, x: Value) -> Value:
        bits = unsigned(x.type.bits)
        return (x.bitcast(bits) ^ self.zero.cast(bits)).bitcast(x.type)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        op = inst.op
        if op is ops.COPY or op is ops.UNIQUE:
            return args[0]
        if not op.pure or op in _OF_ANY_TYPE or (op is ops.NOT and inst.type is u1):
            return super().visit(inst, args)
        type = args[0].type
        if type.is_float:
            return self.of_floats(inst, args)
        if type.bits >= 32:
            return self.of_integers(op, *args)
        signed = type.is_signed and op not in (ops.WITHIN, ops.POPCOUNT, ops.CLZ)
        x, *others = (arg.cast(i32) if signed else arg.bitcast(unsigned(type.bits)).cast(u32) for arg in args)
        if op is ops.MULHI:
            return (x * others[0] >> type.bits).cast(type)
        if op is ops.SHL or op is ops.SHR:
            return op(x, others[0] & type.bits - 1).cast(type)
        result = self.of_integers(op, x, *others)
        return (result - (32 - type.bits) if op is ops.CLZ else result).cast(inst.type)

    def of_integers(self, op: Op, x: Value, *others: Value) -> Value:
        type, bits = x.type, unsigned(x.type.bits)
        if op is ops.QUOT or op is ops.REM:
            (y,) = others
            if y.op is ops.CONST and y.attr == 0:
                return y
            # Vulkan leaves the remainder of a negative number open.
            result = ops.QUOT(x, y) if op is ops.QUOT else x - ops.QUOT(x, y) * y
            return y.eq(0).select(0, result)
        if op is ops.SHL or op is ops.SHR:
            return op(x, others[0] & type.bits - 1)
        if op is ops.MULHI:
            return _multiply_high(x, *others)
        if op is ops.WITHIN:
            return x.bitcast(bits) < others[0].bitcast(bits)
        if type.bits == 64 and op in (ops.POPCOUNT, ops.CLZ):
            low, high = x.cast(u32), (x >> 32).cast(u32)
            return (op(high) + (op(low) if op is ops.POPCOUNT else high.eq(0).select(op(low), 0))).cast(type)
        return op(x, *others)

    def of_floats(self, inst: Value, args: list[Value]) -> Value:
        op, x, y = inst.op, args[0], args[-1]
        is_strict = not self.kernel.fast_math
        if op is ops.COPYSIGN:
            return _copy_sign(x, y)
        if op is ops.ROUND:
            below_half = 0.5 - math.ulp(0.25) * (2**29 if x.type.bits == 32 else 1)
            return ops.TRUNC(x + _copy_sign(self.b.const(x.type, below_half), x))
        if is_strict and (op is ops.MIN or op is ops.MAX):
            return ((x < y if op is ops.MIN else y < x) | y.ne(y)).select(x, y)
        # Programs count on `i / n` being exactly one half or one, which a product with 1/n need not be.
        counts = op is ops.DIV and inst.args[0].op is ops.CAST and inst.args[0].args[0].type.is_integer
        if op in _ROUNDING and (is_strict or counts or inst.attr == ops.EXACT):
            if len(args) > 1 and (y.op is ops.CONST or y is x):
                args[1] = self.hide(y)
            return self.hide(self.b.apply(op, self.hide(x) if x.op is ops.CONST else x, *args[1:], attr=ops.EXACT))
        return self.b.apply(op, *args, attr=inst.attr)
