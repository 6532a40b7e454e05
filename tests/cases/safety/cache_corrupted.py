"""A cache file that is truncated, empty, zeroed or has a few bytes changed is ignored: the kernel is compiled again."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DAMAGE = {
    "truncated": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "bytes changed": lambda data: bytes(b ^ 0xFF if i % 97 == 96 else b for i, b in enumerate(data)),
}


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


def files(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


def main(folder):
    healthy = folder / "healthy"
    assert run(healthy) == 0
    assert files(healthy), "nothing was cached"
    failed = {}
    # Damaging the largest file alone leaves any index intact, so that the damaged code is really looked up.
    trials = [(name, "largest") for name in DAMAGE] + [("truncated", "all")]
    for number, (name, which) in enumerate(trials):
        cache = shutil.copytree(healthy, folder / str(number))
        by_size = sorted(files(cache), key=lambda path: path.stat().st_size)
        for path in by_size if which == "all" else by_size[-1:]:
            path.write_bytes(DAMAGE[name](path.read_bytes()))
        if status := run(cache):
            failed[f"{name} ({which})"] = status
    assert not failed, f"exit status: {failed}"


if len(sys.argv) > 1:
    child(sys.argv[1])
else:
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
