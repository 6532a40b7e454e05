"""Three plumes of coloured smoke. It needs no window, and saves fluid.png."""

import time

import numpy as np
from PIL import Image

import tiercel as ti

ti.init(arch=ti.cpu)

W, H, STEPS = 512, 320, 400
velocity, next_velocity = (ti.Vector.field(2, float, (W, H)) for _ in range(2))
smoke, next_smoke, guess = (ti.Vector.field(3, float, (W, H)) for _ in range(3))
pressure, next_pressure, divergence, curl = (ti.field(float, (W, H)) for _ in range(4))
NOZZLES = [(0.2, 0.4, (1.0, 0.22, 0.04)), (0.5, 0.0, (0.9, 0.1, 0.6)), (0.8, -0.4, (0.04, 0.45, 1.0))]


@ti.func
def at(field: ti.template(), i, j):
    return field[ti.math.clamp(i, 0, W - 1), ti.math.clamp(j, 0, H - 1)]


@ti.func
def sample(field: ti.template(), p):
    i, j = ti.floor(p, int)
    low = ti.math.mix(at(field, i, j), at(field, i + 1, j), p.x - i)
    high = ti.math.mix(at(field, i, j + 1), at(field, i + 1, j + 1), p.x - i)
    return ti.math.mix(low, high, p.y - j)


@ti.kernel
def advect():
    for i, j in velocity:
        origin = ti.Vector([i, j]) - velocity[i, j]
        next_velocity[i, j] = sample(velocity, origin)
        guess[i, j] = sample(smoke, origin)
    for i, j in smoke:  # Carrying the guess back shows its error. Removing that keeps the wisps sharp.
        error = sample(guess, ti.Vector([i, j]) + velocity[i, j]) - smoke[i, j]
        next_smoke[i, j] = ti.math.clamp(guess[i, j] - 0.4 * error, 0.0, 1.0)
    for i, j in curl:
        v = ti.static(next_velocity)
        curl[i, j] = at(v, i + 1, j).y - at(v, i - 1, j).y - at(v, i, j + 1).x + at(v, i, j - 1).x


@ti.kernel
def push(t: float):
    for i, j in velocity:
        v, colour = next_velocity[i, j], 0.997 * next_smoke[i, j]
        swirl = ti.Vector(
            [abs(at(curl, i, j + 1)) - abs(at(curl, i, j - 1)), abs(at(curl, i - 1, j)) - abs(at(curl, i + 1, j))]
        )
        v += 0.03 * curl[i, j] * swirl.normalized(1e-6)
        v.y += 0.004 * colour.sum()
        for x, lean, tint in ti.static(NOZZLES):
            inside = ti.math.clamp(9 - ti.Vector([i - x * W, j - 16]).norm(), 0.0, 1.0)
            v = ti.math.mix(v, ti.Vector([lean + 0.5 * ti.sin(t + 9 * x), 2.2]), inside)
            colour = ti.math.mix(colour, ti.Vector(tint), inside)
        velocity[i, j] = v if 0 < i < W - 1 and 0 < j < H - 1 else 0
        smoke[i, j] = colour
    for i, j in divergence:
        v = ti.static(velocity)
        divergence[i, j] = 0.5 * (at(v, i + 1, j).x - at(v, i - 1, j).x + at(v, i, j + 1).y - at(v, i, j - 1).y)


@ti.kernel
def relax(p: ti.template(), better: ti.template()):
    for i, j in p:
        better[i, j] = 0.25 * (at(p, i - 1, j) + at(p, i + 1, j) + at(p, i, j - 1) + at(p, i, j + 1) - divergence[i, j])


@ti.kernel
def project():
    for i, j in velocity:
        p = ti.static(pressure)
        velocity[i, j] -= 0.5 * ti.Vector([at(p, i + 1, j) - at(p, i - 1, j), at(p, i, j + 1) - at(p, i, j - 1)])


def step(number):
    advect()
    push(0.06 * number)
    for _ in range(16):
        relax(pressure, next_pressure)
        relax(next_pressure, pressure)
    project()


def main():
    start = time.perf_counter()
    for number in range(STEPS):
        step(number)
    glow = (1 - np.exp(-3 * smoke.to_numpy())) ** 0.8
    Image.fromarray(np.rot90(255 * glow).astype(np.uint8)).save("fluid.png")
    seconds = time.perf_counter() - start
    print(f"Saved fluid.png: {STEPS} steps of a {W}x{H} fluid, compiled and run in {seconds:.1f} s")


if __name__ == "__main__":
    main()
