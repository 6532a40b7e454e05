"""Meshes of triangles or tetrahedra, built on fields and ordinary loops."""

from tiercel.meshes.elements import mesh_patch_idx
from tiercel.meshes.mesh import Mesh, MeshBuilder, MeshInstance
from tiercel.meshes.topology import MeshError, MeshMetadata

_TriMesh = _TetMesh = MeshBuilder

__all__ = ["Mesh", "MeshError", "MeshInstance", "MeshMetadata", "mesh_patch_idx"]
