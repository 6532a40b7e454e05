import gc
import subprocess
import sys
import weakref
from pathlib import Path

import pytest

import tiercel as ti
from tiercel.targets.cpu import loader

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def is_executable(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights, *_ = line.split()
        if int(span.split("-")[0], 16) <= address < int(span.split("-")[1], 16):
            return "x" in rights
    return False


@on_linux
def test_a_dropped_kernel_gives_back_its_code_even_when_hot():
    @ti.kernel
    def answer() -> int:
        return 42

    assert all(answer() == 42 for _ in range(250))
    [address] = [found.executable.entry_address for found in answer.launcher.compiled.values()]
    assert is_executable(address)
    del answer
    gc.collect()
    assert not is_executable(address)


def test_a_jit_goes_with_the_last_of_its_kernels(monkeypatch):
    @ti.kernel
    def constant(value: ti.template()) -> int:
        return value

    monkeypatch.setattr(loader, "_LIBRARIES_IN_A_JIT", 1)
    constant(1)
    jit = weakref.ref(loader._jit(next(loader._numbers) - 1))
    assert (constant(2), constant(1)) == (2, 1) and jit() is not None
    ti.reset()
    gc.collect()
    assert jit() is None


@on_linux
def test_a_long_run_does_not_grow_the_process():
    script = Path(__file__).parents[2] / "benchmarks" / "endurance.py"
    done = subprocess.run(
        [sys.executable, script, "--launches=300000", "--cycles=100", "--most=4"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
