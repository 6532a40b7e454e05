"""Vectors and masks as LLVM text.

A mask, like any varying u1, is a vector of i1 where the machine has mask registers, and elsewhere a vector of i32
that are all ones or all zeros, which is what its comparisons give. None stands for the mask with every lane on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tiercel.ir import DataType, Op, Value, ops
from tiercel.ir.types import Number, i32, u1
from tiercel.targets.cpu.machine import Machine
from tiercel.targets.llvm.arithmetic import Arithmetic
from tiercel.targets.llvm.writer import FunctionWriter, scalar_type

Mask = str | None
ZEROS = "zeroinitializer"
_LOGIC = (ops.AND, ops.OR, ops.XOR, ops.NOT)


class Vectors:
    def __init__(self, writer: FunctionWriter, machine: Machine, lanes: int, *, fast_math: bool) -> None:
        self.w = writer
        self.lanes = lanes
        self.arithmetic = Arithmetic(writer, lanes, fast_math=fast_math)
        self.spread = self.arithmetic.spread
        self.mask_element = u1 if machine.has_mask_registers else i32
        self.mask_type = self.arithmetic.type(self.mask_element)
        self.flags_type = self.arithmetic.type(u1)
        self.bits_type = f"i{lanes}"
        self.every_lane = self.arithmetic.constant(self.mask_element, -1)

    def type(self, type: DataType) -> str:
        return self.mask_type if type is u1 else self.arithmetic.type(type)

    def constant(self, type: DataType, number: Number) -> str:
        return self.arithmetic.constant(type, number) if type is not u1 else self.every_lane if number else ZEROS

    def listed(self, element: str, numbers: Iterable[int]) -> str:
        return f"<{', '.join([f'{element} {number}' for number in numbers])}>"

    def ramp(self, element: str, step: int = 1) -> str:
        return self.listed(element, (step * lane for lane in range(self.lanes)))

    def splat(self, type: DataType, scalar: str) -> str:
        if type is u1:
            scalar, type = self.w.convert("sext", "i1", scalar, scalar_type(self.mask_element)), self.mask_element
        return self.splat_as(scalar_type(type), scalar)

    def splat_as(self, element: str, scalar: str) -> str:
        if scalar[0] != "%":
            return f"splat ({element} {scalar})"
        w, type = self.w, self.spread(element)
        first = w.pure(f"insertelement {type} poison, {element} {scalar}, i32 0", scalar)
        return w.pure(f"shufflevector {type} {first}, {type} poison, {self.spread('i32')} zeroinitializer", first)

    def shuffle(self, type: str, x: str, picks: Sequence[int], y: str = "poison") -> str:
        order = f"<{len(picks)} x i32> {self.listed('i32', picks)}"
        return self.w.pure(f"shufflevector {type} {x}, {type} {y}, {order}", x, y)

    def transpose(self, type: str, rows: Sequence[str]) -> list[str]:
        """Transposes each square that two or four vectors make with as many adjacent lanes."""
        side = len(rows)

        def mix(x: str, y: str, pattern: Sequence[int]) -> str:
            groups = range(0, self.lanes, side)
            return self.shuffle(type, x, [g + k % side + self.lanes * (k // side) for g in groups for k in pattern], y)

        if side == 2:
            return [mix(rows[0], rows[1], pattern) for pattern in ((0, 2), (1, 3))]
        pairs = [[mix(rows[k], rows[k + 1], pattern) for k in (0, 2)] for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mix(x, y, pattern) for x, y in pairs for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]

    def join(self, element: str, parts: Sequence[str]) -> str:
        """One vector from shorter ones of equal length."""
        while len(parts) > 1:
            length = self.lanes // len(parts)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.shuffle(f"<{length} x {element}>", x, range(2 * length), y) for x, y in pairs]
        return parts[0]

    def instruction(self, inst: Value, args: list[str]) -> str:
        if inst.type is u1 and inst.op in _LOGIC:
            return self.arithmetic.apply(inst.op, self.mask_element, *args)
        if inst.op is ops.SELECT:
            return self.blend(args[0], inst.type, args[1], args[2])
        args = [self.flags(name) if arg.type is u1 else name for arg, name in zip(inst.args, args, strict=True)]
        result = self.arithmetic.instruction(inst, args)
        return self.mask_of(result) if inst.type is u1 else result

    def combine(self, op: Op, type: DataType, x: str, y: str) -> str:
        if type is u1:
            return self.mask_of(self.arithmetic.combine(op, type, self.flags(x), self.flags(y)))
        return self.arithmetic.combine(op, type, x, y)

    def reduce(self, op: Op, type: DataType, vector: str) -> str:
        """Folds a vector's halves together until one value is left."""
        lanes, element = self.lanes, scalar_type(type)
        vector = self.flags(vector) if type is u1 else vector
        while lanes > 2:
            whole, lanes = f"<{lanes} x {element}>", lanes // 2
            halves = (self.shuffle(whole, vector, range(start, start + lanes)) for start in (0, lanes))
            vector = Arithmetic(self.w, lanes, fast_math=False).combine(op, type, *halves)
        pair = (self.w.pure(f"extractelement <2 x {element}> {vector}, i32 {k}", vector) for k in (0, 1))
        return Arithmetic(self.w, 1, fast_math=False).combine(op, type, *pair)

    # Masks.

    def flags(self, mask: Mask) -> str:
        """A mask as a vector of i1."""
        if mask is None:
            return "splat (i1 true)"
        return mask if self.mask_element is u1 else self.w.binary("icmp slt", self.mask_type, mask, ZEROS)

    def mask_of(self, flags: str) -> str:
        return self.w.convert("sext", self.flags_type, flags, self.mask_type)

    def bits(self, mask: Mask) -> str:
        return "-1" if mask is None else self.w.convert("bitcast", self.flags_type, self.flags(mask), self.bits_type)

    def any(self, mask: Mask) -> str:
        return "true" if mask is None else self.w.binary("icmp ne", self.bits_type, self.bits(mask), "0")

    def all(self, mask: Mask) -> str:
        return "true" if mask is None else self.w.binary("icmp eq", self.bits_type, self.bits(mask), "-1")

    def both(self, mask: Mask, other: str) -> str:
        return other if mask is None else self.w.binary("and", self.mask_type, mask, other)

    def opposite(self, mask: str) -> str:
        return self.w.binary("xor", self.mask_type, mask, self.every_lane)

    def blend(self, mask: Mask, type: DataType, x: str, y: str) -> str:
        if mask is None or x == y:
            return x
        return self.w.select(self.flags(mask), self.type(type), x, y, self.flags_type)

    # Single lanes.

    def lane(self, type: DataType, vector: str, lane: str) -> str:
        vector, full = (self.flags(vector), self.flags_type) if type is u1 else (vector, self.type(type))
        return self.w.pure(f"extractelement {full} {vector}, i32 {lane}", vector, lane)

    def with_lane(self, type: DataType, vector: str, lane: str, scalar: str) -> str:
        if type is u1:
            scalar, type = self.w.convert("sext", "i1", scalar, scalar_type(self.mask_element)), self.mask_element
        text = f"insertelement {self.type(type)} {vector}, {scalar_type(type)} {scalar}, i32 {lane}"
        return self.w.pure(text, vector, lane, scalar)

    def lowest_lane(self, bits: str) -> str:
        """Takes an i32 that is not zero."""
        return self.w.intrinsic("cttz", "i32", bits, extra="true")

    def word(self, mask: Mask) -> str:
        return self.w.convert("zext", self.bits_type, self.bits(mask), "i32")

    def each_lane_quickly(self, word: str, body: Callable[[str], Sequence[str]]) -> None:
        """Like `each_lane`, but unrolled for when every bit is set; and there need not be one."""
        w = self.w

        def every_lane() -> None:
            for lane in range(self.lanes):
                body(str(lane))

        def some_lanes() -> None:
            w.conditional(w.binary("icmp ne", "i32", word, "0"), lambda: self.each_lane(word, body))

        w.conditional(w.binary("icmp eq", "i32", word, str(i32.wrap((1 << self.lanes) - 1))), every_lane, some_lanes)

    def each_lane(
        self, word: str, body: Callable[..., Sequence[str]], types: Sequence[str] = (), initial: Sequence[str] = ()
    ) -> list[str]:
        """Runs `body(lane, *values)` for each bit of `word` that is set, lowest first. There must be one."""

        def iteration(left: str, *values: str) -> tuple[str, Sequence[str]]:
            following = body(self.lowest_lane(left), *values)
            left = self.w.binary("and", "i32", left, self.w.binary("add", "i32", left, "-1"))
            return self.w.binary("icmp ne", "i32", left, "0"), [left, *following]

        return self.w.loop("true", ["i32", *types], [word, *initial], iteration)[1:]
