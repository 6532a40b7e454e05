"""What `ti.ui` draws, off screen."""

import math
import os

import numpy as np
import pytest
from PIL import Image

import tiercel as ti

WIDTH, HEIGHT = 120, 80
RED, GREEN, BLUE, BLACK = [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]
SQUARE, HALVES = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]), np.array([0, 1, 2, 0, 2, 3])


@pytest.fixture
def window(gpu_driver):
    window = ti.ui.Window("test", (WIDTH, HEIGHT), show_window=False)
    yield window
    window.destroy()


@pytest.fixture
def scene(window):
    """Seen from z = 4, with 10 pixels to a unit at z = 0."""
    scene, camera = window.get_scene(), ti.ui.Camera()
    camera.position(0, 0, 4)
    camera.lookat(0, 0, 0)
    camera.fov(90)
    scene.set_camera(camera)
    scene.ambient_light((1, 1, 1))
    return scene


def colours(window, *pixels):
    image = window.get_image_buffer_as_numpy()
    return [pytest.approx(image[x, y, :3].tolist(), abs=0.03) for x, y in pixels]


def rendered(window, scene, *pixels):
    window.get_canvas().scene(scene)
    return colours(window, *pixels)


def test_the_canvas_draws_in_order(window):
    canvas = window.get_canvas()
    canvas.set_background_color((0, 0, 0.5))
    centres = ti.Vector.field(2, float, 2)
    centres.from_numpy(np.array([(0.25, 0.25), (0.75, 0.75)]))
    canvas.triangles(np.array([(0, 0), (1, 0), (0, 1)]), RED)
    canvas.circles(centres, 0, per_vertex_color=np.array([GREEN, BLUE]), per_vertex_radius=np.array([0.1, 0.2]))
    canvas.lines(np.array([(0, 0.25), (1, 0.25)]), 0.05, color=(1, 1, 1))
    found = colours(window, (5, 5), (30, 26), (30, 29), (104, 60), (108, 60), (30, 21))
    assert found == [RED, GREEN, RED, BLUE, [0, 0, 0.5], [1, 1, 1]]
    window.show()
    assert colours(window, (5, 5)) == [[0, 0, 0.5]]


def test_an_image_is_stretched_and_saved_upright(window):
    image = np.zeros((12, 4, 3), np.float32)
    image[:6, 2:], image[6:, :2] = RED, BLUE
    window.get_canvas().set_image(image)
    assert colours(window, (10, 70), (110, 10), (10, 10)) == [RED, BLUE, BLACK]
    window.save_image("frame.png")
    with Image.open("frame.png") as saved:
        assert (saved.size, saved.getpixel((10, 10))) == ((WIDTH, HEIGHT), (255, 0, 0))


def test_an_image_of_the_windows_size_is_the_same_with_and_without_widgets_over_it(window):
    image = np.random.default_rng(0).integers(256, size=(WIDTH, HEIGHT, 3), dtype=np.uint8)
    frames = []
    for has_widgets in False, True, True:
        window.get_canvas().set_image(image)
        if has_widgets:
            with window.get_gui().sub_window("panel", 0, 0, 0.5, 1):
                pass
        frames.append(np.rint(255 * window.get_image_buffer_as_numpy()[..., :3]))
        window.show()
    assert (frames[0] == image).all() and (frames[-1] == image)[62:].all() and (frames[-1] != image).any()


def test_spheres_have_their_size_light_and_depth(window, scene):
    scene.ambient_light((0, 0.25, 0))
    scene.point_light((0, 0, 100), RED)
    scene.particles(np.zeros((1, 3)), 2, (1, 1, 1))
    assert rendered(window, scene, (60, 40), (0, 0)) == [[1, 0.25, 0], BLACK]
    depths = window.get_depth_buffer_as_numpy()
    assert np.count_nonzero(depths) == pytest.approx(math.pi * (40 * math.tan(math.radians(30))) ** 2, rel=0.02)
    assert depths[60, 40] == pytest.approx(0.1 / 2, rel=0.01)
    field = ti.field(float, (WIDTH, HEIGHT))
    window.get_depth_buffer(field)
    np.testing.assert_array_equal(field.to_numpy(), depths)


def test_the_nearest_shape_is_seen(window, scene):
    scene.mesh(SQUARE, HALVES, color=RED)
    scene.particles(np.array([(0, 0, -3)]), 2.9, GREEN)
    scene.lines(np.array([(-3, 0, 1), (3, 0, 1)]), 4, color=BLUE)
    assert rendered(window, scene, (60, 45), (60, 55), (60, 40), (60, 70)) == [RED, GREEN, BLUE, BLACK]


@pytest.mark.parametrize(("two_sided", "expected"), [(False, BLACK), (True, [0.707] * 3)])
def test_a_light_behind_a_mesh_counts_if_it_has_two_sides(window, scene, two_sided, expected):
    scene.ambient_light(BLACK)
    scene.point_light((100, 0, -100), (1, 1, 1))
    scene.mesh(SQUARE, HALVES, color=(1, 1, 1), two_sided=two_sided)
    assert rendered(window, scene, (60, 40)) == [expected]


def test_instances_ranges_and_wires(window, scene):
    transforms = np.tile(np.eye(4), (3, 1, 1))
    transforms[:, 0, 3] = -4, 0, 4
    scene.mesh_instance(SQUARE, HALVES, color=RED, transforms=transforms, instance_offset=1, index_count=3)
    assert rendered(window, scene, (25, 35), (65, 35), (105, 35), (95, 45)) == [BLACK, RED, RED, BLACK]
    scene.mesh(3 * SQUARE, HALVES, color=GREEN, show_wireframe=True)
    assert rendered(window, scene, (75, 30)) == [BLACK]
    assert window.get_image_buffer_as_numpy()[75, :, 1].sum() == 3


def test_indices_outside_the_vertices_are_left_out(window, scene, capsys):
    scene.mesh(SQUARE, np.array([0, 1, 2, 0, 2, 10**9]), color=RED)
    assert rendered(window, scene, (65, 35), (55, 45)) == [RED, BLACK]
    assert "outside the 4 vertices" in capsys.readouterr().err


def test_an_orthogonal_camera_keeps_sizes(window, scene):
    camera = ti.ui.Camera()
    camera.projection_mode(ti.ui.ProjectionMode.Orthogonal)
    scene.set_camera(camera)
    scene.particles(np.array([(0.5, 0.5, 2), (-0.5, -0.5, 200)]), 0.25, RED)
    assert rendered(window, scene, (43, 60), (47, 60), (77, 20), (73, 20)) == [RED, BLACK, RED, BLACK]


def test_widgets_are_drawn_keep_their_values_and_leave_no_file(window):
    panel = window.get_gui()
    for _ in range(3):
        window.show()
        with panel.sub_window("panel", 0, 0, 0.5, 1):
            panel.text("100%s", color=GREEN)
            values = panel.slider_float("a", 0.1, 0, 1), panel.slider_int("b", 3, 0, 9), panel.checkbox("c", True)
            assert values == (0.1, 3, True) and not panel.button("d")
            assert panel.color_edit_3("e", (0.1, 0.2, 0.3)) == (0.1, 0.2, 0.3)
    image = window.get_image_buffer_as_numpy()[..., :3]
    assert (image[..., 1] - image[..., 0]).max() > 0.7 and not image[62:].any()
    with pytest.raises(RuntimeError, match="has no gui"):
        panel.end()
    assert not os.listdir()
