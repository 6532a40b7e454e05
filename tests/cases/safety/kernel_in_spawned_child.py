"""A spawned child of a program that called `install` gets Tiercel for `import taichi`."""

import multiprocessing
import os
import sys

if __name__ == "__main__":
    sys.path[:] = [folder for folder in sys.path if not folder.endswith("inherited")]
    os.environ["PYTHONPATH"] = os.environ.get("PYTHONPATH", "").partition(os.pathsep)[2]
    import tiercel.dropin

    tiercel.dropin.install()

import taichi.math as tm

import taichi as ti  # isort: skip


@ti.kernel
def length(x: float) -> float:
    return tm.length(tm.vec2(3, 4) * x)


def work(x):
    return ti.__name__, length(x)


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(work, [2]).get(120) == ("tiercel", 10)
