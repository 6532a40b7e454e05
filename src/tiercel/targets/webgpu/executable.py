"""A kernel that is loaded on a WebGPU device.

Which memories share a buffer is known only at launch. A task gets a pipeline for each such grouping that it meets.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any

from tiercel.errors import InternalError, TaichiCompilationError
from tiercel.extras import require
from tiercel.layout.allocation import round_up
from tiercel.targets.gpu.executable import GpuExecutable
from tiercel.targets.gpu.plan import SLOT, Plan, Task
from tiercel.targets.gpu.tasks import LoadedTask, require_shared_room
from tiercel.targets.webgpu import wgsl
from tiercel.targets.webgpu.adapters import is_software
from tiercel.targets.webgpu.batch import MOST_STASHED
from tiercel.targets.webgpu.memory import WebGpu

# WebGPU does not tell how large a GPU is.
_FILLING_THREADS, _FILLING_THREADS_IN_SOFTWARE = 64 << 10, 4 << 10
_MOST_BIND_GROUPS = 64


class WebGpuExecutable(GpuExecutable):
    gpu: WebGpu
    tasks: Sequence[WebGpuTask]

    def load_tasks(self, plan: Plan) -> Sequence[WebGpuTask]:
        gpu = self.gpu
        room = min(gpu.device.limits["max-uniform-buffer-binding-size"], MOST_STASHED)
        if self.input_size > room:
            raise TaichiCompilationError(
                f"kernel `{self.name}` has {self.input_size // SLOT:,} numbers and fields as inputs, but the limit "
                f"max-uniform-buffer-binding-size of {gpu.name} allows {room // SLOT:,}: pass the numbers in an ndarray"
            )
        slots = {slot for task in plan.tasks for slot in task.slots}
        self._slots = sorted(slots)
        self._buffers = struct.Struct(
            "=" + "".join("4xI" if k in slots else "8x" for k in range(self.input_size // SLOT))
        )
        self._latest: tuple[int, ...] | None = None
        return [WebGpuTask(gpu, task, code, self.name) for task, code in zip(plan.tasks, plan.code, strict=True)]

    def take_inputs(self, inputs: bytes) -> None:
        buffers = self._buffers.unpack(inputs)
        if buffers != self._latest:
            self._latest = None
            for task in self.tasks:
                task.bind(dict(zip(self._slots, buffers, strict=True)), len(inputs))
            self._latest = buffers
        for task in self.tasks:
            task.inputs = inputs


class WebGpuTask(LoadedTask):
    inputs: bytes

    def __init__(self, gpu: WebGpu, task: Task, code: str, kernel_name: str) -> None:
        limits = gpu.device.limits
        filling = _FILLING_THREADS_IN_SOFTWARE if is_software(gpu.adapter) else _FILLING_THREADS
        super().__init__(task, filling, limits["max-compute-workgroups-per-dimension"])
        require_shared_room(kernel_name, task.shared_bytes, gpu.name, limits["max-compute-workgroup-storage-size"])
        self.gpu, self.code, self.kernel_name = gpu, code, kernel_name
        self._pipelines: dict[tuple[int, ...], tuple[Any, Any, list[int]]] = {}
        self._bound: dict[tuple[int, ...], tuple[Any, Any]] = {}

    def bind(self, buffer_numbers: dict[int, int], input_size: int) -> None:
        """Takes the number of the buffer that each slot's address lies in."""
        numbers = tuple(buffer_numbers[slot] for slot in self.task.slots)
        if numbers not in self._bound:
            if len(self._bound) > _MOST_BIND_GROUPS:
                self._bound.clear()
            grouping = tuple(self.task.slots[numbers.index(number)] for number in numbers)
            if grouping not in self._pipelines:
                self._pipelines[grouping] = self._make_pipeline(grouping, input_size)
            pipeline, layout, slots = self._pipelines[grouping]
            resources = [{"buffer": self.gpu.batch.stash, "size": round_up(input_size, 16)}]
            resources += [{"buffer": self.gpu.heap.chunks[buffer_numbers[slot]].buffer} for slot in slots]
            entries = [{"binding": k, "resource": resource} for k, resource in enumerate(resources)]
            self._bound[numbers] = pipeline, self.gpu.device.create_bind_group(layout=layout, entries=entries)
        self._pipeline, self._group = self._bound[numbers]

    def _make_pipeline(self, grouping: tuple[int, ...], input_size: int) -> tuple[Any, Any, list[int]]:
        device = self.gpu.device
        code, slots = wgsl.link(self.code, dict(zip(self.task.slots, grouping, strict=True)), input_size)
        if len(slots) > (most := device.limits["max-storage-buffers-per-shader-stage"]):
            raise TaichiCompilationError(
                f"a loop of kernel `{self.kernel_name}` needs {len(slots)} buffers, but the limit "
                f"max-storage-buffers-per-shader-stage of {self.gpu.name} is {most}: split the loop, so that each part "
                "uses fewer large fields"
            )
        group_layout, layout = _layouts(device, len(slots))
        try:
            module = device.create_shader_module(code=code)
            pipeline = device.create_compute_pipeline(label=self.task.name, layout=layout, compute={"module": module})
        except require("wgpu", "gpu").GPUError as error:
            raise InternalError(f"{self.gpu.name} refused the code of kernel `{self.kernel_name}`: {error}") from None
        return pipeline, group_layout, slots

    def launch(self) -> None:
        self.gpu.dispatch(self._pipeline, self._group, self.inputs, self.blocks)


@functools.cache
def _layouts(device: Any, count: int) -> tuple[Any, Any]:
    kinds = [{"type": "uniform", "has_dynamic_offset": True}, *[{"type": "storage"}] * count]
    entries = [{"binding": k, "visibility": "COMPUTE", "buffer": kind} for k, kind in enumerate(kinds)]
    group_layout = device.create_bind_group_layout(entries=entries)
    return group_layout, device.create_pipeline_layout(bind_group_layouts=[group_layout])
