"""A kernel's tasks, loaded on the GPU: how large their grids are, and how they are started."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

from tiercel.errors import TaichiCompilationError
from tiercel.targets.cuda.driver import STREAM, Context
from tiercel.targets.cuda.plan import SLOT, Task

# Threads in a grid, for each multiprocessor, which holds at most 2,048 at once.
_FILLING = 2048
_BALANCING = 16 * _FILLING  # Many short blocks even out iterations of unequal cost.
_MOST_THREADS = 2**31 - 1
_SHARED_WITHOUT_ASKING = 48 << 10


class LoadedTask:
    def __init__(self, context: Context, module: Any, task: Task, slots: int, kernel_name: str) -> None:
        """`slots` is the address at which each launch puts the inputs."""
        if task.shared_bytes > context.most_shared_bytes:
            raise TaichiCompilationError(
                f"the shared arrays of a loop in kernel `{kernel_name}` take {task.shared_bytes:,} bytes, but a block "
                f"of this GPU has {context.most_shared_bytes:,}: make them smaller"
            )
        self.context, self.task = context, task
        self.function = context.call("cuModuleGetFunction", module, task.name.encode())
        if task.shared_bytes > _SHARED_WITHOUT_ASKING:
            attribute = context.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            context.call("cuFuncSetAttribute", self.function, attribute, task.shared_bytes)
        self._pointers = (ctypes.c_void_p * len(task.slots))(*(slots + SLOT * slot for slot in task.slots))
        self.parameters = ctypes.addressof(self._pointers)
        threads = context.processors * (_FILLING if task.gathers or task.extents is None else _BALANCING)
        if task.cooperates and task.extents is not None:
            threads = _MOST_THREADS  # Its code may count on a thread for each iteration.
        self._most_blocks = threads // task.block_size
        self._varies = any(any(extent[1:]) for extent in task.extents or ())
        self._blocks = self._blocks_for(())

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
            self._blocks = self._blocks_for(args)

    def launch(self) -> None:
        task = self.task
        shape = self._blocks, 1, 1, task.block_size, 1, 1
        self.context.call("cuLaunchKernel", self.function, *shape, task.shared_bytes, STREAM, self.parameters, 0)

    def as_node(self) -> Any:
        node = self.context.api.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams, node.sharedMemBytes = self.function, self.parameters, self.task.shared_bytes
        node.gridDimX, node.gridDimY, node.gridDimZ = self._blocks, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = self.task.block_size, 1, 1
        return node


class Graph:
    """Tasks in a row, with the inputs that they have now, started by one call."""

    def __init__(self, context: Context, tasks: Sequence[LoadedTask]) -> None:
        self.context = context
        graph = context.call("cuGraphCreate", 0)
        before: list[Any] = []
        try:
            for task in tasks:
                before = [context.call("cuGraphAddKernelNode", graph, before, len(before), task.as_node())]
            self._ready = context.call("cuGraphInstantiate", graph, 0)
        finally:
            context.call("cuGraphDestroy", graph)
        context.release_with(self, "cuGraphExecDestroy", self._ready)

    def launch(self) -> None:
        self.context.call("cuGraphLaunch", self._ready, STREAM)
