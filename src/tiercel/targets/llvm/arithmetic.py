"""Pure ops as LLVM instructions, on scalars or on vectors of them."""

from __future__ import annotations

from tiercel.errors import InternalError
from tiercel.ir import DataType, Op, Value, ops
from tiercel.ir.types import Number, f16, f32, f64, i32, u1
from tiercel.targets.llvm.writer import FunctionWriter, literal, scalar_type

# LLVM is never told that there is no NaN or infinity.
_FAST = "reassoc nsz arcp contract"

# Each op's instruction for floats, signed integers and unsigned integers.
_INSTRUCTIONS = {
    ops.ADD: ("fadd", "add", "add"),
    ops.SUB: ("fsub", "sub", "sub"),
    ops.MUL: ("fmul", "mul", "mul"),
    ops.DIV: ("fdiv", "", ""),
    ops.AND: ("", "and", "and"),
    ops.OR: ("", "or", "or"),
    ops.XOR: ("", "xor", "xor"),
    ops.SHL: ("", "shl", "shl"),
    ops.SHR: ("", "ashr", "lshr"),
    ops.EQ: ("fcmp oeq", "icmp eq", "icmp eq"),
    ops.NE: ("fcmp une", "icmp ne", "icmp ne"),
    ops.LT: ("fcmp olt", "icmp slt", "icmp ult"),
    ops.LE: ("fcmp ole", "icmp sle", "icmp ule"),
    ops.WITHIN: ("", "icmp ult", "icmp ult"),
}
_INTRINSICS = {
    ops.MIN: ("minnum", "smin", "umin"),
    ops.MAX: ("maxnum", "smax", "umax"),
    ops.POPCOUNT: ("", "ctpop", "ctpop"),
    ops.RINT: ("roundeven", "", ""),
    **{op: (op.name, "", "") for op in (ops.SQRT, ops.FLOOR, ops.CEIL, ops.TRUNC, ops.ROUND, ops.FMA, ops.COPYSIGN)},
}
_RELAXED = frozenset({ops.ADD, ops.SUB, ops.MUL, ops.DIV})


def flavour(type: DataType) -> int:
    return 0 if type.is_float else 1 if type.is_signed else 2


