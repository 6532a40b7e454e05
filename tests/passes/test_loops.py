"""What the passes conclude about small loops. That they keep the meaning is the differential test's job."""

import pytest

from tiercel.ir import Buffer, Builder, Kernel, Memory, Site, Space, ops
from tiercel.ir.types import i32
from tiercel.passes.pipeline import cpu_passes, run_passes
from tiercel.passes.split_borders import interior_branch


class Program:
    """Two square buffers `x` and `y`, whose side `n` is a number or an argument."""

    def __init__(self, dynamic):
        self.kernel = Kernel("test", memories=[Memory(Space.FIELD), Memory(Space.FIELD)])
        self.b = Builder(self.kernel)
        self.n = self.b.arg(i32, (0, 2**30)) if dynamic else self.b.const(i32, 64)
        self.t = self.b.arg(i32)
        side = self.n if dynamic else 64
        self.x, self.y = (Buffer(memory, i32, (side, side), (256, 4)) for memory in self.kernel.memories)

    def checked(self, indices):
        for index in indices:
            self.b.check(ops.WITHIN(self.b.value(index, i32), self.n), lambda: Site(str, IndexError))
        return indices

    def get(self, buffer, *indices):
        return self.b.load(buffer, self.checked(indices))

    def put(self, buffer, indices, value):
        self.b.store(buffer, self.checked(indices), value)

    def add(self, buffer, indices, value):
        return self.b.atomic(ops.ADD, buffer, self.checked(indices), value)

    def compile(self, body, rank=2, lanes=1):
        with self.b, self.b.parallel([(0, self.n)] * rank) as indices:
            body(self, *indices)
        run_passes(self.kernel, cpu_passes(lanes), check=True)
        return next(inst for inst in self.kernel.walk() if inst.op is ops.PARALLEL)


def names(block):
    return [inst.op.name for inst in block.walk()]


def guarded(p, i, j):
    with p.b.when((j > 0) & (j < p.n - 1)):
        p.put(p.y, (i, j), p.get(p.x, i, j - 1) + p.get(p.x, i, j + 1))


STENCILS = [
    guarded,
    lambda p, i, j: p.put(p.y, (i, j), p.get(p.x, ops.MAX(i - 1, 0), ops.MAX(0, ops.MIN(j + 1, p.n - 1)))),
    lambda p, i, j: p.put(p.y, (i, j), p.get(p.x, (i + 1) % p.n, (j - 1) % p.n)),
]
both_sizes = pytest.mark.parametrize("dynamic", [False, True])


@both_sizes
@pytest.mark.parametrize("body", STENCILS)
def test_safe_stencils_need_no_check(body, dynamic):
    program = Program(dynamic)
    program.compile(body)
    assert not {"check", "rem"} & set(names(program.kernel.body))


@both_sizes
@pytest.mark.parametrize("shift", [-1, 1])
def test_an_index_that_can_escape_is_checked(shift, dynamic):
    loop = Program(dynamic).compile(lambda p, i, j: p.put(p.y, (i, j), p.get(p.x, i, j + shift)))
    assert names(loop.blocks[0]).count("check") == 1


@both_sizes
@pytest.mark.parametrize("body", [*STENCILS, lambda p, i, j: p.put(p.y, (i, j), p.get(p.x, i - 1, j + p.t))])
def test_the_interior_is_plain(body, dynamic):
    interior = interior_branch(Program(dynamic).compile(body, lanes=8)).blocks[0]
    assert set(names(interior)) <= {"add", "load", "store"}


def own_row(p, i):
    with p.b.loop(1, p.n) as loop:
        p.put(p.x, (i, loop.index), p.get(p.x, i, loop.index - 1))


def own_stretch(length, step):
    def body(p, i):
        with p.b.loop(0, length(p)) as loop:
            cell = (0, i * step(p) + loop.index)
            p.put(p.x, cell, p.get(p.x, *cell) + 1)

    return body


@both_sizes
@pytest.mark.parametrize(
    ("body", "in_order"),
    [
        (lambda p, i: p.put(p.x, (0, i), p.get(p.x, 0, i) + 1), False),
        (lambda p, i: p.put(p.x, (0, i), p.get(p.x, 0, i - 1)), True),
        (lambda p, i: p.add(p.x, (0, i), p.get(p.x, 0, i + 1)), True),
        (lambda p, i: p.put(p.x, (p.t, i), p.get(p.x, p.t - 1, i + 1)), False),
        (lambda p, i: p.put(p.x, (p.t, i), p.get(p.x, 0, i + 1)), True),
        (lambda p, i: p.put(p.x, (0, 2 * i), p.get(p.x, 0, 2 * i + 3)), False),
        (lambda p, i: p.put(p.x, (0, 2 * i), p.get(p.x, 0, 2 * i + 2)), True),
        (lambda p, i: p.put(p.x, (0, i), p.get(p.x, 0, i + p.n)), False),
        (lambda p, i: p.put(p.x, (0, p.get(p.y, 0, i)), i), False),
        (lambda p, i: [p.put(p.x, (0, i), i), p.put(p.x, (0, i + 1), -i)], True),
        (lambda p, i: p.put(p.x, (0, k := p.get(p.y, 0, i)), p.get(p.x, 0, k) + 1), True),
        (lambda p, i: p.put(p.x, (0, k := ops.UNIQUE(p.get(p.y, 0, i))), p.get(p.x, 0, k) + 1), False),
        (own_row, False),
        (own_stretch(lambda p: p.t, lambda p: p.t), False),
        (own_stretch(lambda p: 3, lambda p: 3), False),
        (own_stretch(lambda p: 4, lambda p: 3), True),
    ],
)
def test_which_loops_keep_their_order(body, in_order, dynamic):
    assert Program(dynamic).compile(body, rank=1).attr.in_order is in_order


