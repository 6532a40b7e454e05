"""Random kernels that are smooth almost everywhere, and that overwrite what they read."""

import random

from tiercel.ir import Buffer, Builder, Kernel, Memory, Space, builder, ops
from tiercel.ir.types import f64, i32, u1
from tiercel.numerics.random import uniform

ROWS, COLUMNS, FIELDS = 5, 3, 3


def field():
    return Buffer(Memory(Space.FIELD), f64, (ROWS, COLUMNS), (8 * COLUMNS, 8), solid=True)


VALUES, PARTNERS = ([field() for _ in range(FIELDS)] for _ in range(2))
COUNTER = Buffer(Memory(Space.FIELD), i32, (), (), solid=True)


def smooth_kernel(seed):
    """It takes a column number, and the memories of VALUES, PARTNERS and COUNTER."""
    kernel = Kernel(f"smooth{seed}", memories=[x.memory for x in (*VALUES, *PARTNERS, COUNTER)])
    with Builder(kernel) as b:
        writer = _Writer(random.Random(seed), b.arg(i32, (0, COLUMNS - 1)))
        writer.variables = [b.variable(writer.load()) for _ in range(2)]
        for _ in range(writer.rng.randint(1, 3)):
            writer.rng.choice([writer.parallel_loop, writer.parallel_loop, writer.statement])(2)
        writer.publish()
    return kernel


