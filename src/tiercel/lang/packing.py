"""`ti.BitpackedFields`."""

from __future__ import annotations

from typing import Any

from tiercel.errors import TaichiTypeError
from tiercel.frontend.expr import described
from tiercel.lang.field import Field
from tiercel.layout.quant.leaves import Pack


class BitpackedFields:
    """Quantised fields that share a word of 8, 16, 32 or 64 bits in each cell. Place it in a tree as a field."""

    def __init__(self, max_num_bits: int) -> None:
        self._pack = Pack(max_num_bits)

    def place(self, *fields: Any, shared_exponent: bool = False) -> None:
        """Adds fields. With `shared_exponent`, these floats keep one exponent between them: that of the largest."""
        for field in fields:
            if not isinstance(field, Field):
                raise TaichiTypeError(f"place() takes fields, not {described(field)}")
        self._pack.add([leaf for field in fields for leaf in field._leaves()], shared_exponent=shared_exponent)
