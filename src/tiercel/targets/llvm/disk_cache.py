"""Machine code on disk. Whatever goes wrong here costs only the time to compile again."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import llvmlite

_SUFFIX = ".code"
_DIGEST_SIZE = 32
_OUR_NAMES = re.compile(r"([0-9a-f]{64}|partial-\w{8})\.code")
_COMPILER_FOLDERS = ("ir", "numerics", "layout", "passes", "targets")
_TRIMS_PER_FILLING = 16


@functools.cache
def _compiler_fingerprint() -> bytes:
    """Changes with any file that takes part in turning IR into machine code."""
    # The suffixes name Python's ABI. Some package managers give all files one time, but each version its own path.
    facts: list[object] = [EXTENSION_SUFFIXES, llvmlite.__version__, __file__]
    for folder in _COMPILER_FOLDERS:
        for parent, _, names in sorted(os.walk(Path(__file__).parents[2] / folder)):
            sources = [(name, os.stat(os.path.join(parent, name))) for name in sorted(names) if name.endswith(".py")]
            facts += [(name, status.st_size, status.st_mtime_ns) for name, status in sources]
    return repr(facts).encode()


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """The files of the cache, and no others."""
    return [entry for entry in os.scandir(folder) if _OUR_NAMES.fullmatch(entry.name)]


class DiskCache:
    def __init__(self, folder: Path | None, most_bytes: int) -> None:
        self.folder = folder
        self.most_bytes = most_bytes
        self._room = 0
        """Bytes that may be written before the folder is trimmed again."""

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def at(folder: Path | None, most_bytes: int) -> DiskCache:
        """All users of a folder share one, so that it is trimmed seldom."""
        return DiskCache(folder, most_bytes)

    def get(self, describe: Callable[[], str], make: Callable[[], bytes]) -> bytes:
        """What `make` gives. `describe` must say all that it depends on, apart from the compiler itself."""
        if self.folder is None:
            return make()
        key = hashlib.sha256(_compiler_fingerprint() + describe().encode(errors="surrogatepass"))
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
        size = _DIGEST_SIZE + len(payload)
        if size > self.most_bytes:
            return
        if size > self._room:
            self._room = max(size, self.most_bytes // _TRIMS_PER_FILLING)
            _trim(path.parent, self.most_bytes - self._room)
        self._room -= size
        handle, partial = tempfile.mkstemp(_SUFFIX, "partial-", path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(self._seal(path, payload) + payload)
            os.replace(partial, path)
        except BaseException:
            os.unlink(partial)
            raise


def _trim(folder: Path, room: int) -> None:
    """Other processes may be removing the same files."""
    files = []
    for entry in entries(folder):
        with contextlib.suppress(OSError):
            files.append((entry.stat(), entry.path))
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)
