"""A kernel that is loaded on the GPU."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tiercel.ir import DataType, Kernel, ops
from tiercel.ir.effects import effects_of
from tiercel.passes.split_tasks import Repeat
from tiercel.targets.cuda.driver import STREAM
from tiercel.targets.cuda.memory import Block
from tiercel.targets.cuda.plan import MOST_PARAMETERS, SLOT, Input, Plan
from tiercel.targets.cuda.reports import Reports, read_words
from tiercel.targets.cuda.tasks import Graph, LoadedTask
from tiercel.targets.device import Executable, Storage

if TYPE_CHECKING:
    from tiercel.targets.cuda.device import CudaDevice

# A graph takes as long to make as dozens of launches, and serves only one set of inputs.
_FEWEST_TASKS_IN_A_GRAPH = 3
_REPEATS_BEFORE_A_GRAPH = 16


def _in_slots(types: Sequence[DataType]) -> str:
    return "".join(f"{type.code}{SLOT - type.size}x" for type in types)


class CudaExecutable(Executable):
    device: CudaDevice

    def __init__(self, device: CudaDevice, kernel: Kernel) -> None:
        """Takes what it needs from the kernel before any pass has changed it."""
        super().__init__(device)
        self.context, self.name, self.reports = device.context, kernel.name, Reports(kernel)
        written = {buffer.memory for buffer in effects_of(kernel.body).writes}
        self._written = {k for k, memory in enumerate(kernel.memories) if memory in written}
        self._draws = any(inst.op is ops.RANDOM or inst.op is ops.SEED for inst in kernel.walk())
        self._arg_types = [arg.type for arg in kernel.args]
        self._inputs = struct.Struct(f"={Input.ARGS}Q{_in_slots(self._arg_types)}{len(kernel.memories)}Q")
        self._results = struct.Struct("=" + _in_slots([value.type for value in kernel.body.yields]))
        self._waits = self.reports.prints or bool(self._results.size) or device.options.synchronous
        self._slots = (ctypes.c_uint64 * (self._inputs.size // SLOT))()
        self._latest_inputs, self._repeats = b"", 0
        self._graph: tuple[bytes, Graph] | None = None

    def load(self, plan: Plan) -> None:
        context, device = self.context, self.device
        self._failure_offset, self._inputs_offset = plan.failure_offset, plan.inputs_offset
        self._sends_inputs = self._inputs.size > SLOT * MOST_PARAMETERS
        self.frame = Block(context, plan.inputs_offset + self._inputs.size * self._sends_inputs)
        self._log = device.log if self.reports.prints else None
        with context:
            self._stack = device.reserve_stack(plan.recursion_margin) if plan.recursion_margin else 2**63
            if plan.steps:
                module = context.call("cuModuleLoadData", plan.ptx.encode() + b"\0")
                context.release_with(self, "cuModuleUnload", module)
            slots = ctypes.addressof(self._slots)
            self._steps = [
                step if isinstance(step, Repeat) else LoadedTask(context, module, step, slots, self.name)
                for step in plan.steps
            ]
        self._tasks = [step for step in self._steps if isinstance(step, LoadedTask)]
        self._suits_a_graph = _FEWEST_TASKS_IN_A_GRAPH <= len(self._tasks) == len(self._steps)

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        device, context = self.device, self.context
        addresses, on_host, streams = [], {}, set()
        arrays: Sequence[Any] = memories
        for k, array in enumerate(arrays):
            if isinstance(array, np.ndarray):
                on_host[k] = array
            elif array.base.stream != STREAM:
                streams.add(array.base.stream)
            addresses.append(getattr(array, "address", 0))
        with context:
            staged = device.stage.send(on_host) if on_host else {}
            for k, address in staged.items():
                addresses[k] = address
            for stream in streams:
                context.order(stream, STREAM)
            self._start(args, addresses)
            for stream in streams:
                context.order(STREAM, stream)
            if on_host:
                device.stage.fetch(on_host, staged, self._written)
            if self._log:
                self.reports.drain(self._log)
            if self._waits or not self._written.isdisjoint(on_host):
                device.synchronize()
            return self._results.unpack(self.frame.read(0, self._results.size)) if self._results.size else ()

    def _start(self, args: Sequence[Any], addresses: Sequence[int]) -> None:
        device, seed = self.device, 0
        if self._draws:
            seed = self.seed_cell.value = device.next_seed()
        header = device.status.address, self.frame.address, seed, self._log.address if self._log else 0, self._stack
        try:
            inputs = self._inputs.pack(*header, *args, *addresses)
        except OverflowError:  # A float too large for its type becomes infinity.
            inputs = self._inputs.pack(*header, *map(DataType.wrap, self._arg_types, args), *addresses)
        if inputs != self._latest_inputs:
            self._latest_inputs, self._repeats = inputs, 0
            ctypes.memmove(self._slots, inputs, len(inputs))
            if self._sends_inputs:
                place = self.frame.address + self._inputs_offset
                self.context.call("cuMemcpyHtoD", place, ctypes.addressof(self._slots), len(inputs))
            for task in self._tasks:
                task.resize(args)
        self._repeats += 1
        device.unfinished[self.frame.address] = self
        if self._suits_a_graph and self._repeats == _REPEATS_BEFORE_A_GRAPH and not self._graph:
            self._graph = inputs, Graph(self.context, self._tasks)
        if self._graph and self._graph[0] == inputs:
            self._graph[1].launch()
        else:
            self._run(self._steps)

    def _run(self, steps: Sequence[LoadedTask | Repeat]) -> None:
        pending = iter(steps)
        for step in pending:
            if isinstance(step, LoadedTask):
                step.launch()
                continue
            inner = [next(pending) for _ in range(step.count)]
            while self.frame.read(step.flag, 1) != b"\0" and not self.device.failed_frame():
                self._run(inner)

    def failure(self) -> BaseException:
        count = (self._inputs_offset - self._failure_offset) // SLOT
        return self.reports.failure(read_words(self.frame, self._failure_offset, count))
