"""Videos from frames: GIF with Pillow, and everything else with ffmpeg."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tiercel.extras import require
from tiercel.tools.image import FilePath, imresize, imwrite, open_upright, to_bytes

_PLAYABLE = ("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p")  # What most players insist on.


def get_ffmpeg_path() -> str:
    return shutil.which("ffmpeg") or str(require("imageio_ffmpeg", "export").get_ffmpeg_exe())


def _ffmpeg(source: Sequence[str], options: Sequence[str], output: FilePath, feed: Iterable[bytes] = ()) -> None:
    command = [get_ffmpeg_path(), "-y", "-loglevel", "error", *source, *options, os.path.abspath(output)]
    with tempfile.TemporaryFile() as log:
        with contextlib.suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as run:
            assert run.stdin is not None
            run.stdin.writelines(feed)
        if run.returncode:
            log.seek(0)
            raise RuntimeError(f"ffmpeg could not write `{output}`: {log.read().decode(errors='replace').strip()}")


def _filtered(source: FilePath, filters: str, output: FilePath) -> None:
    _ffmpeg(["-i", os.path.abspath(source)], ["-vf", filters], output)


def make_video(
    input_files: Sequence[FilePath],
    width: int = 0,
    height: int = 0,
    frame_rate: float = 24,
    crf: int = 20,
    output_path: FilePath = "video.mp4",
) -> None:
    """Joins image files into a video or a GIF. Without a size, it has that of the first."""
    if isinstance(input_files, str) or not input_files:
        raise ValueError("a video needs a list of at least one image file")
    first = open_upright(input_files[0])
    size = (width or first.width, height or first.height)
    frames = (open_upright(file).convert("RGB").resize(size) for file in input_files)
    if Path(output_path).suffix.lower() == ".gif":
        # GIF counts hundredths of a second, so the rounding is spread over the frames.
        ends = [10 * round(100 * k / frame_rate) for k in range(len(input_files) + 1)]
        durations = [max(20, end - start) for start, end in itertools.pairwise(ends)]
        next(frames).save(output_path, save_all=True, append_images=frames, duration=durations, loop=0)
    else:
        source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {frame_rate} -i -".split()
        _ffmpeg(source, [*_PLAYABLE, "-crf", str(crf)], output_path, (frame.tobytes() for frame in frames))


def mp4_to_gif(input_fn: FilePath, output_fn: FilePath, framerate: float) -> None:
    _filtered(input_fn, f"fps={framerate},split[a][b];[a]palettegen[p];[b][p]paletteuse", output_fn)


def scale_video(input_fn: FilePath, output_fn: FilePath, ratiow: float, ratioh: float) -> None:
    _filtered(input_fn, f"scale=ceil(iw*{ratiow}/2)*2:ceil(ih*{ratioh}/2)*2", output_fn)


def crop_video(
    input_fn: FilePath, output_fn: FilePath, x_begin: float, x_end: float, y_begin: float, y_end: float
) -> None:
    """The edges are fractions of the picture, with y upwards."""
    _filtered(input_fn, f"crop=iw*{x_end - x_begin}:ih*{y_end - y_begin}:iw*{x_begin}:ih*{1 - y_end}", output_fn)


def accelerate_video(input_fn: FilePath, output_fn: FilePath, speed: float) -> None:
    _filtered(input_fn, f"setpts=PTS/{speed}", output_fn)


class VideoManager:
    """Saves frames as `output_dir/frames/*.png`, and makes videos of them.

    With `automatic_build`, the videos are also made whenever the number of frames has doubled.
    """

    def __init__(
        self,
        output_dir: FilePath,
        video_filename: str | None = None,
        width: int | None = None,
        height: int | None = None,
        post_processor: Callable[[Any], Any] | None = None,
        framerate: float = 24,
        automatic_build: bool = True,
    ) -> None:
        if (width is None) != (height is None) or not framerate > 0:
            raise ValueError("give both `width` and `height` or neither, and a positive `framerate`")
        self.directory, self.video_filename = os.fspath(output_dir), video_filename
        self.frame_directory = os.path.join(output_dir, "frames")
        self.width, self.height, self.framerate = width, height, framerate
        self.post_processor, self.automatic_build = post_processor, automatic_build
        self.frame_fns: list[str] = []
        os.makedirs(self.frame_directory, exist_ok=True)

    @property
    def frame_counter(self) -> int:
        return len(self.frame_fns)

    def get_output_filename(self, suffix: str) -> str:
        return os.path.join(self.directory, os.path.splitext(self.video_filename or "video")[0] + suffix)

    def get_frame_directory(self) -> str:
        return self.frame_directory

    def write_frame(self, img: Any) -> None:
        pixels = to_bytes(self.post_processor(img) if self.post_processor else img)
        if self.width is None:
            self.width, self.height = pixels.shape[:2]
        if pixels.shape[:2] != (self.width, self.height):
            pixels = imresize(pixels, self.width, self.height)
        name = f"{self.frame_counter:06d}.png"
        imwrite(pixels, os.path.join(self.frame_directory, name))
        self.frame_fns.append(name)
        if self.automatic_build and self.frame_counter >= 4 and self.frame_counter.bit_count() == 1:
            try:
                self.make_video()
            except ModuleNotFoundError as error:  # A preview is no reason to end a long run.
                warnings.warn(f"no MP4 is made along the way, since {error}", stacklevel=2)

    def write_frames(self, images: Iterable[Any]) -> None:
        for img in images:
            self.write_frame(img)

    def clean_frames(self) -> None:
        """Deletes the frames that were written, and starts again from the first."""
        for name in self.frame_fns:
            Path(self.frame_directory, name).unlink(missing_ok=True)
        self.frame_fns = []

    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        files = [os.path.join(self.frame_directory, name) for name in self.frame_fns]
        for suffix in [".gif"] * gif + [".mp4"] * mp4:
            make_video(files, frame_rate=self.framerate, output_path=self.get_output_filename(suffix))
