import contextlib
import warnings

import emulated_gpu
import pytest

import tiercel as ti


@pytest.fixture(autouse=True)
def _fresh_program(monkeypatch, tmp_path_factory):
    """Every test starts with no program running, and keeps its kernel cache out of the user's folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    yield
    ti.reset()


@pytest.fixture(params=[ti.cpu, ti.interpreter, ti.cuda], ids=["cpu", "interpreter", "cuda"])
def arch(request, monkeypatch):
    """Runs the test on each target, with the IR verified after every pass and errors raised by the launch."""
    monkeypatch.setenv("TI_SYNCHRONOUS", "1")
    with emulated_gpu.available() if request.param is ti.cuda else contextlib.nullcontext():
        ti.init(arch=request.param, enable_fallback=False, offline_cache=False, verify_ir=True)
        yield request.param
        ti.reset()


@pytest.fixture(
    params=[
        {},
        {"default_fp": ti.f64, "default_ip": ti.i64, "debug": True},
        {"arch": ti.interpreter},
        {"arch": ti.cuda},
    ],
    ids=["defaults", "wide", "interpreter", "cuda"],
)
def any_settings(request):
    """For library kernels, which must work whatever the user chose, and cause no warning."""
    with emulated_gpu.available() if ti.cuda in request.param.values() else contextlib.nullcontext():
        ti.init(**request.param, enable_fallback=False, offline_cache=False, verify_ir=True)
        with warnings.catch_warnings(action="error"):
            yield
        ti.reset()
