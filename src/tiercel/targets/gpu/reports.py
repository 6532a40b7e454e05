"""Turns the words that kernels leave on the GPU into text and errors."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Sequence
from typing import Any

from tiercel.errors import RecursionDepthError
from tiercel.targets.device import failure_at, print_site
from tiercel.targets.gpu.memory import Block
from tiercel.targets.gpu.plan import LOG_WORDS, SLOT, TOO_DEEP_SITE
from tiercel.targets.interface import Interface


def read_words(block: Block, offset: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"={count}Q", block.read(offset, SLOT * count)) if count else ()


class Reports:
    def __init__(self, interface: Interface) -> None:
        self.name, self.sites, self.types = interface.name, interface.sites, interface.details

    def _details(self, site: int, words: Sequence[int]) -> list[Any]:
        return [type.from_bits(word) for type, word in zip(self.types[site], words, strict=False)]

    def failure(self, words: Sequence[int]) -> BaseException:
        if words[0] == TOO_DEEP_SITE:
            return RecursionDepthError(
                f"calls to ti.real_func in kernel `{self.name}` nest too deeply for the stack of a GPU thread: check "
                "that the recursion reaches its base case, or give ti.init() a larger cuda_stack_limit, in bytes"
            )
        return failure_at(self.sites[words[0]], self._details(words[0], words[1:]))

    def drain(self, log: Block) -> None:
        """Prints what the latest launch put in the log, and empties it."""
        (count,) = read_words(log, 0, 1)
        if not count:
            return
        longest = 1 + max(map(len, self.types.values()))
        # A print that starts in the last stretch may not have fitted.
        starts, place = min(count, LOG_WORDS - longest), 0
        words = read_words(log, SLOT, min(count, LOG_WORDS - 1))
        log.gpu.fill(log.address, SLOT, b"\0")
        while place < starts:
            site, place = words[place], place + 1
            print_site(self.sites[site], self._details(site, words[place : place + longest]))
            place += len(self.types[site])
        if place < count:
            warnings.warn(
                f"kernel `{self.name}` printed more than a launch has room for ({LOG_WORDS:,} lines and numbers "
                "together), and the rest is lost: print from fewer iterations",
                stacklevel=2,
            )
