"""Random loop nests: plain arithmetic through hard indices, some of them out of bounds.

They aim at what the compiler concludes about indices: which checks it drops, which iterations it takes to be
independent, and how it reshapes loops. All run with the default `fast_math`.
"""

import itertools
import random
from dataclasses import dataclass

from fuzzer.grids import ARRAYS, FIELDS, IN_ROW_ORDER, Grid, Twin, Unfit, Watch
from fuzzer.nest_expressions import NestExpressions
from fuzzer.trees import Node, block, defined, statement

SIZES = [
    *[(n,) for n in (1, 7, 16, 33, 64, 100, 257, 512, 1500, 4000)],
    *[(1, 5), (5, 1), (8, 8), (6, 17), (20, 24), (40, 3), (3, 40), (7, 64), (36, 36), (4, 128), (18, 260), (33, 16)],
    *[(3, 4, 19), (5, 6, 16), (12, 9, 2), (2, 3, 70), (8, 8, 8)],
]
_IN_PYTHON = {"wrapped": lambda x, bits: (x + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)}


@dataclass(frozen=True)
class Nest:
    seed: int
    sizes: tuple
    """Also the arguments `n0`, `n1` and so on."""
    grids: list
    is_differentiable: bool
    body: Node

    def text(self, *, in_python):
        numbers = [f"n{k}" for k in range(len(self.sizes))]
        if in_python:
            head = f"def run(watch, {', '.join(numbers + [x.name for x in self.grids])}):"
        else:
            arguments = [f"{n}: ti.i32" for n in numbers] + [f"{x.name}: {x.annotation}" for x in self.grids]
            head = f"@ti.kernel\ndef run({', '.join(arguments)}) -> ti.i32:"
        return f"{head}\n    total = 0\n{self.body.text(in_python=in_python)}\n    return total\n"

    def in_python(self):
        """Runs once to fit the grids, and again for the answer. Gives the total, the twins and their watch."""
        run, bounds = defined(self.text(in_python=True), _IN_PYTHON), {}
        for _ in range(2):
            watch, twins = Watch(self.grids[0].type), {}
            for x in self.grids:
                twins[x.name] = twins.get(x.kind) or Twin(x, watch, bounds.get(x.name))
            total = run(watch, *self.sizes, *twins.values())
            bounds = {name: twin.fitted() for name, twin in twins.items()}
        return total, list(twins.values()), watch

    def is_fit(self):
        try:
            self.in_python()
        except Unfit:
            return False
        return True


def random_nest(seed):
    nests = (_Generator(seed, random.Random(f"{seed} {attempt}")).nest() for attempt in itertools.count())
    return next(filter(Nest.is_fit, nests))


@dataclass(frozen=True)
class _Counter:
    """A loop's variable, with the size that it runs up to, in any of its spellings."""

    name: str
    size: int


