"""A cache directory that is missing, read-only or impossible to create never stops a program."""

import subprocess
import sys
import tempfile
from pathlib import Path


def child(cache):
    import taichi as ti

    ti.init(arch=ti.cpu, offline_cache_file_path=cache)

    @ti.kernel
    def sum_of_squares(n: ti.i32) -> ti.i32:
        total = 0
        for i in range(n):
            total += i * i
        return total

    assert sum_of_squares(1000) == 999 * 1000 * 1999 // 6


def run(cache):
    return subprocess.run([sys.executable, __file__, str(cache)], timeout=120).returncode


def main(folder):
    missing, empty, file = folder / "not" / "yet" / "made", folder / "empty", folder / "file"
    empty.mkdir()
    file.touch()
    status = {"missing": run(missing), "under a file": run(file / "cache")}
    # Permissions do not bind root; the path under a file is unwritable for everyone.
    for path in list(folder.rglob("*")):
        path.chmod(0o555)
    status["read-only, filled"] = run(missing)
    status["read-only, empty"] = run(empty)
    assert not any(status.values()), f"exit status: {status}"


if len(sys.argv) > 1:
    child(sys.argv[1])
else:
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
