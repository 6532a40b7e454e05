"""C and C++ programs run exported modules."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import emulated_gpu
import features
import mpm
import numpy as np
import pytest

import tiercel as ti
from tiercel.aot.format import Target
from tiercel.cli import main

HERE = Path(__file__).parent
RUNTIME = Path(ti.__file__).parent / "aot" / "c"
HOST = Target[ti.cpu.name.upper()]
SAID = "0007 at 100%s 0.50 [7, -7] 0.500000 é\n"
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g"]
on_x64_linux = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="for x86-64 Linux")
pytestmark = pytest.mark.xdist_group("c_api")  # They share what they build.


def run(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folders = {}

    def build(source, *flags, prefix=""):
        common = ["-Wall", "-Wextra", "-Werror", f"-I{RUNTIME / 'include'}", *flags]
        if (key := (prefix, *flags)) not in folders:
            folders[key] = tmp_path_factory.mktemp("runtime")
            run(prefix + "gcc", "-std=c11", *common, "-c", *RUNTIME.glob("src/*.c"), cwd=folders[key])
        compiler = [prefix + "g++", "-std=c++17"] if source.endswith("pp") else [prefix + "gcc"]
        program, objects = folders[key] / source.replace(".", "_"), folders[key].glob("*.o")
        if not program.exists():
            run(*compiler, *common, HERE / "programs" / source, *objects, "-o", program, "-lm", "-ldl", "-pthread")
        return program

    return build


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    """The module, and a check of the file that a program has written."""
    path = tmp_path_factory.mktemp("mpm") / "mpm.tcm"
    ti.init(offline_cache=False)
    mpm.export(path)
    expected = mpm.simulate(**mpm.graphs())
    assert expected[:, 1].max() < 0.48  # It has fallen.

    def check(output):
        np.testing.assert_allclose(np.fromfile(output, np.float32).reshape(-1, 2), expected, atol=1e-5)

    return path, check


@pytest.mark.parametrize("source", ["mpm.c", "mpm.cpp"])
def test_a_graph_gives_what_it_gives_in_python(source, build, simulation, tmp_path):
    module, check = simulation
    run(build(source, *SANITIZED), HOST.value, module, tmp_path / "x")
    check(tmp_path / "x")


def save_features(folder, arch, foreign):
    features.build(arch).save(folder)
    ti.aot.Module(foreign).archive(folder / "foreign.tcm")


def test_every_feature_and_misuse(build, tmp_path):
    save_features(tmp_path, ti.cpu, ti.cuda)
    threads = os.environ | {"TI_CPU_MAX_NUM_THREADS": "3"}
    assert run(build("features.cpp", *SANITIZED), HOST.value, tmp_path, env=threads) == SAID


@on_x64_linux
@pytest.mark.parametrize("stored", sorted((HERE / "stored").iterdir()), ids=lambda path: path.name)
def test_released_modules_still_run(stored, build, tmp_path):
    shutil.copy(stored, tmp_path / "module.tcm")
    ti.aot.Module(ti.cuda).archive(tmp_path / "foreign.tcm")
    assert run(build("features.cpp", *SANITIZED), HOST.value, tmp_path) == SAID
    assert ti.aot.load(stored).get_kernel("pick")(np.zeros(3, np.float32), 2, 2) == 3


def test_on_cuda(build, simulation, tmp_path):
    def on_gpu(source, *arguments):
        if emulated_gpu.ON_HARDWARE:
            return run(build(source), Target.CUDA.value, *arguments)
        program, paths = build(source, "-shared", "-fPIC"), os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        return run(sys.executable, HERE / "on_stand_in.py", tmp_path, program, Target.CUDA.value, *arguments, env=paths)

    with emulated_gpu.available():
        mpm.export(tmp_path / "mpm.tcm", ti.cuda)
        save_features(tmp_path, ti.cuda, ti.cpu)
    on_gpu("mpm.c", tmp_path / "mpm.tcm", tmp_path / "x")
    simulation[1](tmp_path / "x")
    assert on_gpu("features.cpp", tmp_path) == SAID


@on_x64_linux
def test_older_processors_get_their_own_code(build, simulation, tmp_path):
    module, check = simulation
    run("qemu-x86_64", "-cpu", "Nehalem", build("mpm.c"), HOST.value, module, tmp_path / "x")
    check(tmp_path / "x")
    # QEMU 7 ignores the indices of an AVX2 gather if they are in ymm4, so that level runs natively.
    script = "import mpm, sys, tiercel as ti\nget = ti.aot.load(sys.argv[1]).get_compute_graph\n"
    script += "mpm.simulate(get('start'), get('frame')).tofile(sys.argv[2])"
    narrower = os.environ | {"TI_CPU_WITHOUT": "avx512"}
    run(sys.executable, "-c", script, module, tmp_path / "y", cwd=HERE / "programs", env=narrower)
    check(tmp_path / "y")


@on_x64_linux
def test_on_aarch64(build, simulation, tmp_path):
    program = build("mpm.c", prefix="aarch64-linux-gnu-")
    mpm.export(tmp_path / "mpm.tcm", ti.arm64)
    run(
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        program,
        Target.ARM64.value,
        tmp_path / "mpm.tcm",
        tmp_path / "x",
    )
    simulation[1](tmp_path / "x")


@pytest.mark.parametrize("package", ["Tiercel", "Taichi"])
def test_the_cmake_package(package, simulation, tmp_path, capsys):
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.16)\nproject(water C)\nfind_package({package} REQUIRED)\n"
        f'add_executable(water "{HERE}/programs/mpm.c")\ntarget_link_libraries(water {package}::Runtime)\n'
    )
    main(["runtime"])
    run("cmake", ".", f"-DCMAKE_PREFIX_PATH={capsys.readouterr().out.strip()}", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    run(tmp_path / "water", HOST.value, simulation[0], tmp_path / "x")
    simulation[1](tmp_path / "x")
