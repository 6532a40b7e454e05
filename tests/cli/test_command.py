import subprocess
import sys

import pytest

from tiercel import cli

SCRIPT = """\
import sys

import gstaichi
import quadrants.math
import taichi as ti
from taichi.lang import impl
from taichi.lang.matrix import VectorType
from taichi._lib import core

from neighbour import SIZE

assert ti is gstaichi is quadrants is sys.modules["tiercel"] and isinstance(ti.math.vec3, VectorType)
ti.init(arch=core.arch_from_name("cpu"))
assert impl.current_cfg().default_fp in ti.types.primitive_types.real_types
x = ti.field(float, SIZE)

@ti.kernel
def fill(value: float):
    for i in x:
        x[i] = value

if __name__ == "__main__":
    fill(float(sys.argv[2]))
    print(x[3], sys.argv[1])
"""


def tiercel(*arguments):
    return subprocess.run([sys.executable, "-m", "tiercel", *map(str, arguments)], capture_output=True, text=True)


def test_run_explain_and_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    (tmp_path / "neighbour.py").write_text("SIZE = 1000")
    assert tiercel("run", script, "--value", 2).stdout == "2.0 --value\n"

    explanation = tiercel("explain", script, "--value", 2).stdout
    assert "script.py:19 | for i in x:" in explanation and "loop: vectorised" in explanation

    failure = tiercel("run", script, "--value", "none")
    assert failure.returncode == 1 and "ValueError" in failure.stderr and "runpy" not in failure.stderr

    folder = tmp_path / "tiercel"
    (folder / "notes.txt").touch()
    assert len(list(folder.iterdir())) > 1
    assert tiercel("cache", "clean").stdout.startswith("removed")
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_examples_are_listed_and_a_wrong_name_gets_a_suggestion(tmp_path, monkeypatch, capsys):
    (tmp_path / "waves.py").write_text('"""Makes waves.\n\nMore."""\n')
    monkeypatch.setattr(cli, "EXAMPLES", tmp_path)
    assert cli.main(["example"]) == 0 and capsys.readouterr().out.split() == ["waves", "Makes", "waves."]
    with pytest.raises(SystemExit, match="Did you mean `waves`"):
        cli.main(["example", "wave"])


def test_diagnose_tries_a_kernel(capsys):
    cli.main(["diagnose"])
    assert "ti.interpreter  works" in capsys.readouterr().out
