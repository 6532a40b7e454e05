"""The benchmark's programs give the CPU's answers, and on CUDA need no more registers than a thread has."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import tiercel as ti

WORKLOADS = sorted((Path(__file__).parents[2] / "benchmarks" / "workloads").glob("*.py"))


def answers(path, arch):
    workload = runpy.run_path(str(path))
    ti.init(arch, enable_fallback=False, offline_cache=False, **workload.get("OPTIONS", {}))
    step, answer = workload["build"](workload["SIZES"]["small"])
    step()
    found = answer()
    arrays = [np.asarray(x, np.float64) for x in (found if isinstance(found, tuple) else [found])]
    return arrays, workload.get("TOLERANCE", 1e-4)


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
@pytest.mark.parametrize("target", [ti.cuda, ti.vulkan], ids=["cuda", "vulkan"])
def test_workload(path, target, available, monkeypatch):
    monkeypatch.setitem(sys.modules, "taichi", ti)
    expected, tolerance = answers(path, ti.cpu)
    with available(target, most_spilled_bytes=0):
        for ours, theirs in zip(answers(path, target)[0], expected, strict=True):
            assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs)
        ti.reset()
