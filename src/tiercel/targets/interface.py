"""What a launch must know of a kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from tiercel.ir import Buffer, DataType, Kernel, Site, ops


@dataclass(frozen=True)
class Interface:
    name: str
    args: Sequence[DataType]
    memory_count: int
    results: Sequence[DataType]
    written: Set[int]
    """The memories that it may change, by number."""
    draws: bool
    sites: Sequence[Site]
    details: Mapping[int, Sequence[DataType]]
    """For each site that is in use, the types of the numbers that it sends."""

    @property
    def prints(self) -> bool:
        return any(self.sites[site].error is None for site in self.details)

    @staticmethod
    def of(kernel: Kernel) -> Interface:
        """Take it before any pass has changed the kernel."""
        written, details, draws = set(), {}, False
        for inst in kernel.walk():
            if inst.op is ops.CHECK or inst.op is ops.PRINT:
                details[inst.attr] = [arg.type for arg in inst.args[inst.op is ops.CHECK :]]
            elif inst.op is ops.RANDOM or inst.op is ops.SEED:
                draws = True
            elif inst.op is not ops.LOAD and isinstance(inst.attr, Buffer):
                written.add(inst.attr.memory)
        return Interface(
            kernel.name,
            [arg.type for arg in kernel.args],
            len(kernel.memories),
            [value.type for value in kernel.body.yields],
            {k for k, memory in enumerate(kernel.memories) if memory in written},
            draws,
            kernel.sites,
            details,
        )
