"""What a loop nest works on, and its twin in plain Python, which notes bad indices and iterations that meet."""

import math
from dataclasses import dataclass

import numpy as np

import tiercel as ti

FIELDS = ["plain", "plain", "reversed", "blocked", "interleaved", "offset", "pointer"]
ARRAYS = ["numpy", "numpy", "strided", "ndarray", "clamped"]
IN_ROW_ORDER = ["plain", "interleaved", *ARRAYS]
_LARGEST_NUMBER = 2**23  # Numbers are whole and never negative, so an f32 sum below this is exact in any order.
_MOST_CELLS = 500_000
_MOST_STEPS = 50_000  # Iterations and accesses.
_MARGIN, _UNTOUCHED = 40, 7777
_COMBINE = {"add": int.__add__, "max": max, "min": min}


class Unfit(Exception):
    """The program would take too long or too much memory, or its floats would round."""


@dataclass(frozen=True)
class Grid:
    name: str
    type: str
    kind: str
    """One of those above, or the name of the array that it is another name for."""
    shape: tuple
    """An extent of None is cut to fit the indices that the program uses, less `shortfall`."""
    components: int
    shortfall: int = 0

    def __repr__(self):
        return f"{self.name}: {self.kind} {self.type}x{self.components} {self.shape} less {self.shortfall}"

    @property
    def annotation(self):
        if self.kind in FIELDS:
            return "ti.template()"
        element = f"ti.types.vector({self.components}, ti.{self.type})" if self.components else f"ti.{self.type}"
        return f"ti.types.ndarray({element}, {len(self.shape)}{', boundary=CLAMP' * (self.kind == 'clamped')})"

    def first_value(self, *index):
        """Takes numbers or arrays."""
        return (sum(x * factor for x, factor in zip(index, (17, 29, 43, 71), strict=False)) + ord(self.name[-1])) % 97


class Watch:
    """What the twins of one run have seen."""

    def __init__(self, type):
        self.largest = 2**15 - 8 if type == "i16" else _LARGEST_NUMBER
        self.steps = 0
        self.escaped = False
        """Whether an index was out of bounds."""
        self.longest_race = 0
        """The most iterations in a parallel loop whose outcome depends on their order."""
        self.iteration, self.trips, self.visits = None, 0, {}

    def parallel(self, *bounds):
        ranges = [range(*x) for x in bounds]
        self.trips, self.visits = math.prod(map(len, ranges)), {}
        for self.iteration in np.ndindex(*map(len, ranges)):
            self.count()
            yield [steps[k] for steps, k in zip(ranges, self.iteration, strict=True)]
        self.iteration = None

    def serial(self, *bounds):
        for step in range(*bounds):
            self.count()
            yield step

    def small(self, number):
        if number > self.largest:
            raise Unfit
        return number

    def count(self):
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise Unfit

    def visit(self, cell, how):
        """Reads may meet reads, and updates others of their kind."""
        if self.iteration is None:
            return
        first, ways = self.visits.get(cell, (self.iteration, frozenset()))
        self.visits[cell] = first, ways = first, ways | {how}
        if first != self.iteration and (len(ways) > 1 or how == "store"):
            self.longest_race = max(self.longest_race, self.trips)