class _Generator(NestExpressions):
    def __init__(self, seed, rng):
        super().__init__(rng, rng.choice(SIZES))
        self.seed, self.names = seed, itertools.count()
        self.is_differentiable = self.chance(0.25)
        self.type = "f64" if self.is_differentiable else self.type
        for k in range(rng.randint(2, 4)):
            self.grids.append(self.grid(f"g{k}"))
        self.tickets = Grid("tickets", "i32", "plain", (3,), 0)

    def grid(self, name):
        rng, sizes = self.rng, self.sizes
        arrays = [x for x in self.grids if x.kind in ("numpy", "strided") and None not in x.shape]
        if arrays and self.chance(0.15):
            other = rng.choice(arrays)
            return Grid(name, other.type, other.name, other.shape, other.components)
        fitted = (None,) * rng.randint(1, len(sizes) + (len(sizes) == 1))
        shape = rng.choice([sizes, sizes, sizes, sizes[::-1], sizes[-1:], fitted, (None,) * len(sizes)])
        components = rng.choice([0, 0, 0, 0, 2, 3, 4])
        kind = rng.choice(FIELDS + ARRAYS * (not self.is_differentiable))
        return Grid(name, self.type, kind, shape, components, int(self.chance(0.1)))

    def nest(self):
        body = block(self.outer_loop() for _ in range(self.rng.choice([1, 1, 2])))
        return Nest(self.seed, self.sizes, [*self.grids, self.tickets], self.is_differentiable, body)

    def fresh(self):
        return f"v{next(self.names)}"

    def bounds(self, n):
        size = self.size(n)
        return self.rng.choice(
            [("0", size)] * 5 + [("1", f"{size} - 1"), ("1", size), ("0", f"{size} - 1"), ("2", size)]
        )

    def outer_loop(self):
        rng = self.rng
        self.written = rng.sample(self.grids, rng.choice([1, 1, 2]))
        others = [x for x in self.grids if x not in self.written]
        self.readable = others if others and self.chance(0.6) else self.grids
        self.habit = rng.choice([None] * 6 + ["transpose", "recurrence", "red-black", "strips", "crowded", "crowded"])
        if self.habit in ("recurrence", "red-black", "crowded"):
            self.readable = self.written * 2 + others
        self.update = rng.choice(["add", "add", "add", "max", "min"])
        self.style = rng.choice(["store", "store", "update", "both"] + ["store"] * 8 * bool(self.habit))
        self.style = "both" if self.habit == "crowded" else self.style
        rank = len(self.sizes) if self.chance(0.7) else rng.randint(1, len(self.sizes))
        rank = max(1, len(self.sizes) - 1) if self.habit == "recurrence" else rank
        self.counters = counters = [_Counter(self.fresh(), n) for n in self.sizes[:rank]]
        self.sums, self.has_ticket = [], False
        names, bounds = ", ".join(x.name for x in counters), [self.bounds(x.size) for x in counters]
        walked = [x.name for x in self.grids if x.shape == self.sizes[:rank] and x.kind in IN_ROW_ORDER]
        whole, setup = [("0", x.size) for x in counters], []
        if walked and self.chance(0.3):
            head, bounds = f"for {names} in {rng.choice(walked)}", whole
        elif rank == 2 and self.chance(0.2):
            flat, rows, columns, bounds = self.fresh(), *(self.size(x.size) for x in counters), whole
            head = f"for {flat} in range({rows} * {columns})"
            setup = [Node("fixed", f"{names} = {flat} // {columns}, {flat} % {columns}", python="pass")]
        elif rank == 1:
            head = f"for {names} in range({', '.join(bounds[0])})"
        else:
            head = f"for {names} in ti.ndrange({', '.join(f'({begin}, {end})' for begin, end in bounds)})"
        python = f"for {names}, in watch.parallel({', '.join(f'({begin}, {end})' for begin, end in bounds)})"
        if rank == 1 and "range" in head and self.chance(0.6 if self.habit == "recurrence" else 0.15):
            head, python = f"ti.loop_config(serialize=True)\n{head}", head
        return statement(f"{head}:\n{{}}", block([*setup, *self.outer_body()]), python=f"{python}:\n{{}}")

    def outer_body(self):
        if self.habit == "red-black":
            return [statement("if {}:\n{}", self.parity(), block(self.statements(0, in_a_loop=False)))]
        if self.habit == "crowded":
            return [self.write() for _ in range(self.rng.randint(3, 7))]
        if self.habit == "strips" or (self.habit == "recurrence" and len(self.sizes) > 1):
            return [self.inner_loop(0), self.write()]
        return self.statements(0 if self.habit else 2, in_a_loop=False)

    def statements(self, depth, *, in_a_loop):
        sums = list(self.sums)
        made = [self.any_statement(depth, in_a_loop) for _ in range(self.rng.choice([0, 0, 1, 1, 2]))]
        made.append(self.addition() if in_a_loop and sums and self.chance(0.3 if self.habit else 0.7) else self.write())
        self.sums = sums
        return made

    def any_statement(self, depth, in_a_loop):
        rng = self.rng
        if depth and self.chance(0.3):
            arms = [block(self.statements(depth - 1, in_a_loop=in_a_loop)) for _ in range(rng.choice([1, 1, 2]))]
            return statement("if {}:\n{}" + "\nelse:\n{}" * (len(arms) - 1), self.condition(), *arms)
        if depth and self.chance(0.6):
            return self.inner_loop(depth - 1)
        if self.chance(0.15):
            leave = Node("fixed", rng.choice(["break", "continue"]) if in_a_loop else "continue")
            return statement("if {}:\n{}", self.condition(), block([leave]))
        if not in_a_loop and not self.has_ticket and self.chance(0.2):
            return self.ticket()
        if self.chance(0.3):
            return statement("total += int({}) % 50", self.number(1))
        return self.write()

    def inner_loop(self, depth):
        rng, name, total, around = self.rng, self.fresh(), self.fresh(), self.rng.choice(self.counters)
        n = rng.choice(self.sizes[len(self.counters) :] or self.sizes)
        size, i = self.size(around.size), around.name
        kernel, n = rng.choice(
            [
                *[(f"range({', '.join(self.bounds(n))})", n)] * 4,
                (f"range(max({i} - 2, 0), min({i} + 3, {size}))", around.size),
                (f"range({i} - 1, {i} + 2)", around.size),
                (f"range({i})", around.size),
                (f"range({i} + 1, {size})", around.size),
                (f"range({i} % 5)", 4),
                (f"range({self.size(n)} - 1, -1, -1)", n),
                (f"range(0, {self.size(n)}, 2)", n),
                ("range(3)", 3),
                ("ti.static(range(3))", 3),
            ]
        )
        if self.habit == "strips" and self.chance(0.7):
            kernel, n = "ti.static(range(16))", 16
        self.sums.append(total)
        self.counters = [*self.counters, _Counter(name, n)]
        body = block(self.statements(depth, in_a_loop=True))
        self.counters = self.counters[:-1]
        loop = f"for {name} in {kernel}:\n{{}}"
        python = f"{total} = 1\n{loop.replace('ti.static', '').replace('range', 'watch.serial')}"
        return Node("fixed", f"{total} = ti.cast(1, ti.{self.type})\n{loop}", (body,), python)

    def addition(self):
        total = self.sums[-1]
        form = self.rng.choice([f"{total} + {{}}"] * 3 + [f"max({total}, {{}})", f"{{}} + {total}"])
        return statement(f"{total} = {form}", self.bounded(), python=f"{total} = watch.small({form})")

    def ticket(self):
        """An atomic whose result is used. One in each iteration gets what it would in order."""
        self.has_ticket, counter, name = True, self.rng.choice(self.counters).name, self.fresh()
        cell = self.rng.choice(["0", f"{counter} % 3"])
        self.sums.append(name)
        python = f"{name} = tickets.update('add', 1, {cell}, is_watched=True)"
        return Node("fixed", f"{name} = ti.{self.type}(ti.atomic_add(tickets[{cell}], 1))", python=python)

    def write(self):
        grid = self.rng.choice(self.written)
        is_store = self.chance(0.5) if self.style == "both" else self.style == "store"
        kernel, cell, indices = self.place(grid, 2, own=self.chance(0.7 if is_store else 0.2))
        value, parts = f"{{{len(indices)}}}", (*indices, self.bounded())
        if is_store:
            return statement(f"{kernel} = {value}", *parts, python=f"{grid.name}.store({value}, {cell})")
        python = f"{grid.name}.update({self.update!r}, {value}, {cell})"
        if grid.components and self.update == "add" and self.chance(0.6):
            whole, cell = kernel[: kernel.rindex("[")], cell[: cell.rindex(",")]
            python = f"number, cell = {value}, [{cell}]\nfor k in range({grid.components}): "
            python += f"{grid.name}.update('add', number + k, *cell, k)"
            return statement(f"{whole} += {value} + ti.Vector({list(range(grid.components))})", *parts, python=python)
        form = f"{kernel} += {value}" if self.update == "add" else f"ti.atomic_{self.update}({kernel}, {value})"
        return statement(form, *parts, python=python)
