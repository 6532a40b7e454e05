"""A task that is loaded on a GPU, and how large its grid is."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tiercel.errors import TaichiCompilationError
from tiercel.targets.gpu.plan import Task

_BALANCING = 16  # Many short blocks even out iterations of unequal cost.


class LoadedTask(ABC):
    def __init__(self, task: Task, filling_threads: int, most_blocks: int) -> None:
        """Takes the number of threads that keeps the GPU busy, and the largest grid that it can start."""
        self.task = task
        if task.cooperates and task.extents is not None:
            self._most_blocks = most_blocks  # Its code may count on a thread for each iteration.
        else:
            threads = filling_threads * (1 if task.gathers or task.extents is None else _BALANCING)
            self._most_blocks = min(-(-threads // task.block_size), most_blocks)
        self._varies = any(any(extent[1:]) for extent in task.extents or ())
        self.blocks = self._blocks_for(())

    def _blocks_for(self, args: Sequence[Any]) -> int:
        if self.task.extents is None:
            return self._most_blocks
        lengths = (
            max(0, constant + sum(factor * int(x) for factor, x in zip(factors, args, strict=False) if factor))
            for constant, *factors in self.task.extents
        )
        return max(1, min(-(-math.prod(lengths) // self.task.block_size), self._most_blocks))

    def resize(self, args: Sequence[Any]) -> None:
        if self._varies:
            self.blocks = self._blocks_for(args)

    @abstractmethod
    def launch(self) -> None:
        """Queues it, with the inputs that its kernel took last."""


def require_shared_room(kernel_name: str, wanted: int, gpu_name: str, room: int) -> None:
    if wanted > room:
        raise TaichiCompilationError(
            f"the shared arrays of a loop in kernel `{kernel_name}` take {wanted:,} bytes, but a block of {gpu_name} "
            f"has {room:,}: make them smaller"
        )
