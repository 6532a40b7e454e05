import copy
import pickle

import numpy as np
import pytest

import tiercel as ti

RNG = np.random.default_rng(0)
A, B = RNG.uniform(1, 2, (2, 3, 3)) + 2 * np.eye(3)
U, V = RNG.uniform(1, 2, (2, 3))

CASES = {
    "product": (lambda a, b, u, v: a @ b.transpose() @ u, A @ B.T @ U),
    "row product": (lambda a, b, u, v: u @ a, U @ A),
    "inverse": (lambda a, b, u, v: a.inverse() @ u * a.determinant(), np.linalg.solve(A, U) * np.linalg.det(A)),
    "cross": (lambda a, b, u, v: u.cross(v).normalized(), np.cross(U, V) / np.linalg.norm(np.cross(U, V))),
    "outer": (lambda a, b, u, v: u.outer_product(v)[1, :] + a.trace(), U[1] * V + np.trace(A)),
    "swizzle": (lambda a, b, u, v: u.zxy**v / [1, 2, 3] - b[::-1, 0], U[[2, 0, 1]] ** V / [1, 2, 3] - B[::-1, 0]),
    "select": (lambda a, b, u, v: ti.select(u < v, ti.sqrt(u), v.max()), np.where(U < V, np.sqrt(U), V.max())),
    "columns": (lambda a, b, u, v: ti.Matrix.cols([u, v, u]) @ v, np.stack([U, V, U], 1) @ V),
}


@pytest.mark.parametrize("name", CASES)
def test_both_scopes_agree_with_numpy(name):
    function, expected = CASES[name]
    vec3, mat3 = ti.math.vec3, ti.math.mat3

    @ti.kernel
    def run(a: mat3, b: mat3, u: vec3, v: vec3) -> vec3:
        return function(a, b, u, v)

    operands = ti.Matrix(A), ti.Matrix(B), ti.Vector(U), ti.Vector(V)
    np.testing.assert_allclose(function(*operands).to_numpy(), expected, rtol=1e-12)
    np.testing.assert_allclose(run(*operands).to_numpy(), expected, rtol=2e-5)


@pytest.mark.parametrize("side", [2, 4, 5, 9])
def test_run_time_indices_into_local_matrices(arch, side):
    @ti.kernel
    def run(i: int, j: int) -> ti.types.matrix(side, side, int):
        m = ti.Matrix.identity(int, side)
        kept = m
        m[i, j] += 5
        m[j, :] = m[i, :] * 2
        for k in range(side):
            m[k, i] += kept[k, k]
        return m

    for i, j in ((0, 1), (side - 1, 0), (1, 1)):
        expected = np.eye(side, dtype=int)
        expected[i, j] += 5
        expected[j] = expected[i] * 2
        expected[:, i] += 1
        assert run(i, j).to_list() == expected.tolist()


def test_the_code_of_a_large_product_does_not_grow_with_its_terms():
    side = 19
    a, out = (ti.Matrix.field(side, side, int, 3) for _ in range(2))
    values = RNG.integers(-9, 9, (3, side, side))
    a.from_numpy(values)

    @ti.kernel
    def run():
        for i in a:
            out[i] = a[i] @ (a[i].transpose() + 1)

    run()
    assert (out.to_numpy() == values @ (values.transpose(0, 2, 1) + 1)).all()
    assert sum(1 for _ in run.launcher.translate([]).kernel.walk()) < side**3


def test_python_scope_values():
    v = ti.math.ivec3(1.9, ti.Vector([2, 3]))
    v.zx = 7.5, 8
    assert (v.to_list(), v[-1], v.to_numpy().dtype) == ([8, 2, 7], 7, np.int32)
    assert (np.float64(2) * v).to_list() == [16, 4, 14]
    assert (ti.Vector([1.0, -1.0]) / 0).to_list() == [np.inf, -np.inf]
    assert copy.deepcopy(v).to_list() == pickle.loads(pickle.dumps(v)).to_list() == [8, 2, 7]
    with pytest.raises(ti.TaichiTypeError, match="one length"):
        ti.Matrix([[1, 2], [3]])


@ti.dataclass
class Ball:
    centre: ti.math.vec2
    radius: float = 2.0
    keys: int = 3

    @ti.func
    def grow(self, by):
        self.radius += by

    @ti.pyfunc
    def reach(self):
        return self.centre.norm() + self.radius


def test_dataclasses_have_defaults_and_methods(arch):
    balls = Ball.field(shape=2)
    balls[1] = Ball((3, 4))
    balls[0].centre.y = 1

    @ti.kernel
    def run(extra: Ball) -> Ball:
        for i in balls:
            balls[i].grow(extra.reach())
        kept = balls[1]
        kept.grow(100)
        return kept

    assert run(Ball(radius=1)).to_dict() == {"centre": [3, 4], "radius": 103, "keys": 3}
    assert [balls[0].reach(), balls[1].reach()] == [2, 8]
    assert isinstance(balls[0], Ball) and pickle.loads(pickle.dumps(balls[1])).reach() == 8
    with pytest.raises(ti.TaichiSyntaxError, match="centre, radius, keys"):
        Ball(center=(0, 0))


def test_a_struct_type_follows_changes_to_its_members():
    node = ti.types.struct(value=float)
    node.members.update(parent=int)
    nodes = node.field(shape=2)
    nodes.parent.from_numpy(np.array([4, 5]))
    assert (list(nodes.field_dict), nodes[1].parent, node(1, 2).parent) == (["value", "parent"], 5, 2)


def test_temporaries_take_methods_and_lists_act_as_vectors():
    @ti.kernel
    def run(n: int) -> ti.math.ivec2:
        Ball(radius=n).grow(1)
        return n * [1, 2] + ((3, 4) - n)

    assert list(run(2)) == [3, 6]
