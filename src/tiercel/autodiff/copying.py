"""Rewriters that build a new kernel and leave the old one as it is."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tiercel.autodiff.outline import carried, is_serial_loop
from tiercel.autodiff.rules import ATTACH, DETACH, FOLLOW
from tiercel.ir import Block, Buffer, Builder, DataType, Function, Kernel, Value, Variable, builder, ops
from tiercel.ir.rewrite import Rewriter


def blank_like(kernel: Kernel) -> Kernel:
    """An empty kernel with the same arguments and memories, to which more may be added."""
    return dataclasses.replace(
        kernel,
        args=list(kernel.args),
        memories=list(kernel.memories),
        body=Block(),
        functions={},
        sites=list(kernel.sites),
        constants=dict(kernel.constants),
    )


def key_of(kernel: Kernel, function: Function) -> Hashable:
    return next(key for key, each in kernel.functions.items() if each is function)  # type: ignore[no-any-return]


def types_of(values: Sequence[Value]) -> list[DataType]:
    return [value.type for value in values]


def fixed_shape(buffer: Buffer) -> tuple[int, ...]:
    """The shape of a local buffer."""
    return tuple(extent for extent in buffer.shape if isinstance(extent, int))


@contextmanager
def each_cell(buffer: Buffer) -> Iterator[list[Value | int]]:
    """Loops over the indices of a local buffer."""
    with ExitStack() as loops:
        yield [0 if n == 1 else loops.enter_context(builder().loop(0, n)).index for n in fixed_shape(buffer)]


def size_of(buffer: Buffer) -> int:
    return math.prod(fixed_shape(buffer)) * buffer.type.size


class Copier(Rewriter):
    """Copies `source`, and each of its functions when it is first called."""

    def __init__(self, source: Kernel, target: Kernel | None = None) -> None:
        super().__init__(target or blank_like(source))
        self.source = source

    def copy(self) -> Kernel:
        with Builder(self.kernel) as self.b:
            self.kernel.body.yields = self.rewrite_body(self.source)
        return self.kernel

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst.op is not ops.CALL:
            return super().visit(inst, args)
        self.bind(inst.results, self.call(inst, args))
        return None

    def call(self, inst: Value, args: list[Value]) -> Sequence[Value]:
        return self.call_variant(inst.attr, None, args, inst.attr.result_types, lambda _: self.block(inst.attr.body))

    def call_variant(
        self,
        function: Function,
        variant: Hashable,
        args: Sequence[Value],
        result_types: Sequence[DataType],
        build: Callable[[Sequence[Value]], Sequence[Value]],
    ) -> Sequence[Value]:
        """Calls a version of a function. The first time, `build` makes it, given the parameters that it adds."""
        count = len(function.body.params)

        def body(*params: Value) -> Sequence[Value]:
            outer = self.b, self.new
            self.b, self.new = builder(), dict(zip(function.body.params, params[:count], strict=True))
            results = build(params[count:])
            self.b, self.new = outer
            return results

        key = key_of(self.source, function)
        copy = self.b.function((variant, key) if variant else key, types_of(args), result_types, body)
        copy.outlined = function.outlined
        return self.b.call(copy, args)


class Unmarking(Copier):
    """Drops the marks that only derivatives heed."""

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        return args[0] if inst.op in (ATTACH, DETACH, FOLLOW) else super().visit(inst, args)


class Pairing(Copier):
    """Gives some values a partner, and carries the partners through branches, loops, calls and local buffers."""

    def __init__(self, source: Kernel, paired: Container[Value | Buffer]) -> None:
        super().__init__(source)
        self.paired = paired
        self.partners: dict[Value, Value] = {}
        self.buffers: dict[Buffer, Buffer] = {}
        self._merging: dict[Value, list[tuple[int, Variable]]] = {}

    def stand_in(self, value: Value) -> Value:
        """The partner of an old value that has none of its own."""
        raise NotImplementedError

    def partner(self, value: Value) -> Value:
        return self.partners[value] if value in self.partners else self.stand_in(value)

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        b, paired = self.b, self.paired
        if inst.op is ops.IF:
            merging = [(k, b.variable(b.const(x.type, 0))) for k, x in enumerate(inst.results) if x in paired]
        elif is_serial_loop(inst):
            merging = [
                (k, b.variable(self.partner(initial)))
                for k, (initial, param, _, result) in enumerate(carried(inst))
                if param in paired or result in paired
            ]
        else:
            if inst.op is ops.DECLARE and inst.attr in paired:
                self.buffers[inst.attr] = b.declare(inst.attr.type, fixed_shape(inst.attr))
            elif inst.op in ops.ACCESSES and inst.attr in self.buffers:
                self._mirror(inst, args)
            return super().visit(inst, args)
        self._merging[inst] = merging
        super().visit(inst, args)
        self.partners.update((inst.results[k], variable.get()) for k, variable in merging)
        return None

    def _mirror(self, access: Value, args: list[Value]) -> None:
        buffer = self.buffers[access.attr]
        if access.op is not ops.LOAD:
            args = [*args[:-1], self.partner(access.args[-1]).cast(buffer.type)]
        elif access not in self.paired:
            return
        mirrored = self.b.emit(access.op, None if access.op is ops.STORE else buffer.type, args, buffer)
        if access in self.paired:
            self.partners[access] = mirrored.cast(access.type)

    def inner_block(self, inst: Value, block: Block, args: list[Value]) -> list[Value]:
        merging, looping = self._merging.get(inst, []), is_serial_loop(inst)
        if looping:
            self.partners.update((block.params[k + (inst.op is ops.FOR)], variable.get()) for k, variable in merging)
        yields = self.block(block)
        for k, variable in merging:
            variable.set(self.partner(block.yields[k + looping]))
        return yields

    def call(self, inst: Value, args: list[Value]) -> Sequence[Value]:
        body = inst.attr.body
        taken = [k for k, param in enumerate(body.params) if param in self.paired]
        given = [k for k, value in enumerate(body.yields) if value in self.paired]

        def build(added: Sequence[Value]) -> list[Value]:
            self.partners.update(zip([body.params[k] for k in taken], added, strict=True))
            return [*self.block(body), *(self.partner(body.yields[k]) for k in given)]

        args = [*args, *(self.partner(inst.args[k]) for k in taken)]
        types = types_of([*body.yields, *(body.yields[k] for k in given)])
        results = self.call_variant(inst.attr, "paired" if taken or given else None, args, types, build)
        self.partners.update(zip([inst.results[k] for k in given], results[len(body.yields) :], strict=True))
        return results[: len(body.yields)]
