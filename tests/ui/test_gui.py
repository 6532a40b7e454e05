"""What `ti.GUI` draws, off screen."""

import numpy as np
import pytest
from PIL import Image

import tiercel as ti

SIZE = (90, 60)
X, Y = np.indices(SIZE)
RANDOM = np.random.default_rng(0)


@pytest.fixture
def gui():
    return ti.GUI(res=SIZE, show_gui=False)


def levels(gui):
    return np.rint(255 * gui.get_image()[..., :3]).astype(int)


def field_of(array, is_vector=False):
    dtype = {"float32": ti.f32, "float64": ti.f64, "uint8": ti.u8, "uint16": ti.u16, "int32": ti.i32}[array.dtype.name]
    field = ti.Vector.field(array.shape[-1], dtype, array.shape[:-1]) if is_vector else ti.field(dtype, array.shape)
    field.from_numpy(array)
    return field


@pytest.mark.parametrize(("dtype", "white"), [("f4", 1), ("f8", 1), ("u1", 255), ("u2", 65535)])
def test_an_image_keeps_its_levels_in_every_form(gui, dtype, white):
    bytes_ = RANDOM.integers(256, size=(*SIZE, 4))
    image = (bytes_ * white / 255).astype(dtype)
    for given, expected in [
        (image, bytes_[..., :3]),
        (field_of(image[..., :3], is_vector=True), bytes_[..., :3]),
        (field_of(image[..., :2]), bytes_[..., :3] * (1, 1, 0)),
        (field_of(image[..., 0]), bytes_[..., [0, 0, 0]]),
        (image[::-1, :, 2::-1], bytes_[::-1, :, 2::-1]),
    ]:
        gui.set_image(given)
        np.testing.assert_array_equal(levels(gui), expected)


def test_levels_outside_the_range_are_clamped(gui):
    gui.set_image(np.broadcast_to(np.float32([np.nan, np.inf, -3]), (*SIZE, 3)))
    assert (levels(gui) == (0, 255, 0)).all()


def test_circles_match_their_definition_and_keep_their_order(gui):
    centres, radii = RANDOM.uniform(-0.1, 1.1, (300, 2)), RANDOM.uniform(0.5, 6, 300)
    palette, picks = [0xFF0000, 0x00FF80, 0x2040FF], RANDOM.integers(3, size=300, dtype=np.int32)
    expected = np.zeros((*SIZE, 3))
    for (x, y), radius, pick in zip(centres * SIZE, radii, picks, strict=True):
        coverage = np.clip(radius - np.hypot(X - x, Y - y), 0, 1)[..., None]
        expected += coverage * (255 * np.array(ti.hex_to_rgb(palette[pick])) - expected)
    gui.circles(field_of(centres, is_vector=True), radii, palette=palette, palette_indices=field_of(picks))
    np.testing.assert_allclose(levels(gui), expected, atol=4)
    gui.show()
    for centre, radius, pick in zip(centres, radii, picks, strict=True):
        gui.circle(centre, palette[pick], radius)
    np.testing.assert_allclose(levels(gui), expected, atol=4)


def test_lines_match_their_definition(gui):
    ends = [*RANDOM.uniform(-0.3, 1.3, (20, 2, 2)), [(0.5, 0.1), (0.5, 0.9)], [(0.2, 0.2), (0.2, 0.2)]]
    centres = np.stack([X, Y], axis=-1) + 0.5
    for a, b in np.multiply(ends, SIZE):
        along = np.clip((centres - a) @ (b - a) / max((b - a) @ (b - a), 1e-9), 0, 1)[..., None]
        distance = np.linalg.norm(centres - a - along * (b - a), axis=-1)
        gui.clear()
        gui.lines([a / SIZE], [b / SIZE], 2.5)
        np.testing.assert_allclose(levels(gui)[..., 0], 255 * np.clip(2.5 - distance, 0, 1), atol=2)


def test_triangles_tile_with_no_gap(gui):
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    gui.triangles(corners, np.roll(corners, 1, axis=0), [(0.37, 0.61)] * 4, np.array([1, 2, 3, 4]))
    blue = levels(gui)[..., 2]
    assert blue.min() == 1 and [blue[2, 30], blue[45, 2], blue[87, 30], blue[45, 57]] == [1, 2, 3, 4]


