import itertools
import json
import pickle

import numpy as np
import pytest

import tiercel as ti
from tiercel.meshes.relations import label_sets

KINDS = {"V": "verts", "E": "edges", "F": "faces", "C": "cells"}
FAN = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [9, 9]]), np.array([[0, 1, 2], [0, 2, 3], [4, 0, 3]])


def rows(mesh, name):
    found = mesh.get_relation_as_numpy(name)
    return [row.tolist() for row in (np.split(found[1], found[0][1:-1]) if isinstance(found, tuple) else found)]


def by_definition(mesh, name):
    def vertex_sets(letter):
        return [{v} for v in range(len(mesh.verts))] if letter == "V" else list(map(set, rows(mesh, letter + "V")))

    edges = vertex_sets("E")

    def adjacent(x, y):
        if name[0] != name[1]:
            return x < y or y < x
        return x | y in edges if name == "VV" else len(x & y) == len(x) - 1

    return [[k for k, y in enumerate(vertex_sets(name[1])) if adjacent(x, y)] for x in vertex_sets(name[0])]


def seen_by_kernel(mesh, names):
    """Each relation, once by a loop and once by index."""
    seen = np.full((len(names), 2, len(mesh.faces) + len(mesh.edges), 40), -1, np.int32)

    @ti.kernel
    def walk(seen: ti.types.ndarray()):
        for n, name in ti.static(enumerate(names)):
            for element in getattr(mesh, KINDS[name[0]]):
                around, count = getattr(element, KINDS[name[1]]), 0
                for other in around:
                    seen[n, 0, element.id, count] = other.id
                    seen[n, 1, element.id, around.size - 1 - count] = around[around.size - 1 - count].id
                    count += 1  # noqa: SIM113

    walk(seen)
    np.testing.assert_array_equal(seen[:, 0], seen[:, 1])
    counts = [len(getattr(mesh, KINDS[name[0]])) for name in names]
    return [[row[row >= 0].tolist() for row in table[0, :n]] for table, n in zip(seen, counts, strict=True)]


def test_all_sixteen_relations_of_tetrahedra(cube, always_renumber):
    points, tetrahedra = cube(2)
    mesh, names = ti.Mesh.from_numpy(points, tetrahedra), list(map("".join, itertools.product(KINDS, repeat=2)))
    assert [len(getattr(mesh, kind)) for kind in KINDS.values()] == [27, 98, 120, 48]
    assert rows(mesh, "CV") == tetrahedra.tolist()
    for name, seen in zip(names, seen_by_kernel(mesh, names), strict=True):
        assert seen == rows(mesh, name)
        assert list(map(sorted, seen)) == by_definition(mesh, name)


def test_the_relations_of_triangles_with_a_loose_vertex(any_settings):
    mesh, names = ti.Mesh.from_numpy(*FAN), list(map("".join, itertools.product("VEF", repeat=2)))
    for name in names:
        assert list(map(sorted, rows(mesh, name))) == by_definition(mesh, name)
    assert seen_by_kernel(mesh, ["FE", "VV"]) == [
        [[0, 1, 2], [2, 3, 4], [5, 4, 6]],
        [[1, 2, 3, 4], [0, 2], [0, 1, 3], [0, 2, 4], [0, 3], []],
    ]
    with pytest.raises(ValueError, match="no cells"):
        mesh.cells.place({"x": ti.f32})


def test_face_k_is_opposite_vertex_k_and_faces_outward():
    points = np.vstack([np.zeros(3), np.eye(3)])
    mesh = ti.Mesh.from_numpy(points, [[0, 1, 2, 3]])
    for opposite, face in zip(points, rows(mesh, "CF")[0], strict=True):
        a, b, c = points[rows(mesh, "FV")[face]]
        assert np.cross(b - a, c - a) @ (opposite - a) < 0


def test_sets_of_huge_ids_stay_apart():
    big = 2**22
    labels, firsts = label_sets(np.array([[0, big - 2, big - 1], [2**20, big - 2, big - 1], [big - 1, 0, big - 2]]))
    assert (labels.tolist(), firsts.tolist()) == ([0, 1, 0], [0, 1])


def test_only_a_scattered_mesh_is_renumbered(cube):
    tidy, scattered = ti.Mesh.from_numpy(*cube(15, shuffle=False)), ti.Mesh.from_numpy(*cube(15))
    np.testing.assert_array_equal(tidy.verts.ids_in_order(), np.arange(16**3))
    steps = np.diff(scattered.get_position_as_numpy()[scattered.verts.ids_in_order()], axis=0)
    assert np.median(np.linalg.norm(steps, axis=1)) < 2


