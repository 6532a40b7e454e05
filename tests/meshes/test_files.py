import subprocess
import sys

import meshio
import numpy as np
import pytest

import tiercel as ti

SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]


@pytest.mark.parametrize("suffix", ["vtu", "mesh", "node", "inp"])
def test_tetrahedra_from_files(cube, tmp_path, suffix):
    points, tetrahedra = cube(1)
    boundary = [] if suffix == "node" else [("triangle", tetrahedra[:2, :3])]
    meshio.write(path := tmp_path / f"cube.{suffix}", meshio.Mesh(points, [("tetra", tetrahedra), *boundary]))
    mesh = ti.Mesh.load(path)
    np.testing.assert_array_equal(mesh.get_position_as_numpy(), points)
    np.testing.assert_array_equal(mesh.get_relation_as_numpy("CV"), tetrahedra)


@pytest.mark.parametrize(
    "text",
    [
        "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3\nf 1 3 4\n",
        "# classic Mac OS\rv 0 0 0\rv 1 0 0\rv 1 1 0\rv 0 1 0\rf 1 2 3 4\r",
        "\ufeffv 0 0 0\r\nv 1 0 0\r\nv 1 1 0\r\nv 0 1 0\r\nvn 0 0 1\r\nvt 0 0\r\nf 1/1/1 2/1/1 3/1/1 4/1/1\r\n",
        "v 0 0 0 1 0 0\nv 1 0 0 # red\nv 1 1 0\nf -3 -2 -1\ng b\nv 0 1 0\nf -4//1 \\\n -2//1 -1//1",
    ],
)
def test_obj_as_modellers_save_it(tmp_path, text):
    (tmp_path / "a.OBJ").write_bytes(text.encode())
    mesh = ti.Mesh.load(str(tmp_path / "a.OBJ"))
    assert mesh.get_position_as_numpy().tolist() == SQUARE
    assert mesh.get_relation_as_numpy("FV").tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 1 1 0\nf 1 2 4\n", r"a\.obj cannot be used: face 0 has the vertices"),
        ("a.obj", "v 0 0 0\n", "no triangles or tetrahedra"),
        ("a.obj", "v 0 0 nan\nv 1 0 0\nv 1 1 0\nf 1 2 3\n", "vertex 0 is at"),
        ("a.obj", "v 0,5 0 0\n", "0,5"),
        ("a.off", "OFF\n# nothing\n", "ends before its data"),
        ("a.ply", "ply\nformat ascii 1.0\n", "ends before its data"),
        ("a.node", "", "ends before its data"),
        ("a.vtu", "not XML", r"cannot read .*a\.vtu"),
        ("a.unheard", "1", "file format"),
    ],
)
def test_a_bad_file_is_named_and_the_process_goes_on(tmp_path, capsys, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        ti.Mesh.load(tmp_path / name)
    assert capsys.readouterr() == ("", "")


def test_no_element_is_dropped_silently(tmp_path):
    with pytest.raises(ValueError, match="type hexahedron"):
        ti.Mesh.load(meshio.Mesh(np.zeros((8, 3)), [("tetra", [range(4)]), ("hexahedron", [range(8)])]))
    with pytest.raises(FileNotFoundError, match=r"missing\.obj"):
        ti.Mesh.load(tmp_path / "missing.obj")


def test_programs_need_no_patcher(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 1 1 0\nf 1 2 3\n")
    program = """
import tiercel.dropin
tiercel.dropin.install()
import meshtaichi_patcher as patcher
piece = patcher.load_mesh_rawdata("a.obj")
print(len(patcher.load_mesh("a.obj", relations=["EV"], cache=True).edges))
print(patcher.load_mesh([piece, piece], ["FV"]).get_relation_as_numpy("FV").tolist())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "3\n[[0, 1, 2], [3, 4, 5]]\n"
