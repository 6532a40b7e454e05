import emulated_gpu
import pytest

import tiercel as ti


@pytest.fixture
def stand_in():
    """The emulated driver. A test that looks into it does not run on hardware."""
    if emulated_gpu.ON_HARDWARE:
        pytest.skip("needs the stand-in driver")
    with emulated_gpu.checked() as driver:
        yield driver


@pytest.fixture
def gpu():
    """Starts a program on the emulated GPU, or on the real one if TIERCEL_REAL_GPU is 1."""
    with emulated_gpu.available():
        ti.init(arch=ti.cuda, enable_fallback=False, offline_cache=False, verify_ir=True)
        yield
        ti.reset()
