import emulated_gpu
import pytest

import tiercel as ti


def start(arch):
    ti.init(arch=arch, enable_fallback=False, offline_cache=False, verify_ir=True)
    return arch


@pytest.fixture
def stand_in():
    """Starts a program on the emulated NVIDIA GPU, and gives its driver."""
    if emulated_gpu.ON_HARDWARE:
        pytest.skip("needs the stand-in driver")
    with emulated_gpu.checked() as driver:
        start(ti.cuda)
        yield driver
        ti.reset()


@pytest.fixture(params=[ti.cuda, ti.vulkan], ids=["cuda", "vulkan"])
def gpu(request, available):
    """Starts a program on each GPU target, whose launches do not wait."""
    with available(request.param):
        yield start(request.param)
        ti.reset()


@pytest.fixture(params=["cuda"])
def cuda(available):
    """The id lets `-k cuda` select the test."""
    with available(ti.cuda):
        yield start(ti.cuda)
        ti.reset()


@pytest.fixture
def webgpu(available):
    with available(ti.vulkan):
        return start(ti.vulkan)
