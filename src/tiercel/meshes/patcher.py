"""Stands in for the package `meshtaichi_patcher`. Every relation is there anyway, so its options have no effect."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tiercel.meshes import files
from tiercel.meshes.mesh import FilePath, Mesh, MeshInstance
from tiercel.meshes.topology import CELL, FACE, VERTEX, MeshError, MeshMetadata


def load_mesh_rawdata(filename: FilePath) -> dict[int, Any]:
    """The positions under 0, and the triangles under 2 or the tetrahedra under 3."""
    positions, elements = files.arrays_of(files.read(Path(filename)))
    return {VERTEX: positions, elements.shape[1] - 1: elements}


def load_mesh(meshes: Any, *_: Any, **__: Any) -> MeshInstance:
    """From a path, from what `load_mesh_rawdata` gives, or from a list of those, which become one mesh."""
    if not isinstance(meshes, list | Mapping):
        return Mesh.load(meshes)
    given = meshes if isinstance(meshes, list) else [meshes]
    pieces = [x if isinstance(x, Mapping) else load_mesh_rawdata(x) for x in given]
    tops = {next((kind for kind in (CELL, FACE) if kind in piece), None) for piece in pieces}
    if len(tops) != 1 or (top := tops.pop()) is None:
        raise MeshError("the pieces of a mesh must all have triangles under the key 2, or all tetrahedra under 3")
    firsts = np.cumsum([0, *(len(piece[VERTEX]) for piece in pieces)]).tolist()
    elements = [np.asarray(piece[top]) + first for piece, first in zip(pieces, firsts, strict=False)]
    return Mesh.from_numpy(np.concatenate([piece[VERTEX] for piece in pieces]), np.concatenate(elements))


def mesh2meta(meshes: Any, *_: Any, **__: Any) -> MeshMetadata:
    return load_mesh(meshes).metadata
