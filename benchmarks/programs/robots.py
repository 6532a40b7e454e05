"""A batch of small robot arms, one an iteration: kinematics, a mass matrix and its Cholesky solve in serial loops."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "batched", {"small": 16, "large": 1024}, 1e-3
JOINTS = 9


@ti.func
def rotate(q, v):
    t = 2 * q.xyz.cross(v)
    return v + q.w * t + q.xyz.cross(t)


@ti.func
def compose(a, b):
    return ti.math.vec4(a.w * b.xyz + b.w * a.xyz + a.xyz.cross(b.xyz), a.w * b.w - a.xyz.dot(b.xyz))


@ti.data_oriented
class Arms:
    def __init__(self, batch):
        vec3, vec4 = ti.math.vec3, ti.math.vec4
        self.batch = batch
        self.info = ti.types.struct(parent=ti.i32, axis=vec3, offset=vec3, mass=ti.f32).field(shape=JOINTS)
        self.links = ti.types.struct(origin=vec3, tip=vec3, axis=vec3, turn=vec4).field(
            shape=(JOINTS, batch), layout=ti.Layout.SOA
        )
        self.angle, self.speed, self.torque, self.target = (ti.field(ti.f32, (JOINTS, batch)) for _ in range(4))
        self.inertia = ti.field(ti.f32, shape=(JOINTS, JOINTS, batch))
        self.info.parent.from_numpy(np.array([-1, 0, 1, 2, 3, 4, 5, 6, 6], np.int32))
        self.info.axis.from_numpy(np.eye(3, dtype=np.float32)[np.arange(JOINTS) % 3])
        self.info.offset.fill(0.15)
        self.info.mass.fill(0.5)
        self.target.from_numpy(np.random.default_rng(5).uniform(-1, 1, (JOINTS, batch)).astype(np.float32))

    @ti.func
    def kinematics(self, b):
        for i in range(JOINTS):
            origin, turn = ti.math.vec3(0), ti.math.vec4(0, 0, 0, 1)
            parent = self.info[i].parent
            if parent >= 0:
                origin, turn = self.links[parent, b].tip, self.links[parent, b].turn
            half = 0.5 * self.angle[i, b]
            turn = compose(turn, ti.math.vec4(self.info[i].axis * ti.sin(half), ti.cos(half)))
            self.links[i, b].origin = origin
            self.links[i, b].turn = turn
            self.links[i, b].axis = rotate(turn, self.info[i].axis)
            self.links[i, b].tip = origin + rotate(turn, self.info[i].offset)

    @ti.func
    def jacobian(self, link, joint, b):
        return self.links[joint, b].axis.cross(self.links[link, b].tip - self.links[joint, b].origin)

    @ti.func
    def dynamics(self, b):
        for i in range(JOINTS):
            self.torque[i, b] = 40 * (self.target[i, b] - self.angle[i, b]) - 2 * self.speed[i, b]
            for j in range(i + 1):
                self.inertia[i, j, b] = 0.1 if i == j else 0.0
        for link in range(JOINTS):
            i = link
            while i >= 0:
                moved = self.info[link].mass * self.jacobian(link, i, b)
                self.torque[i, b] -= 9.8 * moved.z
                j = i
                while j >= 0:
                    self.inertia[i, j, b] += moved.dot(self.jacobian(link, j, b))
                    j = self.info[j].parent
                i = self.info[i].parent

    @ti.func
    def solve(self, b):
        L, x = ti.static(self.inertia, self.torque)
        for i in range(JOINTS):
            for j in range(i + 1):
                rest = L[i, j, b]
                for k in range(j):
                    rest -= L[i, k, b] * L[j, k, b]
                L[i, j, b] = ti.sqrt(rest) if i == j else rest / L[j, j, b]
        for i in range(JOINTS):
            for k in range(i):
                x[i, b] -= L[i, k, b] * x[k, b]
            x[i, b] /= L[i, i, b]
        for back in range(JOINTS):
            i = JOINTS - 1 - back
            for k in range(i + 1, JOINTS):
                x[i, b] -= L[k, i, b] * x[k, b]
            x[i, b] /= L[i, i, b]

    @ti.kernel
    def advance(self, substeps: ti.i32, dt: ti.f32):
        for b in range(self.batch):
            for _ in range(substeps):
                self.kinematics(b)
                self.dynamics(b)
                self.solve(b)
                for i in range(JOINTS):
                    self.speed[i, b] += dt * self.torque[i, b]
                    self.angle[i, b] += dt * self.speed[i, b]


def build(n):
    arms = Arms(n)
    return lambda: arms.advance(4, 2e-3), lambda: (arms.angle.to_numpy(), arms.speed.to_numpy())
