"""Neo-Hookean forces on a `ti.Mesh` of tetrahedra whose numbering is shuffled, as a mesh generator leaves it.

Every implementation gets the same metadata, in the form that MeshTaichi's patcher gives: compact patches, and an
order of the elements that follows them. Patches of 384 cells suit Taichi best, and it acts on `mesh_local` on CUDA.
"""

import itertools

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "scatter", {"small": 5, "large": 32}, 1e-3
PATCH_SIDE = 4
MU, LAMBDA, DT = 100.0, 150.0, 5e-3


def shuffled_cube(n, rng):
    number = rng.permutation((n + 1) ** 3).reshape((n + 1,) * 3)
    paths = [np.cumsum([(0, 0, 0), *axes], axis=0) for axes in itertools.permutations(np.eye(3, dtype=int))]
    corners = [[number[i : i + n, j : j + n, k : k + n].ravel() for i, j, k in path] for path in paths]
    points = np.indices(number.shape).reshape(3, -1).T[np.argsort(number.ravel())]
    return points, rng.permutation(np.transpose(corners, (2, 0, 1)).reshape(-1, 4))


def describe(order, owned, listed):
    """Each patch lists what it owns, and then what it borrows."""
    place, ids = np.argsort(np.concatenate(owned)), np.concatenate(listed)
    return {
        "order": order,
        "num": len(place),
        "max_num_per_patch": -(-max(map(len, listed)) // 32) * 32,
        "owned_offsets": np.cumsum([0, *map(len, owned)]),
        "total_offsets": np.cumsum([0, *map(len, listed)]),
        "l2g_mapping": ids,
        "l2r_mapping": place[ids],
        "g2r_mapping": place,
    }


def patched(points, tetrahedra):
    cube = points[tetrahedra].min(axis=1)
    order = np.lexsort([*cube.T, *(cube // PATCH_SIDE).T])
    cells = np.split(order, np.flatnonzero(np.diff(cube[order] // PATCH_SIDE, axis=0).any(axis=1)) + 1)
    taken, local = np.zeros(len(points), bool), np.zeros(len(points), int)
    owned, listed, corners = [], [], []
    for patch in cells:
        used = np.array(list(dict.fromkeys(tetrahedra[patch].ravel().tolist())))
        owned.append(used[~taken[used]])
        listed.append(np.concatenate([owned[-1], used[taken[used]]]))
        taken[used], local[listed[-1]] = True, np.arange(len(used))
        corners.append(local[tetrahedra[patch]].ravel())
    return {
        "num_patches": len(cells),
        "elements": [describe(0, owned, listed), describe(3, cells, cells)],
        "relations": [{"from_order": 3, "to_order": 0, "value": np.concatenate(corners)}],
        "attrs": {"x": points.ravel()},
    }


@ti.func
def edges(cell):
    return ti.Matrix.cols([cell.verts[k].x - cell.verts[3].x for k in ti.static(range(3))])


def build(n):
    rng = np.random.default_rng(2)
    points, tetrahedra = shuffled_cube(n, rng)
    mesh = ti.Mesh._create_instance(ti.Mesh.generate_meta(patched(points, tetrahedra)))
    mesh.verts.place({"x": ti.math.vec3, "v": ti.math.vec3, "force": ti.math.vec3}, reorder=True)
    mesh.cells.place({"inverse_rest": ti.math.mat3, "volume": ti.f32}, reorder=True)

    @ti.kernel
    def record_rest_shape():
        for cell in mesh.cells:
            shape = edges(cell)
            cell.inverse_rest = shape.inverse()
            cell.volume = abs(shape.determinant()) / 6

    @ti.kernel
    def step():
        ti.mesh_local(mesh.verts.force, mesh.verts.x)
        for cell in mesh.cells:
            F = edges(cell) @ cell.inverse_rest
            inverse_t = F.inverse().transpose()
            stress = MU * (F - inverse_t) + LAMBDA * ti.log(ti.max(F.determinant(), 0.01)) * inverse_t
            H = -cell.volume * stress @ cell.inverse_rest.transpose()
            for k in ti.static(range(3)):
                cell.verts[k].force += ti.Vector([H[0, k], H[1, k], H[2, k]])
            cell.verts[3].force -= H @ ti.Vector([1.0, 1.0, 1.0])
        for vertex in mesh.verts:
            vertex.v = 0.999 * (vertex.v + DT * vertex.force)
            vertex.x += DT * vertex.v
            vertex.force = ti.Vector([0.0, 0.0, 0.0])

    mesh.verts.x.from_numpy(points.astype(np.float32))
    record_rest_shape()
    mesh.verts.x.from_numpy((points + rng.uniform(-0.08, 0.08, points.shape)).astype(np.float32))
    return step, mesh.verts.v.to_numpy