@pytest.fixture
def metadata():
    """The square 0-1-2-3 as two triangles in two patches. The first patch borrows the second's triangle."""
    return {
        "num_patches": 2,
        "elements": [
            {
                "order": 0,
                "num": 4,
                "owned_offsets": [0, 3, 4],
                "total_offsets": [0, 4, 7],
                "l2g_mapping": [2, 0, 3, 1, 1, 0, 2],
            },
            {"order": 2, "num": 2, "owned_offsets": [0, 1, 2], "total_offsets": [0, 2, 3], "l2g_mapping": [1, 0, 0]},
        ],
        "relations": [
            {"from_order": 2, "to_order": 0, "value": [1, 0, 2, 1, 3, 0, 1, 0, 2]},
            {
                "from_order": 0,
                "to_order": 2,
                "patch_offset": [0, 5],
                "offset": [0, 2, 4, 5, 0, 1],
                "value": [0, 1, 1, 0, 0, 0],
            },
        ],
        "attrs": {"x": [0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0]},
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_metadata_of_several_patches(metadata, tmp_path, encoding):
    (tmp_path / "square.json").write_text(json.dumps(metadata), encoding)
    builder = ti.lang.mesh._TriMesh()
    builder.verts.place({"patch": ti.i32})
    mesh = builder.build(ti.Mesh.load_meta(tmp_path / "square.json"))

    @ti.kernel
    def mark():
        ti.mesh_local(mesh.verts.patch)
        for vertex in mesh.verts:
            vertex.patch = ti.mesh_patch_idx()

    mark()
    assert mesh.verts.patch.to_numpy().tolist() == [0, 1, 0, 0]
    assert rows(mesh, "FV") == [[0, 1, 2], [0, 2, 3]]
    assert rows(mesh, "VF") == [[0, 1], [0], [1, 0], [1]]
    assert rows(pickle.loads(pickle.dumps(mesh)), "VF") == rows(mesh, "VF")
    assert mesh.get_position_as_numpy()[2].tolist() == [1, 1, 0]


def test_relations_that_metadata_lacks_are_derived_or_named(metadata):
    del metadata["relations"][1]
    mesh = ti.MeshInstance(ti.Mesh.generate_meta(metadata))
    assert rows(mesh, "VF") == [[0, 1], [0], [0, 1], [1]]
    with pytest.raises(ValueError, match="needs the relation EV"):
        rows(mesh, "VV")


@pytest.mark.parametrize(
    ("part", "k", "key", "value", "message"),
    [
        ("relations", 0, "value", [1, 0, 2, 1, 3, 0, 1, 0, 3], "face 0 names vertex 3 of patch 1"),
        ("relations", 0, "value", [1, 0, 2], "relation FV do not agree"),
        ("relations", 1, "offset", [0, 2, 4, 5, 0, 9], "relation VF do not agree"),
        ("relations", 1, "value", [0, 1, 1, 0, 0, -1], "integers from 0 up"),
        ("elements", 0, "l2g_mapping", [2, 0, 3, 1, 1, 0, 7], "lists vertex 7"),
        ("elements", 0, "l2g_mapping", [2, 0, 3, 1, 0, 1, 2], "vertex 0 does not belong to exactly one"),
        ("elements", 0, "num", 10**12, "verts do not agree"),
    ],
)
def test_damaged_metadata_is_refused(metadata, part, k, key, value, message):
    metadata[part][k][key] = value
    with pytest.raises(ValueError, match=message):
        ti.Mesh.generate_meta(metadata)


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([[0, 1, 2], [0, 2, 6]], r"face 1 has the vertices \[0, 2, 6\], but those of the mesh run from 0 to 5$"),
        ([[1, 2, 3, 6]], "cell 0 .* subtract 1"),
        ([[0, 1, -1]], "face 0"),
        ([[0, 1, 2], [3, 4, 3]], "face 1 .* two are the same"),
        ([[0.0, 1, 2]], "must be integers"),
        ([0, 1, 2], r"not int64 of shape \(3,\)"),
    ],
)
def test_a_bad_index_names_its_element(elements, message):
    with pytest.raises(ValueError, match=message):
        ti.Mesh.from_numpy(FAN[0], elements)
