"""The indices, conditions and numbers of a random loop nest. Numbers are whole and never negative."""

import itertools

from fuzzer.grids import IN_ROW_ORDER
from fuzzer.trees import Node


def index(kernel, *children, python=None):
    return Node("index", kernel, children, python)


class NestExpressions:
    def __init__(self, rng, sizes):
        self.rng, self.sizes = rng, sizes
        self.wildness = rng.choice([0.05, 0.2, 0.5])
        """The odds of an index that may be out of bounds."""
        self.spelling = rng.choice(["constant", "argument", "shape", "any"])
        self.type = rng.choice(["i32", "i32", "f32", "f32", "f64", "i64", "i16"])
        self.grids, self.readable, self.written = [], [], []
        self.counters, self.sums = [], []
        """The loop variables and the other variables in scope."""
        self.habit = None
        """A shape that some pass looks for, and that chance alone seldom makes."""

    def chance(self, odds):
        return self.rng.random() < odds

    # Indices.

    def size(self, n):
        spellings = {
            "constant": [str(n)],
            "argument": [f"n{k}" for k, other in enumerate(self.sizes) if other == n],
            "shape": [
                f"{x.name}.shape[{k}]"
                for x in self.grids
                for k, other in enumerate(x.shape)
                if other == n and x.kind in IN_ROW_ORDER
            ],
        }
        return self.rng.choice(spellings.get(self.spelling, list(itertools.chain(*spellings.values()))) or [str(n)])

    def index(self, n, depth=2):
        """For an axis of `n` cells, or None for one that is fitted."""
        rng, depth = self.rng, depth * (self.habit is None or self.chance(0.2))
        fitting = [x for x in self.counters if x.size == n] or self.counters
        counter = rng.choice(fitting if self.chance(0.9) else self.counters)
        size, step, plain = self.size(n or counter.size), rng.choice([-2, -1, -1, 1, 1, 2, 3]), index(counter.name)
        if not depth or self.chance(0.45):
            may_stay = n is None or counter.size <= n or self.chance(self.wildness)
            return plain if may_stay else index(f"({{}} % {size})", plain)
        inner, other = (self.index(n, depth - 1) for _ in range(2))
        if self.chance(self.wildness if n else 0.6):
            return self.wild_index(inner, other, size, step)
        forms = [f"(({{}} + {step}) % {size})", f"min(max({{}} + {step}, 0), {size} - 1)", f"({size} - 1 - {{}})"]
        forms += ["max({} - 1, 0)", f"min({{}} + 1, {size} - 1)", "({} // 2)", "({} >> 2)", "({} & 5)", "({} % 3)"]
        forms += [f"({{0}} + 1 if {{0}} + 1 < {size} else 0)", "abs({} - 1)", f"({{}} * {abs(step)} % {size})"]
        if self.chance(0.15):
            return index(f"(int({{}}) % {size})", self.load(0))
        return index(rng.choice([*forms, "({} * 0)"]), inner)

    def wild_index(self, x, y, size, step):
        rng = self.rng
        if self.chance(0.15):
            type, bits = rng.choice([("i8", 8), ("i16", 16), ("i64", 64)])
            if self.chance(0.3):
                return index("ti.cast(ti.cast({}, ti.u8), ti.i32)", x, python="({} % 256)")
            return index(f"ti.cast(ti.cast({{}}, ti.{type}), ti.i32)", x, python=f"wrapped({{}}, {bits})")
        if self.chance(0.05):
            return index("(({} * 2**27) >> 27)", x, python="(wrapped({} * 2**27, 32) >> 27)")
        if self.chance(0.5):
            forms = [f"({{}} + {step})"] * 3 + [f"({{}} * {rng.choice([2, 3, 4])} + {step % 3})", f"({size} - {{}})"]
            return index(rng.choice([*forms, "({} ^ 1)", f"(({{}} + {step}) // 3)", "({} << 1)"]), x)
        forms = ["({} + {})", "({} + {})", "({} - {})", f"({{}} * {size} + {{}})", "({} * 4 + {})", "min({}, {})"]
        return index(rng.choice([*forms, "max({}, {})", "({} // ({} % 3 + 1))"]), x, y)

    def place(self, grid, depth, *, own=False):
        """The form of a cell in a kernel, that of its indices in Python, and those indices."""
        own = own or (self.habit == "crowded" and grid in self.written)
        unused, indices = self.counters[:: -1 if self.habit == "transpose" and not own else 1], []
        for n in grid.shape:
            mine = next((x for x in unused if n in (x.size, None)), None) if own or self.chance(0.6) else None
            unused = [x for x in unused if x is not mine]
            saved, self.counters = self.counters, [mine] if mine else self.counters
            spare = index("0") if self.habit == "crowded" else None
            indices.append((index(mine.name) if mine else spare) if own and (mine or spare) else self.index(n, depth))
            self.counters = saved
        if self.habit == "crowded" and grid.shape[-1] is None:  # Each iteration has a few adjacent cells.
            indices[-1] = index(f"({{}} * 5 + {self.rng.randrange(4)})", indices[-1])
        holes = [f"{{{k}}}" for k in range(len(indices))]
        kernel = f"{grid.name}[{', '.join(holes)}]"
        if grid.components:
            choices = [*map(str, range(grid.components))] * 3 + [f"{self.counters[-1].name} % {grid.components}"]
            holes.append(self.rng.choice(choices))
            kernel += f"[{holes[-1]}]"
        return kernel, ", ".join(holes), indices

    def parity(self):
        total = " + ".join(x.name for x in self.counters[: len(self.sizes)])
        return Node("bool", f"(({total}) % 2 {self.rng.choice(['== 0', '!= 0', '== n0 % 2', '!= n0 % 3'])})")

    def condition(self, depth=1):
        rng, counter = self.rng, self.rng.choice(self.counters)
        if depth and self.chance(0.3):
            return Node("bool", rng.choice(["({} and {})", "({} or {})"]), (self.condition(0), self.condition(0)))
        if self.chance(0.2):
            return Node("bool", "({} > 48)", (self.load(1),))
        if self.chance(0.2):
            return self.parity()
        size = self.size(counter.size)
        if self.chance(0.3):
            sides = self.index(counter.size, 1), self.index(counter.size, 1)
            return Node("bool", f"({{}} {rng.choice(['<', '<=', '==', '!='])} {{}})", sides)
        forms = ["{} > 0", "{} != 0", f"{{}} + 1 < {size}", f"{{}} != {size} - 1", f"1 <= {{}} < {size} - 2", "{} == 2"]
        return Node("bool", f"({rng.choice(forms)})", (index(counter.name),))

    # Numbers.

    def load(self, depth=2):
        grid = self.rng.choice(self.readable)
        own = grid in self.written and self.chance(0.6)
        kernel, python, indices = self.place(grid, depth, own=own)
        if self.habit in ("recurrence", "red-black") and grid in self.written:
            axis = -1 if self.habit == "recurrence" else self.rng.randrange(len(indices))
            forms = ["({} - 1)", "({} - 1)", "({} + 1)", "({} - 2)", "max({} - 1, 0)", "({} + 2)"]
            indices[axis] = index(self.rng.choice(forms), indices[axis])
        if grid.components and self.chance(0.3):
            cell = python[: python.rindex(",")]
            python = f"sum({grid.name}.load({cell}, k) for k in range({grid.components}))"
            return Node("number", f"{kernel[: kernel.rindex('[')]}.sum()", tuple(indices), python)
        return Node("number", kernel, tuple(indices), f"{grid.name}.load({python})")

    def number(self, depth=2):
        rng = self.rng
        if depth and self.chance(0.6):
            parts = self.number(depth - 1), self.number(depth - 1)
            if self.chance(0.15):
                return Node("number", "({} if {} else {})", (parts[0], self.condition(0), parts[1]))
            form = rng.choice(["({} + {})", "({} + {})", "({} + 2 * {})", "max({}, {})", "(min({}, 5) * {})"])
            return Node("number", form, parts, f"watch.small{form}" if form[0] == "(" else None)
        if self.sums and self.chance(0.2):
            return Node("number", rng.choice(self.sums))
        if self.chance(0.15):
            return Node("number", f"ti.cast(abs({{}}) % 50, ti.{self.type})", (self.index(None, 1),), "(abs({}) % 50)")
        return self.load()

    def bounded(self):
        number = self.number()
        if self.chance(0.5):
            return number
        return Node("number", f"ti.{self.type}(int({{}}) % 89)", (number,), "({} % 89)")
