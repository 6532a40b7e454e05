"""A module with a little of everything. `features.cpp` uses it, and `stored/` holds it as released."""

import tiercel as ti

FLOATS = ti.types.ndarray(ti.f32, 1)
DOUBLES = ti.types.ndarray(ti.f64, 1)


@ti.kernel
def shift(source: FLOATS, target: FLOATS):
    ti.loop_config(serialize=True)
    for i in range(1, target.shape[0]):
        target[i] = source[i - 1] + 1


@ti.kernel
def numbers(out: DOUBLES, a: ti.i8, b: ti.u32, c: ti.i64, d: ti.f16, e: ti.f64, f: ti.u1, m: ti.math.mat2):
    for k, x in ti.static(enumerate([a, b, c, d, e, f, m[0, 1]])):
        out[k] = x


@ti.kernel
def pick(a: FLOATS, k: int, divisor: int) -> float:
    for i in a:
        a[i] = 7 // divisor
    return a[k]


@ti.kernel
def say(n: int, x: float):
    print(f"{n:04d} at 100%s {x:.2f}", ti.Vector([n, -n]), ti.f16(x), "é")


@ti.kernel
def draw(out: FLOATS):
    for i in out:
        out[i] = ti.random()


@ti.real_func
def depth(n: int) -> int:
    return 1 + depth(n - 1) if n else 0


@ti.kernel
def recurse(out: FLOATS, n: int):
    out[0] = depth(n)


@ti.kernel
def paint(image: ti.types.rw_texture(2, fmt=ti.Format.rg32f)):
    for i, j in image:
        image.store(ti.Vector([i, j]), ti.Vector([i, j, 0.0, 0.0]))


@ti.kernel
def look(image: ti.types.texture(2), out: FLOATS, i: int, j: int):
    texel = image.fetch(ti.Vector([i, j]), 0)
    out[0], out[1] = texel.r, texel.g


@ti.kernel
def count(cells: ti.template(), out: FLOATS, rounds: int):
    for _ in range(1):
        out[0] = 0
    done = 0
    while done < rounds:
        cells[done * 40] += 1
        done += 1
    for i in cells:
        out[0] += cells[i]


def build(*arch):
    module, cells = ti.aot.Module(*arch), ti.field(ti.f32, 100_000)
    for kernel in (shift, numbers, pick, say, draw, recurse, look, paint):
        module.add_kernel(kernel)
    module.add_field("cells", cells)
    module.add_kernel(count, {"cells": cells})
    return module
