"""Shows the user's own lines for a position."""

from __future__ import annotations

import linecache
import os

from tiercel import errors
from tiercel.ir.nodes import Position

_PACKAGE = os.path.dirname(errors.__file__) + os.sep
_LONGEST_CHAIN = 12


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


def excerpt(position: Position) -> str:
    """The line, with carets under the span."""
    raw = linecache.getline(position.file, position.line).rstrip().encode()
    indent = len(raw) - len(raw.lstrip())
    start, end = max(position.column, indent), position.end_column or len(raw)
    line, before, span = (part.decode(errors="ignore") for part in (raw[indent:], raw[indent:start], raw[start:end]))
    return (
        f'  File "{position.file}", line {position.line}, in {position.function}\n'
        f"    {line}\n    {' ' * len(before)}{'^' * len(span)}"
    )


def describe(message: str, position: Position | None) -> str:
    """The message, then the chain of calls that led to the position, which comes last."""
    chain: list[Position] = []
    while position:
        if not is_ours(position.file):
            chain.append(position)
        position = position.caller
    if len(chain) > _LONGEST_CHAIN:
        del chain[_LONGEST_CHAIN // 2 : -_LONGEST_CHAIN // 2]
    return "\n".join([message, *map(excerpt, reversed(chain))])
