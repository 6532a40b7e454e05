"""Grids for ParaView."""

from __future__ import annotations

import os
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from tiercel.extras import require
from tiercel.tools.arrays import on_host
from tiercel.tools.image import FilePath


def write_vtk(scalar_field: Any, filename: FilePath) -> None:
    """Writes a 2-D or 3-D field or array as the cells of `filename.vtr`. Elements may be vectors of two or three."""
    values, shape = on_host(scalar_field), tuple(scalar_field.shape)
    if len(shape) not in (2, 3) or values.shape[len(shape) :] not in ((), (2,), (3,)):
        raise ValueError(f"write_vtk() takes 2 or 3 axes of scalars or of short vectors, not shape {values.shape}")
    grid = (*shape, 1)[:3]
    stored = {"f2": np.float32, "b1": np.uint8}.get(values.dtype.str[1:], values.dtype)
    planes = [np.ascontiguousarray(x, stored) for x in np.moveaxis(values.reshape(*grid, -1), -1, 0)]
    cells = planes[0] if len(planes) == 1 else (*planes, np.zeros_like(planes[0]))[:3]
    stem = os.fspath(filename).removesuffix(".vtr")
    name = escape(os.path.basename(stem), {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode()
    require("pyevtk.hl", "export").gridToVTK(stem, *(np.arange(n + 1.0) for n in grid), cellData={name: cells})
