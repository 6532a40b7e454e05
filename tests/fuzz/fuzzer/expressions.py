"""Random expressions. They keep to where NumPy and the language agree bit for bit, and never give NaN."""

from fuzzer.containers import COMPOUNDS
from fuzzer.trees import Node

INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
FLOATS = ["f32", "f64"]


class Expressions:
    def __init__(self, rng, shape):
        self.rng, self.shape = rng, shape
        self.scalars = []
        self.variables = {}
        """By type. Those of "counter" are i32s that cannot be assigned."""
        self.readable = []
        """Containers that may be read anywhere."""
        self.own = []
        """Containers that may be read at the iteration's own cell."""

    def chance(self, odds):
        return self.rng.random() < odds

    def literal(self, type):
        number = self.rng.randint(-20, 20) / 4 if type in FLOATS else self.rng.choice([0, 1, 2, 3, 7, 100])
        return Node(type, f"ti.{type}({number})", python=f"{type}({number})")

    def index(self, axis):
        rng, own, extent = self.rng, "ij"[axis], self.shape[axis]
        step = rng.choice([-2, -1, 1, 3])
        if self.chance(0.2):
            return Node("fixed", f"({{}} % {extent})", (self.of("i32", 1),), f"(int({{}}) % {extent})")
        forms = [own, own, f"({own} + {step}) % {extent}", f"min(max({own} + {step}, 0), {extent - 1})"]
        forms += [f"{extent - 1} - {own}", f"{own} // 2", f"{own} * 2 % {extent}", f"{'ji'[axis]} % {extent}"]
        return Node("fixed", rng.choice([*forms, str(rng.randrange(extent))]))

    def cell(self, type):
        """A read of a container, if there is one of that type."""
        choices = [x for x in (*self.readable, *self.own) if x.type == type]
        if not choices:
            return None
        chosen = self.rng.choice(choices)
        if chosen in self.own:
            return Node(type, f"{chosen.name}[i, j]")
        if self.chance(0.15) and type in self.scalars:
            guarded = f"({chosen.name}[i, j - 1] if j > 0 else {{}})"
            return Node(type, guarded, (self.literal(type),))
        return Node(type, f"{chosen.name}[{{}}, {{}}]", (self.index(0), self.index(1)))

    def leaf(self, type):
        if self.chance(0.5) and (cell := self.cell(type)):
            return cell
        if type == "i32" and self.chance(0.4):
            name = self.rng.choice(self.variables["counter"])
            return Node(type, name, python=f"i32({name})")
        if self.variables.get(type) and self.chance(0.8):
            return Node(type, self.rng.choice(self.variables[type]))
        return self.built(type, 0)

    def built(self, type, depth):
        """From its parts."""
        if type == "record":
            parts = self.of("i32", depth), self.of("vec", depth), self.of("u64", depth)
            return Node(type, "Record({}, {}, {})", parts, "record({}, {}, {})")
        if type not in COMPOUNDS:
            return self.literal(type)
        form = {"vec": "[{}, {}, {}]", "ivec": "[{}, {}]", "mat": "[[{}, {}], [{}, {}]]"}[type]
        entries = tuple(self.of(COMPOUNDS[type][0], depth) for _ in range(form.count("{}")))
        return Node(type, f"ti.{'Matrix' if type == 'mat' else 'Vector'}({form})", entries, f"np.array({form})")

    def condition(self, depth):
        rng = self.rng
        if depth and self.chance(0.3):
            form = rng.choice(["({} and {})", "({} or {})", "({} and not {})"])
            return Node("bool", form, (self.condition(depth - 1), self.condition(depth - 1)))
        if self.chance(0.3):
            forms = ["(i + j) % 2 == 0", "j % 3 == 1", "i > 0", f"j < {self.shape[1] - 1}", "j >= n"]
            return Node("bool", f"({rng.choice(forms)})")
        type = rng.choice(self.scalars)
        sides = self.of(type, depth), self.of(type, 0)
        return Node("bool", f"({{}} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {{}})", sides)

    def bounded(self, node):
        """Floats that are kept stay small, so that nothing overflows."""
        if node.type == "record":
            return Node("fixed", "bounded_record({})", (node,))
        if node.type not in [*FLOATS, "vec"]:
            return node
        return Node("fixed", "ti.min(ti.max({}, -99), 99)", (node,), "np.minimum(np.maximum({}, -99), 99)")

    def of(self, type, depth):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(type)
        if self.chance(0.1):
            sides = self.of(type, depth - 1), self.condition(depth - 1), self.of(type, depth - 1)
            return Node(type, "({} if {} else {})", sides)
        if type == "record":
            return self.built(type, depth - 1)
        if self.chance(0.25):
            return self.converted(type, depth - 1)
        kernel, python = self.rng.choice(self.operations(type))
        return Node(type, kernel, tuple(self.of(type, depth - 1) for _ in range(kernel.count("{}"))), python)

    def operations(self, type):
        scalar = COMPOUNDS.get(type, [type])[0]
        forms = ["({} + {})", "({} - {})", "({} * {})", "ti.min({}, {})", "ti.max({}, {})", "blend({}, {})"]
        if scalar in FLOATS:
            forms += ["({} / (abs({}) + ONE))", "ti.sqrt(abs({}) + ONE)", "ti.floor({})", "(-{})"]
        else:
            forms += ["({} ^ {})", "({} & {})", "({} | {})", "(~{})", "({} << ({} & SEVEN))", "({} >> ({} & SEVEN))"]
            forms += ["({} // (({} & SEVEN) + ONE))", "({} % (({} & SEVEN) + ONE))", "({} // SEVEN)"]
        forms += {"mat": ["({} @ {})", "{}.transpose()"], "i32": ["digit_sum({})", "first_above({}, {})"]}.get(type, [])
        kernels = [
            x.replace("ONE", f"ti.{scalar}({1.0 if scalar in FLOATS else 1})").replace("SEVEN", f"ti.{scalar}(7)")
            for x in forms
        ]
        names = {
            "ti.min": "np.minimum",
            "ti.max": "np.maximum",
            "ti.sqrt": "np.sqrt",
            "ti.floor": "np.floor",
            "ti.": "",
        }
        pythons = kernels
        for ours, theirs in names.items():
            pythons = [x.replace(ours, theirs) for x in pythons]
        return list(zip(kernels, pythons, strict=True))

    def converted(self, type, depth):
        """From a value of another type."""
        rng = self.rng
        if type == "vec" and self.chance(0.5):
            return Node(type, "{}.zxy", (self.of(type, depth),), "{}[[2, 0, 1]]")
        if type == "ivec" and self.chance(0.5):
            return Node(type, "({} @ {})", (self.of("mat", depth), self.of(type, depth)))
        if type in COMPOUNDS:
            return self.built(type, depth)
        parts = {
            "i32": [("record", "{}.count"), ("ivec", "{}[1]"), ("mat", "{}[j % 2, 1]"), ("mat", "{}[0, i % 2]")],
            "f32": [("record", "{}.push[2]"), ("vec", "{}[(i + j) % 3]"), ("vec", "{}[0]")],
            "u64": [("record", "{}.small")],
        }.get(type, [])
        parts = [(whole, form) for whole, form in parts if whole in self.variables]
        if parts and self.chance(0.7):
            whole, form = rng.choice(parts)
            return Node(type, form, (self.of(whole, depth),), f"{type}({form})".replace(".count", "['count']"))
        source = self.bounded(self.of(rng.choice(self.scalars), depth))
        if source.type == "fixed" and type in INTEGERS:
            source = Node("fixed", "ti.cast({}, ti.i32)", (source,), "{}.astype(i32)")
        elif source.type in INTEGERS and type in FLOATS:
            source = Node("fixed", "ti.cast({}, ti.i8)", (source,), "{}.astype(i8)")
        return Node(type, f"ti.cast({{}}, ti.{type})", (source,), f"{{}}.astype({type})")
