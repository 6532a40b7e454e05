"""The targets, processors, vector widths and thread counts that random programs run with."""

import contextlib
from unittest import mock

import emulated_gpu

import tiercel as ti
from tiercel.targets.cpu import machine, starter

BY_TURNS = {
    "default": {},
    **{f"{width} lanes": {"cpu_vector_width": width, "cpu_max_num_threads": 1} for width in (1, 4, 8, 16, 32)},
    "2 threads": {"cpu_vector_width": 4, "cpu_max_num_threads": 2},
    "3 threads": {"cpu_max_num_threads": 3},
    "interpreter": {"arch": ti.interpreter},
    "cuda": {"arch": ti.cuda},
    "AVX2": {},
    "AVX2, 8 lanes": {"cpu_vector_width": 8},
    "SSE4, 4 lanes": {"cpu_vector_width": 4},
}
SETTINGS = BY_TURNS | {"vulkan": {"arch": ti.vulkan}}  # That one needs a driver.
_X86_LEVELS = {"AVX2": 3, "SSE4": 2}


def _processor(setting):
    """The one that the setting names, if this one can run its code."""
    host, level = machine.host_machine(), _X86_LEVELS.get(setting[:4])
    older = machine.portable_machines(host.triple).get(level, host) if level else host
    return older if host.covers(older) else host


@contextlib.contextmanager
def running(setting, *, is_ordered, **overrides):
    """`is_ordered` says that iterations may see each other's stores, which only a CPU puts in order."""
    options = {} if setting in ("cuda", "vulkan") and is_ordered else SETTINGS[setting]
    with contextlib.ExitStack() as during:
        if options.get("arch") is ti.cuda and not emulated_gpu.ON_HARDWARE:
            during.enter_context(emulated_gpu.installed())
        if "threads" in setting:  # So that short loops are shared out.
            during.enter_context(mock.patch.object(starter, "_SMALLEST_CHUNK", 1))
        during.enter_context(mock.patch.object(machine, "host_machine", return_value=_processor(setting)))
        during.callback(ti.reset)
        ti.init(**options | overrides, offline_cache=False, enable_fallback=False, log_level=ti.ERROR, synchronous=True)
        yield
