"""Random trees and operations, against a model that keeps a set of active cells for each node."""

import itertools
import math
import random

import emulated_gpu
import numpy as np
import pytest

import tiercel as ti

KINDS = ["dense", "pointer", "bitmasked", "hash"]


class Model:
    def __init__(self, rng, most_cells):
        while not self.draw(rng, most_cells):
            pass
        self.origin = tuple(rng.choice([0, 0, -5, 3]) for _ in self.shape)
        self.values = {}
        self.active = [set() for _ in self.kinds]

    def draw(self, rng, most_cells):
        rank, depth = rng.randint(1, 3), rng.randint(1, 3)
        self.kinds = [rng.choice(KINDS) for _ in range(depth)]
        self.extents = [[rng.choice([1, 2, 3, 4, 8, 8, 12]) for _ in range(rank)] for _ in range(depth)]
        self.shapes = [tuple(map(int, row)) for row in np.cumprod(self.extents, axis=0)]
        self.shape = self.shapes[-1]
        self.sparse = [k for k, kind in enumerate(self.kinds) if kind != "dense"]
        return self.sparse and most_cells // 16 <= math.prod(self.shape) <= most_cells

    def build(self):
        self.nodes, node = [], ti.root
        for kind, extents in zip(self.kinds, self.extents, strict=True):
            node = getattr(node, kind)(ti.axes(*range(len(extents))), extents)
            self.nodes.append(node)
        x, y = ti.field(ti.i32), ti.Vector.field(2, ti.i32)
        node.place(x, y, offset=self.origin)
        return x, y

    def above(self, cell, shape, level):
        return tuple(i // (n // m) for i, n, m in zip(cell, shape, self.shapes[level], strict=True))

    def activate(self, cell, level=-1):
        for k in range(level % len(self.kinds) + 1):
            self.active[k].add(self.above(cell, self.shapes[level], k))

    def deactivate(self, level, cells):
        for k in range(level, len(self.kinds)):
            self.active[k] = {c for c in self.active[k] if self.above(c, self.shapes[k], level) not in cells}
        self.values = {c: v for c, v in self.values.items() if self.above(c, self.shape, level) not in cells}

    def mask(self, level=-1):
        """Which cells of a node a loop visits."""
        level %= len(self.kinds)
        gate = max((k for k in self.sparse if k <= level), default=None)
        if gate is None:
            return np.ones(self.shapes[level], bool)
        mask = np.zeros(self.shapes[gate], bool)
        for cell in self.active[gate]:
            mask[cell] = True
        for axis, (n, m) in enumerate(zip(self.shapes[level], self.shapes[gate], strict=True)):
            mask = mask.repeat(n // m, axis)
        return mask

    def dense(self):
        array = np.zeros(self.shape, np.int32)
        for cell, value in self.values.items():
            array[cell] = value
        return array

    def add(self, cell, amount):
        self.activate(cell)
        self.values[cell] = self.values.get(cell, 0) + amount


def exercise(seed, most_cells):
    rng = random.Random(seed)
    model = Model(rng, most_cells)
    x, y = model.build()
    rank, origin, shape = len(model.shape), ti.Vector(model.origin), ti.Vector(model.shape)
    shift = tuple(rng.choice([-9, -1, -1, 0, 1, 1, 2, 8]) for _ in model.shape)
    cells_type = ti.types.ndarray(ti.types.vector(rank, ti.i32))

    @ti.kernel
    def add(cells: cells_type):
        for k in cells:
            x[cells[k] + origin] += k + 1

    @ti.kernel
    def switch(node: ti.template(), cells: cells_type, on: ti.template()):
        for k in cells:
            if ti.static(on):
                ti.activate(node, cells[k])
            else:
                ti.deactivate(node, cells[k])

    @ti.kernel
    def survey(node: ti.template(), visits: ti.types.ndarray(), is_sparse: ti.template()):
        for cell in ti.grouped(node):
            visits[cell] += 1
        if ti.static(is_sparse):
            for cell in ti.grouped(visits):
                visits[cell] += 10 * ti.is_active(node, cell)

    @ti.kernel
    def pull():
        for cell in ti.grouped(x):
            other = cell + ti.Vector(shift)
            y[cell] = [x[cell], 0]
            if (other >= origin).all() and (other < origin + shape).all():
                y[cell][1] = x[other]

    @ti.kernel
    def spread():
        for cell in ti.grouped(y):
            other = cell + ti.Vector(shift)
            if y[cell][0] != 0 and (other >= origin).all() and (other < origin + shape).all():
                x[other] += y[cell][0]

    def some_cells(shape, count):
        return [tuple(map(rng.randrange, shape)) for _ in range(count)]

    def moved(cell):
        other = tuple(i + d for i, d in zip(cell, shift, strict=True))
        return other if all(0 <= i < n for i, n in zip(other, model.shape, strict=True)) else None

    def scatter():
        cells = some_cells(model.shape, rng.choice([3, most_cells // 8]))
        add(np.array(cells, np.int32))
        for k, cell in enumerate(cells):
            model.add(cell, k + 1)

    def poke():
        [cell] = some_cells(model.shape, 1)
        x[tuple(origin + cell)] += 7
        model.add(cell, 7)

    def activate():
        level = rng.choice(model.sparse)
        cells = some_cells(model.shapes[level], 3)
        switch(model.nodes[level], np.array(cells, np.int32), True)
        for cell in cells:
            model.activate(cell, level)

    def deactivate():
        level = rng.choice(model.sparse)
        cells = some_cells(model.shapes[level], math.prod(model.shapes[level]) // 2 + 1)
        switch(model.nodes[level], np.array(cells, np.int32), False)
        model.deactivate(level, set(cells))

    def clear():
        level = rng.randrange(model.sparse[-1] + 1)
        model.nodes[level].deactivate_all()
        level = min(k for k in model.sparse if k >= level)
        model.deactivate(level, set(model.active[level]))

    def stencil():
        pull()
        values, expected = model.dense(), np.zeros(model.shape, np.int32)
        for cell in map(tuple, np.argwhere(model.mask())):
            expected[cell] = values[moved(cell)] if moved(cell) else 0
        assert (y.to_numpy() == np.stack([values, expected], -1)).all()
        spread()
        for cell, value in list(model.values.items()):
            if value and moved(cell):
                model.add(moved(cell), value)

    def overwrite():
        values = np.arange(math.prod(model.shape), dtype=np.int32).reshape(model.shape)
        x.from_numpy(values)
        model.values = {tuple(map(int, cell)): int(values[tuple(cell)]) for cell in np.argwhere(model.mask())}

    steps = [scatter, scatter, poke, activate, deactivate, deactivate, clear, stencil, stencil, overwrite]
    for step in itertools.chain([scatter], *(rng.sample(steps, len(steps)) for _ in range(2))):
        step()
        assert (x.to_numpy() == model.dense()).all(), step.__name__
        level = rng.randrange(len(model.kinds))
        visits = np.zeros(model.shapes[level], np.int32)
        survey(model.nodes[level], visits, level in model.sparse)
        assert (visits == model.mask(level) * (11 if level in model.sparse else 1)).all(), step.__name__


@pytest.mark.parametrize("seed", range(12))
def test_on_threads(seed):
    ti.init(ti.cpu, offline_cache=False, verify_ir=True)
    exercise(seed, 20_000 if seed % 3 == 0 else 2_000)


@pytest.mark.parametrize("seed", range(100, 104))
def test_on_the_interpreter(seed):
    ti.init(ti.interpreter)
    exercise(seed, 300)


@pytest.mark.parametrize("seed", range(200, 203))
def test_on_cuda(seed):
    with emulated_gpu.available():
        ti.init(ti.cuda, enable_fallback=False, offline_cache=False, verify_ir=True, sparse_memory_GB=0.01)
        exercise(seed, 1_000)
        ti.reset()
