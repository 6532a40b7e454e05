"""Seeded random kernels whose results do not depend on the target, for comparing targets with the interpreter.

Float arithmetic is IEEE (no fast math), and atomics only combine values for which the order does not matter.
"""

import contextlib
import math
import random
from dataclasses import dataclass

import numpy as np

from tiercel.errors import OutOfBoundsError
from tiercel.ir import Buffer, Builder, Kernel, Memory, Site, Space, builder, ops
from tiercel.ir.nodes import PADDING
from tiercel.ir.types import TYPES, f32, f64, i32, i64, u1

ALL_TYPES = list(TYPES.values())
LENGTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 33, 47, 64, 70]


@dataclass
class Case:
    kernel: Kernel
    args: list
    arrays: list

    def run(self, device):
        """The results and the memory afterwards, or the class of the error."""
        try:
            results = device.compile(self.kernel).launch(self.args, self.arrays)
        except OutOfBoundsError:
            return OutOfBoundsError
        return [np.array(results, object), *self.arrays]


def assert_same(got, expected):
    if OutOfBoundsError in (got, expected):
        assert got is expected
        return
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(*(x.astype(float) if x.dtype == object else x for x in (ours, theirs)))


def random_case(seed, *, ordered=True, recursive=True):
    """`ordered` allows what only a CPU promises: iterations that read or overwrite each other's stores."""
    generator = _Generator(seed, ordered, recursive)
    with generator.b:
        generator.kernel_body()
    return Case(generator.b.kernel, generator.args, generator.arrays)


