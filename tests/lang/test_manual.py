"""The manual's examples run.

A page's `python` blocks are joined into one script, which runs in an empty folder with no display. A block fenced as
`py` is a fragment, or needs hardware, and is left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tiercel.config import WITHOUT_EFFECT

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def script_of(page):
    """The page with all but its Python blanked, so that a traceback gives the page's line numbers."""
    lines, inside = [], False
    for line in page.read_text("utf-8").splitlines():
        if is_fence := line.startswith("```"):
            inside = line == "```python"
        lines.append(line if inside and not is_fence else "")
    return "\n".join(lines) + "\n"


PAGES = [page for page in sorted([*ROOT.glob("README.md"), *DOCS.rglob("*.md")]) if script_of(page).strip()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(script_of(page), "utf-8")
    headless = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY")}
    done = subprocess.run([sys.executable, script], cwd=tmp_path, env=headless, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_option_without_effect_is_listed():
    listed = (DOCS / "coming-from-taichi.md").read_text("utf-8").rpartition("unknown option")[2]
    assert set(re.findall(r"`(\w+)`", listed)) == set(WITHOUT_EFFECT)
