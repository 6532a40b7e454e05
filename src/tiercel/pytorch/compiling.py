"""The way into the `torch.compile` back end. Inductor is imported only once its version is known to fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tiercel.errors import TaichiRuntimeError
from tiercel.extras import require

torch = require("torch", "torch")

SUPPORTED = ("2.11", "2.13")


def _check_version() -> None:
    if ".".join(torch.__version__.split(".")[:2]) not in SUPPORTED:
        raise TaichiRuntimeError(
            f'backend="tiercel" works with torch {" and ".join(SUPPORTED)}, and this is torch {torch.__version__}: '
            f"run `pip install 'torch=={SUPPORTED[-1]}.*'`, or choose another back end"
        )


def backend(
    module: Any, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Any:
    """What `torch.compile(model, backend="tiercel")` calls. `mode` and `options` are Inductor's."""
    _check_version()
    from tiercel.pytorch.inductor.plugin import compile_module

    return compile_module(module, inputs, mode, options or {})


def fallbacks() -> AbstractContextManager[Counter[str]]:
    """`with fallbacks() as found:` counts the operators that the graphs compiled in the block leave to PyTorch."""
    _check_version()
    from tiercel.pytorch.inductor import fallbacks

    return fallbacks.fallbacks()
