"""A kernel that is loaded on a GPU."""

from __future__ import annotations

import struct
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tiercel.ir import DataType
from tiercel.passes.split_tasks import Repeat
from tiercel.targets.device import Executable, Storage
from tiercel.targets.gpu.memory import Block
from tiercel.targets.gpu.plan import SLOT, Input, Plan
from tiercel.targets.gpu.reports import Reports, read_words
from tiercel.targets.gpu.tasks import LoadedTask
from tiercel.targets.interface import Interface

if TYPE_CHECKING:
    from tiercel.targets.gpu.device import GpuDevice


def _in_slots(types: Sequence[DataType]) -> str:
    return "".join(f"{type.code}{SLOT - type.size}x" for type in types)


class GpuExecutable(Executable):
    device: GpuDevice

    def __init__(self, device: GpuDevice, interface: Interface) -> None:
        super().__init__(device)
        self.gpu, self.number, self.reports = device.gpu, next(device.numbers), Reports(interface)
        self.name, self._written, self._draws = interface.name, interface.written, interface.draws
        self._arg_types, self._prints = interface.args, interface.prints
        self._packer = struct.Struct(f"={Input.ARGS}Q{_in_slots(interface.args)}{interface.memory_count}Q")
        self._results = struct.Struct("=" + _in_slots(interface.results))
        self._waits = self._prints or bool(self._results.size) or device.options.synchronous
        self.inputs, self.input_size = b"", self._packer.size
        self.stack_bytes = 2**63

    @abstractmethod
    def load_tasks(self, plan: Plan) -> Sequence[LoadedTask]: ...

    @abstractmethod
    def take_inputs(self, inputs: bytes) -> None:
        """Called before a launch whose slots differ from those of the last."""

    def load(self, plan: Plan) -> None:
        self._failure_offset, self.frame_size = plan.failure_offset, plan.frame_size
        self.frame = Block(self.gpu, plan.frame_size + self.input_size)
        self._log = self.device.log if self._prints else None
        with self.gpu:
            self.tasks = self.load_tasks(plan)
        loaded = iter(self.tasks)
        self._steps = [step if isinstance(step, Repeat) else next(loaded) for step in plan.steps]

    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        device, addresses, on_host, bases = self.device, [], {}, []
        arrays: Sequence[Any] = memories
        for k, array in enumerate(arrays):
            if isinstance(array, np.ndarray):
                on_host[k] = array
                addresses.append(0)
            else:
                bases.append(array.base)
                addresses.append(array.address)
        with device.using(bases):
            staged = device.stage.send(on_host, self._written) if on_host else {}
            for k, address in staged.items():
                addresses[k] = address
            self._start(args, addresses)
            if on_host:
                device.stage.fetch(on_host, staged, self._written)
            if self._log:
                self.reports.drain(self._log)
            if self._waits or not self._written.isdisjoint(on_host):
                device.synchronize()
            return self._results.unpack(self.frame.read(0, self._results.size)) if self._results.size else ()

    def _start(self, args: Sequence[Any], addresses: Sequence[int]) -> None:
        device, seed, log = self.device, 0, self._log.address if self._log else 0
        if self._draws:
            seed = self.seed_cell.value = device.next_seed()
        header = device.status.address, self.frame.address, seed, log, self.stack_bytes, self.number
        try:
            inputs = self._packer.pack(*header, *args, *addresses)
        except OverflowError:  # A float too large for its type becomes infinity.
            inputs = self._packer.pack(*header, *map(DataType.wrap, self._arg_types, args), *addresses)
        if inputs != self.inputs:
            self.take_inputs(inputs)
            for task in self.tasks:
                task.resize(args)
            self.inputs = inputs
        if not device.unfinished:
            self.gpu.expect_download(device.status.address, SLOT)
        if self._results.size:
            self.gpu.expect_download(self.frame.address, self._results.size)
        device.unfinished[self.number] = self
        self.run()

    def run(self) -> None:
        self._run(self._steps)

    def _run(self, steps: Sequence[LoadedTask | Repeat]) -> None:
        pending = iter(steps)
        for step in pending:
            if not isinstance(step, Repeat):
                step.launch()
                continue
            inner = [next(pending) for _ in range(step.count)]
            while self.frame.read(step.flag, 1) != b"\0" and not self.device.failed_number():
                self._run(inner)

    def failure(self) -> BaseException:
        count = (self.frame_size - self._failure_offset) // SLOT
        return self.reports.failure(read_words(self.frame, self._failure_offset, count))
