"""Rays against triangles in a bounding volume hierarchy: a local stack, and a walk that differs by ray."""

import numpy as np
import taichi as ti

KIND, SIZES, TOLERANCE = "compute", {"small": 24, "large": 160}, 0.02


def split_at_medians(triangles):
    """Rows of (low, high, left, right, triangle), the root first; triangle is -1 above the leaves."""
    rows, lows, highs = [], triangles.min(axis=1), triangles.max(axis=1)

    def add(members):
        index, low, high = len(rows), lows[members].min(axis=0), highs[members].max(axis=0)
        rows.append((low, high, -1, -1, members[0]))
        if len(members) > 1:
            left, right = np.array_split(members[np.argsort(lows[members, np.argmax(high - low)])], 2)
            rows[index] = (low, high, add(left), add(right), -1)
        return index

    add(np.arange(len(triangles)))
    return rows


def build(n):
    vec3 = ti.math.vec3
    rng = np.random.default_rng(4)
    count = n * n // 6
    soup = rng.uniform(-1, 1, (count, 1, 3)) + rng.normal(0, 2 / count**0.5, (count, 3, 3))
    rows = split_at_medians(soup.astype(np.float32))
    nodes = ti.Struct.field(
        {"low": vec3, "high": vec3, "left": ti.i32, "right": ti.i32, "triangle": ti.i32}, shape=len(rows)
    )
    low, high, *links = (np.array(column) for column in zip(*rows, strict=True))
    left, right, triangle = np.array(links, np.int32)
    nodes.from_numpy({"low": low, "high": high, "left": left, "right": right, "triangle": triangle})
    vertices = ti.Vector.field(3, ti.f32, shape=(count, 3))
    vertices.from_numpy(soup.astype(np.float32))
    image = ti.field(ti.f32, shape=(n, n))

    @ti.func
    def hits_box(node, origin, inverse, limit):
        a, b = (node.low - origin) * inverse, (node.high - origin) * inverse
        return ti.max(ti.min(a, b).max(), 0.0) <= ti.min(ti.max(a, b).min(), limit)

    @ti.func
    def hit_triangle(k, origin, ray):
        e1, e2 = vertices[k, 1] - vertices[k, 0], vertices[k, 2] - vertices[k, 0]
        p = ray.cross(e2)
        det, t = e1.dot(p), 1e9
        if abs(det) > 1e-9:
            s = origin - vertices[k, 0]
            q = s.cross(e1)
            u, v = s.dot(p) / det, ray.dot(q) / det
            if u >= 0 and v >= 0 and u + v <= 1:
                t = e2.dot(q) / det
        return t, e1.cross(e2)

    @ti.func
    def trace(origin, ray):
        stack = ti.Vector([0] * 32)
        top, nearest, normal = 1, 1e8, vec3(0.0)
        while top > 0:
            top -= 1
            node = nodes[stack[top]]
            if not hits_box(node, origin, 1 / ray, nearest):
                continue
            if node.triangle >= 0:
                t, facing = hit_triangle(node.triangle, origin, ray)
                if 1e-3 < t < nearest:
                    nearest, normal = t, facing.normalized()
            else:
                stack[top] = node.right
                stack[top + 1] = node.left
                top += 2
        return nearest, normal

    @ti.kernel
    def render(eye: vec3, sun: vec3):
        for i, j in image:
            ray = vec3((i + 0.5) / n - 0.5, (j + 0.5) / n - 0.5, 1.0).normalized()
            t, normal = trace(eye, ray)
            shade = 0.2
            if t < 1e8:
                blocker, _ = trace(eye + t * ray, sun)
                shade = abs(normal.dot(sun)) * (0.4 if blocker < 1e8 else 1.0)
            image[i, j] = shade

    eye, sun = vec3(0, 0, -3), vec3(0.48, 0.6, -0.64)
    return lambda: render(eye, sun), image.to_numpy
