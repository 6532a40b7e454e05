import gc
import pickle
import weakref

import numpy as np
import pytest

import tiercel as ti

pytestmark = pytest.mark.usefixtures("always_renumber")


@ti.func
def volume(cell):
    a, b, c, d = cell.verts
    return abs(ti.Matrix.cols([a.x - d.x, b.x - d.x, c.x - d.x]).determinant()) / 6


def volumes(points, tetrahedra):
    return abs(np.linalg.det(points[tetrahedra[:, :3]] - points[tetrahedra[:, 3:]])) / 6


@pytest.fixture
def solid(cube):
    def make(**options):
        points, tetrahedra = cube(2)
        points += np.random.default_rng(0).uniform(-0.1, 0.1, points.shape)
        mesh = ti.Mesh.from_numpy(points, tetrahedra)
        mesh.verts.place({"x": ti.math.vec3, "mass": float}, **options)
        mesh.verts.x.from_numpy(points)
        return mesh, points, tetrahedra

    return make


@pytest.mark.parametrize("reorder", [True, False])
def test_scattering_and_gathering_agree_with_numpy(any_settings, solid, reorder):
    mesh, points, tetrahedra = solid(reorder=reorder)
    gathered = ti.field(float, len(points))

    @ti.kernel
    def lump(mesh: ti.template()):
        for cell in mesh.cells:
            for vertex in cell.verts:
                vertex.mass += volume(cell)
        for vertex in mesh.verts:
            for k in range(vertex.cells.size):
                gathered[vertex.id] += volume(vertex.cells[k])

    lump(mesh)
    expected = np.bincount(tetrahedra.ravel(), volumes(points, tetrahedra).repeat(4))
    np.testing.assert_allclose([mesh.verts.mass.to_numpy(), gathered.to_numpy()], [expected] * 2, 1e-5)


def test_gradients_on_every_target(any_settings, solid):
    mesh, points, tetrahedra = solid(needs_grad=True)
    energy = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def measure():
        for cell in mesh.cells:
            for vertex in cell.verts:
                vertex.mass += volume(cell)
        for vertex in mesh.verts:
            for other in vertex.verts:
                energy[None] += vertex.mass * (other.x - vertex.x).norm_sqr()

    def reference(x):
        mass, (a, b) = np.bincount(tetrahedra.ravel(), volumes(x, tetrahedra).repeat(4)), edges.T
        return (mass[a] + mass[b]) @ ((x[a] - x[b]) ** 2).sum(axis=1)

    with ti.ad.Tape(energy):
        measure()
    edges, nudges = mesh.get_relation_as_numpy("EV"), 1e-6 * np.eye(points.size).reshape(-1, *points.shape)
    expected = [(reference(points + h) - reference(points - h)) / 2e-6 for h in nudges]
    np.testing.assert_allclose(mesh.verts.x.grad.to_numpy().ravel(), expected, 1e-3, 1e-3)


def test_forward_mode_and_late_derivatives_follow_the_order(solid):
    mesh, points, _ = solid()
    total = ti.field(float, ())
    ti.root.lazy_grad()
    ti.root.lazy_dual()

    @ti.kernel
    def weigh():
        for vertex in mesh.verts:
            total[None] += vertex.mass * vertex.id

    with ti.ad.Tape(total):
        weigh()
    assert mesh.verts.mass.grad.to_numpy().tolist() == list(range(len(points)))
    with ti.ad.FwdMode(total, mesh.verts.mass, seed=[float(k == 5) for k in range(len(points))]):
        weigh()
    assert total.dual[None] == 5


def test_a_reordered_attribute_is_a_field_by_id(any_settings, solid):
    mesh, points, _ = solid()
    x, mass, copy = mesh.verts.x, mesh.verts.mass, ti.Vector.field(3, float, len(points))
    assert (mesh.verts.ids_in_order() != np.arange(len(points))).any()

    @ti.kernel
    def by_id():
        for i in mass:
            mass[i] += i
        for i in range(3):
            mass[i] += 100
        mesh.verts[4].mass += 1000

    mass.fill(0.5)
    mass[7] = 10
    by_id()
    assert mass.to_numpy()[:8].tolist() == [100.5, 101.5, 102.5, 3.5, 1004.5, 5.5, 6.5, 17]
    x[3], x[5].y, points[3], points[5, 1] = [1, 2, 3], 9, [1, 2, 3], 9
    copy.copy_from(x)
    x.fill([7, 8, 9])
    assert x[11].to_list() == [7, 8, 9]
    x.copy_from(copy)
    np.testing.assert_allclose([copy.to_numpy(), x.to_numpy()], [points] * 2, 1e-6)
    np.testing.assert_allclose(x.get_scalar_field(1).to_numpy(), points[:, 1], 1e-6)


