"""Linear blend skinning and vertex normals of a mesh that lives in NumPy arrays, passed as ndarrays of vectors."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "scatter", {"small": 24, "large": 300}, 1e-3


def build(n):
    tm, array = ti.math, ti.types.ndarray
    points = array(tm.vec3, ndim=1)
    rng = np.random.default_rng(9)
    bone_count = 32
    u, w = np.indices((n, n)).reshape(2, -1)
    rest = np.stack([u, w, 4 * np.sin(u / 9) * np.cos(w / 7)], axis=-1).astype(np.float32)
    corner = (u * n + w)[(u < n - 1) & (w < n - 1)]
    faces = (corner[:, None, None] + [[0, n, 1], [1, n, n + 1]]).reshape(-1, 3).astype(np.int32)
    bones = ((u * 8 // n * 4 + w * 4 // n)[:, None] + [0, 1, 4, 5]).astype(np.int32) % bone_count
    weights = rng.dirichlet([20] * 4, n * n).astype(np.float32)
    pose = (np.eye(4) + rng.normal(0, 0.2 / n, (bone_count, 4, 4))).astype(np.float32)
    posed, normals = np.zeros_like(rest), np.zeros_like(rest)

    @ti.kernel
    def skin(rest: points, bones: array(tm.ivec4, 1), weights: array(tm.vec4, 1), pose: array(tm.mat4, 1), out: points):
        for i in rest:
            blend = tm.mat4(0.0)
            for k in ti.static(range(4)):
                blend += weights[i][k] * pose[bones[i][k]]
            out[i] = (blend @ tm.vec4(rest[i], 1.0)).xyz

    @ti.kernel
    def vertex_normals(x: points, faces: array(tm.ivec3, 1), out: points):
        for i in out:
            out[i] = tm.vec3(0.0)
        for f in faces:
            a, b, c = faces[f]
            area = tm.cross(x[b] - x[a], x[c] - x[a])
            out[a] += area
            out[b] += area
            out[c] += area
        for i in out:
            out[i] = tm.normalize(out[i])

    def step():
        skin(rest, bones, weights, pose, posed)
        vertex_normals(posed, faces, normals)

    return step, lambda: (posed, normals)
