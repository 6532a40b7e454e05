"""The time that compiling takes. It is always measured."""

from __future__ import annotations

from collections import defaultdict

from tiercel.runtime.program import program


def clear_scoped_profiler_info() -> None:
    program().timeline.stages.clear()


def query_compile_times() -> dict[str, dict[str, float]]:
    """Milliseconds by kernel, and then by stage in the order in which they run."""
    times: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for (kernel, stage), own in program().timeline.stages.statistics.items():
        times[kernel][stage] = own.total
    return dict(times)


def print_scoped_profiler_info() -> None:
    """Compile time by stage, and by kernel."""
    times, by_stage = query_compile_times(), defaultdict[str, float](float)
    for stages in times.values():
        for stage, milliseconds in stages.items():
            by_stage[stage] += milliseconds
    total = sum(by_stage.values())
    for heading, rows in ("stage", by_stage), ("kernel", {name: sum(x.values()) for name, x in times.items()}):
        print(f"{'share':>7} {'ms':>10}  {heading}")
        for name, milliseconds in sorted(rows.items(), key=lambda row: -row[1]):
            print(f"{milliseconds / total:7.1%} {milliseconds:10.2f}  {name}")
    print(f"{total:.2f} ms to compile {len(times)} kernels")
