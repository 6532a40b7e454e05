"""NVIDIA's `ptxas`, which stands in for the driver's own compiler."""

import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

GPUS = ("sm_75", "sm_90")


class Usage(NamedTuple):
    registers: int
    spilled_bytes: int
    stack_bytes: int


@functools.cache
def _ptxas():
    try:
        return next(x.locate() for x in importlib.metadata.files("nvidia-cuda-nvcc-cu12") if x.name == "ptxas")
    except importlib.metadata.PackageNotFoundError:
        return shutil.which("ptxas") or "ptxas (install the dev extra)"


def assemble(ptx, gpu):
    """The most that any of its functions needs. Fails if `ptxas` refuses it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [_ptxas(), f"--gpu-name={gpu}", "--verbose", "--output-file", os.devnull, "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    patterns = r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame"
    return Usage(*(max(map(int, re.findall(pattern, done.stderr))) for pattern in patterns))
