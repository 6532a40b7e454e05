#!/usr/bin/env python3
"""Runs the CUDA tests and benchmarks on this machine's own NVIDIA GPU, within eight minutes.

It needs numpy, pillow, llvmlite, cuda-bindings and pytest, and installs nothing. Steps that need torch or taichi run
if those are there. A step that passes its time is stopped and counts as failed; what it printed so far stands.
"""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SECONDS = 470


def has(module):
    return importlib.util.find_spec(module) is not None


def steps():
    """Each step's name, its arguments to Python, and the time from the start by which it must be done."""
    pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *["-n", "4"] * has("xdist")]
    yield "device", ["-c", "import tiercel as ti; ti.init(ti.cuda, enable_fallback=False)"], 30
    yield "tests", [*pytest, "-k", "cuda", "--continue-on-collection-errors"], 250
    yield "benchmarks", ["benchmarks/gpu.py", "--block-sizes", "64", "128", "256"], 380 if has("taichi") else SECONDS
    if has("taichi"):
        yield "against Taichi", ["benchmarks/compare.py", "--arch", "cuda", "--rounds", "1"], SECONDS


def run(arguments, seconds):
    paths = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1", "TIERCEL_REAL_GPU": "1"}
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=env, start_new_session=True) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "out of time"
        finally:
            if process.poll() is None:  # Its workers too would go on using the GPU.
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    start, outcomes = time.monotonic(), {}
    for name, arguments, deadline in steps():
        print(f"== {name}", flush=True)
        outcomes[name] = run(arguments, deadline - (time.monotonic() - start))
        if outcomes["device"] != "passed":
            break
    print("; ".join(f"{name}: {outcome}" for name, outcome in outcomes.items()), f"({time.monotonic() - start:.0f} s)")
    return int(set(outcomes.values()) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
