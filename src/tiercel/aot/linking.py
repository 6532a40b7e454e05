"""Makes a shared library of object files, with the system's C compiler or with that of the `aot` extra."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tiercel.errors import TaichiRuntimeError
from tiercel.extras import require


def link(objects: Sequence[bytes], foreign_triple: str = "") -> bytes:
    """The triple, such as `aarch64-linux-gnu`, is given only if the code is for another kind of machine."""
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{k}.o" for k in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            Path(folder, name).write_bytes(code)
        command = [*_driver(foreign_triple), "-shared", "-s", "-o", "module.so", *names, "-lm"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise TaichiRuntimeError(f"{command[0]} could not link the module; set CC to another:\n{done.stderr}")
        return Path(folder, "module.so").read_bytes()


def _driver(foreign_triple: str) -> list[str]:
    program, *options = [f"{foreign_triple}-gcc"] if foreign_triple else shlex.split(os.environ.get("CC") or "cc")
    if found := shutil.which(program):
        return [os.path.abspath(found), *options]
    require("ziglang", "aot")
    return [sys.executable, "-m", "ziglang", "cc", *(["-target", foreign_triple] if foreign_triple else [])]
