import emulated_gpu
import pytest

import tiercel as ti


def start():
    ti.init(arch=ti.cuda, enable_fallback=False, offline_cache=False, verify_ir=True)


@pytest.fixture
def stand_in():
    """Starts a program on the emulated GPU, and gives its driver."""
    if emulated_gpu.ON_HARDWARE:
        pytest.skip("needs the stand-in driver")
    with emulated_gpu.checked() as driver:
        start()
        yield driver
        ti.reset()


@pytest.fixture
def gpu():
    """Starts a program on the emulated GPU, or on the real one if TIERCEL_REAL_GPU is 1."""
    with emulated_gpu.available():
        start()
        yield
        ti.reset()
