"""Calls the kernels of a shared library that was exported, with Python as its host."""

from __future__ import annotations

import ctypes
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tiercel.targets.cpu import abi, stack, system
from tiercel.targets.cpu.host import WORD, PythonHost
from tiercel.targets.cpu.process import hear
from tiercel.targets.device import Device, Storage, failure_at
from tiercel.targets.interface import Interface

_HEAD = 4  # The words of a frame that a host fills in.


class ExportedLibrary:
    """Its threads end with it. Its code stays mapped, since nothing tells when they have left it."""

    def __init__(self, device: Device, code: bytes, seed: int) -> None:
        self._device, self._seed, self._turn = device, seed, threading.Lock()
        self._threads = min(device.options.threads or system.usable_cores(), abi.MOST_THREADS)
        self._running: list[Any] = []
        """The interface of the kernel that is running, and then its failures."""
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "module.so"), "wb") as file:
                file.write(code)
            self._library = ctypes.CDLL(path)
        self._host = PythonHost(partial(_report, self._running))
        self._library.tiercel_open(self._host.record)
        weakref.finalize(self, self._library.tiercel_close).atexit = False

    def function(
        self, name: str, interface: Interface, stack_bytes: int, workspace_bytes: int
    ) -> Callable[[Sequence[Any], Sequence[Storage]], Sequence[Any]]:
        """The last of the interface's sites stands for a recursion that goes too deep."""
        entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)((name, self._library))
        (inputs, results), workspace = abi.frame_layouts(interface), self._device.allocate(workspace_bytes)

        def launch(args: Sequence[Any], memories: Sequence[Storage]) -> Sequence[Any]:
            frame, rest = ctypes.create_string_buffer(inputs.size + results.size), abi.Frame.ARGS // abi.SLOT - _HEAD
            with self._turn:
                head = 0, self._threads, WORD(self._seed).value, workspace.ctypes.data, *[0] * rest
                inputs.pack_into(frame, 0, *head, *args, *(x.ctypes.data for x in memories))
                self._seed += interface.draws
                self._running[:] = [interface]
                call = partial(entry, frame)
                status = call() if stack.has_room(stack_bytes) else stack.on_a_large_stack(call)
                _, *failures = self._running
            if status or failures:
                raise failures[0] if failures else failure_at(interface.sites[-1], ())
            return results.unpack_from(frame, inputs.size)

        return launch


def _report(running: list[Any], _: int, site: int, details: int) -> None:
    try:
        failure = hear(running[0], site, details)
    except BaseException as error:  # It cannot pass through the kernel's native frames.
        failure = error
    running += [failure] if failure else []
