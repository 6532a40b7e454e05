"""What the runtime asks of a target."""

from __future__ import annotations

import ctypes
import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.errors import OutOfMemoryError, RecursionDepthError
from tiercel.ir import Function, Kernel, Position, Site, ops
from tiercel.ir.excerpts import describe
from tiercel.ir.nodes import PADDING
from tiercel.numerics.random import first_seed
from tiercel.targets.routes import Dispatcher

Storage = NDArray[Any]
"""What a launch passes for a `Memory`: an array, whose first element is the base address.

A GPU's own are `layout.remote.RemoteArray`s, which stand in for NumPy's. It takes those too, and copies them.
"""

MAX_CALL_DEPTH = 2000


@dataclass(frozen=True)
class Request:
    """The device that a program asks for."""

    arch: str
    index: int = 0
    is_one_of_many: bool = False
    """Whether other archs would do as well, as with `ti.gpu`."""


@dataclass(frozen=True)
class DeviceOptions:
    arch: str = ""
    """Its name, for a target that serves several."""
    threads: int = 0
    """At most this many CPU threads; 0 takes all that the process may use."""
    vector_width: int = 0
    """Iterations that run side by side on a CPU; 0 takes what suits the processor."""
    index: int = 0
    """Which of several GPUs."""
    block_size: int = 128
    """Threads in a block of a GPU, for a loop that does not say."""
    stack_bytes: int = 0
    """For recursion in each thread of a GPU; 0 takes the usual size."""
    synchronous: bool = False
    """Whether a GPU finishes each launch before it returns, so that an error comes from the call that caused it."""
    random_seed: int = 0
    cache_folder: Path | None = None
    cache_bytes: int = 256 << 20
    openmp: ctypes.CDLL | None = None
    """A library whose OpenMP threads run the loops, so that they and the pool's do not spin against each other."""
    verify: bool = False
    """Check the IR after every pass."""
    show_stage: Callable[[str, Callable[[], str]], None] | None = None
    """Called with each stage's name ("frontend", a pass, "llvm", "assembly", "explain") and a source of its text."""
    time_stage: Callable[[str], None] | None = None
    """Called with the same names. Unlike `show_stage`, it does not keep the cache from skipping the stages."""

    def end_stage(self, stage: str, text: Callable[[], str]) -> None:
        if self.time_stage:
            self.time_stage(stage)
        if self.show_stage:
            self.show_stage(stage, text)


class Executable(ABC):
    """A kernel that is ready to run."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.seed_cell = ctypes.c_uint64()

    @property
    def last_seed(self) -> int:
        """The `seed` of its latest launch."""
        return self.seed_cell.value

    @abstractmethod
    def launch(self, args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
        """Runs with a number for each of `Kernel.args`, within its type's range, and gives what the body yields."""


class Device(ABC):
    largest_allocation = sys.maxsize

    def __init__(self, options: DeviceOptions) -> None:
        self.options = options
        self.seed_cell = ctypes.c_uint64(first_seed(options.random_seed))
        """The next seed, where generated code can take it too."""

    @staticmethod
    def obstacle(request: Request) -> str | None:
        """Why this machine cannot open such a device, if so."""
        return None

    def next_seed(self) -> int:
        seed = self.seed_cell.value
        self.seed_cell.value += 1
        return seed

    @abstractmethod
    def compile(self, kernel: Kernel) -> Executable:
        """Takes the kernel over: its IR may be changed."""

    def allocate(self, size: int) -> Storage:
        """`size` zero bytes, freed with the last reference. On the host they start a cache line, and are padded."""
        try:
            raw = np.zeros(size + 64 + PADDING, np.uint8)
        except (MemoryError, ValueError, OverflowError):
            raise OutOfMemoryError(f"cannot allocate {size:,} bytes: use a smaller shape or a sparse field") from None
        start = -raw.ctypes.data % 64
        return raw[start : start + size]

    def capacity(self) -> int | None:
        """The most bytes that may be in use, where `allocate` would grant more."""
        return None

    def adopt(self, value: Any, name: str) -> Storage | None:
        """Another library's array as it lies, if it lies on this device and the host cannot reach it."""
        return None

    def dispatcher(self, fallback: Callable[..., Any]) -> Dispatcher | None:
        """A native way into one kernel, if the device has one. The first may take some milliseconds to make."""
        return None

    def synchronize(self) -> None:  # noqa: B027
        """Waits for earlier launches. A device whose launches return when they are done has nothing to wait for."""


def print_site(site: Site, details: Sequence[Any]) -> None:
    print(site.render(*details), end="")


def failure_at(site: Site, details: Sequence[Any]) -> BaseException:
    assert site.error is not None
    return site.error(site.render(*details))


def recursive_calls(kernel: Kernel) -> list[Position | None]:
    """For each function that can reach itself, where it makes the first call that leads back to it."""
    calls = {f: [inst for inst in f.body.walk() if inst.op is ops.CALL] for f in kernel.functions.values()}

    def reaches(start: Function, goal: Function) -> bool:
        seen = [start]
        for function in seen:
            seen += {inst.attr for inst in calls[function]}.difference(seen)
        return goal in seen

    return [x.position for f, own in calls.items() for x in [call for call in own if reaches(call.attr, f)][:1]]


def too_deep(kernel_name: str, calls: Sequence[Position | None]) -> BaseException:
    message = (
        f"calls to ti.real_func in kernel `{kernel_name}` nest too deeply (the limit is {MAX_CALL_DEPTH}): "
        "check that the recursion reaches its base case, or write it as a loop"
    )
    return RecursionDepthError(functools.reduce(describe, calls, message))