@pytest.mark.parametrize(
    ("body", "atomics", "reductions"),
    [
        (lambda p, i, j: p.add(p.x, (i, j), 1), 0, ()),
        (lambda p, i, j: p.add(p.x, (i, 0), j), 1, ()),
        (lambda p, i, j: p.add(p.x, (p.t, 0), j), 0, ("add",)),
        (lambda p, i, j: p.put(p.y, (i, j), p.add(p.x, (0, 0), 1)), 1, ()),
    ],
)
def test_atomic_strategies(body, atomics, reductions):
    loop = Program(dynamic=False).compile(body)
    assert (names(loop.blocks[0]).count("atomic_add"), loop.attr.reductions) == (atomics, reductions)


def test_a_load_is_not_hoisted_above_its_check():
    def body(p, i):
        p.b.check(ops.WITHIN(p.t, p.n), lambda: Site(str, IndexError), i)
        p.put(p.y, (0, i), p.get(p.x, 0, p.t))

    program = Program(dynamic=False)
    program.compile(body, rank=1)
    order = names(program.kernel.body)
    assert order.index("check") < order.index("load")


def summing(index_of, *, look=False):
    def body(p, i):
        total = p.b.variable(p.b.const(i32, 0))
        with p.b.loop(0, p.n) as loop:
            total.set(total.get() + p.get(p.x, *index_of(i, loop.index)))
            if look:
                p.put(p.y, index_of(i, loop.index), total.get())
        p.put(p.y, index_of(i, 0), total.get())

    return body


@both_sizes
@pytest.mark.parametrize(
    ("body", "lanes"),
    [
        (summing(lambda i, j: (i, j)), [1, 8]),
        (summing(lambda i, j: (j, i)), [8]),
        (summing(lambda *ij: ij, look=True), [1]),
    ],
)
def test_the_loop_that_walks_along_memory_gets_the_lanes(body, lanes, dynamic):
    program = Program(dynamic)
    program.compile(body, rank=1, lanes=8)
    assert [min(inst.attr.lanes, 8) for inst in program.kernel.walk() if inst.op is ops.PARALLEL] == lanes


def sweep(colour, *neighbours):
    def body(p, i, j):
        with p.b.when(colour(p, i, j)):
            p.put(p.x, (i, j), sum(p.get(p.x, *at(p, i, j)) for at in neighbours))

    return body


def red(p, i, j):
    return ((i + j) % 2).eq(p.t)


@pytest.mark.parametrize(
    ("colour", "neighbour", "in_order"),
    [
        (red, lambda p, i, j: (i, j + 1), False),
        (red, lambda p, i, j: (i - 2, j + 1), False),
        (red, lambda p, i, j: (ops.MAX(i - 1, 0), j), False),
        (red, lambda p, i, j: (i, (j + 1) % 64), False),
        (lambda p, i, j: (j % 2).ne(0), lambda p, i, j: (i, j - 1), False),
        (red, lambda p, i, j: (i + 1, j + 1), True),
        (red, lambda p, i, j: (i, j + 2), True),
        (red, lambda p, i, j: (i, (j + 1) % 63), True),
        (red, lambda p, i, j: (ops.MAX(i - 1, 0), ops.MAX(j - 1, 0)), True),
        (red, lambda p, i, j: (i, j + p.t), True),
        (lambda p, i, j: (j % 2).eq(0), lambda p, i, j: (i - 1, j), True),
        (lambda p, i, j: ((i + j) % 2).ne(p.t), lambda p, i, j: (i, j + 1), True),
        (lambda p, i, j: ((i + j) % 2).eq(p.get(p.y, i, j)), lambda p, i, j: (i, j + 1), True),
        (lambda p, i, j: ((i + j + p.get(p.y, i, j)) % 2).eq(0), lambda p, i, j: (i, j + 1), True),
        (lambda p, i, j: red(p, i, j) | (i > 5), lambda p, i, j: (i, j + 1), True),
    ],
)
def test_a_sweep_of_one_colour_need_not_keep_its_order(colour, neighbour, in_order):
    assert Program(dynamic=False).compile(sweep(colour, neighbour)).attr.in_order == in_order
