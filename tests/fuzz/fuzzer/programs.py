"""Random kernels: a few parallel loops over containers of one shape."""

import random
from dataclasses import dataclass

from fuzzer.containers import ARRAYS, COMPOUNDS, FIELDS, SPARSE, Container
from fuzzer.expressions import FLOATS, INTEGERS, Expressions
from fuzzer.trees import Node, block, statement

SHAPES = [(1, 1), (2, 3), (3, 17), (2, 35), (5, 16), (19, 4), (33, 2), (1, 70), (4, 33)]
"""All have fewer than the 512 cells that a CPU keeps in order."""


@dataclass(frozen=True)
class Program:
    seed: int
    shape: tuple
    containers: list
    body: Node
    is_ordered: bool
    """Whether iterations may see each other's stores, which only a CPU puts in order."""
    is_differentiable: bool

    def text(self, *, in_python):
        if in_python:
            head = f"def run(n, loss, {', '.join(x.name for x in self.containers)}):"
        else:
            arguments = ", ".join(f"{x.name}: {x.annotation}" for x in self.containers)
            head = f"@ti.kernel\ndef run(n: ti.i32, loss: ti.template(), {arguments}) -> ti.i32:"
        start = "i32(0)" if in_python else "0"
        return f"{head}\n    total = {start}\n{self.body.text(in_python=in_python)}\n    return total\n"


def random_program(seed):
    return _Generator(seed).program()