class Twin:
    """A bad read gives zero and a bad write is dropped. Without `bounds`, an axis that is to be fitted is endless."""

    def __init__(self, grid, watch, bounds=None):
        self.grid, self.watch, self.changed, self.reached = grid, watch, {}, []
        self.bounds = bounds or [(0, n) if n else (-math.inf, math.inf) for n in grid.shape]
        self.shape = [end - begin for begin, end in self.bounds]

    def fitted(self):
        bounds = []
        for axis, n in enumerate(self.grid.shape):
            used = [index[axis] for index in self.reached] or [0]
            begin = min(used) if self.grid.kind == "offset" and not n else 0
            bounds.append((begin, n or max(begin + 1, max(used) + 1 - self.grid.shortfall)))
        if self.grid.kind in ("blocked", "pointer"):
            bounds = [(0, -(-end // 4) * 4) for _, end in bounds]
        if math.prod(end - begin for begin, end in bounds) > _MOST_CELLS:
            raise Unfit
        return bounds

    def cell(self, index, how):
        self.watch.count()
        self.reached.append(index)
        if self.grid.kind == "clamped":
            clamped = (min(max(x, begin), end - 1) for x, (begin, end) in zip(index, self.bounds, strict=False))
            index = (*clamped, *index[len(self.bounds) :])
        if not all(begin <= x < end for x, (begin, end) in zip(index, self.bounds, strict=False)):
            self.watch.escaped = True
            return None
        self.watch.visit((self.grid.name, index), how)
        return index

    def value(self, cell):
        return 0 if cell is None else self.changed[cell] if cell in self.changed else self.first_value(*cell)

    def first_value(self, *index):
        return self.grid.first_value(*index) * (self.grid.kind != "pointer")

    def load(self, *index):
        return self.value(self.cell(index, "load"))

    def store(self, number, *index):
        if cell := self.cell(index, "store"):
            self.changed[cell] = self.watch.small(number)

    def update(self, how, number, *index, is_watched=False):
        before = self.value(cell := self.cell(index, "store" if is_watched else how))
        if cell:
            self.changed[cell] = self.watch.small(_COMBINE[how](before, number))
        return before

    def contents(self, *, at_the_end):
        ranges = [np.arange(*x) for x in self.bounds] + [np.arange(self.grid.components)] * bool(self.grid.components)
        cells = self.first_value(*np.meshgrid(*ranges, indexing="ij")).astype(getattr(ti, self.grid.type).numpy)
        for index, number in self.changed.items() if at_the_end else ():
            cells[tuple(x - steps[0] for x, steps in zip(index, ranges, strict=True))] = number
        return cells

    def make(self, **derivatives):
        """The real thing."""
        grid, cells, shape = self.grid, self.contents(at_the_end=False), tuple(self.shape)
        type = getattr(ti, grid.type)
        type = ti.types.vector(grid.components, type) if grid.components else type
        if grid.kind in ("numpy", "clamped", "strided"):
            return _between_margins(cells, 2 if grid.kind == "strided" else 1)
        axes = (ti.i, ti.ij, ti.ijk)[len(shape) - 1]
        if grid.kind in ("blocked", "pointer"):
            made, top = ti.field(type), ti.root.dense if grid.kind == "blocked" else ti.root.pointer
            blocks = top(axes, [n // 4 for n in shape]).dense(axes, 4)
            blocks.place(made, *([made.grad, made.dual] if derivatives else []))
        elif grid.kind == "ndarray":
            made = ti.ndarray(type, shape)
        else:
            layouts = {
                "reversed": {"order": "kji"[-len(shape) :]},
                "interleaved": {"layout": ti.Layout.AOS} if grid.components else {},
                "offset": {"offset": tuple(begin for begin, _ in self.bounds)},
            }
            made = ti.field(type, shape, **layouts.get(grid.kind, {}), **derivatives)
        if grid.kind != "pointer":
            made.from_numpy(cells)
        return made

    def restore(self, made):
        if isinstance(made, np.ndarray):
            made[...] = self.contents(at_the_end=False)
        else:
            made.from_numpy(self.contents(at_the_end=False))


def _between_margins(cells, step):
    memory = np.full(cells.size * step + 2 * _MARGIN, _UNTOUCHED, cells.dtype)
    view = memory[_MARGIN:-_MARGIN:step].reshape(cells.shape)
    view[...] = cells
    return view


def has_intact_margins(made):
    if not isinstance(made, np.ndarray):
        return True
    memory, step = made.base, (made.base.size - 2 * _MARGIN) // made.size
    return bool((np.delete(memory, slice(_MARGIN, -_MARGIN, step)) == _UNTOUCHED).all())