class Arithmetic:
    def __init__(self, writer: FunctionWriter, lanes: int, *, fast_math: bool) -> None:
        self.w = writer
        self.lanes = lanes
        self.flags = _FAST if fast_math else ""

    def spread(self, element: str) -> str:
        return element if self.lanes == 1 else f"<{self.lanes} x {element}>"

    def type(self, type: DataType) -> str:
        return self.spread(scalar_type(type))

    def constant(self, type: DataType, number: Number) -> str:
        text = literal(type, number)
        return text if self.lanes == 1 else f"splat ({scalar_type(type)} {text})"

    def instruction(self, inst: Value, args: list[str]) -> str:
        op, source = inst.op, inst.args[-1].type
        if op is ops.CAST:
            return self.cast(args[0], source, inst.type)
        if op is ops.BITCAST:
            return self.w.convert("bitcast", self.type(source), args[0], self.type(inst.type))
        if op is ops.QUOT or op is ops.REM:
            return self.divide(op, source, args[0], args[1], inst.args[1])
        if (op is ops.SHL or op is ops.SHR) and not (
            inst.args[1].op is ops.CONST and 0 <= inst.args[1].attr < source.bits
        ):
            args = [args[0], self.apply(ops.AND, source, args[1], self.constant(source, source.bits - 1))]
        # Programs count on `i / n` being exactly one half or one, which a product with 1/n need not be.
        counts = op is ops.DIV and inst.args[0].op is ops.CAST and inst.args[0].args[0].type.is_integer
        return self.apply(op, source, *args, exact=counts or inst.attr == ops.EXACT)

    def apply(self, op: Op, source: DataType, *args: str, exact: bool = False) -> str:
        w, type = self.w, self.type(source)
        if op in _INSTRUCTIONS:
            name = _INSTRUCTIONS[op][flavour(source)]
            if source.is_float and op in _RELAXED and not exact:
                name = f"{name} {self.flags}"
            return w.binary(name, type, *args)
        if op in _INTRINSICS:
            return w.intrinsic(_INTRINSICS[op][flavour(source)], type, *args)
        if op is ops.SELECT:
            return w.select(args[0], type, args[1], args[2], self.type(u1))
        if op is ops.NEG:
            return (
                w.pure(f"fneg {type} {args[0]}", *args)
                if source.is_float
                else w.binary("sub", type, self.constant(source, 0), *args)
            )
        if op is ops.NOT:
            return w.binary("xor", type, args[0], self.constant(source, -1))
        if op is ops.ABS and source.is_signed:
            return (
                w.intrinsic("fabs", type, *args) if source.is_float else w.intrinsic("abs", type, *args, extra="false")
            )
        if op is ops.CLZ:
            return w.intrinsic("ctlz", type, *args, extra="false")
        if op is ops.MULHI:
            return self.multiply_high(source, *args)
        if op in (ops.COPY, ops.UNIQUE, ops.ABS):
            return args[0]
        raise InternalError(f"`{op.name}` of {source} reached the code generator")

    def combine(self, op: Op, type: DataType, x: str, y: str) -> str:
        """One step of an atomic or a reduction. These reach the code generator in f16 too."""
        if type is f16:
            return self.cast(self.combine(op, f32, self.cast(x, f16, f32), self.cast(y, f16, f32)), f32, f16)
        return self.apply(op, type, x, y, exact=True)

    def cast(self, x: str, source: DataType, target: DataType) -> str:
        w, before, after = self.w, self.type(source), self.type(target)
        if target is u1:
            return self.apply(ops.NE, source, x, self.constant(source, 0))
        if source.is_float and target.is_float:
            return w.convert("fpext" if target.bits > source.bits else "fptrunc", before, x, after)
        if target.is_float:
            return w.convert("sitofp" if source.is_signed else "uitofp", before, x, after)
        if source.is_float:
            if target.bits < 32:
                return self.cast(self.cast(x, source, i32), i32, target)
            # Out of range, LLVM gives poison, which could pass a bounds check and then be something else.
            whole = w.convert("fptosi" if target.is_signed else "fptoui", before, x, after)
            return w.pure(f"freeze {after} {whole}", whole)
        return w.convert(
            "trunc" if target.bits < source.bits else "sext" if source.is_signed else "zext", before, x, after
        )

    def divide(self, op: Op, source: DataType, x: str, y: str, divisor: Value) -> str:
        w, type = self.w, self.type(source)
        name = ("s" if source.is_signed else "u") + ("div" if op is ops.QUOT else "rem")
        if divisor.op is ops.CONST and divisor.attr not in (0, -1):
            return w.binary(name, type, x, y)
        # The hardware traps on 0, and on -1 when the quotient overflows. Dividing by 1 instead gives the remainder.
        zero, one = self.constant(source, 0), self.constant(source, 1)
        awkward = by_zero = self.apply(ops.EQ, source, y, zero)
        if source.is_signed:
            awkward = self.apply(ops.OR, u1, by_zero, self.apply(ops.EQ, source, y, self.constant(source, -1)))
        safe = self.apply(ops.SELECT, source, awkward, one, y)
        if self.lanes > 1 and source.bits <= 32:  # There is no vector division of integers, but doubles are exact.
            ratio = self.apply(ops.DIV, f64, self.cast(x, source, f64), self.cast(safe, source, f64), exact=True)
            result = self.cast(ratio, f64, source)
            if op is ops.REM:
                result = self.apply(ops.SUB, source, x, self.apply(ops.MUL, source, result, safe))
        else:
            result = w.binary(name, type, x, safe)
        if op is ops.REM:
            return result
        return self.apply(ops.SELECT, source, awkward, self.apply(ops.MUL, source, x, y), result)

    def multiply_high(self, source: DataType, x: str, y: str) -> str:
        w, type, element = self.w, self.type(source), f"i{2 * source.bits}"
        wide, widen = self.spread(element), "sext" if source.is_signed else "zext"
        product = w.binary("mul", wide, w.convert(widen, type, x, wide), w.convert(widen, type, y, wide))
        shift = str(source.bits) if self.lanes == 1 else f"splat ({element} {source.bits})"
        return w.convert("trunc", wide, w.binary("lshr", wide, product, shift), type)
