"""`ti.sparse`: a sparse grid of structs in one call."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.lang.snode import axes, root
from tiercel.lang.struct import Struct
from tiercel.layout.quant.leaves import QuantArray
from tiercel.layout.sparse.host import active_count
from tiercel.layout.sparse.nodes import placement_of

__all__ = ["grid", "usage"]


def grid(field_dict: Mapping[str, Any], shape: Sequence[int]) -> Any:
    """A field of structs with these members, in which each cell is active once it is written."""
    made = Struct.field(field_dict)
    root.bitmasked(axes(*range(len(shape))), shape).place(made)
    return made


def usage(x: Any) -> float:
    """The share of a field's cells that are active, from 0 to 1."""
    if not hasattr(x, "snode"):
        raise TaichiTypeError(f"usage() takes a field, not a value of type {type(x).__name__}")
    node = x.snode._node
    node = node.owner if isinstance(node, QuantArray) else node
    return active_count(placement_of(node)) / math.prod(node.shape) if node.tree.layout else 1.0