class _Writer:
    def __init__(self, rng, column):
        self.rng = rng
        self.integers = [column]
        self.variables, self.constants, self.tables = [], [], []
        self.row = self.total = None
        self.writable = self.readable = VALUES
        self.may_call = True

    def index(self, extent):
        pick = self.rng.randrange(4)
        if pick == 0:
            return builder().const(i32, self.rng.randrange(extent))
        if pick == 1 and extent == COLUMNS:
            return self.integers[0]
        return (self.rng.choice(self.integers) + self.rng.randrange(3)) % extent

    def cell(self, buffer):
        own = self.row is not None and buffer in self.writable
        return [self.row if own else self.index(ROWS), self.index(COLUMNS)]

    def load(self):
        buffer = self.rng.choice(self.readable)
        return builder().load(buffer, self.cell(buffer))

    def leaf(self):
        pick = self.rng.randrange(8)
        if pick < 3:
            return self.rng.choice(self.variables).get()
        if pick == 3 and self.constants:
            return self.rng.choice(self.constants)
        if pick == 4 and self.tables:
            return builder().load(self.rng.choice(self.tables), [self.index(3)])
        if pick == 5 and self.rng.random() < 0.3:
            return uniform(f64, builder().random(), builder().random())
        return self.load()

    def condition(self):
        return ops.SIN(self.leaf() * 3) < self.rng.uniform(-0.6, 0.6)

    def number(self, depth=2):
        if depth == 0:
            return self.leaf()
        x, y = self.number(depth - 1), self.number(self.rng.randrange(depth))
        shift = self.rng.uniform(0.1, 0.5)
        choices = [
            lambda: (x + y) * 0.5,
            lambda: ops.SIN(x * y + shift),
            lambda: ops.TANH(x) * ops.COS(y),
            lambda: x / (1 + y * y),
            lambda: ops.MAX(x + shift, y) * 0.7,
            lambda: self.condition().select(x, y),
            lambda: (x > shift).select(ops.LOG(x) * ops.SIN(y), y),
            lambda: self.call(x, y) if self.may_call else x,
        ]
        return self.rng.choice(choices)()

    def call(self, x, y):
        key = (self.rng.randrange(2), self.row, self.total)
        rng, own = self.rng, [] if self.row is None else [self.row]

        def build(x, y, depth, *row):
            b, inner = builder(), _Writer(rng, self.integers[0])
            inner.integers += [depth]
            inner.variables, inner.row = [b.variable(x), b.variable(y)], row[0] if row else None
            inner.writable, inner.readable, inner.may_call = self.writable, self.readable, False
            inner.statement(1)
            with b.when(depth > 0):
                again = b.call(b.function(key, (), (), None), [inner.number(1), x, depth - 1, *row])
                inner.variables[0].set(ops.SIN(again[0] * y))
            return [(inner.variables[0].get() + inner.variables[1].get()) * 0.5]

        function = builder().function(key, [f64, f64, i32, *[i32] * len(own)], [f64], build)
        return builder().call(function, [x, y, self.index(2), *own])[0]

    def publish(self):
        buffer = self.rng.choice(self.writable)
        for variable in self.variables:
            builder().atomic(ops.ADD, buffer, self.cell(buffer), ops.SIN(variable.get()))

    def block(self, depth, *integers):
        outer = self.variables, self.tables, self.integers
        self.variables, self.tables, self.integers = [*self.variables], [*self.tables], [*self.integers, *integers]
        for _ in range(self.rng.randint(1, 3)):
            self.statement(depth)
        self.variables, self.tables, self.integers = outer

    def statement(self, depth):
        simple = [self.assign, self.assign, self.accumulate, self.write, self.write_table, self.combine]
        self.rng.choice(simple + [self.branch, self.counted_loop, self.counted_loop, self.open_loop] * (depth > 0))(
            depth
        )

    def assign(self, _):
        self.rng.choice(self.variables).set(self.number())

    def accumulate(self, _):
        self.rng.choice([*self.variables, *[self.total] * (self.total is not None)]).update(
            ops.ADD, self.number(1) * 0.2
        )

    def write(self, _):
        buffer = self.rng.choice(self.writable)
        builder().store(buffer, self.cell(buffer), self.number())

    def write_table(self, _):
        b = builder()
        if not self.tables or self.rng.random() < 0.2:
            table = b.declare(f64, [3])
            for k in range(3):
                b.store(table, [k], self.leaf())
            self.tables.append(table)
        b.store(self.rng.choice(self.tables), [self.index(3)], self.number())

    def combine(self, _):
        op, buffer = self.rng.choice([ops.ADD, ops.ADD, ops.MUL, ops.MAX]), self.rng.choice(self.writable)
        before = builder().atomic(op, buffer, self.cell(buffer), ops.SIN(self.number(1) + self.rng.random()))
        if self.rng.random() < 0.3:
            self.rng.choice(self.variables).set(before)
        if self.row is None and self.rng.random() < 0.3:
            ticket = builder().atomic(ops.ADD, COUNTER, [], 1)
            self.rng.choice(self.variables).update(ops.MUL, ops.COS(ticket.cast(f64)))

    def branch(self, depth):
        builder().branch(
            self.condition(), lambda: self.block(depth - 1), lambda: self.rng.random() < 0.5 and self.block(depth - 1)
        )

    def counted_loop(self, depth):
        end = self.rng.choice([3, self.index(5), self.index(3) + 4])
        with builder().loop(self.rng.randrange(2), end) as loop:
            self.block(depth - 1, loop.index)
            if self.rng.random() < 0.3:
                loop.again = self.condition()

    def open_loop(self, depth):
        b = builder()
        left = b.variable(self.index(3) + 3)
        with b.repeat(self.rng.choice([b.const(u1, 1), self.condition()])) as loop:
            left.set(left.get() - self.rng.choice([1, 1 + self.condition().cast(i32)]))
            self.block(depth - 1, left.get())
            loop.again = left.get() > 0

    def parallel_loop(self, depth):
        b, outer = builder(), dict(vars(self))
        self.constants, self.total = [self.variables[0].get()], self.variables[1]
        self.writable, self.tables = self.rng.sample(VALUES, self.rng.randint(1, 2)), []
        with b.parallel([(self.rng.randrange(2), ROWS)]) as (self.row,):
            self.variables = [b.variable(self.load()) for _ in range(2)]
            self.block(depth, self.row)
            self.publish()
        vars(self).update(outer)
