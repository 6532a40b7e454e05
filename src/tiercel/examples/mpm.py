"""Water, sand and jelly in a mixer, by the material point method. The slider turns the paddle."""

import tiercel as ti
from tiercel.math import mat2, vec2

ti.init(arch=ti.cpu)

COUNT, CELLS, DT, SUBSTEPS = 24_000, 96, 3e-4, 25
WATER, SAND, JELLY = range(3)
SHEAR, BULK, FRICTION, GRAVITY = 60.0, 200.0, 0.4, 9.8
HUB, REACH = vec2(0.5, 0.3), 0.22

position, velocity = (ti.Vector.field(2, float, COUNT) for _ in range(2))
stretch, flow = (ti.Matrix.field(2, 2, float, COUNT) for _ in range(2))  # The gradients of position and of velocity.
material = ti.field(int, COUNT)
grid = ti.Vector.field(3, float, (CELLS, CELLS))  # Momentum, and then mass.


@ti.kernel
def pour():
    for p in position:
        material[p] = JELLY if p % 8 == 0 else SAND if p % 8 < 4 else WATER
        spot = vec2(ti.random(), ti.random())
        if material[p] == JELLY:
            position[p] = vec2(0.2 + 0.16 * (p // 8 % 4), 0.8) + 0.1 * spot
        else:
            position[p] = vec2(0.05 if material[p] == SAND else 0.68, 0.05) + vec2(0.27, 0.6) * spot
        stretch[p] = ti.Matrix.identity(float, 2)


@ti.func
def stress(p):
    """Lets the material give way, and gives the stress of the strain that is left."""
    u, scales, v = ti.svd(stretch[p] + DT * flow[p] @ stretch[p])
    strain = ti.log(ti.max(vec2(scales[0, 0], scales[1, 1]), 1e-3))
    swell, shear = strain.sum(), strain - strain.sum() / 2
    if material[p] != JELLY:  # Neither bears tension, and sand bears only as much shear as friction holds.
        swell = ti.min(swell, 0.3 if material[p] == SAND else 0.0)
        held = -FRICTION * BULK / SHEAR * ti.min(swell, 0) if material[p] == SAND else 0.0
        shear *= ti.min(1, held / shear.norm(1e-12))
    kept = ti.exp(shear + swell / 2)
    stretch[p] = u @ mat2(kept.x, 0, 0, kept.y) @ v.transpose()
    push = 2 * SHEAR * shear + BULK * (swell if material[p] == JELLY else ti.min(swell, 0))
    return u @ mat2(push.x, 0, 0, push.y) @ u.transpose()


@ti.func
def neighbour(p, i, j):
    """One of the nine nodes around a particle, the way to it in cells, and its weight."""
    node = int(position[p] * CELLS - 0.5) + ti.Vector([i, j])
    way = node - position[p] * CELLS
    weights = ti.select(abs(way) < 0.5, 0.75 - way**2, 0.5 * (1.5 - abs(way)) ** 2)
    return node, way, weights.x * weights.y


@ti.kernel
def step(angle: float, spin: float):
    grid.fill(0)
    for p in position:
        spread = flow[p] / CELLS - 4 * DT * CELLS * stress(p)
        for i, j in ti.static(ti.ndrange(3, 3)):
            node, way, weight = neighbour(p, i, j)
            grid[node] += weight * ti.math.vec3(velocity[p] + spread @ way, 1)
    for i, j in grid:
        v = grid[i, j].xy / ti.max(grid[i, j].z, 1e-12) - vec2(0, DT * GRAVITY)
        arm = vec2(i, j) / CELLS - HUB
        if arm.norm() < REACH and abs(arm.cross(vec2(ti.cos(angle), ti.sin(angle)))) < 0.018:
            v = spin * vec2(-arm.y, arm.x)
        v = ti.select(vec2(i, j) < 3, ti.max(v, 0), v)
        grid[i, j].xy = ti.select(vec2(i, j) > CELLS - 3, ti.min(v, 0), v)
    for p in position:
        v, gradient = vec2(0), mat2(0)
        for i, j in ti.static(ti.ndrange(3, 3)):
            node, way, weight = neighbour(p, i, j)
            v += weight * grid[node].xy
            gradient += 4 * CELLS * weight * grid[node].xy.outer_product(way)
        velocity[p], flow[p] = v, gradient
        position[p] = ti.math.clamp(position[p] + DT * v, 1 / CELLS, 1 - 2 / CELLS)


def main():
    gui = ti.GUI("Material point method", 640, background_color=0x10151F)
    spin, angle = gui.slider("spin", -10, 10, 0.5), 0.0
    spin.value = 6
    pour()
    while gui.running and not gui.is_pressed(gui.ESCAPE):
        for _ in range(SUBSTEPS):
            angle += DT * spin.value
            step(angle, spin.value)
        gui.circles(position, 2, palette=[0x3FA7FF, 0xF2C66D, 0xFF5C8A], palette_indices=material)
        blade = REACH * vec2(ti.cos(angle), ti.sin(angle))
        gui.line(HUB - blade, HUB + blade, radius=10, color=0xE8ECF2)
        gui.show()


if __name__ == "__main__":
    main()
