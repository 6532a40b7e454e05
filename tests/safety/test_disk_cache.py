import errno
import multiprocessing
import os
import signal
import stat

import pytest

from tiercel.targets.llvm.disk_cache import DiskCache, entries

needs_unix = pytest.mark.skipif(os.name == "nt", reason="it needs Unix")


def fetch(folder, key, size=100, most=1 << 20, cache=None):
    """Whether it had to be made. The payload is checked either way."""
    made, payload = [], str(key).encode().ljust(size, b".")
    cache = cache or DiskCache(folder, most)
    assert cache.get(lambda: str(key), lambda: made.append(key) or payload) == payload
    return bool(made)


def size_of(folder):
    return sum(entry.stat().st_size for entry in entries(folder))


def test_every_truncation_and_every_flipped_byte_is_noticed(tmp_path):
    assert fetch(tmp_path, "a", size=20) and not fetch(tmp_path, "a", size=20)
    [path] = tmp_path.iterdir()
    whole = path.read_bytes()
    for k in range(len(whole)):
        for damaged in (whole[:k], whole[:k] + bytes([whole[k] ^ 1]) + whole[k + 1 :]):
            path.write_bytes(damaged)
            assert fetch(tmp_path, "a", size=20) and path.read_bytes() == whole


def test_a_sound_file_under_another_name_is_not_used(tmp_path):
    fetch(tmp_path, "a"), fetch(tmp_path, "b")
    one, other = tmp_path.iterdir()
    other.write_bytes(one.read_bytes())
    assert fetch(tmp_path, "a") + fetch(tmp_path, "b") == 1


@needs_unix
def test_it_is_private_and_trusts_nothing_that_others_could_write(tmp_path, monkeypatch):
    folder, before = tmp_path / "cache", os.umask(0)
    fetch(folder, "a")
    os.umask(before)
    [path] = folder.iterdir()
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, path)] == [0o700, 0o600]
    for mode in (0o620, 0o602):
        path.chmod(mode)
        assert fetch(folder, "a") and not fetch(folder, "a")
    monkeypatch.setattr(os, "getuid", lambda: path.stat().st_uid + 1)
    assert fetch(folder, "a")


def test_it_stays_within_its_size_and_keeps_what_is_used(tmp_path):
    (tmp_path / "notes.code").write_bytes(bytes(20_000))
    cache = DiskCache(tmp_path, 10_000)
    fetch(tmp_path, "favourite", cache=cache)
    for key in range(60):
        for entry in entries(tmp_path):  # The clock of a file system may be coarse.
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        assert not fetch(tmp_path, "favourite", cache=cache)
        fetch(tmp_path, key, size=500, cache=cache)
        assert size_of(tmp_path) <= 10_000
    fetch(tmp_path, "larger than the cache", size=10_000, cache=cache)
    assert 8000 < size_of(tmp_path) <= 10_000 and (tmp_path / "notes.code").exists()


@pytest.mark.parametrize("step", ["open", "replace"])
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_leaves_nothing_behind(tmp_path, monkeypatch, step, code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, step, refuse)
        assert fetch(tmp_path, "a") and fetch(tmp_path, "a")
    assert not list(tmp_path.iterdir())


def in_children(*works):
    children = [multiprocessing.get_context("fork").Process(target=work) for work in works]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


@needs_unix
def test_a_writer_that_is_killed_midway(tmp_path):
    import resource

    def write_past_the_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        fetch(tmp_path, "a", size=5000)

    assert in_children(write_past_the_limit) == [-signal.SIGXFSZ] and size_of(tmp_path) == 1000
    assert fetch(tmp_path, "a", size=5000) and not fetch(tmp_path, "a", size=5000)
    fetch(tmp_path, "b", size=5000, most=5500)
    assert len(list(tmp_path.iterdir())) == 1


@needs_unix
def test_many_processes_fill_and_trim_one_folder(tmp_path):
    def churn():
        for key in range(150):
            fetch(tmp_path, key % 13, size=1000, most=8000)

    assert in_children(*[churn] * 6) == [0] * 6
    assert size_of(tmp_path) <= 8000 + 6 * 1032
