"""What the compiler and the launcher agree on, and all that is kept of a kernel in the cache."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from enum import IntEnum

from tiercel.passes.split_tasks import Repeat

SLOT = 8
LOG_WORDS = 1 << 20
"""Room for what one launch prints. The first word counts the others; each print is its site and its operands."""
TOO_DEEP_SITE = 2**32 - 1


class Input(IntEnum):
    """A launch fills a slot with each of these, then with each argument, then with each memory's address."""

    STATUS = 0  # The address of a word that holds zero, or the number of the kernel that failed first.
    FRAME = 1
    SEED = 2
    LOG = 3
    STACK = 4  # How many bytes of stack recursion may take.
    NUMBER = 5  # The kernel's own, between 1 and 2**32.
    ARGS = 6


@dataclass
class Task:
    name: str
    block_size: int
    gathers: bool
    cooperates: bool
    extents: list[list[int]] | None
    """Each axis's length as a number and then a factor for each argument. None if only the device knows."""
    slots: list[int] = field(default_factory=list)
    shared_bytes: int = 0


@dataclass
class Plan:
    steps: list[Task | Repeat]
    failure_offset: int
    """Where in the frame a failed check leaves its site and its operands."""
    frame_size: int
    code: list[str]
    """One text for all the tasks, or one for each."""
    recursion_margin: int = 0
    """Stack bytes to keep free below the deepest call that is allowed; 0 if nothing recurses."""

    @property
    def tasks(self) -> list[Task]:
        return [step for step in self.steps if isinstance(step, Task)]

    def to_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @staticmethod
    def from_bytes(payload: bytes) -> Plan:
        fields = json.loads(payload)
        fields["steps"] = [Task(**step) if "name" in step else Repeat(**step) for step in fields["steps"]]
        return Plan(**fields)
