"""Split a kernel into tasks that a GPU runs one after another: serial code on one thread, and parallel loops.

    n = count[None]                   serial:    n = count[None]
    h = 1 / size                                 count[None] = 0
    count[None] = 0           =>                 frame.n = n
    parallel i < n:                   parallel:  n, h = frame.n, 1 / size
        x[i] = i * h                             parallel i < n: x[i] = i * h

What crosses from one task to another lies in the frame, a further memory. Cheap values are computed again where
they are needed, so most kernels have no serial task. A branch around a parallel loop becomes a test in each task
within it, and a serial loop around one is left to the host. Expects loops to have no reductions.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from tiercel.ir import Block, Buffer, Builder, DataType, Kernel, Memory, Space, Value, ops
from tiercel.ir.builder import local_buffer
from tiercel.ir.effects import effects_of
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import u1
from tiercel.passes.aliasing import alias_class, classes_written
from tiercel.passes.loops import defined_in, parallel_loops, used_in

_MOST_RECOMPUTED = 64  # The cost of a value that every thread may as well work out for itself.
_ALIGNMENT = 8

Guards = tuple[tuple[Value, bool], ...]


@dataclass
class Repeat:
    """The next `count` steps run for as long as the `u1` at byte `flag` of the frame is true."""

    flag: int
    count: int = 0


@dataclass
class Schedule:
    steps: list[Kernel | Repeat]
    """Each task is a kernel of its own, with at most one parallel loop. Outside that loop it then only computes."""
    frame: Memory
    frame_size: int
    """The frame starts with the kernel's results, in eight bytes each."""


def split_tasks(kernel: Kernel) -> Schedule:
    return _Splitter(kernel).schedule()


@dataclass
class _Piece:
    guards: Guards
    is_parallel: bool
    block: Block = field(default_factory=Block)


