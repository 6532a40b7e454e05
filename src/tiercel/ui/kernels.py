"""The loops of drawing, in Taichi's language.

A pixel is 0xRRGGBB in 32 bits, and a picture is indexed [x, y] from the lower left. Shapes go to `strips`, a picture
cut into vertical bands: each thread draws every shape, in order, on its own band, so overlaps come out the same
at any thread count.
"""

import tiercel as ti
from tiercel.ui.host_kernel import HostKernel, ScalarHostKernel

vec2, vec3 = ti.types.vector(2, ti.f32), ti.types.vector(3, ti.f32)
Strips, Picture = ti.types.ndarray(ti.u32, 3), ti.types.ndarray(ti.u32, 2)
Points, Sizes, Colours = ti.types.ndarray(vec2, 1), ti.types.ndarray(ti.f32, 1), ti.types.ndarray(ti.u32, 1)
Channel, Vectors, Batches = ti.types.ndarray(ndim=2), ti.types.ndarray(vec3, 1), ti.types.ndarray(ti.i32, 2)


@ti.func
def own_or_shared(values: ti.template(), k):
    return values[ti.min(k, values.shape[0] - 1)]


@ti.func
def blend(under, over, coverage):
    weight = ti.cast(ti.cast(256 * ti.min(ti.max(coverage, 0), 1), ti.i32), ti.u32)
    rest = ti.u32(256) - weight
    red_blue = ((under & 0xFF00FF) * rest + (over & 0xFF00FF) * weight + 0x800080) >> 8
    green = ((under & 0xFF00) * rest + (over & 0xFF00) * weight + 0x8000) >> 8
    return red_blue & 0xFF00FF | green & 0xFF00


@ti.func
def between(low, high, count):
    """The range of indices below `count` that lie from `low` to `high`. It is empty if either is NaN."""
    limit = ti.cast(count, ti.f32)
    begin = ti.cast(ti.ceil(ti.min(ti.max(low, 0), limit)), ti.i32)
    end = ti.cast(ti.floor(ti.min(ti.max(high + 1, 0), limit)), ti.i32)
    return ti.max(begin, 0), ti.min(end if low <= high else 0, count)


@ScalarHostKernel
def draw_circles(batches: Batches, strips: Strips, scale: vec2, centres: Points, radii: Sizes, colours: Colours):
    """`batches` has room for each thread to list some circles."""
    count, width, height = strips.shape
    for strip in range(count):
        corner, k = vec2(strip * width, 0), 0
        while k < centres.shape[0]:
            # Whether a circle touches this strip is a toss-up, so those that do are listed without a branch.
            listed, end = 0, ti.min(k + batches.shape[1], centres.shape[0])
            for candidate in range(k, end):
                batches[strip, listed] = candidate
                off_centre = ti.abs(centres[candidate].x * scale.x - corner.x - width / 2)
                listed += ti.cast(off_centre < width / 2 + own_or_shared(radii, candidate), ti.i32)
            for place in range(listed):
                chosen = batches[strip, place]
                x, y = centres[chosen] * scale - corner
                radius, colour = own_or_shared(radii, chosen), own_or_shared(colours, chosen)
                left, right = between(x - radius, x + radius, width)
                bottom, top = between(y - radius, y + radius, height)
                for i in range(left, right):
                    for j in range(bottom, top):
                        strips[strip, i, j] = blend(strips[strip, i, j], colour, radius - vec2(i - x, j - y).norm())
            k = end