class _Generator(Expressions):
    def __init__(self, seed):
        rng = random.Random(seed)
        super().__init__(rng, rng.choice(SHAPES))
        self.seed, self.names = seed, 0
        self.is_differentiable = self.chance(0.12)
        self.is_ordered = not self.is_differentiable and self.chance(0.25)
        self.scalars = ["i32", "f64"] if self.is_differentiable else ["i32", "f32", rng.choice(INTEGERS + FLOATS)]
        compounds = [] if self.is_differentiable else rng.sample([*COMPOUNDS, "record"], rng.randint(0, 2))
        self.types = self.scalars + compounds
        self.containers = [Container("c0", "f64", "plain")] if self.is_differentiable else []
        for k in range(len(self.containers), rng.randint(2, 5)):
            self.containers.append(self.container(f"c{k}"))

    def container(self, name):
        rng, arrays = self.rng, [x for x in self.containers if x.kind in ARRAYS]
        type = rng.choice(self.types)
        if self.is_differentiable:
            return Container(name, type, rng.choice(["plain", "transposed"]))
        if self.is_ordered and arrays and self.chance(0.5):
            other = rng.choice(arrays)
            return Container(name, other.type, other.name)
        if type == "record":
            return Container(name, type, rng.choice(FIELDS))
        return Container(name, type, rng.choice(FIELDS + ARRAYS + SPARSE + ["quant"] * 2 * (type == "i32")))

    def program(self):
        body = block(self.parallel_loop() for _ in range(self.rng.randint(1, 2)))
        return Program(self.seed, self.shape, self.containers, body, self.is_ordered, self.is_differentiable)

    def parallel_loop(self):
        rng, (rows, columns) = self.rng, self.shape
        self.written = rng.sample(self.containers, rng.randint(1, 2))
        others = [x for x in self.containers if x not in self.written]
        can_gather = [x for x in others if x.type in [*INTEGERS, "ivec"] and not self.is_ordered]
        self.accumulator = rng.choice(can_gather) if can_gather and self.chance(0.5) else None
        self.update = (
            "+=" if not self.accumulator or self.accumulator.kind == "quant" else rng.choice(["+=", "^=", "max"])
        )
        self.readable = self.containers if self.is_ordered else [x for x in others if x is not self.accumulator]
        self.own = [] if self.is_ordered else self.written
        self.variables = {type: [] for type in self.types} | {"counter": ["i", "j", "n"]}
        setup = []
        for type in [*self.types, rng.choice(self.types)]:
            value, name = self.bounded(self.of(type, 1)), self.fresh()
            setup.append(Node("fixed", f"{name} = {{}}", (value,), f"{name} = {{}}.copy()"))
            self.variables[type].append(name)
        shaped = [x.name for x in self.containers if x.kind in ["plain", *ARRAYS]]
        whole = f"ti.ndrange({rows}, {columns})"
        head, *indices = rng.choice(
            [
                [f"for i, j in {whole}"],
                [f"for i, j in {rng.choice([*shaped, whole])}"],
                [f"for index in ti.grouped({whole})", "i, j = index"],
                [f"for cell in range({rows * columns})", f"i, j = cell // {columns}, cell % {columns}"],
                [f"for i in range({rows})"],
            ]
        )
        indices = [Node("fixed", line, python="pass") for line in indices]
        body = block([*indices, *setup, *self.statements(2, ["continue"], 2), self.store()])
        python = f"for i, j in np.ndindex{self.shape}:\n{{}}"
        if head.startswith("for i in"):
            inner = Node("fixed", f"for j in range({columns}):\n{{}}", (body,))
            return statement(f"{head}:\n{{}}", block([inner]))
        return statement(f"{head}:\n{{}}", body, python=python)

    def fresh(self):
        self.names += 1
        return f"v{self.names}"

    def statements(self, depth, exits, least=1):
        return [self.any_statement(depth, exits) for _ in range(self.rng.randint(least, 3))]

    def any_statement(self, depth, exits):
        rng = self.rng
        if depth and self.chance(0.25):
            sides = [block(self.statements(depth - 1, exits)) for _ in range(rng.randint(1, 2))]
            return statement("if {}:\n{}" + "\nelse:\n{}" * (len(sides) - 1), self.condition(1), *sides)
        if depth and self.chance(0.25):
            return self.inner_loop(depth - 1)
        if self.chance(0.1):
            return statement("if {}:\n{}", self.condition(1), block([Node("fixed", rng.choice(exits))]))
        return rng.choice([self.assignment, self.assignment, self.store, self.accumulation])()

    def inner_loop(self, depth):
        name, form = self.fresh(), self.rng.randrange(4)
        count = Node("fixed", "{} & 3", (self.of("i32", 1),))
        self.variables["counter"].append(name)
        body = block(self.statements(depth, ["break", "continue"]))
        self.variables["counter"].pop()
        if form == 0:
            return statement(f"for {name} in ti.static(range(2)):\n{{}}", body, python=f"for {name} in range(2):\n{{}}")
        if form == 1:
            return statement(f"for {name} in range({self.rng.choice(['3', 'n', '1, 6, 2'])}):\n{{}}", body)
        if form == 2:
            return statement(f"for {name} in range({{}}):\n{{}}", count, body)
        return statement(f"{name} = {{}}\nwhile {name} > 0:\n    {name} -= 1\n{{}}", count, body)

    def part_of(self, place, type):
        """The place itself or, at times, a part of it."""
        parts = {
            "vec": [("[1]", "f32"), ("[j % 3]", "f32")],
            "ivec": [("[i % 2]", "i32")],
            "mat": [("[1, j % 2]", "i32")],
            "record": [(".push", "vec"), (".small", "u64"), (".push[j % 3]", "f32")],
        }.get(type)
        suffix, type = self.rng.choice(parts) if parts and self.chance(0.5) else ("", type)
        return place + suffix, type

    def put(self, place, type, *children, wrap="{}"):
        value = self.bounded(self.of(type, 2))
        holes = [f"{{{k}}}" for k in range(len(children) + 1)]
        place = place.format(*holes[:-1])
        if type in INTEGERS and self.chance(0.3):
            sign = self.rng.choice("+-" if wrap != "{}" else "+-*^|&")
            python = f"{place} = {wrap.format(f'{place} {sign} {holes[-1]}')}"
            return statement(f"{place} {sign}= {holes[-1]}", *children, value, python=python)
        return statement(
            f"{place} = {holes[-1]}", *children, value, python=f"{place} = {wrap.format(holes[-1])}.copy()"
        )

    def assignment(self):
        type = self.rng.choice(self.types)
        return self.put(*self.part_of(self.rng.choice(self.variables[type]), type))

    def store(self):
        target = self.rng.choice(self.written)
        indices = (self.index(0), self.index(1)) if self.is_ordered and self.chance(0.5) else ()
        place, type = self.part_of(target.name + ("[{}, {}]" if indices else "[i, j]"), target.type)
        return self.put(place, type, *indices, wrap="quantised({})" if target.kind == "quant" else "{}")

    def accumulation(self):
        if self.is_differentiable:
            return statement("loss[None] += {}", self.bounded(self.of("f64", 2)))
        target = self.accumulator
        if target is None or self.chance(0.3):
            return statement("total += {}", self.of("i32", 2))
        place, parts = f"{target.name}[{{0}}, {{1}}]", (self.index(0), self.index(1), self.of(target.type, 2))
        if self.update == "max":
            return statement(f"ti.atomic_max({place}, {{2}})", *parts, python=f"{place} = np.maximum({place}, {{2}})")
        python = f"{place} = quantised({place} + {{2}})" if target.kind == "quant" else None
        return statement(f"{place} {self.update} {{2}}", *parts, python=python)
