#!/usr/bin/env python3
"""Write the stubs through which editors see `ti`, `ti.types` and `ti.ui`. Run it after adding a public name.

A checker cannot follow imports that are made at first use, and takes a variable for a type only if it knows nothing
of it. A name that is missing from a stub is `Any`, so a stale one costs only completions.
"""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

PACKAGES = "tiercel", "tiercel.types", "tiercel.ui"
# In a kernel, what these describe or give does not behave as their Python classes say.
UNTYPED = {"Template", "NdarrayType", "grouped", "ndrange"}


def home_of(package, name):
    """The module to import a name from, if it is public."""
    module = importlib.import_module(package)
    found = getattr(module, name)
    if inspect.ismodule(found):
        is_public = name in getattr(module, "_ON_DEMAND", ()) or name in ("types", "quant")
        return package if is_public and found.__name__ == f"{package}.{name}" else None
    if (inspect.isclass(found) or inspect.isfunction(found)) and name not in UNTYPED:
        home = found.__module__
        if not home.startswith("tiercel"):
            return None
        if home != package and getattr(sys.modules[home], name, None) is found:
            return home
    return "tiercel._untyped"


def main():
    for package in PACKAGES:
        module = importlib.import_module(package)
        names = [name for name in dir(module) if not name.startswith("_") and name != "annotations"]
        lines = [f"from {home} import {name} as {name}" for name in names if (home := home_of(package, name))]
        head = ["# Written by scripts/write_stubs.py.", "from typing import Any"]
        stub = Path(module.__file__).with_suffix(".pyi")
        stub.write_text("\n".join([*head, *lines, "def __getattr__(name: str) -> Any: ...\n"]))
        for command in ["check", "--fix", "--select", "I"], ["format"]:
            subprocess.run([sys.executable, "-m", "ruff", *command, "--quiet", stub], check=True)


if __name__ == "__main__":
    main()
