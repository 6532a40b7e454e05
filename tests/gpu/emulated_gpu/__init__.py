"""A GPU for machines without one: the LLVM IR that becomes PTX runs on the host, behind a stand-in driver.

With TIERCEL_REAL_GPU=1 in the environment, the tests use the machine's own GPU instead.
"""

import base64
import contextlib
import functools
import itertools
import math
import os
from unittest import mock

from emulated_gpu import assembler
from emulated_gpu.stand_in import IR_MARK, StandInDriver
from tiercel.targets.cuda import driver, ptx

ON_HARDWARE = os.environ.get("TIERCEL_REAL_GPU") == "1"


@contextlib.contextmanager
def installed(**traits):
    """Makes `ti.cuda` use a new `StandInDriver(**traits)`, and gives that."""
    stand_in, emit = StandInDriver(**traits), ptx.emit

    def emit_with_source(module):
        source = base64.b64encode(str(module).encode()).decode()
        return f"{emit(module)}{IR_MARK}{source}\n"  # A comment, so that it passes through the kernel cache.

    with (
        mock.patch.object(ptx, "emit", emit_with_source),
        mock.patch.object(driver, "load_bindings", lambda: stand_in),
        mock.patch.object(driver, "context", functools.cache(driver.Context)),
    ):
        yield stand_in


@contextlib.contextmanager
def checked(most_spilled_bytes=math.inf):
    """The same, and afterwards all the PTX that was loaded must assemble."""
    with installed() as stand_in:
        yield stand_in
    for assembly, gpu in itertools.product(stand_in.modules, assembler.GPUS):
        assert assembler.assemble(assembly, gpu).spilled_bytes <= most_spilled_bytes


def available(**limits):
    """A context in which `ti.cuda` works."""
    return contextlib.nullcontext() if ON_HARDWARE else checked(**limits)