def test_elements_are_values_and_attributes_may_be_structs(solid):
    mesh, points, _ = solid()
    mesh.verts.place({"best": ti.types.struct(id=ti.i32, x=ti.math.vec3)})

    @ti.func
    def higher(a, b):
        if a.x.z > b.x.z:
            return a
        return b

    @ti.kernel
    def climb():
        for vertex in mesh.verts:
            top = vertex
            for edge in vertex.edges:
                top = higher(top, edge.verts[1] if edge.verts[0] == vertex else edge.verts[0])
            vertex.best.id, vertex.best.x = top.id, top.x

    climb()
    starts, around = mesh.get_relation_as_numpy("VV")
    best = [max([v, *around[starts[v] : starts[v + 1]]], key=lambda u: points[u, 2]) for v in range(len(points))]
    assert mesh.verts.best.id.to_numpy().tolist() == best
    np.testing.assert_allclose(mesh.verts.best.x.to_numpy(), points[best], 1e-6)


def test_a_mesh_loop_within_a_parallel_loop_still_adds_atomically(solid):
    mesh, points, _ = solid()
    counts = ti.field(ti.i32, len(points))

    @ti.kernel
    def count():
        for _ in range(20_000):
            for vertex in mesh.verts:
                counts[vertex.id] += 1

    count()
    assert set(counts.to_numpy()) == {20_000}


@pytest.mark.parametrize("checked", [True, False])
def test_a_bad_index_in_a_kernel_names_its_element(solid, checked):
    ti.init(check_out_of_bound=checked)
    mesh, _, tetrahedra = solid()

    @ti.kernel
    def neighbour(id: int, k: int) -> int:
        return mesh.verts[id].cells[k].id

    around = np.flatnonzero((tetrahedra == 5).any(axis=1))
    assert neighbour(5, 1) == around[1]
    for k in (-1, len(around)):
        with pytest.raises(IndexError, match=f"vertex 5 has {len(around)} cells, so index {k} is out of bounds"):
            neighbour(5, k)
    with pytest.raises(IndexError, match="no vertex 27"):
        neighbour(27, 0)


def test_misuse_is_explained(solid):
    mesh, _, _ = solid()

    @ti.kernel
    def use(how: ti.template()):
        for vertex in mesh.verts:
            how(vertex)

    @ti.kernel
    def outside():
        ti.mesh_patch_idx()

    for how, message in [
        (lambda v: v.masss, "Did you mean `mass`"),
        (lambda v: list(v.verts), "use their `size`"),
        (lambda v: v == v.cells[0], "one of the same mesh's verts"),
        (lambda v: v.verts[0.5], "one integer"),
        (lambda v: mesh.verts.mass[v], "its number is its `id`"),
    ]:
        with pytest.raises(ti.TaichiCompilationError, match=message):
            use(how)
    with pytest.raises(ti.TaichiSyntaxError, match="must stand in a loop over a mesh"):
        outside()
    for name in ("x", "id", "cells", "place"):
        with pytest.raises(ti.TaichiSyntaxError, match="is taken"):
            mesh.verts.place({name: float})


def test_a_pickle_outlives_its_program(solid):
    mesh, points, tetrahedra = solid()
    saved = pickle.dumps((mesh.verts.x, mesh))
    ti.init()
    x, mesh = pickle.loads(saved)

    @ti.kernel
    def one_volume(id: int) -> float:
        return volume(mesh.cells[id])

    assert x is mesh.verts.x
    np.testing.assert_allclose([one_volume(k) for k in range(48)], volumes(points, tetrahedra), 1e-5)


def test_a_dropped_mesh_is_freed(solid):
    @ti.kernel
    def total(mesh: ti.template()) -> float:
        result = 0.0
        for cell in mesh.cells:
            result += volume(cell)
        return result

    mesh, points, tetrahedra = solid()
    assert total(mesh) == pytest.approx(volumes(points, tetrahedra).sum(), 1e-5)
    store = weakref.ref(mesh.verts._store)
    del mesh
    gc.collect()
    assert store() is None
    assert not total.launcher.compiled
