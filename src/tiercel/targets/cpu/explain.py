"""Says, by source line, how a kernel's loops and accesses were lowered."""

from __future__ import annotations

import linecache
from collections.abc import Sequence

from tiercel.ir import Kernel, Position, Value, ops

_VERBS = {ops.LOAD: "read of", ops.STORE: "write to"}


def _source(position: Position) -> str:
    line = linecache.getline(position.file, position.line).encode()
    return line[position.column : position.end_column].decode(errors="replace") or "memory"


def explain(kernel: Kernel, notes: Sequence[tuple[Value, str]]) -> str:
    by_line: dict[tuple[str, int], dict[str, None]] = {}
    for inst, how in notes:
        position = inst.position or Position("<unknown>", 0)
        if inst.op is ops.PARALLEL:
            reductions = f", with {len(inst.results)} reduction(s) in registers" if inst.results else ""
            text = f"loop: {how}{reductions}"
        else:
            text = f"{_VERBS.get(inst.op, 'atomic on')} {inst.attr.name or _source(position)}: {how}"
        by_line.setdefault((position.file, position.line), {})[text] = None
    lines = [f"kernel {kernel.name}" + ("" if notes else ": no parallel loop, so it runs on one thread")]
    for (file, number), texts in by_line.items():
        lines += [f"  {file}:{number} | {linecache.getline(file, number).strip()}", *(f"      {t}" for t in texts)]
    return "\n".join(lines)
