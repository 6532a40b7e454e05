import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CASES = ["heat", "periodic_vectors_in_two_loops", "edges_and_staggering", "reductions", "from_python"]


def on_ranks(count, *arguments):
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    if not launcher:
        pytest.skip("needs the mpich wheel")
    on_loopback = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    paths = os.pathsep.join(filter(None, [str(HERE.parent / "gpu"), os.environ.get("PYTHONPATH")]))
    command = [launcher, "-launcher", "fork", "-localhost", "127.0.0.1", "-n", str(count), sys.executable]
    return subprocess.run(
        [*command, HERE / "on_ranks.py", *arguments],
        env={**os.environ, **on_loopback, "PYTHONPATH": paths, "MPIEXEC_TIMEOUT": "280"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("count", "arch", "names"),
    [
        (2, "cpu", [*CASES, "check_the_grids_own_methods", "check_refusals"]),
        (4, "cpu", CASES),
        (2, "cuda", ["periodic_vectors_in_two_loops", "reductions", "from_python"]),
    ],
)
def test_ranks_give_the_answer_of_one_process(count, arch, names):
    run = on_ranks(count, arch, *names)
    assert (run.returncode, run.stdout) == (0, f"the same on {count} ranks\n"), run.stderr


def test_an_error_on_one_rank_ends_the_job():
    run = on_ranks(2, "cpu", "check_an_error_on_one_rank")
    assert run.returncode and "only this rank fails" in run.stderr and "time" not in run.stdout.lower()
