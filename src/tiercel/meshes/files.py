"""Positions and elements from the files that meshio reads."""

from __future__ import annotations

import contextlib
import errno
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel.extras import require
from tiercel.meshes.topology import MeshError

_SURFACES = ("triangle", "quad", "polygon")


def read(path: Path) -> Any:
    """A `meshio.Mesh`."""
    meshio, suffix = require("meshio", "mesh"), path.suffix.lower()
    for part in [path.with_suffix(".node"), path.with_suffix(".ele")] if suffix in (".node", ".ele") else [path]:
        _require_data(part)
    said = io.StringIO()
    try:
        # Where meshio fails, it prints the cause and exits.
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            return meshio.read(_geometry_of_obj(path), "obj") if suffix == ".obj" else meshio.read(path)
    except (OSError, ImportError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        cause = " ".join(said.getvalue().split()) if isinstance(error, SystemExit) else f"{error!r}"
        raise MeshError(f"meshio cannot read {path}: {cause}. Save it again, as VTU or binary PLY for one") from error


def _require_data(path: Path) -> None:
    """meshio would wait for ever for the rest of a header."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = (line for line in map(str.strip, file) if line not in ("", "OFF") and not line.startswith("#"))
        first = next(lines, None)
        if first is None or (first == "ply" and "end_header" not in lines):
            raise MeshError(f"{path} ends before its data begins: save it again")


def _geometry_of_obj(path: Path) -> io.StringIO:
    """meshio refuses normals and texture coordinates unless each vertex has just one."""
    lines, vertices = [], 0
    for line in path.read_text("utf-8-sig", "replace").replace("\\\n", " ").splitlines():
        words = line.partition("#")[0].split()
        if words[:1] == ["v"]:
            lines.append(" ".join(words[:4]))
            vertices += 1
        elif words[:1] == ["f"]:  # A negative index counts back from the latest vertex.
            corners = [str(vertices + 1 + int(x.partition("/")[0])) if x[0] == "-" else x for x in words[1:]]
            lines.append(" ".join(["f", *corners]))
    return io.StringIO("\n".join(lines))


def arrays_of(mesh: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The positions of a `meshio.Mesh`, and its elements of the highest dimension. Polygons are cut into fans."""
    blocks = [block for block in mesh.cells if len(block.data)]
    rank = max((block.dim for block in blocks), default=0)
    blocks = [block for block in blocks if block.dim == rank]
    if rank < 2:
        raise MeshError("it holds no triangles or tetrahedra")
    if others := {block.type for block in blocks} - {"tetra", *_SURFACES}:
        raise MeshError(f"it has elements of type {', '.join(sorted(others))}: convert them to triangles or tetrahedra")
    return mesh.points, np.concatenate([block.data if rank == 3 else _fans(block.data) for block in blocks])


def _fans(polygons: NDArray[Any]) -> NDArray[Any]:
    if polygons.shape[1] < 3:
        raise MeshError(f"a face has only the vertices {polygons[0].tolist()}: remove it")
    return polygons[:, [[0, k, k + 1] for k in range(1, polygons.shape[1] - 1)]].reshape(-1, 3)
