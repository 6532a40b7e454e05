"""Machine code on disk. Whatever goes wrong here costs only the time to compile again."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import llvmlite

_SUFFIX = ".code"
_DIGEST_SIZE = 32
_COMPILER_FOLDERS = ("ir", "numerics", "passes", "targets")


@functools.cache
def _compiler_fingerprint() -> bytes:
    """Changes with any file that takes part in turning IR into machine code."""
    facts: list[object] = [sys.implementation.cache_tag, llvmlite.__version__]
    for folder in _COMPILER_FOLDERS:
        for parent, _, names in sorted(os.walk(Path(__file__).parents[2] / folder)):
            sources = [(name, os.stat(os.path.join(parent, name))) for name in sorted(names) if name.endswith(".py")]
            facts += [(name, status.st_size, status.st_mtime_ns) for name, status in sources]
    return repr(facts).encode()


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """The files of the cache, and no others."""
    return [entry for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX)]


class DiskCache:
    def __init__(self, folder: Path | None, most_bytes: int) -> None:
        self.folder = folder
        self.most_bytes = most_bytes
        self._trimmed = False

    def get(self, describe: Callable[[], str], make: Callable[[], bytes]) -> bytes:
        """What `make` gives. `describe` must say all that it depends on, apart from the compiler itself."""
        if self.folder is None:
            return make()
        key = hashlib.sha256(_compiler_fingerprint() + describe().encode())
        path = self.folder / (key.hexdigest() + _SUFFIX)
        payload = self._read(path)
        if payload is None:
            payload = make()
            with contextlib.suppress(OSError):
                self._write(path, payload)
        return payload

    @staticmethod
    def _seal(path: Path, payload: bytes) -> bytes:
        return hashlib.sha256(path.name.encode() + payload).digest()

    def _read(self, path: Path) -> bytes | None:
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                # It is code that will run, so nobody else may have been able to write it.
                if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
                    return None
                seal, payload = file.read(_DIGEST_SIZE), file.read()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Trimming drops what has gone unused longest.
        return payload if seal == self._seal(path, payload) else None

    def _write(self, path: Path, payload: bytes) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._trimmed:
            self._trimmed = True
            self._trim(path.parent)
        handle, partial = tempfile.mkstemp(_SUFFIX, "partial-", path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(self._seal(path, payload) + payload)
            os.replace(partial, path)
        except OSError:
            os.unlink(partial)
            raise

    def _trim(self, folder: Path) -> None:
        files = [(entry.stat(), entry.path) for entry in entries(folder)]
        room = self.most_bytes
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            room -= status.st_size
            if room < 0:
                os.unlink(path)
