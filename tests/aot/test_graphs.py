import numpy as np
import pytest

import tiercel as ti
from tiercel.graph import Arg, ArgKind

FLOATS = Arg(ArgKind.NDARRAY, "a", ti.f32, ndim=1)


@ti.kernel
def scale(a: ti.types.ndarray(ndim=1), by: float):
    for i in a:
        a[i] *= by


@ti.kernel
def add(a: ti.types.ndarray(ti.f32, 1), m: ti.math.mat2, k: ti.template()):
    for i in a:
        a[i] += m[0, 1] * k


def test_launches_run_in_order_with_their_own_arguments(arch):
    builder, a = ti.graph.GraphBuilder(), ti.ndarray(ti.f32, 3)
    step = builder.create_sequential()
    step.dispatch(add, FLOATS, Arg(ArgKind.MATRIX, "m", ti.math.mat2), template_args={"k": 2})
    step.dispatch(scale, FLOATS, Arg(ArgKind.SCALAR, "up", ti.f32))
    builder.append(step)
    builder.dispatch(scale, FLOATS, Arg(ArgKind.SCALAR, "down", ti.f32))
    builder.append(step)
    graph = builder.compile()
    builder.append(step)
    for m in (ti.Matrix([[0, 1], [0, 0]]), ti.Vector([0, 1, 0, 0])):
        a.fill(0)
        graph.run({"a": a, "m": m, "up": 10, "down": 0.5})
        assert a.to_numpy().tolist() == [120] * 3


def test_methods_and_textures(arch):
    @ti.data_oriented
    class Painter:
        shade = 0.25

        @ti.kernel
        def paint(self, image: ti.types.rw_texture(1, fmt=ti.Format.r32f)):
            for i in image:
                image.store(ti.Vector([i]), ti.math.vec4(self.shade * i))

    @ti.kernel
    def read(image: ti.types.texture(1), a: ti.types.ndarray()):
        for i in a:
            a[i] = image.fetch(ti.Vector([i]), 0).r

    builder, a, image = ti.graph.GraphBuilder(), np.zeros(3, np.float32), ti.Texture(ti.Format.r32f, (3,))
    builder.dispatch(Painter().paint, Arg(ArgKind.RWTEXTURE, "out", ndim=1, fmt=ti.Format.r32f))
    builder.dispatch(read, Arg(ArgKind.TEXTURE, "in", ndim=1), FLOATS)
    builder.compile().run({"out": image, "in": image, "a": a})
    assert a.tolist() == [0, 0.25, 0.5]


def test_mistakes_are_explained_before_anything_runs():
    builder, by, a = ti.graph.GraphBuilder(), Arg(ArgKind.SCALAR, "by", ti.f32), np.ones(2, np.float32)
    with pytest.raises(ti.TaichiCompilationError, match="for each of"):
        builder.dispatch(scale, FLOATS)
    with pytest.raises(ti.TaichiCompilationError, match="`n` does not suit"):
        builder.dispatch(scale, FLOATS, Arg(ArgKind.SCALAR, "n", ti.i32))
    with pytest.raises(TypeError, match=r"ti\.kernel"):
        builder.dispatch(print)
    with pytest.raises(RuntimeError, match="MATRIX"):
        Arg(ArgKind.MATRIX, "m", ti.f32)
    builder.dispatch(scale, FLOATS, by)
    with pytest.raises(RuntimeError, match="both named `a`"):
        builder.dispatch(scale, Arg(ArgKind.NDARRAY, "a", ti.f64, ndim=1), by)
    builder.dispatch(scale, Arg(ArgKind.NDARRAY, "b", ti.f32, ndim=1), by)
    for others, words in [({}, "a value for `b`"), ({"b": np.ones(2)}, "`b` must be an array of f32")]:
        with pytest.raises(RuntimeError, match=words):
            builder.compile().run({"a": a, "by": 2} | others)
    assert (a == 1).all()
