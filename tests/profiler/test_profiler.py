import itertools
import json

import numpy as np
import pytest

import tiercel as ti
from tiercel.runtime import timeline


@ti.kernel
def square(x: ti.template(), y: ti.template()):
    for i in x:
        y[i] = x[i] ** 2


@pytest.fixture
def fields(monkeypatch):
    """With a clock that advances by a second at each reading."""
    monkeypatch.setattr(timeline, "perf_counter", itertools.count(10**9).__next__)
    monkeypatch.setattr(timeline, "MOST_EVENTS", 280)
    ti.init(kernel_profiler=True, offline_cache=False)
    return [ti.field(ti.f32, 8, needs_grad=True) for _ in range(2)]


def test_every_launch_is_counted_without_its_compilation(fields, capsys):
    for _ in range(300):  # Past the point where calls would take a native route.
        square(*fields)
    found = ti.profiler.query_kernel_profiler_info("square")
    assert (found.counter, found.min, found.avg, found.max) == (300, 1000, 1000, 1000)
    ti.profiler.print_kernel_profiler_info()
    assert capsys.readouterr().out.splitlines()[1].split()[:3] == ["100.0%", "300000.000", "300"]
    ti.profiler.print_kernel_profiler_info("trace")
    assert capsys.readouterr().out.count("square") == 280
    ti.profiler.clear_kernel_profiler_info()
    square.grad(*fields)
    assert ti.profiler.get_kernel_profiler_total_time() == 1
    assert ti.profiler.query_kernel_profiler_info(square).counter == 0


def test_the_timeline_holds_stages_and_then_the_launch(fields, tmp_path):
    square(*fields)
    ti.profiler.save_timeline(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [x["name"] for x in (events[0], *events[-2:])] == ["square: frontend", "square: machine code", "square"]
    assert all(x["ts"] + x["dur"] <= y["ts"] for x, y in itertools.pairwise(events[1:]))
    assert (events[-1]["ph"], events[-1]["dur"]) == ("X", 1e6)


def test_stages_are_timed_without_bypassing_the_cache(tmp_path, capsys):
    stages = []
    for _ in range(2):
        ti.init(offline_cache_file_path=str(tmp_path))
        square(ti.field(ti.f32, 8), ti.field(ti.f32, 8))
        stages.append(set(ti.profiler.query_compile_times()["square"]))
    assert stages[0] >= {"frontend", "simplify", "code generation", "machine code"}
    assert stages[1] == {"frontend", "cache"}
    ti.profiler.print_scoped_profiler_info()
    assert "to compile 1 kernels" in capsys.readouterr().out
    ti.profiler.clear_scoped_profiler_info()
    assert not ti.profiler.query_compile_times()


def test_memory_by_owner(capsys):
    late, x, array = ti.field(ti.f32, 10), ti.field(ti.f64, 1000, name="heat"), ti.ndarray(ti.u8, 2**20)
    x.from_numpy(np.ones(1000))
    use = ti.profiler.query_memory_use()
    assert use == {"ndarrays and others": 2**20, "ScalarField `heat` of f64, shape (1000,)": 8000}
    late.snode.parent().place(ti.field(ti.i32))
    del array
    ti.profiler.print_memory_profiler_info()
    assert "0.008 MiB reserved" in capsys.readouterr().out
