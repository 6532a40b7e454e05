"""The op table: each op's typing, meaning, derivative and effect.

Pure ops are total. Integers wrap, a shift count is taken modulo the width, and integer division by zero gives
zero: it is the frontend's `check` that makes it an error. `attr=EXACT` on a float op shields it from fast math.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tiercel.ir import scalars
from tiercel.ir.nodes import Effect, Op, Value
from tiercel.ir.scalars import quietly
from tiercel.ir.types import DataType, u1

EXACT = "exact"


def _alike(kind: str, allows: Callable[[DataType], bool], result: DataType | None = None) -> Callable[..., DataType]:
    def typing(first: DataType, *others: DataType) -> DataType:
        if not allows(first) or others.count(first) != len(others):
            raise TypeError(f"needs {kind} operands of one type, not {(first, *others)}")
        return result or first

    return typing


same_type = _alike("scalar", lambda t: True)
same_number = _alike("numeric", lambda t: t is not u1)
same_float = _alike("float", lambda t: t.is_float)
same_integer = _alike("integer", lambda t: t.is_integer and t is not u1)
same_bits = _alike("integer or u1", lambda t: t.is_integer)
comparison = _alike("scalar", lambda t: True, u1)


def _selection(condition: DataType, *choices: DataType) -> DataType:
    if condition is not u1:
        raise TypeError(f"needs a u1 condition, not {condition}")
    return same_type(*choices)


def _flat(*_: Value) -> tuple[None]:
    return (None,)


def _one_if(condition: Value, like: Value) -> Value:
    return condition.cast(like.type)


# Values that stand in no block.
CONST = Op("const", cost=0)  # attr: the number
ARG = Op("arg", cost=0)  # attr: None, or the (lowest, highest) value that a launch may pass
PARAM = Op("param", cost=0)
RESULT = Op("result", cost=0)

# Arithmetic.
COPY = Op("copy", same_type, lambda _, x: x, lambda out, x: (1,), cost=0)
NEG = Op("neg", same_number, lambda _, x: -x, lambda out, x: (-1,))
ABS = Op("abs", same_number, lambda _, x: abs(x), lambda out, x: (_one_if(x > 0, x) - _one_if(x < 0, x),))
ADD = Op("add", same_number, lambda _, x, y: x + y, lambda out, x, y: (1, 1), commutes=True)
SUB = Op("sub", same_number, lambda _, x, y: x - y, lambda out, x, y: (1, -1))
MUL = Op("mul", same_number, lambda _, x, y: x * y, lambda out, x, y: (y, x), commutes=True)
DIV = Op("div", same_float, scalars.divide, lambda out, x, y: (1 / y, -out / y), cost=6)
FMA = Op("fma", same_float, scalars.fused_multiply_add, lambda out, x, y, z: (y, x, 1))
# A NaN operand of min or max is ignored.
MIN = Op(
    "min",
    same_type,
    lambda _, x, y: x if x < y or y != y else y,
    lambda out, x, y: (_one_if(x < y, x), _one_if(~(x < y), x)),
)
MAX = Op(
    "max",
    same_type,
    lambda _, x, y: x if x > y or y != y else y,
    lambda out, x, y: (_one_if(x > y, x), _one_if(~(x > y), x)),
)
SQRT = Op("sqrt", same_float, quietly(np.sqrt), lambda out, x: (0.5 / out,), cost=8)
FLOOR = Op("floor", same_float, quietly(np.floor), _flat)
CEIL = Op("ceil", same_float, quietly(np.ceil), _flat)
TRUNC = Op("trunc", same_float, quietly(np.trunc), _flat)
RINT = Op("rint", same_float, quietly(np.rint), _flat)  # Ties go to even.
ROUND = Op("round", same_float, scalars.round_half_away, _flat, cost=3)
COPYSIGN: Op = Op(
    "copysign",
    same_float,
    lambda _, x, y: math.copysign(x, y),
    lambda out, x, y: (COPYSIGN(1, x) * COPYSIGN(1, y), None),
)

# Integers. quot and rem round toward zero as in C; floordiv and mod round down as in Python.
QUOT = Op("quot", same_integer, scalars.quotient, cost=12)
REM = Op("rem", same_integer, lambda t, x, y: x - y * scalars.quotient(t, x, y) if y else 0, cost=12)
FLOORDIV = Op("floordiv", same_integer, lambda _, x, y: x // y if y else 0, cost=14)
MOD = Op("mod", same_integer, lambda _, x, y: x % y if y else 0, cost=14)
MULHI = Op("mulhi", same_integer, lambda t, x, y: x * y >> t.bits, commutes=True, cost=4)
NOT = Op("not", same_bits, lambda _, x: ~x)
AND = Op("and", same_bits, lambda _, x, y: x & y, commutes=True)
OR = Op("or", same_bits, lambda _, x, y: x | y, commutes=True)
XOR = Op("xor", same_bits, lambda _, x, y: x ^ y, commutes=True)
SHL = Op("shl", same_integer, lambda t, x, y: x << y % t.bits)
SHR = Op("shr", same_integer, lambda t, x, y: x >> y % t.bits)  # Keeps the sign of a signed type.
POPCOUNT = Op("popcount", same_integer, lambda t, x: t.to_bits(x).bit_count())
CLZ = Op("clz", same_integer, lambda t, x: t.bits - t.to_bits(x).bit_length())
UNIQUE = Op("unique", same_integer, lambda _, x: x, cost=0)  # The user's word that no two iterations share it.

# Comparisons and conversions.
EQ = Op("eq", comparison, lambda _, x, y: x == y, commutes=True)
NE = Op("ne", comparison, lambda _, x, y: x != y, commutes=True)
LT = Op("lt", comparison, lambda _, x, y: x < y)
LE = Op("le", comparison, lambda _, x, y: x <= y)
WITHIN = Op("within", _alike("integer", lambda t: t.is_integer, u1), lambda t, i, n: t.to_bits(i) < t.to_bits(n))
"""`0 <= i < n`, for an `n` that is not negative."""
SELECT = Op("select", _selection, lambda _, c, x, y: x if c else y)
EXCHANGED = Op("exchanged", same_integer, lambda _, x, expected, y: y if x == expected else x)
CAST = Op("cast")  # attr: the type
BITCAST = Op("bitcast")  # attr: a type of the same width

# Functions that `numerics` expands into the ops above.
EXP = Op("exp", same_float, quietly(np.exp), lambda out, x: (out,), cost=16)
LOG = Op("log", same_float, quietly(np.log), lambda out, x: (1 / x,), cost=24)
SIN = Op("sin", same_float, quietly(np.sin), lambda out, x: (COS(x),), cost=24)
COS: Op = Op("cos", same_float, quietly(np.cos), lambda out, x: (-SIN(x),), cost=24)
TAN = Op("tan", same_float, quietly(np.tan), lambda out, x: (1 + out * out,), cost=32)
ASIN = Op("asin", same_float, quietly(np.arcsin), lambda out, x: (1 / SQRT((1 - x) * (1 + x)),), cost=32)
ACOS = Op("acos", same_float, quietly(np.arccos), lambda out, x: (-1 / SQRT((1 - x) * (1 + x)),), cost=32)
TANH = Op("tanh", same_float, quietly(np.tanh), lambda out, x: (1 - out * out,), cost=32)
ATAN2 = Op(
    "atan2", same_float, quietly(np.arctan2), lambda out, y, x: (x / (x * x + y * y), -y / (x * x + y * y)), cost=40
)
POW: Op = Op(
    "pow",
    same_float,
    quietly(np.power),
    lambda out, x, y: (y.eq(0).select(0, y * POW(x, y - 1)), out.eq(0).select(0, out * LOG(x))),
    cost=64,
)

# Memory. attr: the buffer. Operands: one i32 or i64 index an axis, then the value, if any.
DECLARE = Op("declare", effect=Effect.WRITE, cost=0)  # Starts a local buffer's life; its cells are undefined.
LOAD = Op("load", effect=Effect.READ, cost=2)
STORE = Op("store", effect=Effect.WRITE, cost=2)
ATOMICS = {
    op: Op(f"atomic_{op.name}", effect=Effect.WRITE, cost=16, combine=op) for op in (ADD, MUL, MIN, MAX, AND, OR, XOR)
}
"""Each gives the value that the cell held before."""
COMPARE_EXCHANGE = Op("compare_exchange", effect=Effect.WRITE, cost=16, combine=EXCHANGED)
"""An atomic on integers with two values: the one that is expected, and the one that then replaces it."""
ACCESSES = frozenset({LOAD, STORE, COMPARE_EXCHANGE, *ATOMICS.values()})
STOP_GRAD = Op("stop_grad", effect=Effect.WRITE, cost=0)  # Autodiff takes the block's later loads as constants.

# Talking to the host.
CHECK = Op("check", effect=Effect.WRITE)  # (condition, *details); attr: site number. If false, the launch ends.
PRINT = Op("print", effect=Effect.WRITE, cost=500)  # (*details); attr: site number
RANDOM = Op("random", effect=Effect.WRITE, cost=12)  # A fresh u32.
SEED = Op("seed", cost=0)  # A u64 that differs from launch to launch.
FOREIGN = Op("foreign", effect=Effect.WRITE, cost=20)  # (address of a C function, *arguments)
ADDRESS = Op("address", effect=Effect.WRITE)  # (*indices); attr: the buffer. An i64, for `foreign`.

# Control. A loop's block takes the carried values and yields (go on?, *their next values), which are also the
# results if this iteration is the last. A loop that never runs gives the initial values.
IF = Op("if", effect=Effect.NESTED)  # (condition); two blocks, which yield the results
FOR = Op("for", effect=Effect.NESTED)  # (begin, end, *initial); the block takes the index first
WHILE = Op("while", effect=Effect.NESTED)  # (run at all?, *initial)
PARALLEL = Op("parallel", effect=Effect.NESTED)  # (begin, end) an axis; attr: a LoopPlan
CALL = Op("call", effect=Effect.NESTED, cost=20)  # (*arguments); attr: the function


def result_type(op: Op, operands: tuple[Value, ...], attr: Any) -> DataType:
    """The type of a pure instruction. Raises `TypeError` if it is ill-formed."""
    if op.typing is not None:
        return op.typing(*[operand.type for operand in operands])
    if op is BITCAST and attr.bits != operands[0].type.bits:
        raise TypeError(f"cannot reinterpret {operands[0].type} as {attr}")
    target: DataType = attr
    return target


def evaluate(op: Op, source: DataType, result: DataType, numbers: list[Any]) -> Any:
    """What a pure instruction gives for these operands, the first of which has type `source`."""
    if op.evaluate is not None:
        return result.wrap(op.evaluate(source, *numbers))
    if op is CAST:
        return result.wrap(scalars.convert(source, result, numbers[0]))
    return result.from_bits(source.to_bits(numbers[0]))


def neutral(op: Op, type: DataType) -> Any:
    """The operand with which one of the atomics' ops changes nothing."""
    return type.wrap({ADD: -0.0, MUL: 1, MIN: type.high, MAX: type.low, AND: -1, OR: 0, XOR: 0}[op])


def indices(access: Value) -> tuple[Value, ...]:
    return access.args[: len(access.attr.shape)]
