"""The timeline in the Trace Event Format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
import os
from pathlib import Path

from tiercel.runtime.program import program


def save_timeline(filename: str | os.PathLike[str]) -> None:
    """Writes the compilations, and the launches if `kernel_profiler` is on."""
    timeline = program().timeline
    events = sorted([*timeline.stages.events, *timeline.launches.events], key=lambda event: event.start)
    threads = {thread: k for k, thread in enumerate(dict.fromkeys(event.thread for event in events), 1)}
    slices = [
        {
            "name": f"{event.kernel}: {event.stage}" if event.stage else event.kernel,
            "cat": "compile" if event.stage else "launch",
            "ph": "X",
            "ts": 1e6 * (event.start - timeline.began),
            "dur": 1e6 * event.seconds,
            "pid": os.getpid(),
            "tid": threads[event.thread],
        }
        for event in events
    ]
    Path(filename).write_text(json.dumps({"traceEvents": slices, "displayTimeUnit": "ms"}))
