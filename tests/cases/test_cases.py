"""Each program in the folders here asserts one right answer. It runs in its own process, as a Taichi program."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tiercel.dropin import inherited

CASES = sorted(Path(__file__).parent.glob("*/*.py"))
ONLY_ON_UNIX = ("import resource", "os.kill", "send_signal", "fork")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_case(case):
    source = case.read_text("utf-8")
    if "import torch" in source and not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    if os.name == "nt" and any(word in source for word in ONLY_ON_UNIX):
        pytest.skip("it needs Unix")
    path = os.pathsep.join([*inherited.__path__, os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, case], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, timeout=250
    )
    assert done.returncode == 0 and "Exception ignored" not in done.stderr, done.stderr
