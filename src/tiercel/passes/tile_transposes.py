"""Take several rows at a time where a loop crosses another field's rows.

    parallel i, j:                  parallel t, j:
        y[i, j] = x[j, i]     =>        for i in range(16 * t, min(16 * t + 16, n)):
                                            y[i, j] = x[j, i]

Each iteration reads a cache line of its own, whose other cells the next rows need. A small body is written out for a
whole tile, so that those cells come in a few reads. Expects loops to be planned.
"""

from __future__ import annotations

from tiercel.ir import Kernel, Value, ops
from tiercel.ir.rewrite import SelectiveRewriter
from tiercel.passes.addresses import address_terms
from tiercel.passes.loops import axes, extent, parallel_loops

_ROWS = 16
_FEWEST_COLUMNS = 256  # The cache keeps the lines of a shorter row until the next one anyway.
_LARGEST_WRITTEN_OUT = 24
_CACHE_LINE = 64


def tile_transposes(kernel: Kernel) -> None:
    chosen = {loop for _, loop in parallel_loops(kernel.body) if _should_tile(loop)}
    if chosen:
        _Tiler(kernel, chosen).run()


def _should_tile(loop: Value) -> bool:
    (body,), length = loop.blocks, extent(*axes(loop)[-1])
    if loop.attr.in_order or len(body.params) < 2 or loop.results or (length is not None and length < _FEWEST_COLUMNS):
        return False
    row, column = body.params[-2:]
    crosses = False
    for inst in body.walk():
        if inst.op in ops.ACCESSES:
            strides = dict(address_terms(inst)[1])
            if inst.op.combine or (inst.op is ops.STORE and not (row in strides and column in strides)):
                return False  # Iterations may meet in a cell, and then their order shows.
            across = strides.get(column, 0)
            crosses |= strides.get(row) == inst.attr.type.size and (isinstance(across, Value) or across >= _CACHE_LINE)
    return crosses


class _Tiler(SelectiveRewriter):
    def substitute(self, inst: Value, args: list[Value]) -> Value | None:
        b, (body,) = self.b, inst.blocks
        *outer, (begin, end), columns = zip(args[::2], args[1::2], strict=True)
        tiles = (begin < end).select(ops.QUOT(end - begin - 1, _ROWS) + 1, 0)
        with b.parallel([*outer, (0, tiles), columns], inst.attr) as (*indices, tile, column):
            first = begin + tile * _ROWS

            def one_row(row: Value) -> None:
                self.bind(body.params, [*indices, row, column])
                self.block(body)

            def written_out() -> None:
                for k in range(_ROWS):
                    one_row(first + k)

            def looped() -> None:
                with b.loop(first, first + ops.MIN(end - first, _ROWS)) as loop:
                    one_row(loop.index)

            if len(body.body) <= _LARGEST_WRITTEN_OUT and not any(x.blocks or x.op is ops.DECLARE for x in body.body):
                b.branch(end - first >= _ROWS, written_out, looped)
            else:
                looped()
        return None
