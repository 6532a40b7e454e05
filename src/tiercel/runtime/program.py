"""Everything that lives from `ti.init` to `ti.reset`."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tiercel.config import Config, read_options
from tiercel.errors import OutOfMemoryError
from tiercel.ir import DataType, Memory
from tiercel.ir.types import f16, f32, f64, i32, i64
from tiercel.layout.allocation import Allocation, freed
from tiercel.locking import lock
from tiercel.runtime import backends, log
from tiercel.runtime.timeline import Timeline
from tiercel.targets.cpu.system import hold_over_forks
from tiercel.targets.device import Device, Storage

if TYPE_CHECKING:
    from tiercel.runtime.launcher import Launcher

_LARGE = 1 << 20

Hook = Callable[["Launcher", tuple[Any, ...], Callable[[], Any]], Any]
"""`hook(launcher, arguments, proceed)` stands in for a launch. `proceed()` makes it, and gives its result."""

host_hooks: list[Callable[[Any, tuple[int, ...] | None, bool, Any], None]] = []
"""`hook(field or ndarray, index, written, source)` is called before Python touches elements.

The index counts from zero, may go on to name a component, and is None for all. `copy_from` gives its source.
"""


class Program:
    def __init__(self, config: Config) -> None:
        log.set_logging_level(config.log_level)
        config.default_fp = _one_of("default_fp", config.default_fp, f32, f64, f16)
        config.default_ip = _one_of("default_ip", config.default_ip, i32, i64)
        config.arch = backends.choose_arch(config.arch, may_fall_back=config.enable_fallback, index=config.device_index)
        self.config = config
        self.timeline = Timeline()
        self.device: Device = backends.open_device(config, self.timeline.end_stage)
        self.timeline.watch(self.device, launches=config.kernel_profiler)
        self.hooks: list[Hook] = []
        self.launches = 0
        self.launchers: weakref.WeakSet[Launcher] = weakref.WeakSet()
        self.unplaced: dict[int, list[weakref.ref[Any]]] = {}
        """By thread, the fields that it made without a shape since its last compilation."""
        self._fields: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._large: weakref.WeakValueDictionary[int, Storage] = weakref.WeakValueDictionary()
        self._allocations: weakref.WeakSet[Allocation] = weakref.WeakSet()
        self._ended = False

    def add_field(self, field: Any) -> None:
        self._fields[id(field)] = field

    def fields(self) -> list[Any]:
        """Every field that the user made and still holds, oldest first."""
        return _alive(self._fields)

    def allocate(self, memory: Memory, size: int, *, is_reserve: bool = False) -> Allocation:
        """A reserve is expected to stay mostly untouched, and so does not count against the machine's memory."""
        with lock:
            if self._ended:
                raise freed()
            counts = size >= _LARGE and not is_reserve
            if counts:
                self._require_room(size)
            storage = self.device.allocate(size)
            if counts:
                self._large[id(storage)] = storage
            memory.padded = True
            allocation = Allocation(memory, storage)
            self._allocations.add(allocation)
            return allocation

    def _require_room(self, size: int) -> None:
        """A system that grants more memory than it has kills the process once that is used."""

        def in_use() -> int:
            return sum(storage.nbytes for storage in _alive(self._large))

        capacity = self.device.capacity()
        if capacity is not None and size + in_use() > capacity:
            gc.collect()
            if size + in_use() > capacity:
                raise OutOfMemoryError(
                    f"cannot allocate {size:,} bytes: this process may have {capacity:,}, of which other fields and "
                    f"ndarrays take {in_use():,}. Use a smaller shape or a sparse field"
                )

    def intercept(self, hook: Hook) -> None:
        """Sends every launch through `hook`, and then through earlier ones, until it is taken out of `hooks`."""
        with lock:
            self.hooks.append(hook)
            for launcher in list(self.launchers):
                launcher.bypass_routes()

    def end(self) -> None:
        self._ended = True
        try:
            self.device.synchronize()  # On a GPU, this raises the error of a launch that failed.
        finally:
            for launcher in list(self.launchers):
                launcher.clear()
            for allocation in list(self._allocations):
                allocation.release()


def _alive(objects: weakref.WeakValueDictionary[int, Any]) -> list[Any]:
    """Unlike `values()`, this lets other threads add to them meanwhile."""
    return [found for reference in objects.valuerefs() if (found := reference()) is not None]


def _one_of(option: str, given: Any, *allowed: DataType) -> DataType:
    for type in allowed:
        if given is type or given == type.name:
            return type
    raise ValueError(f"`{option}` must be {' or '.join(f'ti.{type}' for type in allowed)}, not {given!r}")


_running: Program | None = None
_recursion_limits: list[int] = []
hold_over_forks(lock)


@contextmanager
def compiling() -> Iterator[None]:
    """Holds the lock. Python's recursion limit, which the frontend raises to suit the kernel, is put back last."""
    with lock:
        _recursion_limits.append(sys.getrecursionlimit())
        try:
            yield
        finally:
            limit = _recursion_limits.pop()
            if not _recursion_limits:
                sys.setrecursionlimit(limit)


def program() -> Program:
    """The running program. If `ti.init` was not called, one starts with the default options."""
    global _running
    if _running is None:
        with lock:
            _running = _running or Program(read_options({}))
    return _running


def default_type(kind: Any) -> DataType:
    """What `float` or `int` stands for. Asking does not start a program."""
    if _running is None:
        return f32 if kind is float else i32
    type: DataType = _running.config.default_fp if kind is float else _running.config.default_ip
    return type


def init(arch: Any = None, default_fp: Any = None, default_ip: Any = None, **options: Any) -> None:
    """Starts afresh on `arch`. Earlier fields and ndarrays are freed, and kernels compile again when next called."""
    global _running
    config = read_options({"arch": arch, "default_fp": default_fp, "default_ip": default_ip, **options})
    with lock:
        reset()
        _running = Program(config)


def reset() -> None:
    """Frees every field, ndarray and compiled kernel."""
    global _running
    with lock:
        ended, _running = _running, None
        if ended:
            ended.end()


def sync() -> None:
    """Waits until every kernel that was launched is done."""
    if _running:
        _running.device.synchronize()


def get_random_state() -> int:
    """Where `ti.random` stands. Keep it with a checkpoint, so that the resumed run draws the same numbers."""
    return program().device.seed_cell.value


def set_random_state(state: int) -> None:
    program().device.seed_cell.value = state


def running_config() -> Config:
    """The options in force. Asking does not start a program."""
    return _running.config if _running else read_options({})