class _Generator:
    def __init__(self, seed, ordered, recursive):
        self.rng, self.data = random.Random(seed), np.random.default_rng(seed)
        self.b = Builder(Kernel(f"random_{seed}", fast_math=False))
        self.ordered, self.recursive = ordered, recursive
        self.args, self.arrays = [], []
        self.types = [i32, u1, *self.rng.sample(ALL_TYPES, 3)]
        self.values, self.variables, self.locals = [], [], []

    def chance(self, probability):
        return self.rng.random() < probability

    def arg(self, type, number, bounds=None):
        self.args.append(number)
        return self.b.arg(type, bounds)

    def buffer(self, type, shape, *, plain=False):
        padding = 1 if plain else self.rng.choice([1, 1, 1, 2, 3])
        numbers = self.data.integers(-9, 10, (*shape, padding)) * (0.25 if type.is_float else 1)
        room = np.zeros(numbers.size + PADDING, type.numpy)
        self.arrays.append(room[: numbers.size].reshape(numbers.shape))
        self.arrays[-1][...] = numbers > 0 if type is u1 else numbers.astype(type.numpy)
        dynamic = not plain and self.chance(0.4)
        space = Space.ARRAY if dynamic else Space.FIELD
        self.b.kernel.memories.append(Memory(space, self.chance(0.15), self.chance(0.7)))
        strides = list(self.arrays[-1].strides[:-1])
        if dynamic:
            shape = [self.arg(i32, n, (0, 2**30)) for n in shape]
            strides[:-1] = [self.arg(i64, stride) for stride in strides[:-1]]
        return Buffer(self.b.kernel.memories[-1], type, tuple(shape), tuple(strides), solid=True)

    def kernel_body(self):
        rng, b = self.rng, self.b
        shape = [rng.choice([1, 2, 3, 5]) for _ in range(rng.choice([0, 0, 1, 1, 2]))] + [rng.choice(LENGTHS)]
        self.inputs = [self.buffer(type, shape) for type in self.types]
        self.outputs = [self.buffer(type, shape) for type in self.types]
        self.values = [self.arg(type, type.wrap(rng.randint(-5, 9))) for type in self.types]
        self.targets = [(self.buffer(t, rng.choice([shape, [5]])), self.combiner(t)) for t in self.types]
        self.elements = self.buffer(rng.choice(self.types), [*shape, rng.choice([2, 3, 4, 7])], plain=True)
        self.table = self.buffer(rng.choice(self.types), [7, rng.choice([2, 3, 5])], plain=True)
        self.tickets = self.buffer(i32, [3])
        totals = [(b.variable(b.const(t, 1)), self.combiner(t)) for t in self.types]
        for _ in range(rng.choice([1, 1, 2])):
            bounds = [(rng.choice([0, 0, 0, 1]), n) for n in rng.choice(self.outputs).shape]
            self.totals, self.carries = totals, self.ordered and self.chance(0.15)
            with self.parallel(bounds) as self.indices:
                mark = len(self.values)
                self.values += self.indices
                if self.ordered and self.chance(0.15):
                    self.values.append(b.atomic(ops.ADD, self.tickets, [self.any_value(i32) % 3], self.any_value(i32)))
                self.block(3, 8, store=True)
                del self.values[mark:]
            self.inputs, self.outputs = self.outputs, self.inputs
        b.kernel.body.yields = [variable.get() for variable, _ in totals]

    @contextlib.contextmanager
    def parallel(self, bounds):
        if not (all(begin == 0 and isinstance(end, int) for begin, end in bounds) and self.chance(0.4)):
            with self.b.parallel(bounds) as indices:
                yield indices
            return
        lengths = [end for _, end in bounds]
        with self.b.parallel([(0, math.prod(lengths))]) as (flat,):
            yield [flat // math.prod(lengths[k + 1 :]) % length for k, length in enumerate(lengths)]

    def combiner(self, type):
        if type is u1:
            return self.rng.choice([ops.AND, ops.OR, ops.XOR])
        if type.is_float:
            return self.rng.choice([ops.MIN, ops.MAX, *[ops.ADD] * 2 * (type.bits > 16)])
        return self.rng.choice([ops.ADD, ops.ADD, *ops.ATOMICS])

    # Statements.

    def block(self, depth, length, *, store=False):
        marks = len(self.values), len(self.variables), len(self.locals)
        for _ in range(self.rng.randint(1, length)):
            simple = [
                self.define,
                self.define,
                self.assign,
                self.assign,
                self.store,
                self.store_element,
                self.read_neighbours,
                self.atomic,
                self.local,
            ]
            nested = [self.branch, self.branch, self.counted_loop, self.while_loop, self.guarded_read]
            self.rng.choice(simple + nested * (depth > 0))(depth)
        for buffer in self.outputs if store else ():
            if self.chance(0.7):
                self.b.store(buffer, self.checked(buffer, self.indices), self.expression(buffer.type, 1))
        del self.values[marks[0] :], self.variables[marks[1] :], self.locals[marks[2] :]

    def define(self, _):
        self.variables.append(self.b.variable(self.expression(self.rng.choice(self.types), 2)))

    def assign(self, depth):
        if self.variables:
            variable = self.rng.choice(self.variables)
            variable.set(self.operation(variable.type, 2, variable.get()))

    def store(self, _):
        buffer = self.rng.choice(self.outputs)
        indices = self.some_cell(buffer) if self.carries else self.indices
        self.b.store(buffer, self.checked(buffer, indices), self.expression(buffer.type, 2))

    def store_element(self, _):
        columns = range(self.elements.shape[-1])
        for k in columns if self.chance(0.6) else self.rng.choices(columns, k=4):
            value = self.expression(self.elements.type, 1) if self.chance(0.3) else self.any_value(self.elements.type)
            if self.chance(0.5):
                self.values.append(self.b.load(self.elements, [*self.indices, self.rng.choice(columns)]))
            self.b.store(self.elements, [*self.indices, k], value)

    def read_neighbours(self, _):
        row, columns = self.any_value(i32) % 6, range(self.table.shape[-1])
        for _ in range(self.rng.randint(2, 5)):
            self.values.append(self.b.load(self.table, [row + int(self.chance(0.3)), self.rng.choice(columns)]))

    def atomic(self, _):
        target, combine = self.rng.choice(self.targets + self.totals)
        operand = self.expression(target.type, 1)
        if target.type.is_float:
            operand = (self.any_value(i32) & 7).cast(target.type)
        if isinstance(target, Buffer):
            self.b.atomic(combine, target, self.checked(target, self.some_cell(target)), operand)
        else:
            target.update(combine, operand)

    def local(self, _):
        b = self.b
        if self.locals and self.chance(0.6):
            buffer = self.rng.choice(self.locals)
            b.store(buffer, [self.any_value(i32) % 3], self.expression(buffer.type, 1))
            return
        buffer = b.declare(self.rng.choice(self.types), [3])
        for k in range(3):
            b.store(buffer, [k], self.any_value(buffer.type))
        self.locals.append(buffer)

    def branch(self, depth):
        arms = [lambda: self.block(depth - 1, 3), lambda: self.chance(0.5) and self.block(depth - 1, 3)]
        condition = self.expression(u1, 2)
        if self.chance(0.3):
            (condition,) = self.b.choose(condition, lambda: [self.expression(u1, 2)], lambda: [self.b.const(u1, False)])
        self.b.branch(condition, *arms)

    def guarded_read(self, depth):
        buffer, shift = self.rng.choice(self.inputs), self.rng.choice([-2, -1, 1, 3])
        index = self.indices[-1] + shift
        result = self.b.variable(self.any_value(buffer.type))
        with self.b.when((index >= 0) & (index < buffer.shape[-1])):
            result.set(self.b.load(buffer, self.checked(buffer, [*self.indices[:-1], index])))
        self.variables.append(result)

    def counted_loop(self, depth):
        most = 35 if depth == 3 and self.chance(0.3) else 3
        begin, end = (self.any_value(i32) % 4 if self.chance(0.4) else number for number in (0, most))
        if self.chance(0.15):
            begin, end = ops.MAX(self.indices[-1] - 2, 0), ops.MIN(self.any_value(i32), self.indices[-1] + 2)
        with self.b.loop(begin, end) as loop:
            self.values.append(loop.index)
            self.block(depth - 1, 3)
            loop.again = self.chance(0.6) or self.expression(u1, 1)
            self.values.pop()

    def while_loop(self, depth):
        fuel = self.b.variable(self.any_value(i32) & 3)
        with self.b.repeat(self.expression(u1, 1)) as loop:
            self.block(depth - 1, 3)
            fuel.set(fuel.get() - 1)
            loop.again = fuel.get() > 0
        self.values.append(fuel.get())

    # Expressions.

    def checked(self, buffer, indices):
        for index, extent in zip(indices, buffer.shape, strict=True):
            limit = extent if isinstance(extent, int) else extent.cast(index.type)
            self.b.check(ops.WITHIN(index, limit), lambda: Site(str, OutOfBoundsError), index)
        return indices

    def some_cell(self, buffer):
        return [self.some_index(i, n) for i, n in zip(self.indices[::-1], buffer.shape[::-1], strict=False)][::-1]

    def some_index(self, own, extent):
        rng, extent = self.rng, self.b.value(extent, i32)
        near = own + rng.choice([-2, -1, 0, 1, 2])
        if self.chance(0.004):
            return near
        choices = [
            lambda: ops.MAX(0, ops.MIN(extent - 1, near)),
            lambda: ops.MIN(ops.MAX(near, 0), extent - 1),
            lambda: near % extent,
            lambda: (near + extent) % extent,
            lambda: (extent - 1 - own) % extent,
            lambda: own // 2 % extent,
            lambda: ((near >= 0) & (near < extent)).select(near, 0),
            lambda: self.any_value(i32) % extent,
            lambda: own.cast(i64) % extent.cast(i64),
            lambda: self.b.const(i32, 0),
            lambda: ops.MIN(ops.MAX(self.any_value(i32), 0), extent - 1),
        ]
        return rng.choice(choices)()

    def any_value(self, type):
        known = [x for x in self.values + self.variables if x.type is type]
        if not known or self.chance(0.15):
            special = [0.0, 0.5, -1.5, float("inf"), float("nan")] if type.is_float else [type.low, type.high, -1, 0]
            return self.b.const(type, self.rng.choice([*special, 1, 2, 3, 7, 8]))
        chosen = self.rng.choice(known[-6:])
        return chosen.get() if chosen in self.variables else chosen

    def expression(self, type, depth):
        roll = self.rng.random()
        if depth == 0 or roll < 0.1:
            return self.any_value(type)
        if roll < 0.4:
            return self.convert(self.read(), type)
        return self.operation(type, depth, self.expression(type, depth - 1))

    def read(self):
        if self.locals and self.chance(0.4):
            return self.b.load(self.rng.choice(self.locals), [self.any_value(i32) % 3])
        if self.chance(0.05):
            return self.b.random()
        buffer = self.rng.choice(self.inputs + self.outputs)
        own = self.chance(0.4) or (buffer in self.outputs and not self.carries)
        return self.b.load(buffer, self.checked(buffer, self.indices if own else self.some_cell(buffer)))

    def convert(self, value, type):
        if value.type.is_float and type.is_integer and type is not u1:
            value = ops.MIN(ops.MAX(value, 0), 100)  # What does not fit may become anything.
        return value.cast(type)

    def operation(self, type, depth, x):
        rng = self.rng
        if self.chance(0.12):
            return self.expression(u1, depth - 1).select(x, self.expression(type, depth - 1))
        if type is u1:
            if self.chance(0.3):
                return rng.choice([ops.AND, ops.OR, ops.XOR])(~x, self.expression(u1, depth - 1))
            compared = rng.choice(self.types)
            sides = self.expression(compared, depth - 1), self.expression(compared, depth - 1)
            return rng.choice([ops.LT, ops.LE, ops.EQ, ops.NE])(*sides)
        if type is i32 and self.chance(0.04) and self.recursive:
            return self.b.call(self.b.function("digits", [i32], [i32], _digit_sum), [x & 1023])[0]
        y = self.expression(type, depth - 1)
        if type.is_float:
            unary = [ops.NEG, ops.ABS, ops.SQRT, ops.FLOOR, ops.CEIL, ops.ROUND, ops.RINT, ops.TRUNC]
            binary = [ops.ADD, ops.SUB, ops.MUL, ops.DIV, *[lambda x, y: ops.FMA(x, y, x)] * (type in (f32, f64))]
            # Which zero the least of 0 and -0 is, is left open.
            binary += [lambda x, y: ops.MIN(x, y) + 0.0, lambda x, y: ops.MAX(x, y) + 0.0]
        else:
            unary = [ops.NEG, ops.ABS, ops.NOT, ops.POPCOUNT, ops.CLZ]
            binary = [ops.ADD, ops.SUB, ops.MUL] * 2 + [ops.FLOORDIV, ops.MOD, ops.QUOT, ops.REM, ops.MULHI]
            binary += [ops.MIN, ops.MAX, ops.AND, ops.OR, ops.XOR, ops.SHL, ops.SHR]
        return rng.choice(unary)(x) if self.chance(0.2) else rng.choice(binary)(x, y)


def _digit_sum(n):
    b = builder()
    itself = b.function("digits", [i32], [i32], _digit_sum)
    return b.choose(n < 10, lambda: [n], lambda: [n % 10 + b.call(itself, [n // 10])[0]])
