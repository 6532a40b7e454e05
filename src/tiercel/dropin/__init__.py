"""Answers to the names `taichi`, `gstaichi` and `quadrants`, and to the inner module paths that programs use."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tiercel.dropin.paths import INNER_MODULES

NAMES = ("taichi", "gstaichi", "quadrants")
_COMPANIONS = {"meshtaichi_patcher": "tiercel.meshes.patcher"}


class _InnerModule(ModuleType):
    """One row of the table. A name is looked up in its sources, and then in `tiercel` itself."""

    def __init__(self, path: str) -> None:
        super().__init__(f"taichi.{path}")
        self.__path__ = []
        self._path = path

    def __getattr__(self, name: str) -> Any:
        sources = [importlib.import_module(f"tiercel.{source}") for source in INNER_MODULES[self._path]]
        if name == "__all__":
            return [name for source in sources for name in vars(source) if not name.startswith("_")]
        if not name.startswith("__"):
            if f"{self._path}.{name}" in _inner:
                return _inner[f"{self._path}.{name}"]
            for source in (*sources, sys.modules["tiercel"]):
                if hasattr(source, name):
                    return getattr(source, name)
        raise AttributeError(f"Tiercel has nothing that stands for {self.__name__}.{name}")


_inner = {path: _InnerModule(path) for path in INNER_MODULES}
lang, _lib = _inner["lang"], _inner["_lib"]


def _resolve(name: str) -> ModuleType:
    if name in _COMPANIONS:
        return importlib.import_module(_COMPANIONS[name])
    path = name.partition(".")[2]
    return _inner[path] if path in _inner else importlib.import_module(f"tiercel.{path}".rstrip("."))


class _Importer:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, path = name.partition(".")
        if package not in NAMES and name not in _COMPANIONS:
            return None
        if path and path not in _inner and not importlib.util.find_spec(f"tiercel.{path}"):
            raise ModuleNotFoundError(f"Tiercel has nothing that stands for the module {name}", name=name)
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _resolve(module.__name__)


_importer: Any = _Importer()


def stand_in(name: str) -> None:
    """Replaces the module that is being imported under one of those names."""
    install()
    sys.modules[name] = _resolve(name)


def install() -> None:
    """From now on `import taichi`, `import gstaichi` and `import quadrants` give Tiercel.

    That holds in the children that `multiprocessing` spawns too. Modules that have imported the real one keep it.
    """
    if _importer in sys.meta_path:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] in NAMES]:
        del sys.modules[name]
    sys.meta_path.insert(0, _importer)
    sys.path.insert(1, os.path.join(os.path.dirname(__file__), "inherited"))  # Scripts expect their own folder first.
    for path, module in _inner.items():  # So that `ti.types.primitive_types` needs no import of its own.
        parent, _, name = path.rpartition(".")
        if parent and parent not in _inner:
            vars(_resolve(f"taichi.{parent}")).setdefault(name, module)
