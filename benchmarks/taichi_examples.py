#!/usr/bin/env python3
"""Time the simulations and renderers that ship with Taichi, from its installed copy, without a window.

    python taichi_examples.py [NAME ...] [--against taichi] [--at-least RATIO] [--each-at-least RATIO]

Each script runs unmodified, on the CPU, in a temporary folder. The time is the median of a fixed
number of frames after the first, which compiles. It holds all the script does between two frames,
NumPy included, but no drawing. Most of the scripts start from random numbers, so no answer is checked.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

import windowless
from harness import best_of_rounds, parser_for, python_of, start, tabulate

# Frames to time. This is a list and not a search because one script, taichi_ngp, downloads a model.
# Also left out: scripts that draw a still image or wait for the mouse, GGUI copies of scripts listed here,
# and eulerfluid2d, which reads outside its fields and crashes Taichi on the CPU.
FRAMES = {
    "simulation/ad_gravity": 20,
    "simulation/comet": 20,
    "simulation/euler": 3,
    "simulation/fem128": 20,
    "simulation/fem99": 20,
    "simulation/fractal": 20,
    "simulation/game_of_life": 20,
    "simulation/implicit_fem": 5,
    "simulation/implicit_mass_spring": 20,
    "simulation/initial_value_problem": 20,
    "simulation/karman_vortex_street": 3,
    "simulation/laplace_equation": 20,
    "simulation/mandelbrot_zoom": 10,
    "simulation/mass_spring_game": 20,
    "simulation/mpm128": 10,
    "simulation/mpm3d": 5,
    "simulation/mpm88": 10,
    "simulation/mpm99": 10,
    "simulation/mpm_lagrangian_forces": 10,
    "simulation/nbody": 10,
    "simulation/odop_solar": 20,
    "simulation/pbf2d": 20,
    "simulation/physarum": 20,
    "simulation/snow_phaseField": 3,
    "simulation/stable_fluid": 3,
    "simulation/two_stream_instability": 10,
    "simulation/vortex_rings": 10,
    "simulation/waterwave": 20,
    "rendering/cornell_box": 3,
    "rendering/rasterizer": 10,
    "rendering/sdf_renderer": 1,
    "ggui_examples/fractal3d_ggui": 3,
    "ggui_examples/mass_spring_3d_ggui": 5,
    "ggui_examples/mpm3d_ggui": 3,
}
SCRIPTS = {Path(script).name: script for script in FRAMES}


class EnoughFrames(BaseException):
    """Ends a script's main loop, past any `except Exception` in it."""


def measure(scratch: str, impl: str, folder: str, script: str) -> dict:
    os.chdir(scratch)
    os.environ.update(XDG_CACHE_HOME=scratch, MPLCONFIGDIR=scratch)
    os.environ.pop("TI_ARCH", None)
    sys.dont_write_bytecode = True
    if impl == "tiercel":
        importlib.import_module("tiercel.dropin").install()
    ti = sys.modules["taichi"] = importlib.import_module(impl)
    init, shown = ti.init, []

    def init_on_cpu(arch: object = None, **options: object) -> None:
        init(ti.cpu, **options | {"offline_cache": False})

    def on_frame() -> None:
        ti.sync()
        shown.append(time.perf_counter())
        if len(shown) > FRAMES[script]:
            raise EnoughFrames

    ti.init = init_on_cpu
    windowless.install(ti, on_frame)
    if script == "simulation/euler":  # calls a function that matplotlib has since moved
        import matplotlib.cm

        matplotlib.cm.get_cmap = matplotlib.colormaps.get_cmap
    sys.argv = [f"{folder}/{script}.py"]
    with contextlib.suppress(EnoughFrames):
        runpy.run_path(sys.argv[0], run_name="__main__")
    seconds = statistics.median(after - before for before, after in itertools.pairwise(shown))
    return {"seconds": seconds, "kind": Path(script).parent.name.removesuffix("_examples")}


def installed_examples() -> Path:
    locate = "import importlib.util; print(importlib.util.find_spec('taichi').origin)"
    found = subprocess.run([python_of("taichi"), "-c", locate], capture_output=True, text=True, check=False)
    if found.returncode:
        sys.exit("Taichi is not installed: pip install taichi==1.7.4, or set TAICHI_PYTHON")
    return Path(found.stdout.strip()).with_name("examples")


def compare(argv: list[str]) -> dict:
    parser = parser_for(__doc__)
    args = parser.parse_args(argv)
    if unknown := [name for name in args.names if name not in SCRIPTS]:
        parser.error(f"no example is named {', '.join(unknown)}; choose from {', '.join(SCRIPTS)}")
    folder = str(installed_examples())

    def race(name: str) -> dict:
        return best_of_rounds(__file__, [args.impl, *args.against], [folder, SCRIPTS[name]], args.rounds)

    return tabulate("one frame", args.names or list(SCRIPTS), race, args)


if __name__ == "__main__":
    start(measure, compare)
