"""Make the lanes walk a clipped window in step, so that they read adjacent cells.

parallel j:                                                 parallel j:
    for k in range(max(j - 2, 0), min(j + 3, n)):    =>         for t in range(5):
        s += x[k]                                                   k = j - 2 + t
                                                                    if max(j - 2, 0) <= k < min(j + 3, n):
                                                                        s += x[k]
"""

from __future__ import annotations

from tiercel.ir import Kernel, Op, Value, ops
from tiercel.ir.rewrite import Rewriter
from tiercel.ir.types import u1
from tiercel.passes.addresses import split_constant
from tiercel.passes.loops import parallel_loops

_WIDEST_WINDOW = 256


def align_windows(kernel: Kernel) -> None:
    windows: dict[Value, tuple[Value, int, int]] = {}
    for _, loop in parallel_loops(kernel.body):
        index = loop.blocks[0].params[-1]
        for inst in loop.blocks[0].walk():
            if inst.op is ops.FOR:
                first, last = _shift(inst.args[0], ops.MAX, index), _shift(inst.args[1], ops.MIN, index)
                if first is not None and last is not None and 0 < last - first <= _WIDEST_WINDOW:
                    windows[inst] = index, first, last
    if windows:
        _Aligner(kernel, windows).run()


def _shift(bound: Value, clip: Op, index: Value) -> int | None:
    """`c`, if the bound is `index + c`, clipped or not."""
    for candidate in bound.args if bound.op is clip else (bound,):
        base, shift = split_constant(candidate)
        if base is index:
            return shift
    return None


class _Aligner(Rewriter):
    def __init__(self, kernel: Kernel, windows: dict[Value, tuple[Value, int, int]]) -> None:
        super().__init__(kernel)
        self.windows = windows

    def visit(self, inst: Value, args: list[Value]) -> Value | None:
        if inst not in self.windows:
            return super().visit(inst, args)
        b, (body,), (centre, first, last) = self.b, inst.blocks, self.windows[inst]
        begin, end, *initial = args
        carried = [b.variable(value) for value in initial]
        with b.loop(b.const(begin.type, first), last) as loop:
            index, again = self.new[centre] + loop.index, b.variable(b.const(u1, True))
            with b.when((begin <= index) & (index < end)):
                self.bind(body.params, [index, *(variable.get() for variable in carried)])
                for variable, value in zip([again, *carried], self.block(body), strict=True):
                    variable.set(value)
            loop.again = again.get()
        self.bind(inst.results, [variable.get() for variable in carried])
        return None
