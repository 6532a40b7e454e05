"""The time that launches take. It is measured after `ti.init(kernel_profiler=True)`."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from tiercel.runtime import log
from tiercel.runtime.program import program
from tiercel.runtime.timeline import Log, Statistics


def _launches() -> Log:
    if not program().config.kernel_profiler:
        log.log(log.WARN, "launches are not being timed: call ti.init(kernel_profiler=True)")
    return program().timeline.launches


def clear_kernel_profiler_info() -> None:
    program().timeline.launches.clear()


def query_kernel_profiler_info(name: Any) -> Statistics:
    """For a kernel or its name: `counter`, and `min`, `avg`, `max` and `total` in milliseconds."""
    found = _launches().statistics.get((getattr(name, "__name__", name), ""))
    return dataclasses.replace(found) if found else Statistics(min=0.0)


def get_kernel_profiler_total_time() -> float:
    """In seconds."""
    return sum(own.total for own in _launches().statistics.values()) / 1e3


def print_kernel_profiler_info(mode: str = "count") -> None:
    """A line for each kernel, the costliest first; or with "trace", a line for each launch."""
    if mode not in ("count", "trace"):
        raise ValueError(f"`mode` must be 'count' or 'trace', not {mode!r}")
    launches = _launches()
    total = sum(own.total for own in launches.statistics.values())
    if mode == "trace":
        print(f"{'start ms':>12} {'ms':>10}  kernel")
        for event in list(launches.events):
            print(f"{1e3 * (event.start - program().timeline.began):12.3f} {1e3 * event.seconds:10.3f}  {event.kernel}")
    else:
        print(f"{'share':>7} {'total ms':>11} {'launches':>9} {'min ms':>10} {'mean ms':>10} {'max ms':>10}  kernel")
        for (name, _), own in sorted(launches.statistics.items(), key=lambda item: -item[1].total):
            times = f"{own.min:10.3f} {own.avg:10.3f} {own.max:10.3f}"
            print(f"{own.total / total:7.1%} {own.total:11.3f} {own.counter:9} {times}  {name}")
    count = sum(own.counter for own in launches.statistics.values())
    print(f"{total:.3f} ms in {count} launches on {program().config.arch.name}")


class CuptiMetric(NamedTuple):
    """Names a hardware counter. Tiercel reads none: programs that ask for them run, and get times alone."""

    name: str = ""
    header: str = ""
    val_format: str = ""
    scale: float = 1.0


def get_predefined_cupti_metrics(name: str = "") -> list[CuptiMetric]:
    return []


def set_kernel_profiler_toolkit(toolkit_name: str = "default") -> bool:
    """Tells whether that toolkit is in use."""
    if toolkit_name != "default":
        set_kernel_profiler_metrics()
    return toolkit_name == "default"


def set_kernel_profiler_metrics(metric_list: Any = ()) -> None:
    log.log(log.WARN, "Tiercel measures only time: for a GPU's counters, run the program under Nsight Compute")


@contextlib.contextmanager
def collect_kernel_profiler_metrics(metric_list: Any = ()) -> Iterator[None]:
    set_kernel_profiler_metrics(metric_list)
    yield
