"""Leaves to ATen the operators and types that Tiercel lacks, and tells which those were."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._inductor.codegen.common import pointwise_overrides_data
from torch._inductor.graph import GraphLowering
from torch.utils._pytree import tree_leaves

from tiercel.pytorch.inductor.dtypes import STORED
from tiercel.pytorch.inductor.operations import OPERATIONS

_MISSING = {data.name for name, data in pointwise_overrides_data.items() if name not in OPERATIONS}
_CALL = re.compile(r"^\s+(?:\w+ = )?(?:torch\.ops\.(\w+\.\w+)|(aten\.\w+)|extern_kernels\.(\w+))[\w.]*\(", re.MULTILINE)


def mark_fallbacks(module: Any) -> None:
    for part in module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            if isinstance(node.target, torch._ops.OpOverload) and _is_missing(node):
                node.meta["should_fallback"] = True


def _is_missing(node: Any) -> bool:
    values = tree_leaves([x.meta.get("val") for x in (node, *node.all_input_nodes)])
    # Inductor sees to complex numbers itself.
    if any(isinstance(x, torch.Tensor) and x.dtype not in STORED and not x.is_complex() for x in values):
        return True
    return node.target.namespace in ("aten", "prims") and node.target.overloadpacket.__name__ in _MISSING


@contextmanager
def fallbacks() -> Iterator[Counter[str]]:
    """Counts the calls to PyTorch's own operators in the graphs that are compiled, or found in a cache, meanwhile."""
    found: Counter[str] = Counter()
    before = GraphLowering.save_output_code

    def count(source: str) -> None:
        found.update(qualified or short or f"aten.{bare}" for qualified, short, bare in _CALL.findall(source))
        if before is not None:
            before(source)

    GraphLowering.save_output_code = count
    try:
        yield found
    finally:
        GraphLowering.save_output_code = before
