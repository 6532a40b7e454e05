"""The module file. `docs/module-format.md` describes it, and `c/src/reader.c` reads it too.

Users keep these files, so nothing here may change without a new `VERSION`, and the older ones must still open.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import io
import struct
import typing
import zlib
from dataclasses import dataclass, field
from typing import Any

from tiercel.errors import TaichiRuntimeError
from tiercel.ir.types import TYPES, i64

VERSION = 1
FILE_IN_A_FOLDER = "module.tcm"
DATA_TYPES = [TYPES[name] for name in "f16 f32 f64 i8 i16 i32 i64 u1 u8 u16 u32 u64".split()]  # noqa: SIM905
"""By their numbers in the C API."""

_MAGIC = b"TIERCEL\0"
_HEADER = struct.Struct("<8sIIQ")  # The magic, the version, then the CRC-32 and the length of what follows.
_WORD = struct.Struct("<q")

Target = enum.IntEnum("Target", {"CUDA": 3, "X64": 4, "ARM64": 5})
System = enum.IntEnum("System", "ANY LINUX MACOS", start=0)
Kind = enum.IntEnum("Kind", "SCALAR MATRIX NDARRAY TEXTURE", start=0)
Source = enum.IntEnum("Source", "NUMBER EXTENT STRIDE ADDRESS REGION", start=0)
Meaning = enum.IntEnum("Meaning", "PRINT BAD_INDEX ASSERTION DIVISION NO_MEMORY TOO_DEEP OTHER", start=0)


class ModuleError(TaichiRuntimeError):
    """A file is not a module that can run here."""


@dataclass
class Parameter:
    name: str
    kind: Kind
    type: int
    rank: int = 0
    element: list[int] = field(default_factory=list)
    format: int = 0
    written: bool = False


@dataclass
class Input:
    source: Source
    owner: int
    """The number of the parameter or of the region."""
    part: int = 0
    """The entry or the axis."""
    type: int = 0


@dataclass
class Piece:
    """Text, and then a detail as printf would show it, unless `conversion` is empty."""

    text: str
    detail: int = 0
    options: str = ""
    conversion: str = ""


@dataclass
class Message:
    meaning: Meaning
    types: list[int]
    pieces: list[Piece]


@dataclass
class Step:
    """A launch on a GPU; or, without a name, a loop over the `count` steps that follow."""

    name: str = ""
    block_size: int = 0
    gathers: bool = False
    cooperates: bool = False
    knows_extents: bool = False
    extents: list[list[int]] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    shared_bytes: int = 0
    flag: int = 0
    count: int = 0


@dataclass
class Form:
    """A kernel as compiled for one kind of call."""

    is_general: bool
    """Whether its arrays may overlap, and take 2 GiB or more."""
    draws: bool
    parameters: list[Parameter]
    inputs: list[Input]
    results: list[int]
    messages: list[Message]
    """One for each site, and last the one for a recursion that goes too deep."""
    code: str = ""
    """The name of its function in the libraries, or its PTX."""
    stack_bytes: int = 0
    workspace_bytes: int = 0
    failure_offset: int = 0
    steps: list[Step] = field(default_factory=list)


@dataclass
class Kernel:
    name: str
    forms: list[Form]


@dataclass
class Launch:
    kernel: int
    arguments: list[int]


@dataclass
class Entry:
    """What a program asks for by name. A kernel is an entry of one launch, whose arguments go by position."""

    name: str
    is_graph: bool
    arguments: list[str]
    launches: list[Launch]
    order: list[int]


@dataclass
class Region:
    """Memory that a loaded module owns. It starts with these bytes, and is zero after them."""

    size: int
    contents: bytes = b""


@dataclass
class Field:
    name: str
    region: int
    type: int
    offset: int
    shape: list[int]
    strides: list[int]


@dataclass
class Library:
    level: int
    """The x86-64 level that it needs, or 0."""
    code: bytes


@dataclass
class Contents:
    target: Target
    system: System
    seed: int
    regions: list[Region]
    fields: list[Field]
    libraries: list[Library]
    kernels: list[Kernel]
    entries: list[Entry]


def encode(contents: Contents) -> bytes:
    body = b"".join(_encoded(contents))
    return _HEADER.pack(_MAGIC, VERSION, zlib.crc32(body), len(body)) + body


def _encoded(value: Any) -> typing.Iterator[bytes]:
    if isinstance(value, int):
        yield _WORD.pack(i64.wrap(value))
    elif isinstance(value, str | bytes):
        raw = value.encode(errors="backslashreplace") if isinstance(value, str) else value
        yield from (_WORD.pack(len(raw)), raw, bytes(8 - len(raw) % 8))
    else:
        for part in [len(value), *value] if isinstance(value, list) else vars(value).values():
            yield from _encoded(part)


def decode(raw: bytes, name: str) -> Contents:
    if len(raw) < _HEADER.size or not raw.startswith(_MAGIC):
        raise ModuleError(f"{name} is not a Tiercel module. If Taichi made it, run the exporting script on Tiercel")
    _, version, checksum, length = _HEADER.unpack_from(raw)
    if version > VERSION:
        raise ModuleError(f"{name} has format {version}, and this Tiercel reads up to {VERSION}: upgrade Tiercel")
    body = raw[_HEADER.size :]
    if len(body) != length or zlib.crc32(body) != checksum:
        raise ModuleError(f"{name} is {'cut short' if len(body) < length else 'damaged'}: copy or export it again")
    contents: Contents = _decoded(Contents, io.BytesIO(body))
    return contents


_hints = functools.cache(typing.get_type_hints)


def _decoded(kind: Any, source: io.BytesIO) -> Any:
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return kind(*[_decoded(part, source) for part in _hints(kind).values()])
    (word,) = _WORD.unpack(source.read(_WORD.size))
    if kind is str or kind is bytes:
        raw = source.read(word + 8 - word % 8)[:word]
        return raw.decode() if kind is str else raw
    if typing.get_origin(kind) is list:
        return [_decoded(typing.get_args(kind)[0], source) for _ in range(word)]
    return kind(word)
