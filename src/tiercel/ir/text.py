"""The IR as text: for reading, for tests of passes, and as the key of the kernel cache.

    kernel fast_math
    arg %0:i32 0 1000
    memory $0 array
    buffer @0 f32 $0+0 solid %0*4
    body {
      parallel ~{} 0:i32 %0 { %1:i32
        %2:f32 = load @0 %1
        %3:f32 = mul %2 2.0:f32
        store @0 %1 %3
      }
    }

`@` is a buffer, `&` a function, `#` a site, `~` a loop plan and `!exact` shields an op from fast math. A buffer's
axes are `extent*stride`. Names, positions and the words of sites are left out.
"""

from __future__ import annotations

import dataclasses
import json
import math
from typing import Any

from tiercel.ir import ops
from tiercel.ir.builder import Builder
from tiercel.ir.nodes import Block, Buffer, Effect, Function, Kernel, LoopPlan, Memory, Op, Site, Space, Value
from tiercel.ir.types import TYPES

_FLAGS = ("fast_math", "arrays_overlap")
_BUFFER_FLAGS = ("solid", "synchronised")


def show(kernel: Kernel) -> str:
    return _Printer(kernel).text()


class _Printer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.values: dict[Value, str] = {}
        self.count = 0
        self.buffers: dict[Buffer, str] = {}
        self.memories = {memory: f"${k}" for k, memory in enumerate(kernel.memories)}
        self.functions = {function: f"&{k}" for k, function in enumerate(kernel.functions.values())}
        self.lines: list[str] = []

    def text(self) -> str:
        kernel = self.kernel
        head = [" ".join(["kernel", *(flag for flag in _FLAGS if getattr(kernel, flag))])]
        head += [" ".join(["arg", self.define(arg), *map(str, arg.attr or ())]) for arg in kernel.args]
        for memory, name in self.memories.items():
            head.append(f"memory {name} {memory.space.value}{' huge' * memory.huge}{' padded' * memory.padded}")
        for function, name in self.functions.items():
            words = ["function", name, *map(str, function.result_types), *["outlined"] * function.outlined]
            self.blocks(" ".join(words), (function.body,), "")
        self.blocks("body", (kernel.body,), "")
        for buffer, name in self.buffers.items():
            axes = [f"{self.size(n)}*{self.size(step)}" for n, step in zip(buffer.shape, buffer.strides, strict=True)]
            place = f"{self.memories.get(buffer.memory, buffer.memory.space.value)}+{buffer.offset}"
            flags = [flag for flag in _BUFFER_FLAGS if getattr(buffer, flag)]
            head.append(" ".join(["buffer", name, buffer.type.name, place, *flags, *axes]))
        return "\n".join([*head, *self.lines, ""])

    def size(self, size: int | Value) -> str:
        return self.use(size) if isinstance(size, Value) else str(size)

    def define(self, value: Value) -> str:
        name = self.values[value] = f"%{self.count}"
        self.count += 1
        return f"{name}:{value.type.name}"

    def use(self, value: Value) -> str:
        if value.op is not ops.CONST:
            return self.values.get(value, "%undefined")
        is_negative_nan = value.attr != value.attr and math.copysign(1, value.attr) < 0
        return f"{'-' * is_negative_nan}{value.attr!r}:{value.type.name}"

    def attribute(self, attr: Any) -> str:
        if isinstance(attr, Buffer):
            return " " + self.buffers.setdefault(attr, f"@{len(self.buffers)}")
        if isinstance(attr, Function):
            return " " + self.functions[attr]
        if isinstance(attr, LoopPlan):
            chosen = {key: value for key, value in vars(attr).items() if value and key not in ("name", "why")}
            return " ~" + json.dumps(chosen, separators=(",", ":"))
        return f" #{attr}" if isinstance(attr, int) else f" !{attr}" if isinstance(attr, str) else ""

    def blocks(self, line: str, blocks: tuple[Block, ...], indent: str) -> None:
        inner = indent + "  "
        for block in blocks:
            self.lines.append(" ".join([indent + line, "{", *map(self.define, block.params)]))
            for inst in block.body:
                text = inst.op.name if inst.attr is None else inst.op.name + self.attribute(inst.attr)
                text = " ".join([text, *map(self.use, inst.args)])
                if inst.type is not None:
                    text = f"{self.define(inst)} = {text}"
                elif inst.results:
                    text = f"{' '.join(map(self.define, inst.results))} = {text}"
                if inst.blocks:
                    self.blocks(text, inst.blocks, inner)
                else:
                    self.lines.append(inner + text)
            if block.yields:
                self.lines.append(" ".join([inner + "yield", *map(self.use, block.yields)]))
            line = "}"
        self.lines.append(indent + "}")


