"""What was compiled and launched, and when. `ti.profiler` reports it."""

from __future__ import annotations

import math
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from tiercel.ir import Kernel
from tiercel.targets.device import Device, Executable

MOST_EVENTS = 100_000
_STAGE_NAMES = {
    "frontend": "cache",
    "explain": "code generation",
    "llvm": "code generation",
    "assembly": "machine code",
}


class Event(NamedTuple):
    kernel: str
    stage: str
    """Of a compilation; empty for a launch."""
    start: float
    seconds: float
    thread: int


@dataclass
class Statistics:
    """In milliseconds."""

    counter: int = 0
    total: float = 0.0
    min: float = math.inf
    max: float = 0.0

    @property
    def avg(self) -> float:
        return self.total / self.counter if self.counter else 0.0


class Log:
    """The latest events, and statistics of all."""

    def __init__(self, most: int) -> None:
        self.events: deque[Event] = deque(maxlen=most)
        self.statistics: defaultdict[tuple[str, str], Statistics] = defaultdict(Statistics)
        self._lock = threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self.events.clear()
            self.statistics.clear()

    def add(self, kernel: str, stage: str, start: float) -> None:
        """Something that began at `start` has just ended."""
        seconds = perf_counter() - start
        with self._lock:
            self.events.append(Event(kernel, stage, start, seconds, threading.get_ident()))
            own = self.statistics[kernel, stage]
            own.counter, own.total = own.counter + 1, own.total + 1e3 * seconds
            own.min, own.max = min(own.min, 1e3 * seconds), max(own.max, 1e3 * seconds)


class Timeline:
    def __init__(self) -> None:
        self.began = perf_counter()
        self.stages, self.launches = Log(MOST_EVENTS // 10), Log(MOST_EVENTS)
        self._compiling, self._stage_began, self._last_stage = "", 0.0, ""

    def watch(self, device: Device, *, launches: bool) -> None:
        """Stands between the device and all its callers, since gradients and graphs pass no launch hook."""
        vars(device)["compile"] = partial(self._compile, weakref.WeakMethod(device.compile), launches)
        if launches:
            vars(device)["dispatcher"] = lambda _: None

    def end_stage(self, stage: str) -> None:
        name = _STAGE_NAMES.get(stage, stage)
        self.stages.add(self._compiling, name, self._stage_began)
        self._stage_began, self._last_stage = perf_counter(), stage

    def _compile(self, compile: Callable[[], Any], is_timed: bool, kernel: Kernel) -> Executable:
        self._compiling, self._stage_began, self._last_stage = kernel.name, perf_counter(), ""
        executable: Executable = compile()(kernel)
        self.end_stage("machine code" if self._last_stage else "cache")
        if is_timed:
            vars(executable)["launch"] = partial(self._launch, kernel.name, executable.device, executable.launch)
        return executable

    def _launch(self, name: str, device: Device, launch: Callable[..., Any], *operands: Any) -> Any:
        start = perf_counter()
        results = launch(*operands)
        device.synchronize()
        self.launches.add(name, "", start)
        return results