def test_shapes_that_are_not_finite_or_not_there_draw_nothing(gui):
    wild = np.array([(np.nan, 0.5), (0.5, np.inf), (-np.inf, np.nan), (1e30, -1e30)], np.float32)
    gui.circles(wild, 5)
    gui.lines(wild, wild[::-1])
    gui.triangles(wild, wild[::-1], wild)
    gui.circles(np.zeros((0, 2)))
    gui.text("lost", (np.nan, 0.5))
    gui.text("", (0.5, 0.5))
    assert not levels(gui).any()


def test_rectangles_arrows_and_text_land_where_they_are_put(gui):
    def extent():
        xs, ys = np.nonzero(levels(gui).max(axis=-1) > 100)
        gui.clear()
        return pytest.approx((xs.min(), ys.min(), xs.max(), ys.max()), abs=2)

    gui.rect((0.2, 0.8), (0.6, 0.3))
    assert not levels(gui)[22:50, 22:44].any() and extent() == (18, 18, 54, 48)
    gui.arrow((0.1, 0.5), (0.8, 0), tip_scale=0.25, angle=30)
    assert extent() == (9, 24, 81, 36)
    gui.text("HH", (0.1, 0.9), 30)
    assert extent() == (11, 30, 44, 48)
    gui.point_field(np.full((3, 2), 2.0))
    assert extent() == (14, 14, 76, 46)
    gui.vector_field(np.ones((4, 4, 2)) * (1, 0), arrow_spacing=2)
    assert extent() == (0, 0, 54, 31)


def test_a_contour_runs_from_dark_blue_to_yellow(gui):
    gui.contour(field_of(np.float32([[5, 5], [7, 7]])), normalize=True)
    np.testing.assert_allclose(levels(gui)[[0, -1], 30], [(12, 7, 134), (239, 248, 33)], atol=6)


def test_show_saves_the_frame_upright_and_starts_the_next():
    gui = ti.GUI(res=SIZE, background_color=0x102030, show_gui=False)
    gui.circle((0.1, 0.9), 0xFF0000, 4)
    gui.show("frame.png")
    with Image.open("frame.png") as saved:
        assert (saved.size, saved.getpixel((9, 6)), saved.getpixel((9, 54))) == (SIZE, (255, 0, 0), (16, 32, 48))
    assert gui.frame == 1 and (levels(gui) == (16, 32, 48)).all()


def test_fast_gui_keeps_its_image():
    gui = ti.GUI(res=SIZE, show_gui=False, fast_gui=True)
    gui.set_image(np.ones((*SIZE, 3)) * (1, 0, 1))
    gui.show()
    assert (gui.img == 0xFF00FF).all()


def test_drawing_does_not_depend_on_the_program(gui, any_settings):
    gui.set_image(field_of(np.full(SIZE, 0.2)))
    gui.circles(field_of(np.float32([(0.5, 0.5)]), is_vector=True), 3, 0x00FF00)
    assert levels(gui)[[0, 45], 30].tolist() == [[51, 51, 51], [0, 255, 0]]


@pytest.mark.parametrize(
    ("cause", "mistake"),
    [
        ("window is", lambda gui: gui.set_image(np.zeros((60, 90)))),
        ("what white is", lambda gui: gui.set_image(np.zeros(SIZE, int))),
        (r"shape \(n, 2\)", lambda gui: gui.circles(np.zeros((5, 3)))),
        ("each of the 5", lambda gui: gui.circles(np.zeros((5, 2)), radius=np.ones(4))),
        ("has 2 colours", lambda gui: gui.circles(np.zeros((1, 2)), palette=[1, 2], palette_indices=[2])),
        ("equally long", lambda gui: gui.lines(np.zeros((5, 2)), np.zeros((4, 2)))),
        ("rgb_to_hex", lambda gui: gui.circle((0, 0), color=(1, 0, 0))),
        ("from 1 to 16384", lambda gui: ti.GUI(res=10**6)),
    ],
)
def test_mistakes_are_explained(gui, cause, mistake):
    with pytest.raises((ValueError, TypeError, IndexError), match=cause):
        mistake(gui)
