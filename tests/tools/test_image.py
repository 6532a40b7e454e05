import numpy as np
import pytest
from PIL import Image

import tiercel as ti

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = RGB[..., 0]


def as_indexed(rows):
    return np.atleast_3d(rows)[::-1].swapaxes(0, 1)


def saved(picture, path, **options):
    picture.save(path, **options)
    return path


def test_y_points_up_and_floats_are_clamped_and_rounded(tmp_path):
    x = ti.field(ti.f32, (3, 2))
    x.from_numpy(np.array([[-1, 0.5], [np.nan, 0.999], [7, 0.002]], np.float32))
    ti.tools.imwrite(x, tmp_path / "x.png")
    assert np.asarray(Image.open(tmp_path / "x.png")).tolist() == [[128, 255, 1], [0, 0, 255]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_the_largest_unsigned_value_is_white(tmp_path, dtype):
    ti.tools.imwrite(np.array([[0, np.iinfo(dtype).max]], dtype), tmp_path / "x.png")
    assert ti.tools.imread(tmp_path / "x.png").ravel().tolist() == [0, 255]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_round_trip(tmp_path, channels):
    pixels = np.random.default_rng(1).integers(0, 256, (5, 3, channels), np.uint8)
    ti.tools.imwrite(pixels, tmp_path / "x.PNG")
    read = ti.tools.imread(tmp_path / "x.PNG")
    assert np.array_equal(read, pixels) and read.flags.writeable and read.flags.c_contiguous
    ti.tools.imwrite(pixels, tmp_path / "x.jpg")
    assert ti.tools.imread(tmp_path / "x.jpg").shape == (5, 3, 1 if channels < 3 else 3)


def test_palette_and_its_transparency(tmp_path):
    picture = Image.fromarray(RGB).quantize(64)
    assert np.array_equal(ti.tools.imread(saved(picture, tmp_path / "p.gif")), as_indexed(RGB))
    read = ti.tools.imread(saved(picture, tmp_path / "p.png", transparency=0))
    assert np.array_equal(read[..., 3:], as_indexed(255 * (np.asarray(picture) != 0)))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_scaled_and_can_be_kept(tmp_path, suffix):
    deep = GREY.astype(np.uint16) * 257 ^ 1
    path = saved(Image.fromarray(deep), tmp_path / f"deep.{suffix}")
    assert np.array_equal(ti.tools.imread(path), as_indexed(GREY))
    assert np.array_equal(ti.tools.imread(path, dtype=ti.u16), as_indexed(deep))
    assert np.array_equal(ti.tools.imread(path, 4), as_indexed(np.dstack([GREY, GREY, GREY, GREY | 255])))


def test_cmyk_bilevel_and_float(tmp_path):
    assert np.array_equal(
        ti.tools.imread(saved(Image.fromarray(RGB).convert("CMYK"), tmp_path / "c.tif")), as_indexed(RGB)
    )
    assert np.array_equal(
        ti.tools.imread(saved(Image.fromarray(GREY > 99), tmp_path / "b.png")), as_indexed(255 * (GREY > 99))
    )
    path = saved(Image.fromarray(GREY.astype(np.float32)), tmp_path / "f.tif")
    assert np.array_equal(ti.tools.imread(path, dtype=ti.f32), as_indexed(GREY))
    with pytest.raises(ValueError, match=r"dtype=ti\.f32"):
        ti.tools.imread(path)


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(Image.fromarray(np.rot90(RGB)), tmp_path / "turned.png", exif=exif)
    assert np.array_equal(ti.tools.imread(path), as_indexed(RGB))


def test_bad_input_names_its_cause(tmp_path):
    whole = saved(Image.fromarray(RGB), tmp_path / "x.png").read_bytes()
    for content, cause in [(whole[:70], "damaged"), (b"<html>", "not an image")]:
        (tmp_path / "x.png").write_bytes(content)
        with pytest.raises(OSError, match=cause):
            ti.tools.imread(tmp_path / "x.png")
    for pixels, name, cause in [
        (RGB, "x", "suffix"),
        (RGB.astype(int), "x.png", "int64"),
        (RGB[0, 0], "x.png", "shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ti.tools.imwrite(pixels, tmp_path / name)


def test_imresize_picks_pixels():
    assert ti.tools.imresize(np.arange(7).reshape(7, 1), 3, 2).tolist() == [[0, 0], [2, 2], [4, 4]]
    assert ti.tools.imresize(RGB, 8).shape == (8, 8, 3)
