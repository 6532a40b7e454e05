"""Point clouds and meshes as PLY files: a header, and then one NumPy record for each vertex and each face."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from tiercel.runtime import log
from tiercel.tools.arrays import on_host
from tiercel.tools.image import FilePath

_TYPES = {
    "char": "i1", "uchar": "u1", "short": "<i2", "ushort": "<u2",
    "int": "<i4", "uint": "<u4", "float": "<f4", "double": "<f8",
}  # fmt: skip
_TEXT_FORMATS = {"float": "%.9g", "double": "%.17g"}
_CORNERS = {"tri": 3, "quad": 4}


class _Table:
    """The channels of the vertices, or of the faces."""

    def __init__(self, element: str, rows: int) -> None:
        self.element, self.rows = element, rows
        self.columns: dict[str, tuple[str, NDArray[Any]]] = {}

    def add(self, key: str, data_type: str, data: Any) -> None:
        if data_type not in _TYPES:
            # Programs written for Taichi carry on past this.
            log.log(log.WARN, f"PLY has no type `{data_type}`, so `{key}` is a double. It has {', '.join(_TYPES)}")
            data_type = "double"
        if key.split() != [key] or not key.isascii():
            raise ValueError(f"the name of a PLY channel is one ASCII word, not {key!r}")
        values = on_host(data).astype(_TYPES[data_type])
        if not self.rows or not values.size or values.size % self.rows:
            raise ValueError(f"`{key}` has {values.size} values, but the {self.element} count is {self.rows}")
        columns = values.reshape(self.rows, -1).T
        for k, column in enumerate(columns, 1):
            self.columns[key if len(columns) == 1 else f"{key}_{k}"] = data_type, column

    def properties(self) -> list[str]:
        return [f"property {data_type} {key}" for key, (data_type, _) in self.columns.items()]


class PLYWriter:
    """Collects channels of one frame. A channel with several values a row becomes `key_1`, `key_2` and so on."""

    def __init__(
        self, num_vertices: int, num_faces: int = 0, face_type: str = "tri", comment: str = "created by PLYWriter"
    ) -> None:
        if num_vertices < 1 or num_faces < 0 or face_type not in _CORNERS:
            raise ValueError("a PLY file needs at least one vertex, zero or more faces, and face_type 'tri' or 'quad'")
        self.num_vertices, self.num_faces, self.face_type, self.comment = num_vertices, num_faces, face_type, comment
        self._vertices, self._faces = _Table("vertex", num_vertices), _Table("face", num_faces)
        self._corners: NDArray[Any] | None = None

    def add_vertex_channel(self, key: str, data_type: str, data: Any) -> None:
        self._vertices.add(key, data_type, data)

    def add_face_channel(self, key: str, data_type: str, data: Any) -> None:
        self._faces.add(key, data_type, data)

    def _add_floats(self, **channels: Any) -> None:
        for key, data in channels.items():
            self.add_vertex_channel(key, "float", data)

    def add_vertex_pos(self, x: Any, y: Any, z: Any) -> None:
        self._add_floats(x=x, y=y, z=z)

    def add_vertex_normal(self, nx: Any, ny: Any, nz: Any) -> None:
        self._add_floats(nx=nx, ny=ny, nz=nz)

    def add_vertex_vel(self, vx: Any, vy: Any, vz: Any) -> None:
        self._add_floats(vx=vx, vy=vy, vz=vz)

    def add_vertex_color(self, r: Any, g: Any, b: Any) -> None:
        self._add_floats(red=r, green=g, blue=b)

    def add_vertex_alpha(self, alpha: Any) -> None:
        self._add_floats(Alpha=alpha)  # Houdini's spelling.

    def add_vertex_rgba(self, r: Any, g: Any, b: Any, a: Any) -> None:
        self.add_vertex_color(r, g, b)
        self.add_vertex_alpha(a)

    def add_vertex_id(self) -> None:
        self.add_vertex_channel("id", "int", np.arange(self.num_vertices))

    def add_vertex_piece(self, piece: Any) -> None:
        self.add_vertex_channel("piece", "int", piece)

    def add_face_id(self) -> None:
        self.add_face_channel("id", "int", np.arange(self.num_faces))

    def add_face_piece(self, piece: Any) -> None:
        self.add_face_channel("piece", "int", piece)

    def add_faces(self, indices: Any) -> None:
        corners, sides = on_host(indices), _CORNERS[self.face_type]
        if corners.size != self.num_faces * sides:
            raise ValueError(f"{self.num_faces} faces need {self.num_faces * sides} indices, not {corners.size}")
        if corners.size and not 0 <= corners.min() <= corners.max() < self.num_vertices:
            raise ValueError(f"faces name vertices {corners.min()} to {corners.max()}, of {self.num_vertices}")
        self._corners = corners.astype(_TYPES["int"]).reshape(-1, sides)

    def sanity_check(self) -> None:
        if not {"x", "y", "z"} <= self._vertices.columns.keys():
            raise ValueError("the vertices have no positions: call add_vertex_pos() first")
        if self.num_faces and self._corners is None:
            raise ValueError("the faces have no vertices: call add_faces() first")

    def _write(self, path: FilePath, encoding: str) -> None:
        self.sanity_check()
        header = ["ply", f"format {encoding} 1.0", *(f"comment {line}" for line in self.comment.splitlines())]
        header += [f"element vertex {self.num_vertices}", *self._vertices.properties()]
        tables = [list(self._vertices.columns.values())]
        if self.num_faces and self._corners is not None:
            header += [f"element face {self.num_faces}", "property list uchar int vertex_indices"]
            header += self._faces.properties()
            counts = np.full(self.num_faces, _CORNERS[self.face_type], np.uint8)
            tables.append([("uchar", counts), *(("int", x) for x in self._corners.T), *self._faces.columns.values()])
        with open(path, "wb") as file:
            file.write("\n".join([*header, "end_header\n"]).encode())
            for table in tables:
                records = np.rec.fromarrays([column for _, column in table])
                if encoding == "ascii":
                    formats = [_TEXT_FORMATS.get(data_type, "%d") for data_type, _ in table]
                    np.savetxt(file, structured_to_unstructured(records, np.float64), formats)
                else:
                    records.tofile(file)

    def export(self, path: FilePath) -> None:
        self._write(path, "binary_little_endian")

    def export_ascii(self, path: FilePath) -> None:
        self._write(path, "ascii")

    def export_frame(self, series_num: int, path: FilePath) -> None:
        """Frame 7 of `cloth.ply` is `cloth_000007.ply`."""
        self.export(_numbered(path, series_num))

    def export_frame_ascii(self, series_num: int, path: FilePath) -> None:
        self.export_ascii(_numbered(path, series_num))


def _numbered(path: FilePath, number: int) -> str:
    return f"{os.fspath(path).removesuffix('.ply')}_{number:06d}.ply"
