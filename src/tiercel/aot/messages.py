"""The words of prints and errors, between a kernel's sites and the templates that a module stores."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from typing import Any

from tiercel import errors
from tiercel.aot.format import DATA_TYPES, Meaning, Message, Piece
from tiercel.ir import DataType, Site
from tiercel.ir.nodes import Blank

_ERRORS: dict[Meaning, type[BaseException]] = {
    Meaning.BAD_INDEX: errors.OutOfBoundsError,
    Meaning.ASSERTION: errors.TaichiAssertionError,
    Meaning.DIVISION: errors.DivisionByZeroError,
    Meaning.NO_MEMORY: errors.OutOfMemoryError,
    Meaning.TOO_DEEP: errors.RecursionDepthError,
    Meaning.OTHER: errors.TaichiRuntimeError,
}
_PRINTF = re.compile(r"%([-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?)([diuoxXeEfFgG])")
_FOLDER = re.compile(r'^(  File ").*[/\\](?=[^/\\]*", line \d+, in )', re.MULTILINE)


class _Hole(Blank):
    """It shows as a mark that no text of the user's can contain."""

    def __init__(self, mark: str, pieces: list[Piece], number: int, type: DataType) -> None:
        self.mark, self.pieces, self.number, self.type = mark, pieces, number, type

    def __format__(self, spec: str) -> str:
        known = _PRINTF.fullmatch(spec)
        options, conversion = known.groups() if known else ("", "g" if self.type.is_float else "d")
        self.pieces.append(Piece("", self.number, options, conversion))
        return f"{self.mark}{len(self.pieces) - 1}{self.mark}"


def message_of(site: Site, types: Sequence[DataType]) -> Message:
    mark = secrets.token_hex(16)
    holes: list[Piece] = []
    text = site.render(*(_Hole(mark, holes, k, type) for k, type in enumerate(types)))
    *parts, last = _FOLDER.sub(r"\1", text).split(mark)  # A module ships, and the author's folders should not.
    pieces = [
        Piece(before, hole.detail, hole.options, hole.conversion)
        for before, hole in zip(parts[::2], (holes[int(k)] for k in parts[1::2]), strict=True)
    ]
    kinds = [meaning for meaning, error in _ERRORS.items() if site.error and issubclass(site.error, error)]
    meaning = [*kinds, Meaning.OTHER][0] if site.error else Meaning.PRINT
    return Message(meaning, [DATA_TYPES.index(type) for type in types], [*pieces, Piece(last)])


def site_of(message: Message) -> Site:
    def render(*details: Any) -> str:
        return "".join(
            x.text + (f"%{x.options}{x.conversion}" % details[x.detail] if x.conversion else "") for x in message.pieces
        )

    return Site(render, _ERRORS.get(message.meaning))
