import importlib.util
import subprocess
import sys

import pytest

import tiercel as ti

ODD_LAYOUT = '''\
from __future__ import annotations
import tiercel as ti

def make(dtype):
\t@ti.data_oriented
\tclass Größe:
\t\t@ti.func
\t\tdef twice(self, other: Größe, x: dtype):
\t\t\treturn (2 *
x
)

\t\t@ti.kernel
\t\tdef run(
\t\t\tself, x: dtype
\t\t) -> dtype:
\t\t\t"""At the
margin."""
# A comment at the margin.
\t\t\treturn self.twice(self, x) + second(x)
\treturn Größe()

first, second = ti.func(lambda x: x + 100), ti.func(lambda x: x + 1000)
'''


def test_odd_layouts_postponed_annotations_and_a_file_edited_after_import(tmp_path):
    path = tmp_path / "odd.py"
    path.write_text(ODD_LAYOUT, encoding="utf-8-sig", newline="\r\n")
    spec = importlib.util.spec_from_file_location("odd", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    made = module.make(ti.i64)
    path.write_text("")
    assert made.run(2**40) == 3 * 2**40 + 1000


KERNEL = "import tiercel as ti\n@ti.kernel\ndef f(n: int) -> int:\n    return n + 1\nprint(f(41))\n"


def test_a_kernel_given_on_the_command_line():
    assert subprocess.check_output([sys.executable, "-c", KERNEL, "extra"], text=True) == "42\n"


def test_a_kernel_typed_in_ipython(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    script = f"from IPython import InteractiveShell\nInteractiveShell.instance().run_cell({KERNEL!r})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "42\n"


def test_a_kernel_without_source_says_so():
    with pytest.raises(ti.TaichiSyntaxError, match="cannot be found"):
        exec(compile(KERNEL, "<nowhere>", "exec"), {})
