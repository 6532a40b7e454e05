import pytest

import tiercel as ti


@pytest.fixture(autouse=True)
def _fresh_program(monkeypatch, tmp_path_factory):
    """Every test starts with no program running, and keeps its kernel cache out of the user's folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    yield
    ti.reset()


@pytest.fixture(params=[ti.cpu, ti.interpreter], ids=["cpu", "interpreter"])
def arch(request):
    """Runs the test on each target, with the IR verified after every pass."""
    ti.init(arch=request.param, offline_cache=False, verify_ir=True)
    return request.param
