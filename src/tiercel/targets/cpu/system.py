"""All that differs between operating systems. Threads and locks are Python's own portable C functions."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import sys
from pathlib import Path
from typing import Any


def yield_address() -> int:
    """A C function that lets another thread have this core."""
    if sys.platform == "win32":
        return address_of(ctypes.windll.kernel32.SwitchToThread)
    return address_of(ctypes.CDLL(None).sched_yield)


def address_of(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def openmp_team(library: ctypes.CDLL) -> ctypes.Array[ctypes.c_uint64] | None:
    """An `abi.Team`, if the library is linked to a runtime with GCC's entry points. LLVM's and Intel's have them."""
    names = ("GOMP_parallel", "omp_get_max_threads", "omp_get_thread_num")
    if not all(hasattr(library, name) for name in names):
        return None
    return (ctypes.c_uint64 * len(names))(*(address_of(getattr(library, name)) for name in names))


def hold_over_forks(lock: Any) -> None:
    """A child would otherwise wait for ever for a thread that it does not have. Later locks are taken first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # No such cgroup, or no limit in it.
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


@functools.cache
def usable_memory() -> int | None:
    """The bytes that this process can have before it is killed. None on Windows, which refuses what it lacks."""
    if sys.platform == "win32":
        return None
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if sys.platform == "darwin":
        return 2 * physical  # It compresses pages, and adds swap files as needed.
    limits, swap = [physical], 0
    with contextlib.suppress(OSError):
        swap = 1024 * sum(int(line.split()[-3]) for line in Path("/proc/swaps").read_text().splitlines()[1:])
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for folder in (Path(group), *Path(group).parents) if controllers in ("", "memory") else ():
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                with contextlib.suppress(OSError, ValueError):  # No such cgroup, or no limit in it.
                    limits.append(int(Path(f"/sys/fs/cgroup/{controllers}{folder}", name).read_text()))
    return min(limits) + swap


@functools.cache
def main_stack_bytes() -> int:
    """Zero if it is not known."""
    if sys.platform == "win32":
        return 0
    import resource

    limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return 8 << 20 if limit == resource.RLIM_INFINITY else limit
