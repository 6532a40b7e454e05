import contextlib
import warnings

import emulated_gpu
import pytest

import tiercel as ti
from tiercel.runtime.backends import is_arch_supported


@pytest.fixture(autouse=True)
def _fresh_program(monkeypatch, tmp_path_factory):
    """Every test starts with no program running, and keeps its kernel cache out of the user's folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    yield
    ti.reset()


@pytest.fixture
def available():
    """Gives a context in which an arch works. CUDA is emulated, unless TIERCEL_REAL_GPU is 1."""

    def context(arch, **limits):
        if arch is ti.vulkan and not is_arch_supported(arch):
            pytest.skip("needs a GPU that WebGPU reaches, or a recent lavapipe")
        return emulated_gpu.available(**limits) if arch is ti.cuda else contextlib.nullcontext()

    return context


@pytest.fixture(params=[ti.cpu, ti.interpreter, ti.cuda, ti.vulkan], ids=["cpu", "interpreter", "cuda", "vulkan"])
def arch(request, monkeypatch, available):
    """Runs the test on each target, with the IR verified after every pass and errors raised by the launch."""
    monkeypatch.setenv("TI_SYNCHRONOUS", "1")
    with available(request.param):
        ti.init(arch=request.param, enable_fallback=False, offline_cache=False, verify_ir=True)
        yield request.param
        ti.reset()


@pytest.fixture(
    params=[
        {},
        {"default_fp": ti.f64, "default_ip": ti.i64, "debug": True},
        {"arch": ti.interpreter},
        {"arch": ti.cuda},
        {"arch": ti.vulkan},
    ],
    ids=["defaults", "wide", "interpreter", "cuda", "vulkan"],
)
def any_settings(request, available):
    """For library kernels, which must work whatever the user chose, and cause no warning."""
    with available(request.param.get("arch")):
        ti.init(**request.param, enable_fallback=False, offline_cache=False, verify_ir=True)
        with warnings.catch_warnings(action="error"):
            yield
        ti.reset()
