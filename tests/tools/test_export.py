import shutil
import sys
import xml.etree.ElementTree as ET

import imageio_ffmpeg
import meshio
import numpy as np
import pytest
from PIL import Image, ImageSequence

import tiercel as ti

POINTS = np.random.default_rng(0).random((5, 3), np.float32)


@pytest.mark.parametrize("export", ["export_frame", "export_frame_ascii"])
def test_meshio_reads_a_ply_file(tmp_path, export):
    writer = ti.tools.PLYWriter(5, 2, "quad")
    writer.add_vertex_pos(*POINTS.T)
    writer.add_vertex_channel("uv", "double", POINTS[:, :2] / np.float64(3))
    writer.add_vertex_id()
    writer.add_faces([0, 1, 2, 3, 1, 2, 3, 4])
    getattr(writer, export)(7, tmp_path / "mesh.ply")
    mesh = meshio.read(tmp_path / "mesh_000007.ply")
    assert np.array_equal(mesh.points, POINTS)
    assert np.array_equal(mesh.point_data["uv_2"], POINTS[:, 1] / np.float64(3))
    assert mesh.point_data["id"].tolist() == [0, 1, 2, 3, 4]
    assert mesh.cells_dict["quad"].tolist() == [[0, 1, 2, 3], [1, 2, 3, 4]]


def test_ply_face_channels_and_refusals(tmp_path):
    writer = ti.tools.PLYWriter(5, 1)
    for cause, call in {
        "no positions": lambda: writer.export(tmp_path / "x.ply"),
        "4 values": lambda: writer.add_vertex_alpha(np.ones(4)),
        "vertices 0 to 5": lambda: writer.add_faces([0, 1, 5]),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    writer.add_vertex_pos(*POINTS.T)
    writer.add_faces([4, 2, 0])
    writer.add_face_piece([9])
    writer.export_ascii(tmp_path / "x.ply")
    text = (tmp_path / "x.ply").read_text()
    assert "vertex_indices\nproperty int piece\nend_header" in text and text.endswith("\n3 4 2 0 9\n")


def test_a_ply_channel_of_an_unknown_type_is_kept_as_doubles(tmp_path, capsys):
    writer = ti.tools.PLYWriter(5)
    writer.add_vertex_pos(*POINTS.T)
    writer.add_vertex_channel("heat", "float32", np.arange(5) / 3)
    writer.export(tmp_path / "x.ply")
    assert "no type `float32`" in capsys.readouterr().err
    assert meshio.read(tmp_path / "x.ply").point_data["heat"].tolist() == [k / 3 for k in range(5)]


@pytest.mark.parametrize("components", [(), (3,)])
def test_vtk_cells_have_x_fastest(tmp_path, components):
    values = np.random.default_rng(0).random((4, 3, *components), np.float32)
    x = ti.field(ti.types.vector(3, ti.f32) if components else ti.f32, (4, 3))
    x.from_numpy(values)
    ti.tools.write_vtk(x, tmp_path / "é&")
    head, _, raw = (tmp_path / "é&.vtr").read_bytes().partition(b'<AppendedData encoding="raw">\n_')
    grid = ET.fromstring(head + b"</VTKFile>").find("RectilinearGrid")
    array = grid.find("Piece/CellData/DataArray")
    assert (grid.get("WholeExtent"), array.get("Name")) == ("0 4 0 3 0 1", "é&")
    stored = np.frombuffer(raw, np.float32, values.size, int(array.get("offset")) + 8)
    assert np.array_equal(stored, values.swapaxes(0, 1).ravel())


def test_video_of_an_odd_size(tmp_path):
    video = ti.tools.VideoManager(tmp_path / "100% done", "run.mp4", framerate=30, automatic_build=False)
    video.write_frames(np.full((33, 17, 3), k / 5) for k in range(6))
    video.make_video()
    with Image.open(video.get_output_filename(".gif")) as gif:
        frames = [(x.convert("L").getpixel((0, 0)), x.info["duration"]) for x in ImageSequence.Iterator(gif)]
    assert [grey for grey, _ in frames] == [0, 51, 102, 153, 204, 255] and sum(ms for _, ms in frames) == 200
    details, *frames = imageio_ffmpeg.read_frames(video.get_output_filename(".mp4"))
    assert (details["size"], details["fps"]) == ((34, 18), 30)
    assert np.allclose([frame[0] for frame in frames], np.arange(6) * 51, atol=8)


def test_without_ffmpeg_a_run_goes_on_and_the_cure_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    video = ti.tools.VideoManager(tmp_path)
    with pytest.warns(UserWarning, match="no MP4"):
        video.write_frames(np.zeros((4, 8, 8)))
    assert (tmp_path / "video.gif").exists()
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'tiercel\[export\]'"):
        video.make_video()
