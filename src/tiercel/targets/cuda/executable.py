"""A kernel that is loaded on an NVIDIA GPU: its tasks, and the graph that starts them all."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

from tiercel.targets.cuda.codegen import MOST_PARAMETERS
from tiercel.targets.cuda.driver import STREAM, Context
from tiercel.targets.gpu.executable import GpuExecutable
from tiercel.targets.gpu.plan import SLOT, Plan, Task
from tiercel.targets.gpu.tasks import LoadedTask, require_shared_room

_THREADS_IN_A_PROCESSOR = 2048
_MOST_THREADS = 2**31 - 1
_SHARED_WITHOUT_ASKING = 48 << 10
_USUAL_STACK = 8192  # The driver sets this much aside for every thread that the GPU can hold.
# A graph takes as long to make as dozens of launches, and serves only one set of inputs.
_FEWEST_TASKS_IN_A_GRAPH = 3
_REPEATS_BEFORE_A_GRAPH = 16


class CudaExecutable(GpuExecutable):
    gpu: Context
    tasks: Sequence[CudaTask]

    def load_tasks(self, plan: Plan) -> Sequence[CudaTask]:
        context = self.gpu
        self._slots = (ctypes.c_uint64 * (self.input_size // SLOT))()
        self._graph: tuple[bytes, Graph] | None = None
        self._suits_a_graph = _FEWEST_TASKS_IN_A_GRAPH <= len(plan.tasks) == len(plan.steps)
        self._repeats = 0
        if plan.recursion_margin:
            self.stack_bytes = self.device.options.stack_bytes or _USUAL_STACK
            limit = context.api.CUlimit.CU_LIMIT_STACK_SIZE
            if context.call("cuCtxGetLimit", limit) < self.stack_bytes + plan.recursion_margin:
                context.call("cuCtxSetLimit", limit, self.stack_bytes + plan.recursion_margin)
        if not plan.tasks:
            return []
        module = context.call("cuModuleLoadData", plan.code[0].encode() + b"\0")
        context.release_with(self, "cuModuleUnload", module)
        return [CudaTask(context, module, task, ctypes.addressof(self._slots), self.name) for task in plan.tasks]

    def take_inputs(self, inputs: bytes) -> None:
        self._repeats = 0
        ctypes.memmove(self._slots, inputs, len(inputs))
        if len(inputs) > SLOT * MOST_PARAMETERS:
            self.gpu.upload(self.frame.address + self.frame_size, ctypes.addressof(self._slots), len(inputs))

    def run(self) -> None:
        self._repeats += 1
        if self._suits_a_graph and self._repeats == _REPEATS_BEFORE_A_GRAPH and not self._graph:
            self._graph = self.inputs, Graph(self.gpu, self.tasks)
        if self._graph and self._graph[0] == self.inputs:
            self._graph[1].launch()
        else:
            super().run()


class CudaTask(LoadedTask):
    def __init__(self, context: Context, module: Any, task: Task, slots: int, kernel_name: str) -> None:
        """`slots` is the address at which each launch puts the inputs."""
        super().__init__(task, context.processors * _THREADS_IN_A_PROCESSOR, _MOST_THREADS // task.block_size)
        require_shared_room(kernel_name, task.shared_bytes, "this GPU", context.most_shared_bytes)
        self.context = context
        self.function = context.call("cuModuleGetFunction", module, task.name.encode())
        if task.shared_bytes > _SHARED_WITHOUT_ASKING:
            attribute = context.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            context.call("cuFuncSetAttribute", self.function, attribute, task.shared_bytes)
        self._pointers = (ctypes.c_void_p * len(task.slots))(*(slots + SLOT * slot for slot in task.slots))
        self.parameters = ctypes.addressof(self._pointers)

    def launch(self) -> None:
        task = self.task
        shape = self.blocks, 1, 1, task.block_size, 1, 1
        self.context.call("cuLaunchKernel", self.function, *shape, task.shared_bytes, STREAM, self.parameters, 0)

    def as_node(self) -> Any:
        node = self.context.api.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams, node.sharedMemBytes = self.function, self.parameters, self.task.shared_bytes
        node.gridDimX, node.gridDimY, node.gridDimZ = self.blocks, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = self.task.block_size, 1, 1
        return node


class Graph:
    """Tasks in a row, with the inputs that they have now, started by one call."""

    def __init__(self, context: Context, tasks: Sequence[CudaTask]) -> None:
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
