import pytest

import tiercel as ti


@pytest.fixture
def loss():
    """A loss in a program that computes in double precision."""
    ti.init(arch=ti.cpu, default_fp=ti.f64, offline_cache=False, verify_ir=True)
    return ti.field(float, (), needs_grad=True, needs_dual=True)
