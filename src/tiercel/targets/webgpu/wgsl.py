"""A lowered task as WGSL.

An integer of fewer than 32 bits is held in 32, extended by its sign, and an `f16` as its bits. A view of a memory is
named after the memory's slot until `link` learns which memories share a buffer.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence, Set

from tiercel.errors import InternalError, TaichiCompilationError
from tiercel.ir import Block, Buffer, DataType, Kernel, Op, Space, Value, ops
from tiercel.ir.types import f16, f32, f64, u1, u32, unsigned
from tiercel.layout.allocation import round_up
from tiercel.passes import thread_ops as threads
from tiercel.targets.webgpu.adapters import F64, INT64, INT64_ATOMICS, SUBGROUP_BARRIER, SUBGROUPS
from tiercel.targets.webgpu.guards import Slots
from tiercel.targets.webgpu.words import INPUT, SWAP

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "and": "&", "or": "|", "xor": "^"}
_OPERATORS |= {"eq": "==", "lt": "<", "le": "<="}
_FUNCTIONS = {name: name for name in "abs min max sqrt floor ceil trunc fma exp log sin cos".split()}  # noqa: SIM905
_FUNCTIONS |= {"rint": "round", "popcount": "countOneBits", "clz": "countLeadingZeros"}
_TEMPLATES: dict[Op, str] = {
    **{Op.table[name]: f"{{0}} {symbol} {{1}}" for name, symbol in _OPERATORS.items()},
    ops.NE: "!({0} == {1})",  # `!=` is false for NaN.
    ops.NOT: "~{0}",
    ops.NEG: "-{0}",
    ops.SHL: "{0} << u32({1})",
    ops.SHR: "{0} >> u32({1})",
    ops.SELECT: "select({2}, {1}, {0})",
    ops.COPY: "{0}",
    threads.THREAD: "i32(thread)",
    threads.BLOCK: "i32(block.x)",
    threads.GRID_SIZE: "i32(grid.x)",
    threads.BARRIER: "workgroupBarrier(); storageBarrier()",
}
_OF_TRUTHS = {ops.NOT: "!{0}", ops.XOR: "{0} != {1}"}

# A subgroup of more than 32 lanes counts as several warps. Each op has a second form, for warps of one lane.
_SHUFFLE = "subgroupShuffle({{1}}, (member & ~31u) + select(member & 31u, {0}, {0} < min(members, 32u)))"
_WARP_OPS: dict[Op, tuple[str, str]] = {
    threads.LANE: ("i32(member & 31u)", "0i"),
    threads.WARP_SIZE: ("i32(min(members, 32u))", "1i"),
    threads.ACTIVE: ("subgroupBallot(true)[member >> 5u]", "1u"),
    threads.BALLOT: ("subgroupBallot({1})[member >> 5u] & {0}", "u32({1})"),
    threads.SHUFFLE: (_SHUFFLE.format("({2} & (min(members, 32u) - 1u))"), "{1}"),
    threads.SHUFFLE_UP: (_SHUFFLE.format("((member & 31u) - {2})"), "{1}"),
    threads.SHUFFLE_DOWN: (_SHUFFLE.format("((member & 31u) + {2})"), "{1}"),
    threads.SHUFFLE_XOR: (_SHUFFLE.format("((member & 31u) ^ {2})"), "{1}"),
    threads.WARP_BARRIER: ("subgroupBarrier()", ""),
}
_BUILT_INS = (
    "@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) block: vec3u, "
    "@builtin(num_workgroups) grid: vec3u"
)
_SUBGROUP_BUILT_INS = ", @builtin(subgroup_invocation_id) member: u32, @builtin(subgroup_size) members: u32"
_SUFFIXES = {"i32": "i", "u32": "u", "i64": "li", "u64": "lu", "f32": "f", "f64": "lf"}
_VIEW = re.compile(r"\bm(\d+)_(atomic_)?(\w+)")


def link(text: str, groups: Mapping[int, int], input_size: int) -> tuple[str, list[int]]:
    """Declares the bindings, given a slot that stands for each slot's buffer. Gives that slot for each binding."""
    text = _VIEW.sub(lambda view: f"m{groups[int(view[1])]}_{view[2] or ''}{view[3]}", text)
    views = sorted(set(_VIEW.findall(text)))
    lines = [f"@group(0) @binding(0) var<uniform> inputs: array<vec4u, {round_up(input_size, 16) // 16}>;"]
    for k, (slot, atomic, type) in enumerate(views, 1):
        cell = f"atomic<{type}>" if atomic else type
        lines.append(f"@group(0) @binding({k}) var<storage, read_write> m{slot}_{atomic}{type}: array<{cell}>;")
    return "\n".join([*lines, text]), [int(slot) for slot, _, _ in views]


