"""Writes LLVM assembly as text, with structured control flow on top.

`pure` shares equal instructions and lifts each out of every loop that it does not depend on. That is all the
optimisation that address arithmetic needs, so LLVM's own middle end can be left out.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tiercel.ir import DataType
from tiercel.ir.types import Number, f16, u1

_FLOAT_NAMES = {16: "half", 32: "float", 64: "double"}
_LIKELY = {None: "", True: ", !prof !0", False: ", !prof !1"}
_WEIGHTS = '!0 = !{!"branch_weights", i32 1000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 1000}\n'


def scalar_type(type: DataType) -> str:
    return _FLOAT_NAMES[type.bits] if type.is_float else f"i{type.bits}"


def memory_type(type: DataType) -> str:
    return "i8" if type is u1 else scalar_type(type)


def literal(type: DataType, number: Number) -> str:
    if type is u1:
        return "true" if number else "false"
    if type is f16:
        return f"0xH{type.to_bits(number):04X}"
    return f"0x{struct.pack('>d', number).hex()}" if type.is_float else str(number)


class Module:
    def __init__(self, attributes: str = "") -> None:
        self.attributes = attributes
        """Given to every function, as `#0`."""
        self.parts: dict[str, str] = {}
        """Definitions and declarations, by name."""

    def declare(self, name: str, result: str, params: Sequence[str]) -> None:
        if name not in self.parts:
            self.parts[name] = f"declare {result} {name}({', '.join(params)})"

    def text(self) -> str:
        return "\n".join([*self.parts.values(), f"attributes #0 = {{ nounwind {self.attributes} }}", _WEIGHTS])


class FunctionWriter:
    def __init__(
        self, module: Module, name: str, result: str, params: Sequence[str], prefix: str = "", attributes: str = ""
    ) -> None:
        self.module = module
        self.name = name
        self.params = [f"%p{k}" for k in range(len(params))]
        listed = ", ".join(f"{type} {param}" for type, param in zip(params, self.params, strict=True))
        self._header = f"define {prefix} {result} {name}({listed}) #0 {attributes} {{\nentry:"
        module.parts[name] = ""  # The name is taken, even while the body is being written.
        self.block = "entry"
        self.depths: dict[str, int] = {}
        """How many loops surround each value's definition, where that is not zero."""
        self._entry: list[str] = []
        self._lines: list[str | list[str]] = [self._entry]
        self._count = 0
        self._known: dict[str, str] = {}
        self._scopes: list[list[str]] = [[]]
        self._loops: list[tuple[list[str], list[str]]] = []  # The lines just before each, and the scope they are in.

    def finish(self) -> None:
        lines = [self._header]
        for item in self._lines:
            lines.append(item) if isinstance(item, str) else lines.extend(item)
        self.module.parts[self.name] = "\n".join([*lines, "}"])

    # Instructions.

    def fresh(self) -> str:
        self._count += 1
        name = f"%v{self._count}"
        if self._loops:
            self.depths[name] = len(self._loops)
        return name

    def do(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, text: str) -> str:
        name = self.fresh()
        self._lines.append(f"{name} = {text}")
        return name

    def at_entry(self, text: str) -> str:
        self._count += 1
        self._entry.append(f"%v{self._count} = {text}")
        return f"%v{self._count}"

    def pure(self, text: str, *operands: str) -> str:
        """An instruction that cannot trap and depends only on `operands`."""
        name = self._known.get(text)
        if name is not None:
            return name
        self._count += 1
        name = self._known[text] = f"%v{self._count}"
        depth, depths = 0, self.depths
        for operand in operands:
            if depths.get(operand, 0) > depth:
                depth = depths[operand]
        if depth:
            depths[name] = depth
        lines, scope = self._loops[depth] if depth < len(self._loops) else (self._lines, self._scopes[-1])
        lines.append(f"{name} = {text}")
        scope.append(text)
        return name

    def binary(self, instruction: str, type: str, x: str, y: str) -> str:
        return self.pure(f"{instruction} {type} {x}, {y}", x, y)

    def convert(self, instruction: str, source: str, x: str, target: str) -> str:
        return x if source == target else self.pure(f"{instruction} {source} {x} to {target}", x)

    def select(self, condition: str, type: str, x: str, y: str, condition_type: str = "i1") -> str:
        return self.pure(f"select {condition_type} {condition}, {type} {x}, {type} {y}", condition, x, y)

    def offset(self, pointer: str, bytes: str | int) -> str:
        return (
            pointer if bytes == 0 else self.pure(f"getelementptr i8, ptr {pointer}, i64 {bytes}", pointer, str(bytes))
        )

    def call_text(self, name: str, result: str, args: Sequence[tuple[str, str]], flags: str = "") -> str:
        if name[0] == "@":
            self.module.declare(name, result, [type for type, _ in args])
        return f"call {flags} {result} {name}({', '.join([f'{type} {value}' for type, value in args])})"

    def call(self, name: str, result: str, *args: tuple[str, str]) -> str:
        text = self.call_text(name, result, args)
        if result != "void":
            return self.emit(text)
        self.do(text)
        return ""

    def intrinsic(self, name: str, type: str, *operands: str, flags: str = "", extra: str | None = None) -> str:
        """A pure LLVM intrinsic whose operands and result have one type. `extra` is a last, constant `i1`."""
        args = [(type, operand) for operand in operands] + ([("i1", extra)] if extra else [])
        return self.pure(self.call_text(f"@llvm.{name}.{mangle(type)}", type, args, flags), *operands)

    # Control flow.

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def branch(self, condition: str, if_true: str, if_false: str, likely: bool | None = None) -> None:
        self._lines.append(f"br i1 {condition}, label %{if_true}, label %{if_false}{_LIKELY[likely]}")

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Code that does not dominate what follows it."""
        self._scopes.append([])
        yield
        for text in self._scopes.pop():
            del self._known[text]

    @contextmanager
    def bail_out(self, condition: str) -> Iterator[None]:
        """Code for when `condition` holds, which is rare. It must end by leaving the function."""
        rare, usual = self.label(), self.label()
        self.branch(condition, rare, usual, False)
        self.begin(rare)
        with self.scope():
            yield
        self.begin(usual)

    def conditional(
        self,
        condition: str,
        then: Callable[[], Sequence[str] | None],
        otherwise: Callable[[], Sequence[str] | None] | Sequence[str] = (),
        types: Sequence[str] = (),
        likely: bool | None = None,
    ) -> list[str]:
        """Gives the values of the arm that ran. `otherwise` may be just values, when there is nothing to do."""
        first, second, join = self.label(), self.label(), self.label()
        self.branch(condition, first, second if callable(otherwise) else join, likely)
        arms: list[tuple[str, Sequence[str]]] = [] if callable(otherwise) else [(self.block, otherwise)]
        for label, arm in ((first, then), (second, otherwise)):
            if callable(arm):
                self.begin(label)
                with self.scope():
                    values = arm()
                arms.append((self.block, values or ()))
                self.do(f"br label %{join}")
        self.begin(join)
        (one, ones), (other, others) = arms
        return [self.emit(f"phi {t} [{ones[k]}, %{one}], [{others[k]}, %{other}]") for k, t in enumerate(types)]

    def loop(
        self,
        enter: str,
        types: Sequence[str],
        initial: Sequence[str],
        body: Callable[..., tuple[str, Sequence[str]]],
    ) -> list[str]:
        """If `enter`, runs `body(*values)`, which gives (again?, next values), until not again. Gives the last."""
        if enter != "true":
            return self.conditional(enter, lambda: self.loop("true", types, initial, body), initial, types)
        before: list[str] = []
        phis: list[str] = []
        origin, head, after = self.block, self.label(), self.label()
        self._lines += [before, f"br label %{head}"]
        self.begin(head)
        self._lines.append(phis)
        self._loops.append((before, self._scopes[-1]))
        values = [self.fresh() for _ in types]
        with self.scope():
            again, following = body(*values)
        self._loops.pop()
        latch = self.block
        for value, type, first, later in zip(values, types, initial, following, strict=True):
            phis.append(f"{value} = phi {type} [{first}, %{origin}], [{later}, %{latch}]")
        self.branch(again, head, after)
        self.begin(after)
        return [self.emit(f"phi {type} [{value}, %{latch}]") for type, value in zip(types, following, strict=True)]


def mangle(type: str) -> str:
    """How a type is spelt in the name of an intrinsic."""
    if type[0] == "<":
        count, _, element = type[1:-1].split()
        return f"v{count}{mangle(element)}"
    return {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}.get(type, type)
