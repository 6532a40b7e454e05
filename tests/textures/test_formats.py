import pickle
import re

import numpy as np
import pytest
from PIL import Image

import tiercel as ti

FORMATS = [fmt for fmt in ti.Format if fmt is not ti.Format.unknown]
DEPTHS = {"depth16": "r16", "depth24stencil8": "r24", "depth32f": "r32f"}
SHAPE = (2, 19)


@ti.kernel
def round_trip(texture: ti.types.rw_texture(2), values: ti.types.ndarray(), loaded: ti.types.ndarray()):
    for i, j in texture:
        texture.store([i, j], [values[i, j, k] for k in ti.static(range(4))])
    for i, j in texture:
        texel = texture.load([i, j])
        for k in ti.static(range(4)):
            loaded[i, j, k] = texel[k]


def reference(fmt, values):
    """The channels in memory, and what is read back."""
    letters, bits, kind, srgb = re.fullmatch(r"([rgba]+)(\d+)(.?)(srgb)?", DEPTHS.get(fmt.name, fmt.name)).groups()
    bits, order = int(bits), ["rgba".index(letter) for letter in letters]
    curved = np.array([bool(srgb)] * 3 + [False])
    if kind == "f":
        with np.errstate(over="ignore"):
            stored = back = values.astype(f"f{bits // 8}")
    elif kind:
        limits = np.iinfo(f"{kind}{bits // 8}")
        stored = back = np.nan_to_num(values).astype(float).clip(limits.min, limits.max).astype(limits.dtype)
    else:
        x = np.nan_to_num(values).clip(0, 1)
        x = np.where(curved, np.where(x > 0.0031308, 1.055 * x ** (1 / 2.4) - 0.055, 12.92 * x), x)
        stored = np.rint(x * np.float32(2**bits - 1)).astype("u4" if bits == 24 else f"u{bits // 8}")
        back = stored / (2**bits - 1)
        back = np.where(curved, np.where(back > 0.04045, ((back + 0.055) / 1.055) ** 2.4, back / 12.92), back)
    return stored[..., order], np.where(np.isin(range(4), order), back, [0, 0, 0, 1])


def check_format(fmt):
    rng = np.random.default_rng(0)
    values = rng.uniform(-0.2, 1.2, (*SHAPE, 4)).astype(np.float32)
    values[1] *= 10.0 ** rng.integers(0, 11, values[1].shape)
    values[0, :4] = np.array([np.nan, np.inf, -np.inf, 1])[:, None]
    texture, loaded = ti.Texture(fmt, SHAPE), np.zeros((*SHAPE, 4))
    round_trip(texture, values, loaded)
    stored, back = reference(fmt, values)
    np.testing.assert_array_equal(texture._words.to_numpy().view(stored.dtype), stored)
    np.testing.assert_allclose(loaded, back, rtol=1e-6 if back.dtype.kind == "f" and "srgb" not in fmt.name else 1e-5)


@pytest.mark.parametrize("fmt", FORMATS, ids=lambda fmt: fmt.name)
def test_each_format_has_the_documented_bytes_and_values(fmt):
    check_format(fmt)


def test_formats_on_other_targets_and_settings(any_settings):
    for name in ("r8", "bgra8srgb", "rg8i", "rgb16f", "rgba16", "rg32u"):
        check_format(ti.Format[name])


def test_integers_keep_all_their_bits_and_saturate():
    wide, narrow = ti.Texture(ti.Format.r32u, (2,)), ti.Texture(ti.Format.r8i, (3,))
    wide.from_ndarray(np.array([2**32 - 1, 2**24 + 1], np.uint32))
    narrow.from_ndarray(np.array([-1000, -5, 1000], np.int32))
    assert wide.to_numpy()[:, 0].tolist() == [2**32 - 1, 2**24 + 1]
    assert narrow.to_numpy().tolist() == [[-128, 0, 0, 1], [-5, 0, 0, 1], [127, 0, 0, 1]]


def test_uploads_keep_indices_and_fill_missing_channels(any_settings):
    values = np.random.default_rng(1).random((3, 5, 3), np.float32)
    field, array = ti.Vector.field(3, ti.f32, (3, 5), offset=(-1, 2)), ti.Vector.ndarray(3, ti.f32, (3, 5))
    field.from_numpy(values)
    array.from_numpy(values)
    for method, source in (("from_field", field), ("from_ndarray", array), ("from_ndarray", values)):
        texture = ti.Texture(ti.Format.rgba32f, (3, 5))
        getattr(texture, method)(source)
        np.testing.assert_array_equal(texture.to_numpy(), np.dstack([values, np.ones((3, 5))]))


def test_bytes_and_packed_words_go_in_as_they_are():
    texture = ti.Texture(ti.Format.rgba8, (1, 2))
    texture.from_ndarray(np.array([[[0, 51, 255], [1, 2, 3]]], np.uint8))
    np.testing.assert_allclose(texture.to_numpy() * 255, [[[0, 51, 255, 255], [1, 2, 3, 255]]], 1e-6)
    texture.from_ndarray(np.array([[0x04030201, 0xFF000000]], np.uint32))
    np.testing.assert_allclose(texture.to_numpy() * 255, [[[1, 2, 3, 4], [0, 0, 0, 255]]], 1e-6)
    with pytest.raises(ti.TaichiTypeError, match="give floats, or u8"):
        texture.from_ndarray(np.zeros((1, 2, 4), np.int32))
    with pytest.raises(ValueError, match=r"not from shape \(2, 1\)"):
        texture.from_ndarray(np.zeros((2, 1), np.float32))


@pytest.mark.parametrize("name", ["rgba8", "bgra8srgb", "rgba16f", "rgba8u"])
def test_images_come_back_unchanged(name):
    pixels = np.random.default_rng(2).integers(0, 256, (16, 21, 3), np.uint8)
    texture = ti.Texture(ti.Format[name], (21, 16))
    texture.from_image(Image.fromarray(pixels))
    np.testing.assert_array_equal(np.asarray(texture.to_image()), pixels)


def test_images_lie_as_in_taichi_and_keep_their_depth():
    texture = ti.Texture(ti.Format.r16, (3, 2))
    texture.from_image(Image.fromarray(np.array([[1, 2, 3], [4000, 5000, 65535]], np.uint16)))
    np.testing.assert_allclose(texture.to_numpy()[..., 0] * 65535, [[3, 65535], [2, 5000], [1, 4000]], 1e-6)
    with pytest.raises(ValueError, match="resize"):
        texture.from_image(Image.new("RGB", (2, 3)))


def test_a_pickle_outlives_its_program():
    texture = ti.Texture(ti.Format.rg16f, (2,))
    texture.from_ndarray(np.array([[1, 2], [3, 4]], np.float32))
    saved = pickle.dumps(texture)
    ti.init()
    assert pickle.loads(saved).to_numpy().tolist() == [[1, 2, 0, 1], [3, 4, 0, 1]]
    with pytest.raises(ti.TaichiRuntimeError, match="freed"):
        texture.to_numpy()


@pytest.mark.parametrize(
    ("fmt", "shape"),
    [(ti.Format.unknown, (2,)), (ti.f32, (2,)), (ti.Format.r8, ()), (ti.Format.r8, (2,) * 4), (ti.Format.r8, (0, 2))],
)
def test_bad_textures_are_refused(fmt, shape):
    with pytest.raises(ti.TaichiRuntimeError, match=r"format|shape"):
        ti.Texture(fmt, shape)
