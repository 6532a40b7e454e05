"""A block of water by the material point method, as two graphs. `mpm.c` and `mpm.cpp` run them too."""

import tiercel as ti

PARTICLES, CELLS, FRAMES = 2048, 32, 5
vec2, mat2 = ti.math.vec2, ti.math.mat2
ARRAYS = {"x": (vec2, 1), "v": (vec2, 1), "affine": (mat2, 1), "volume": (ti.f32, 1), "grid": (ti.math.vec3, 2)}
X, V, AFFINE, VOLUME, GRID = (ti.types.ndarray(*kind) for kind in ARRAYS.values())


@ti.kernel
def drop(x: X, volume: VOLUME):
    for p in x:
        x[p] = vec2(p % 64 / 64, p // 64 / 32) * 0.4 + 0.12
        volume[p] = 1


@ti.func
def weights(offset):
    return [0.5 * (1.5 - offset) ** 2, 0.75 - (offset - 1) ** 2, 0.5 * (offset - 0.5) ** 2]


@ti.kernel
def to_grid(x: X, v: V, affine: AFFINE, volume: VOLUME, grid: GRID, dt: ti.f32):
    n = grid.shape[0]
    for i, j in grid:
        grid[i, j] = ti.math.vec3(0)
    for p in x:
        corner = int(x[p] * n - 0.5)
        offset = x[p] * n - corner
        w = weights(offset)
        push = affine[p] - ti.Matrix.identity(ti.f32, 2) * dt * 400 * (volume[p] - 1) * n * n
        for i, j in ti.static(ti.ndrange(3, 3)):
            momentum = v[p] + push @ (vec2(i, j) - offset) / n
            grid[corner + ti.Vector([i, j])] += w[i].x * w[j].y * ti.math.vec3(momentum.x, momentum.y, 1)


@ti.kernel
def from_grid(x: X, v: V, affine: AFFINE, volume: VOLUME, grid: GRID, dt: ti.f32, gravity: vec2):
    n = grid.shape[0]
    for i, j in grid:
        speed = grid[i, j].xy / max(grid[i, j].z, 1e-9) + dt * gravity
        cell = ti.Vector([i, j])
        grid[i, j].xy = ti.select((cell < 3) & (speed < 0) | (cell > n - 3) & (speed > 0), 0, speed)
    for p in x:
        corner = int(x[p] * n - 0.5)
        offset = x[p] * n - corner
        w, speed, slope = weights(offset), vec2(0), mat2(0)
        for i, j in ti.static(ti.ndrange(3, 3)):
            part = w[i].x * w[j].y * grid[corner + ti.Vector([i, j])].xy
            speed += part
            slope += 4 * n * part.outer_product(vec2(i, j) - offset)
        v[p], affine[p] = speed, slope
        x[p] += dt * speed
        volume[p] *= 1 + dt * slope.trace()


def graphs():
    Arg, kinds = ti.graph.Arg, ti.graph.ArgKind
    arrays = [Arg(kinds.NDARRAY, name, dtype, ndim=ndim) for name, (dtype, ndim) in ARRAYS.items()]
    dt, gravity = Arg(kinds.SCALAR, "dt", ti.f32), Arg(kinds.MATRIX, "gravity", vec2)
    start, frame = ti.graph.GraphBuilder(), ti.graph.GraphBuilder()
    start.dispatch(drop, arrays[0], arrays[3])
    substep = frame.create_sequential()
    substep.dispatch(to_grid, *arrays, dt)
    substep.dispatch(from_grid, *arrays, dt, gravity)
    for _ in range(10):
        frame.append(substep)
    return {"start": start.compile(), "frame": frame.compile()}


def simulate(start, frame):
    """Where the particles end."""
    args = {name: ti.ndarray(dtype, (CELLS, CELLS) if n == 2 else PARTICLES) for name, (dtype, n) in ARRAYS.items()}
    start.run(args)
    for _ in range(FRAMES):
        frame.run(args | {"dt": 1e-3, "gravity": vec2(1, -40)})
    return args["x"].to_numpy()


def export(path, *arch):
    module = ti.aot.Module(*arch)
    for name, graph in graphs().items():
        module.add_graph(name, graph)
    module.archive(str(path))
