"""The C runtime against Taichi's `libtaichi_c_api`: its size, loading a module, a launch, and a whole MPM program.

Each side builds the same C++ sources against its own headers, and exports the same kernels. It needs g++ and Taichi.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tiercel
from tiercel.aot.format import Target

HERE = Path(__file__).parent
PROGRAMS = HERE.parent / "tests" / "aot" / "programs"
ROUNDS = 7
EXPORT = """
import importlib, os, sys
ti = sys.modules["tiercel"] = importlib.import_module(sys.argv[1])
ti.init(arch=ti.cpu)
import mpm

@ti.kernel
def touch(cells: ti.types.ndarray(ti.f32, 1), by: ti.f32):
    for i in cells:
        cells[i] += by

module = ti.aot.Module()
module.add_kernel(touch)
for name, graph in mpm.graphs().items():
    module.add_graph(name, graph)
os.mkdir("module")
module.save("module")
"""


def measure(name, include, library, folder):
    environment = os.environ | {"PYTHONPATH": str(PROGRAMS), "TI_SKIP_VERSION_CHECK": "ON"}
    environment["TI_LIB_DIR"] = str(library.parents[1] / "runtime")

    def run(*command):
        return subprocess.run(
            command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    (folder / "export.py").write_text(EXPORT)
    run(sys.executable, "export.py", name)
    for source in (HERE / "c_api.cpp", PROGRAMS / "mpm.cpp"):
        run(
            "g++",
            "-std=c++17",
            "-O2",
            f"-I{include}",
            source,
            library,
            f"-Wl,-rpath,{library.parent}",
            "-o",
            source.stem,
        )
    arch, rounds = str(Target[tiercel.cpu.name.upper()].value), []
    for _ in range(ROUNDS):
        seconds = [float(word) for word in run("./c_api", arch, "module").split()[-4:]]
        start = time.perf_counter()
        run("./mpm", arch, "module", "positions")
        rounds.append([*seconds, time.perf_counter() - start])
    return [library.stat().st_size / 1e3, *np.min(rounds, axis=0) * 1e6], np.fromfile(folder / "positions", np.float32)


def main():
    ours = Path(tiercel.__file__).parent / "aot" / "c"
    theirs = Path(importlib.util.find_spec("taichi").origin).parent / "_lib" / "c_api"
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        library = Path(first, "libtiercel_runtime.so")
        flags = ["-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{ours / 'include'}"]
        subprocess.run(["gcc", *flags, *ours.glob("src/*.c"), "-o", library, "-lm", "-ldl", "-pthread"], check=True)
        own, positions = measure("tiercel", ours / "include", library, Path(first))
        peer, expected = measure("taichi", theirs / "include", theirs / "lib" / "libtaichi_c_api.so", Path(second))
    print(f"{'':28}{'Tiercel':>12}{'Taichi':>12}{'ratio':>10}")
    rows = "library, kB", "create a runtime, µs", "load a module, µs", "first launch, µs", "launch, µs", "mpm.cpp, µs"
    for row, x, y in zip(rows, own, peer, strict=True):
        print(f"{row:28}{x:12.2f}{y:12.2f}{y / x:10.1f}")
    np.testing.assert_allclose(positions, expected, atol=1e-4)


if __name__ == "__main__":
    main()