def parse(text: str) -> Kernel:
    """The kernel that `show` would print as `text`. Raises `ValueError`, with the line, if there is none."""
    parser = _Parser()
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if line.strip():
                parser.line(line.split())
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"line {number} is not valid IR: {line.strip()}") from error
    if parser.open:
        raise ValueError("the IR ends inside a block")
    return parser.kernel


class _Parser:
    MAX_SITES = 1 << 20

    def __init__(self) -> None:
        self.kernel = Kernel("parsed", fast_math=False)
        self.named: dict[str, Any] = {}
        self.open: list[Block] = []

    def define(self, word: str, op: Op) -> Value:
        name, type = word.split(":")
        value = self.named[name] = Value(op, TYPES[type])
        return value

    def operand(self, word: str) -> Value:
        if not isinstance(value := self.use(word), Value):
            raise ValueError(word)
        return value

    def use(self, word: str) -> Any:
        if word[0] in "%@$":
            return self.named[word]
        if ":" not in word:
            return int(word)
        number, type = word.split(":")
        return Builder(self.kernel).const(TYPES[type], float(number) if TYPES[type].is_float else int(number))

    def function(self, name: str) -> Function:
        return self.kernel.functions.setdefault(name, Function(()))

    def line(self, words: list[str]) -> None:
        params = None
        if "{" in words:
            words, params = words[: words.index("{")], words[words.index("{") + 1 :]
        if not self.open:
            block = self.declaration(*words)
        elif words[0] == "yield":
            self.open[-1].yields = [self.operand(word) for word in words[1:]]
            return
        else:
            self.open.pop() if words[0] == "}" else self.instruction(words)
            if params is None:
                return
            block = Block()
            self.open[-1].body[-1].blocks += (block,)
        if block is not None:
            block.params = [self.define(word, ops.PARAM) for word in params or ()]
            self.open.append(block)

    def declaration(self, kind: str, *words: str) -> Block | None:
        if kind == "kernel":
            for flag in _FLAGS:
                setattr(self.kernel, flag, flag in words)
        elif kind == "arg":
            self.kernel.args.append(self.define(words[0], ops.ARG))
            self.kernel.args[-1].attr = tuple(map(int, words[1:])) or None
        elif kind == "memory":
            self.named[words[0]] = Memory(Space(words[1]), "huge" in words, "padded" in words)
            self.kernel.memories.append(self.named[words[0]])
        elif kind == "buffer":
            base, offset = words[2].split("+")
            memory = self.named[base] if base[0] == "$" else Memory(Space(base))
            axes = [[self.use(size) for size in word.split("*")] for word in words[3:] if word not in _BUFFER_FLAGS]
            shape, strides = tuple(n for n, _ in axes), tuple(step for _, step in axes)
            flags: dict[str, Any] = {flag: flag in words for flag in _BUFFER_FLAGS}
            self.named[words[0]] = Buffer(memory, TYPES[words[1]], shape, strides, int(offset), **flags)
        elif kind == "function":
            function = self.function(words[0])
            function.result_types = tuple(TYPES[word] for word in words[1:] if word != "outlined")
            function.outlined = "outlined" in words
            return function.body
        elif kind == "body":
            return self.kernel.body
        else:
            raise ValueError(kind)
        return None

    def instruction(self, words: list[str]) -> None:
        outputs = words[: words.index("=")] if "=" in words else []
        name, *rest = words[len(outputs) + bool(outputs) :]
        op = Op.table[name]
        attr = self.attribute(rest.pop(0)) if rest and rest[0][0] in "@&#~!" else None
        args = tuple(map(self.operand, rest))
        if op in ops.ACCESSES and not isinstance(attr, Buffer):
            raise ValueError(name)
        if outputs and op.effect is not Effect.NESTED:
            inst = self.define(outputs[0], op)
        else:
            inst = Value(op, None)
            inst.results = tuple(self.define(word, ops.RESULT) for word in outputs)
        inst.args, inst.attr = args, inst.type if op.pure and op.typing is None else attr
        self.open[-1].body.append(inst)

    def attribute(self, word: str) -> Any:
        if word[0] == "~":
            plan = LoopPlan(**json.loads(word[1:]))
            return dataclasses.replace(plan, reductions=tuple(plan.reductions))
        if word[0] == "#":
            number = int(word[1:])
            if not 0 <= number < self.MAX_SITES:
                raise ValueError(word)
            site = Site(lambda *details: " ".join(map(str, details)), AssertionError)
            self.kernel.sites += [site] * (number + 1 - len(self.kernel.sites))
            return number
        return self.function(word) if word[0] == "&" else word[1:] if word[0] == "!" else self.named[word]
