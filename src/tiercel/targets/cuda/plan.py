"""What the compiler and the launcher agree on, and all that is kept of a kernel in the cache."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from enum import IntEnum

from tiercel.passes.split_tasks import Repeat

SLOT = 8
MOST_PARAMETERS = 4096 // SLOT
LOG_WORDS = 1 << 20
"""Room for what one launch prints. The first word counts the others; each print is its site and its operands."""
TOO_DEEP_SITE = 2**32 - 1


class Input(IntEnum):
    """A launch fills a slot with each of these, then with each argument, then with each memory's address.

    A task's parameters are the slots that it uses. If those are too many, it reads them from the frame.
    """

    STATUS = 0  # The address of a word that holds zero, or the frame of the launch that failed first.
    FRAME = 1
    SEED = 2
    LOG = 3
    STACK = 4  # How many bytes of stack recursion may take.
    ARGS = 5


@dataclass
class Task:
    name: str
    slots: list[int]
    block_size: int
    shared_bytes: int
    gathers: bool
    cooperates: bool
    extents: list[list[int]] | None
    """Each axis's length as a number and then a factor for each argument. None if only the device knows."""


@dataclass
class Plan:
    steps: list[Task | Repeat]
    failure_offset: int
    """Where in the frame a failed check leaves its site and its operands."""
    inputs_offset: int
    """Where the rest of the frame ends, and a copy of the slots lies if there are more than `MOST_PARAMETERS`."""
    recursion_margin: int
    """Stack bytes to keep free below the deepest call that is allowed; 0 if nothing recurses."""
    ptx: str

    def to_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @staticmethod
    def from_bytes(payload: bytes) -> Plan:
        fields = json.loads(payload)
        fields["steps"] = [Task(**step) if "name" in step else Repeat(**step) for step in fields["steps"]]
        return Plan(**fields)
