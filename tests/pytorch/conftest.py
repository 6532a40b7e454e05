import logging

import pytest

import tiercel as ti

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def _fresh_dynamo(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    monkeypatch.setenv("TI_VERIFY_IR", "1")
    monkeypatch.setenv("PATH", "")  # No test may find a compiler.
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])  # With pytest's, every step is written out.
    torch._dynamo.reset()
    torch.manual_seed(0)


@pytest.fixture
def same_as_eager():
    """Compiles a function, and compares its results and what it does to its arguments. Gives the fallbacks."""

    def compare(function, *args, dynamic=False, **tolerances):
        ours, theirs = ([x.clone() if isinstance(x, torch.Tensor) else x for x in args] for _ in range(2))
        with ti.pytorch.fallbacks() as found:
            result = torch.compile(function, backend=ti.pytorch.backend, fullgraph=True, dynamic=dynamic)(*ours)
        torch.testing.assert_close((result, ours), (function(*theirs), theirs), equal_nan=True, **tolerances)
        return set(found)

    return compare
