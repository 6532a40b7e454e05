"""Threads that are still in native code while the interpreter ends must find their memory there."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lingers by way of the C library's exit handlers")

PROGRAM = """
import ctypes, threading, time
import numpy as np
import tiercel as ti
from tiercel.targets.cpu import pool

pool._SPINS_BEFORE_SLEEP = 2**40  # As on a busy machine, where a worker may get its turn very late.
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(200_000), None)
ti.init(arch=ti.cpu, cpu_max_num_threads=2, offline_cache=False)
x, a = ti.field(float, 100_000), np.zeros(100_000, np.float32)
sparse = ti.field(float)
ti.root.pointer(ti.i, 1000).dense(ti.i, 100).place(sparse)

@ti.kernel
def churn(a: ti.types.ndarray(), rounds: int):
    for i in x:
        for _ in range(rounds):
            x[i] = ti.sin(x[i] + a[i]) + ti.random()
        sparse[i] = x[i]

def in_the_background(call, *args):
    threading.Thread(target=call, args=args, daemon=True).start()
    time.sleep(0.1)

def for_ever():
    while True:
        churn(a, 50)

churn(a, 1)
"""
ENDINGS = {
    "idle workers": "",
    "after a reset": "ti.reset()",
    "a daemon in a kernel": "in_the_background(churn, a, 10**6)",
    "a daemon in a hot kernel": "for _ in range(300): churn(a, 0)\nin_the_background(churn, a.copy(), 10**6)",
    "a daemon that keeps launching": "for _ in range(300): churn(a, 0)\nin_the_background(for_ever)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_process_ends_cleanly(ending, tmp_path):
    script = tmp_path / "program.py"
    script.write_text(PROGRAM + ENDINGS[ending], "utf-8")
    scribbling = os.environ | {"PYTHONMALLOC": "debug", "MALLOC_PERTURB_": "165"}
    done = subprocess.run([sys.executable, script], env=scribbling, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