@ScalarHostKernel
def draw_lines(strips: Strips, scale: vec2, begins: Points, ends: Points, radii: Sizes, colours: Colours):
    count, width, height = strips.shape
    for strip in range(count):
        first_centre = vec2(strip * width + 0.5, 0.5)
        for k in range(begins.shape[0]):
            a, b = begins[k] * scale - first_centre, ends[k] * scale - first_centre
            radius, colour, along = own_or_shared(radii, k), own_or_shared(colours, k), b - a
            left, right = between(ti.min(a.x, b.x) - radius, ti.max(a.x, b.x) + radius, width)
            step = along / ti.max(along.norm_sqr(), 1e-12)
            for i in range(left, right if along.norm_sqr() < 1e38 else 0):
                # Only the part of the line within `radius` of this column can touch it.
                part = vec2(0, 1)
                if ti.abs(along.x) > 1e-3:
                    part = ti.min(ti.max((vec2(i - radius, i + radius) - a.x) / along.x, 0), 1)
                rise = a.y + part * along.y
                bottom, top = between(rise.min() - radius, rise.max() + radius, height)
                for j in range(bottom, top):
                    p = vec2(i, j) - a
                    distance = (p - ti.min(ti.max(p.dot(step), 0), 1) * along).norm()
                    strips[strip, i, j] = blend(strips[strip, i, j], colour, radius - distance)


@ti.func
def crossing(a, b, x):
    """Where the edge from `a` to `b`, which lies to the right of it, meets a vertical line."""
    return a.y + (x - a.x) / (b.x - a.x) * (b.y - a.y)


@ScalarHostKernel
def draw_triangles(strips: Strips, scale: vec2, firsts: Points, seconds: Points, thirds: Points, colours: Colours):
    count, width, height = strips.shape
    for strip in range(count):
        for k in range(firsts.shape[0]):
            a, b, c = firsts[k] * scale - 0.5, seconds[k] * scale - 0.5, thirds[k] * scale - 0.5
            # In order from left to right, so that neighbours compute a shared edge alike and leave no gap.
            if a.x > b.x:
                a, b = b, a
            if b.x > c.x:
                b, c = c, b
            if a.x > b.x:
                a, b = b, a
            colour = own_or_shared(colours, k)
            left, right = between(a.x - strip * width, c.x - strip * width, width)
            for i in range(left, right if ti.abs(a + b + c).sum() < 1e38 else 0):
                x = ti.cast(i + strip * width, ti.f32)
                if x < c.x:
                    near, far = crossing(a, b, x) if x < b.x else crossing(b, c, x), crossing(a, c, x)
                    bottom, top = between(ti.min(near, far), ti.max(near, far), height)
                    for j in range(bottom, top):
                        strips[strip, i, j] = colour


@HostKernel
def draw_mask(picture: Picture, mask: Channel, left: ti.i32, bottom: ti.i32, colour: ti.u32):
    for i, j in mask:
        x, y = left + i, bottom + j
        if 0 <= x < picture.shape[0] and 0 <= y < picture.shape[1]:
            picture[x, y] = blend(picture[x, y], colour, mask[i, j] / 255)


@ti.func
def level(value, bits: ti.template()):
    """From 0 to 255. `bits` is the width of an unsigned value, and 0 for a float."""
    if ti.static(bits):
        return ti.cast(value >> (bits - 8), ti.u32)
    # A hair above 255, so that k / 255 gives k back in spite of rounding.
    scaled = ti.cast(value, ti.f32) * 255.001
    return ti.cast(ti.cast(ti.min(scaled, 255) if scaled > 0 else 0, ti.i32), ti.u32)


@HostKernel
def pack_planes(picture: Picture, red: Channel, green: Channel, blue: Channel, bits: ti.template()):
    for x, y in picture:
        picture[x, y] = level(red[x, y], bits) << 16 | level(green[x, y], bits) << 8 | level(blue[x, y], bits)


@HostKernel
def turn_upright(rows: Picture, picture: Picture):
    """To opaque RGBA bytes in rows from the top, as screens and files have them."""
    for row, x in rows:
        pixel = picture[x, picture.shape[1] - 1 - row]
        rows[row, x] = pixel >> 16 & 0xFF | pixel & 0xFF00 | (pixel & 0xFF) << 16 | ti.u32(0xFF000000)


@HostKernel
def add_face_normals(normals: Vectors, points: Vectors, faces: ti.types.ndarray(ti.i32, 2)):
    for k in range(faces.shape[0]):
        a, b, c = points[faces[k, 0]], points[faces[k, 1]], points[faces[k, 2]]
        for corner in ti.static(range(3)):
            normals[faces[k, corner]] += (b - a).cross(c - a).normalized(1e-30)
