"""Python as the `Host` of native code: it lends its portable threads, locks and allocator."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from tiercel.targets.cpu import stack, system

WORD = ctypes.c_uint64


def python_function(name: str, result: Any, *params: Any) -> Any:
    """A function of Python's C API, with a signature of our own rather than the shared one in `ctypes.pythonapi`."""
    return ctypes.PYFUNCTYPE(result, *params)((name, ctypes.pythonapi))


def c_api_address(name: str) -> int:
    return system.address_of(getattr(ctypes.pythonapi, name))


def keep_past_exit(anything: object) -> None:
    """The interpreter frees even what modules hold, while threads in native code may still be running."""
    python_function("Py_IncRef", None, ctypes.py_object)(anything)


class PythonHost:
    def __init__(self, report: Callable[[int, int, int], None]) -> None:
        self.threads: set[int] = set()
        self._report = ctypes.CFUNCTYPE(None, WORD, WORD, WORD)(report)
        self._start = ctypes.CFUNCTYPE(None, WORD, WORD, WORD, WORD)(self._start_thread)
        names = "PyThread_allocate_lock PyThread_acquire_lock PyThread_release_lock PyMem_RawCalloc PyMem_RawFree"
        callbacks = map(system.address_of, (self._report, self._start))
        words = [0, *callbacks, *map(c_api_address, names.split()), system.yield_address()]
        self.record = (WORD * len(words))(*words)

    def _start_thread(self, _: int, function: int, number: int, count: int) -> None:
        # Ctrl-C may end this anywhere. A worker that is counted but missing does no harm; two with one number would.
        WORD.from_address(count).value = number + 1
        with stack.large_stacks():
            thread = _start_new_thread(function, number)
        if thread == ctypes.c_ulong(-1).value:
            WORD.from_address(count).value = number
        else:
            self.threads.add(thread)


_start_new_thread = python_function("PyThread_start_new_thread", ctypes.c_ulong, WORD, WORD)