class Shader:
    def __init__(self, task: Kernel, slots: Slots, block_size: int, features: Set[str], adapter: str) -> None:
        self.task, self.slots, self.block_size, self.features, self.adapter = task, slots, block_size, features, adapter
        self.used_slots: set[int] = set()
        self.shared_bytes = 0
        self._names: dict[Value | Buffer, str] = {}
        self._globals: list[str] = []
        self._locals: list[str] = []
        self._lines: list[str] = []
        self._built_ins = _BUILT_INS
        self.block(task.body)
        head = f"@compute @workgroup_size({block_size}) fn main({self._built_ins}) {{"
        self.text = "\n".join([*self._globals, head, *self._locals, *self._lines, "}"])

    def require(self, feature: str, what: str) -> None:
        if feature not in self.features:
            raise TaichiCompilationError(
                f"kernel `{self.task.name}` uses {what}, but {self.adapter} lacks the feature {feature}: "
                "do without, or use another arch"
            )

    # Values.

    def type(self, type: DataType) -> str:
        if type.bits == 64:
            self.require(F64 if type is f64 else INT64, f"ti.{type}")
        if type.bits >= 32:
            return type.name
        return "bool" if type is u1 else "i32" if type.is_integer and type.is_signed else "u32"

    def literal(self, type: DataType, number: float) -> str:
        name = self.type(type)
        if type is u1:
            return "true" if number else "false"
        if type is f16:
            return f"{type.to_bits(number)}u"
        if not math.isfinite(number) or (type.is_signed and number == type.low):  # WGSL has no literal for these.
            bits = unsigned(max(type.bits, 32))
            return (
                f"bitcast<{name}>({self.literal(bits, type.to_bits(number) if type.is_float else bits.wrap(number))})"
            )
        return f"({number!r}{_SUFFIXES[name]})" if math.copysign(1, number) < 0 else f"{number!r}{_SUFFIXES[name]}"

    def name(self, value: Value) -> str:
        return self.literal(value.type, value.attr) if value.op is ops.CONST else self._names[value]

    def fresh(self, thing: Value | Buffer) -> str:
        name = self._names[thing] = f"v{len(self._names)}"
        return name

    def convert(self, x: str, source: DataType, target: DataType) -> str:
        if target is u1:
            return f"!({x} == {self.literal(source, 0)})"
        name, spare = self.type(target), 32 - target.bits
        if source.is_float and spare > 0:
            x = f"i32({x})"
        if source.is_integer and target.is_integer and source.bits < target.bits == 64:
            x = f"{'i' if source.is_signed else 'u'}64({x})"  # wgpu would extend it by the target's sign.
        if spare <= 0 or source is u1:
            return f"{name}({x})"
        return f"({name}({x}) << {spare}u) >> {spare}u" if target.is_signed else f"u32({x}) & {2**target.bits - 1}u"

    def expression(self, inst: Value, args: Sequence[str]) -> str:
        op = inst.op
        source = inst.args[0].type if inst.args else u32
        if op is ops.BITCAST and source.bits >= 32:
            return f"bitcast<{self.type(inst.type)}>({args[0]})"
        if op is ops.BITCAST:
            return self.convert(args[0], u32, unsigned(16) if inst.type is f16 else inst.type)
        if op is ops.CAST and f16 in (source, inst.type):
            return f"pack2x16float(vec2({args[0]}, 0f))" if source is f32 else f"unpack2x16float({args[0]}).x"
        if op is ops.CAST:
            return self.convert(args[0], source, inst.type)
        if op is ops.NEG and not source.is_signed:
            return f"{self.literal(source, 0)} - {args[0]}"
        if op in (ops.SHL, ops.SHR) and inst.args[1].op is ops.CONST:  # wgpu cannot convert a literal of 64 bits.
            args = [args[0], inst.args[1].attr]
        if op is INPUT:
            return f"inputs[{inst.attr[0] // 2}][{inst.attr[0] % 2 * 2 + inst.attr[1]}]"
        if op is threads.BLOCK_SIZE:
            return f"{self.block_size}i"
        if op in ops.ACCESSES or op is SWAP:
            return self.access(inst, args)
        if op in _WARP_OPS:
            return self.warp_op(op).format(*args)
        if op.name in _FUNCTIONS:
            return f"{_FUNCTIONS[op.name]}({', '.join(args)})"
        if op in _TEMPLATES:
            return (_OF_TRUTHS if source is u1 and op in _OF_TRUTHS else _TEMPLATES)[op].format(*args)
        if op is threads.BLOCK_FENCE or op is threads.GRID_FENCE:
            raise TaichiCompilationError(
                f"kernel `{self.task.name}` has a memory fence, which WebGPU lacks: use ti.simt.block.sync(), "
                "or end the loop there"
            )
        raise InternalError(f"`{op.name}` of {source} reached the code generator")

    def warp_op(self, op: Op) -> str:
        if SUBGROUPS not in self.features:
            return _WARP_OPS[op][1]
        if op is threads.WARP_BARRIER:
            self.require(SUBGROUP_BARRIER, "ti.simt.subgroup.barrier()")
        self._built_ins = _BUILT_INS + _SUBGROUP_BUILT_INS
        return _WARP_OPS[op][0]

    # Memory.

    def view(self, view: Buffer) -> str:
        type = self.type(view.type)
        if view.synchronised and view.type.bits == 64:
            self.require(INT64_ATOMICS, "an atomic or a parallel sum of 64 bits")
        if view.memory in self.slots:
            self.used_slots.add(int(self.slots[view.memory]))
            return f"m{self.slots[view.memory]:d}_{'atomic_' * view.synchronised}{type}"
        if view not in self._names:
            count = max(1, view.shape[0]) if isinstance(view.shape[0], int) else 1
            declared = f"{self.fresh(view)}: array<{f'atomic<{type}>' if view.synchronised else type}, {count}>;"
            if view.memory.space is Space.LOCAL:
                self._locals.append(f"var {declared}")
            else:
                self._globals.append(f"var<workgroup> {declared}")
                self.shared_bytes += round_up(count * view.type.size, 16)
        return self._names[view]

    def access(self, inst: Value, args: Sequence[str]) -> str:
        op, view, (index, *operands) = inst.op, inst.attr, args
        if view.memory not in self.slots and inst.args[0].op is ops.CONST and inst.args[0].attr >= view.shape[0]:
            index = "0"  # Its check fails, but WGSL would refuse it outright.
        cell = f"{self.view(view)}[{index}]"
        if not view.synchronised:
            return f"{cell} = {operands[0]}" if operands else cell
        if op is SWAP:
            return f"atomicCompareExchangeWeak(&{cell}, {', '.join(operands)}).exchanged"
        return f"atomic{(op.combine or op).name.capitalize()}({', '.join([f'&{cell}', *operands])})"

    # Control flow.

    def block(self, block: Block) -> list[str]:
        for inst in block.body:
            args = [self.name(arg) for arg in inst.args]
            if inst.op is ops.IF:
                self.branch(inst, args[0])
            elif inst.blocks:
                self.loop(inst, args)
            elif inst.type is None:
                self._lines.append(f"{self.expression(inst, args)};")
            else:
                text = self.expression(inst, args)
                self._lines.append(f"let {self.fresh(inst)}: {self.type(inst.type)} = {text};")
        return [self.name(value) for value in block.yields]

    def assign(self, cells: Sequence[str], values: Sequence[str]) -> None:
        self._lines += [f"{cell} = {value};" for cell, value in zip(cells, values, strict=True)]

    def branch(self, inst: Value, condition: str) -> None:
        cells = [self.fresh(result) for result in inst.results]
        self._lines += [f"var {cell}: {self.type(x.type)};" for cell, x in zip(cells, inst.results, strict=True)]
        for head, arm in zip((f"if {condition} {{", "} else {"), inst.blocks, strict=True):
            self._lines.append(head)
            self.assign(cells, self.block(arm))
        self._lines.append("}")

    def loop(self, inst: Value, args: list[str]) -> None:
        lines, (body,), counted = self._lines, inst.blocks, inst.op is ops.FOR
        cells = [self.fresh(x) for x in [inst] * counted + list(inst.results)]
        enter, initial = (f"{args[0]} < {args[1]}", [args[0], *args[2:]]) if counted else (args[0], args[1:])
        lines += [f"var {cell} = {value};" for cell, value in zip(cells, initial, strict=True)]
        lines.append(f"if {enter} {{ loop {{")
        lines += [f"let {self.fresh(param)} = {cell};" for param, cell in zip(body.params, cells, strict=True)]
        again, *following = self.block(body)
        if counted:
            following, again = [f"{cells[0]} + 1", *following], f"{again} & ({cells[0]} < {args[1]})"
        self.assign(cells, following)
        lines.append(f"if !({again}) {{ break; }} }} }}")
