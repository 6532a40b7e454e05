"""Keeps clear of a miscompilation in LLVM 22 (llvm-project issue 157929).

Where it folds both a select and a constant into one AVX-512 `vpternlog`, it may give that the wrong truth table. No
option turns the folding off, so code that holds any such instruction is made again in a way that prevents it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from tiercel.targets.llvm.writer import mangle


def _any_of(mask: int, *values: int) -> bytes:
    return b"[" + re.escape(bytes(byte for byte in range(256) if byte & mask in values)) + b"]"


# An EVEX prefix for the map 66 0F 3A with a mask that merges, and the opcode.
_MERGING = b"\x62" + _any_of(0x0F, 3) + _any_of(7, 5) + _any_of(0x87, *range(1, 8)) + b"\x25"
_SELECT = r"(%\w+) = select (<(\d+) x i1> .*?), (<\d+ x (i32|i64|float|double)>) (.*?), \4 (.*)"


def is_suspect(code: bytes) -> bool:
    return re.search(_MERGING, code) is not None


def attempts(text: str, features: str) -> Iterator[tuple[str, str]]:
    """LLVM text and features, each safer and slower than the last."""
    yield text, features
    yield _fenced(text), features
    yield text, re.sub(r"\+(avx512|avx10)", r"-\1", features) + ",-avx512f"


def _fenced(text: str) -> str:
    """With nothing left that could be folded into a select."""
    declared: dict[str, None] = {}

    def rewritten(select: re.Match[str]) -> str:
        name, condition, lanes, type, element, *sides = select.groups()
        real = f"<{lanes} x {'float' if element in ('i32', 'float') else 'double'}>"
        fence, lines = f"@llvm.arithmetic.fence.{mangle(real)}", []
        declared[f"declare {real} {fence}({real})\n"] = None
        for k, side in enumerate(sides):
            lines += [
                f"{name}.a{k} = bitcast {type} {side} to {real}",
                f"{name}.b{k} = call {real} {fence}({real} {name}.a{k})",
                f"{name}.c{k} = bitcast {real} {name}.b{k} to {type}",
            ]
        return "\n".join([*lines, f"{name} = select {condition}, {type} {name}.c0, {type} {name}.c1"])

    return re.sub(_SELECT, rewritten, text) + "\n" + "".join(declared)
