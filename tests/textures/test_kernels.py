import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import tiercel as ti


def filled(values, fmt=ti.Format.r32f):
    texture = ti.Texture(fmt, values.shape)
    texture.from_ndarray(values.astype(np.float32))
    return texture


@ti.kernel
def sample(texture: ti.types.texture(), uv: ti.types.ndarray(ndim=2), out: ti.types.ndarray(ndim=1)):
    for i in out:
        out[i] = texture.sample_lod(ti.Vector([uv[i, k] for k in ti.static(range(texture.num_dims))]), 0.0).r


@pytest.mark.parametrize("shape", [(7,), (5, 1), (3, 4, 6)])
def test_sampling_is_linear_and_repeats(any_settings, shape):
    rng = np.random.default_rng(3)
    values, uv, out = rng.random(shape), rng.uniform(-2, 2, (50, len(shape))), np.zeros(50)
    uv[:3] = np.array([0, 1, -1e-12])[:, None]
    sample(filled(values), uv, out)
    np.testing.assert_allclose(out, map_coordinates(values, (uv * shape - 0.5).T, order=1, mode="grid-wrap"), atol=1e-5)


def test_no_coordinate_escapes(arch):
    uv, out = np.array([[np.nan, 0], [np.inf, -np.inf], [1e30, -1e30]] * 8, np.float32), np.zeros(24)
    sample(filled(np.full((4, 4), 3)), uv, out)
    np.testing.assert_array_equal(out, [np.nan, np.nan, 3] * 8)


def test_outside_reads_are_zero_and_writes_are_dropped(any_settings):
    texture, seen = filled(np.ones((3, 2))), np.zeros((7, 6))

    @ti.kernel
    def overshoot(texture: ti.types.rw_texture(2, fmt=ti.Format.r32f), seen: ti.types.ndarray()):
        for i, j in seen:
            seen[i, j] = texture.fetch(ti.Vector([i - 2, j - 2]), 0).r
        for i, j in seen:
            texture.store(ti.Vector([i - 2, j - 2]), ti.Vector([10 * i + j, 0, 0, 0]))
        texture.store([ti.i64(2**32), 0], ti.Vector([-1, 0, 0, 0]))

    overshoot(texture, seen)
    np.testing.assert_array_equal(seen, np.pad(np.ones((3, 2)), 2))
    assert texture.to_numpy()[..., 0].tolist() == [[22, 23], [32, 33], [42, 43]]


def test_gradients_reach_the_coordinates():
    u, loss = ti.field(ti.f32, (), needs_grad=True), ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def look_up(texture: ti.types.texture(1)):
        loss[None] = texture.sample_lod(u[None], 0).r

    u[None], texture = 0.5, filled(np.array([0, 1, 4, 9]))
    with ti.ad.Tape(loss):
        look_up(texture)
    assert (loss[None], u.grad[None]) == (2.5, 12)


@ti.kernel
def first(texture: ti.types.texture(num_dimensions=1)) -> ti.f32:
    return texture.fetch(0, 0).r + texture.shape[0]


def test_the_quick_launch_tells_formats_and_sizes_apart():
    textures = [
        filled(np.ones(2), ti.Format.r8),
        filled(np.full(2, 7), ti.Format.r8u),
        filled(np.ones(5), ti.Format.r8),
    ]
    assert {tuple(map(first, textures)) for _ in range(150)} == {(3, 9, 6)}


def test_textures_in_argument_packs_and_functions():
    Pack = ti.types.argpack(source=ti.types.texture(1), target=ti.types.rw_texture(1, fmt=ti.Format.r16f), gain=float)

    @ti.func
    def texel(texture: ti.types.texture(1), i):
        return texture.fetch(i, 0)

    @ti.kernel
    def amplify(pack: Pack):
        for i in pack.target:
            pack.target.store(i, pack.gain * texel(pack.source, i))

    target = ti.Texture(ti.Format.r16f, (3,))
    amplify(Pack(source=filled(np.arange(3)), target=target, gain=2))
    assert target.to_numpy()[:, 0].tolist() == [0, 2, 4]


def test_textures_in_graphs():
    @ti.kernel
    def double(source: ti.types.texture(1), target: ti.types.rw_texture(1, fmt=ti.Format.r32f)):
        for i in target:
            target.store(i, 2 * source.fetch(i, 0))

    Arg, Kind, builder = ti.graph.Arg, ti.graph.ArgKind, ti.graph.GraphBuilder()
    source, target = Arg(Kind.TEXTURE, "a", ndim=1), Arg(Kind.RWTEXTURE, "b", ndim=1, fmt=ti.Format.r32f)
    for wrong in (source, Arg(Kind.RWTEXTURE, "b", ndim=2), Arg(Kind.RWTEXTURE, "b", ndim=1, fmt=ti.Format.r8)):
        with pytest.raises(ti.TaichiCompilationError, match="does not suit"):
            builder.dispatch(double, source, wrong)
    builder.dispatch(double, source, target)
    graph, texture = builder.compile(), filled(np.arange(3))
    graph.run({"a": texture, "b": texture})
    assert texture.to_numpy()[:, 0].tolist() == [0, 2, 4]
    with pytest.raises(ti.TaichiRuntimeError, match="`b` must be a texture of"):
        graph.run({"a": texture, "b": filled(np.ones(3), ti.Format.r8)})


def test_a_window_shows_a_texture():
    colours = np.random.default_rng(4).integers(0, 256, (6, 4, 3)) / 255
    gui = ti.GUI(res=(6, 4), show_gui=False)
    for fmt in (ti.Format.rgba8, ti.Format.rgba32f):
        texture = ti.Texture(fmt, (6, 4))
        texture.from_ndarray(colours)
        gui.set_image(texture)
        np.testing.assert_allclose(gui.get_image()[..., :3], colours, atol=1e-6)


def test_misuse_is_explained():
    texture = filled(np.ones((2, 2)))

    @ti.kernel
    def use(texture: ti.types.texture(2), how: ti.template()):
        how(texture)

    for how, message in [
        (lambda t: t.store([0, 0], [0, 0, 0, 0]), "read-only"),
        (lambda t: t.fetch([0, 0, 0], 0), r"takes 2 coordinate\(s\), but is given 3"),
        (lambda t: t.fetch([0.5, 0], 0), "must be integers"),
    ]:
        with pytest.raises(ti.TaichiTypeError, match=message):
            use(texture, how)
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"of 1 dimension\(s\), but is given one of 2"):
        first(texture)
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"takes a ti\.Texture, not a ndarray"):
        first(np.ones(2))
