"""Both algorithms cut a sequence into chunks, and give each chunk to one iteration of a parallel loop."""

from __future__ import annotations

from typing import Any, NamedTuple

from tiercel.config import GPUS
from tiercel.errors import ArrayMismatchError, TaichiRuntimeTypeError
from tiercel.lang.container import Container, Exchange
from tiercel.runtime.program import program

_LONGEST = 2**30
_SHORTEST_CHUNK = 1024


class Chunks(NamedTuple):
    number: int
    size: int


def chunks_of(length: int) -> Chunks:
    """They do not depend on the number of threads, so neither does a sum of floats."""
    most = 16384 if program().config.arch in GPUS else 256
    size = max(_SHORTEST_CHUNK, -(-length // most))
    return Chunks(-(-length // size), size)


def length_of(sequence: Any, name: str, *, scalars: bool = True) -> int:
    if not isinstance(sequence, Exchange):
        raise TaichiRuntimeTypeError(
            f"`{name}` must be a field or an ndarray, not a {type(sequence).__name__}: wrap arrays in ti.from_dlpack()"
        )
    if scalars and (not isinstance(sequence, Container) or sequence._element_shape):
        raise TaichiRuntimeTypeError(f"`{name}` must hold scalars, not vectors, matrices or structs")
    if len(sequence.shape) != 1 or sequence.shape[0] > _LONGEST:
        raise ArrayMismatchError(f"`{name}` must have one axis of at most {_LONGEST:,}, not shape {sequence.shape}")
    return int(sequence.shape[0])