class _Splitter:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.frame, self.frame_size = Memory(Space.FIELD), 0
        self.pieces: list[_Piece | Repeat] = []
        self.ends: list[tuple[Repeat, _Piece]] = []
        self.cells: dict[Value, Buffer] = {}
        self.locals: dict[Buffer, Buffer] = {}
        self.recipes: dict[Value, frozenset[Value]] = {}
        """For each value that is computed again: the instructions that this takes."""
        self.written = classes_written(kernel, kernel.body)

    def schedule(self) -> Schedule:
        body = self.kernel.body
        results = [self.reserve(value.type) for value in body.yields]
        self.cut(body, ())
        for cell, value in zip(results, body.yields, strict=True):
            self.assign(cell, value, ())
        # The last comes first, since a piece is needed if a later one uses its values.
        tasks = [self.task(x) if isinstance(x, _Piece) else x for x in reversed(self.pieces)][::-1]
        places = {id(piece): k for k, piece in enumerate(self.pieces)}
        for repeat, last in self.ends:
            repeat.count = sum(task is not None for task in tasks[places[id(repeat)] + 1 : places[id(last)] + 1])
        return Schedule([task for task in tasks if task is not None], self.frame, self.frame_size)

    def reserve(self, type: DataType, shape: tuple[int, ...] = ()) -> Buffer:
        buffer = dataclasses.replace(local_buffer(type, shape), memory=self.frame, offset=self.frame_size)
        self.frame_size += -(-math.prod(shape) * type.size // _ALIGNMENT) * _ALIGNMENT
        return buffer

    # Cutting the body into pieces.

    def serial(self, guards: Guards) -> _Piece:
        last = self.pieces[-1] if self.pieces else None
        ends_loop = bool(self.ends) and self.ends[-1][1] is last
        if not isinstance(last, _Piece) or last.is_parallel or last.guards != guards or ends_loop:
            self.pieces.append(last := _Piece(guards, is_parallel=False))
        return last

    def assign(self, cell: Buffer, value: Value, guards: Guards) -> None:
        self.serial(guards).block.body.append(Value(ops.STORE, None, (value,), cell))

    def cut(self, block: Block, guards: Guards) -> None:
        for inst in block.body:
            if inst.op is ops.PARALLEL:
                self.pieces.append(piece := _Piece(guards, is_parallel=True))
                piece.block.body.append(inst)
            elif inst.op is ops.DECLARE:
                self.locals[inst.attr] = self.reserve(inst.attr.type, inst.attr.shape)
            elif not any(any(parallel_loops(inner)) for inner in inst.blocks):
                self.serial(guards).block.body.append(inst)
                self.note_recipe(inst)
            elif inst.op is ops.IF:
                self.cut_branch(inst, guards)
            else:
                self.cut_loop(inst, guards)

    def cut_branch(self, branch: Value, guards: Guards) -> None:
        self.cells |= {result: self.reserve(result.type) for result in branch.results}
        for arm, truth in zip(branch.blocks, (True, False), strict=True):
            inner = (*guards, (branch.args[0], truth))
            self.cut(arm, inner)
            for result, value in zip(branch.results, arm.yields, strict=True):
                self.assign(self.cells[result], value, inner)

    def cut_loop(self, loop: Value, guards: Guards) -> None:
        (body,), flag, counted = loop.blocks, self.reserve(u1), loop.op is ops.FOR
        cells = [self.reserve(param.type) for param in body.params]
        self.cells |= zip(body.params, cells, strict=True)
        self.cells |= zip(loop.results, cells[counted:], strict=True)
        self.assign(flag, Builder(self.kernel).const(u1, False), ())
        with Builder(self.kernel, self.serial(guards).block):
            first = [loop.args[0] < loop.args[1], loop.args[0], *loop.args[2:]] if counted else loop.args
        for cell, value in zip([flag, *cells], first, strict=True):
            self.assign(cell, value, guards)
        self.pieces.append(repeat := Repeat(flag.offset))
        self.cut(body, ())
        last, following = self.serial(()), body.yields
        if counted:
            with Builder(self.kernel, last.block):
                index = body.params[0] + 1
                following = [following[0] & (index < loop.args[1]), index, *following[1:]]
        for cell, value in zip([flag, *cells], following, strict=True):
            self.assign(cell, value, ())
        self.ends.append((repeat, last))

    def note_recipe(self, inst: Value) -> None:
        if inst.op.pure or self.reads_fixed_cell(inst):
            recipe = frozenset({inst}).union(*(self.recipes.get(arg, ()) for arg in inst.args))
            if sum(max(step.op.cost, 1) for step in recipe) <= _MOST_RECOMPUTED:
                self.recipes[inst] = recipe

    def reads_fixed_cell(self, inst: Value) -> bool:
        """Whether it loads a cell that surely exists, and that the kernel leaves alone."""
        if inst.op is not ops.LOAD or self.written is None or alias_class(self.kernel, inst.attr) in self.written:
            return False
        axes = zip(inst.args, inst.attr.shape, strict=True)
        return all(index.op is ops.CONST and isinstance(n, int) and 0 <= index.attr < n for index, n in axes)

    # Closing each piece.

    def task(self, piece: _Piece) -> Kernel | None:
        exported = [x for inst in piece.block.body for x in (inst, *inst.results) if x in self.cells]
        effects = effects_of(piece.block)
        if not (exported or effects.writes or effects.others or _calls(piece.block)):
            return None
        task = dataclasses.replace(self.kernel, body=Block(), memories=[*self.kernel.memories, self.frame])
        copier, inside = _Copier(task, self.locals), defined_in(piece.block)

        def fetch(value: Value) -> Value:
            if value.op is ops.CONST or value.op is ops.ARG:
                return value
            if value not in copier.new:
                if value in self.recipes:
                    copy = copier.visit(value, [fetch(arg) for arg in value.args])
                    assert copy is not None
                else:
                    self.cells[value] = self.cells.get(value) or self.reserve(value.type)
                    copy = b.load(self.cells[value])
                copier.new[value] = copy
            return copier.new[value]

        def run() -> None:
            copier.block(piece.block)
            for value in exported:
                b.store(self.cells[value], (), copier.new[value])

        with Builder(task) as b:
            copier.b, wanted = b, b.const(u1, True)
            for condition, truth in piece.guards:
                wanted &= fetch(condition) if truth else ~fetch(condition)
            for value in _needed(piece.block, exported):
                if value not in inside:
                    fetch(value)
            b.branch(wanted, run, lambda: None)
        return task


def _calls(block: Block) -> bool:
    return any(inst.op is ops.CALL for inst in block.walk())


def _needed(block: Block, exported: list[Value]) -> Iterator[Value]:
    """Drops the values that only other tasks use, and gives the operands of the rest."""
    used, kept = dict.fromkeys(exported), []
    for inst in reversed(block.body):
        if inst in used or not (inst.op.pure or inst.op is ops.LOAD):
            kept.append(inst)
            used.update(dict.fromkeys(inst.args))
            for inner in inst.blocks:
                used.update(used_in(inner))
    block.body = kept[::-1]
    return iter(used)


class _Copier(Rewriter):
    def __init__(self, task: Kernel, moved: dict[Buffer, Buffer]) -> None:
        super().__init__(task)
        self.moved = moved

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if isinstance(inst.attr, Buffer) and inst.attr in self.moved:
            return self.b.emit(inst.op, inst.type, args, self.moved[inst.attr])
        return super().visit(inst, args)
