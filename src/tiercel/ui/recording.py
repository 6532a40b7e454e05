"""`--frames` and `--record`: ends an unmodified program after some frames, and saves them."""

from __future__ import annotations

import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from tiercel.tools.video import get_ffmpeg_path, make_video

if TYPE_CHECKING:
    from tiercel.ui.displays.display import Rows

FRAME_RATE = 30
_STILLS, _VIDEOS = (".png", ".jpg", ".jpeg"), (".gif", ".mp4", ".webm", ".mkv", ".mov")
_BAR = 30


class Recording:
    """Follows the first window to show a frame, and when that one is gone, the next."""

    def __init__(self, limit: int | None, output: Path | None, folder: Path) -> None:
        self.limit, self.output, self._folder = limit, output, folder
        self.count = 0
        self._followed: Callable[[], Any] = lambda: None
        self._files: list[Path] = []
        self._last: Rows | None = None

    def add(self, screen: Any, shown: int, draw: Callable[[], Rows]) -> bool:
        """Takes a frame of a window that has `shown` so many. Gives whether that window is to end."""
        if self.count == self.limit:
            return True
        if not getattr(self._followed(), "running", False):
            self._followed = weakref.ref(screen)
        if self._followed() is not screen:
            return shown == self.limit
        self.count += 1
        if self.output and self.output.suffix.lower() in _STILLS:
            self._last = draw()
        elif self.output:
            self._files.append(self._folder / f"{self.count}.png")
            Image.fromarray(draw()[..., :3]).save(self._files[-1], compress_level=1)
        if sys.stderr.isatty():
            print(f"\r{self._progress()}", end="\n" * (self.count == self.limit), file=sys.stderr, flush=True)
        return self.count == self.limit

    def _progress(self) -> str:
        if self.limit is None:
            return f"frame {self.count}"
        return f"[{'#' * (_BAR * self.count // self.limit):-<{_BAR}}] frame {self.count} of {self.limit}"

    def save(self) -> None:
        if self.output is None:
            return
        if self._last is not None:
            Image.fromarray(self._last[..., :3]).save(self.output)
            print(f"Saved frame {self.count} as {self.output}", file=sys.stderr)
        elif self._files:
            make_video(self._files, frame_rate=FRAME_RATE, output_path=self.output)
            print(f"Saved {len(self._files)} frames as {self.output}", file=sys.stderr)
        else:
            print(f"No window showed a frame, so {self.output} was not written", file=sys.stderr)


current: Recording | None = None


@contextmanager
def recorded(frames: int | None, output: Path | None) -> Iterator[None]:
    """Records the windows of the code within. The frames are saved however it ends."""
    global current
    if frames is not None and frames < 1:
        sys.exit(f"tiercel: --frames takes a number from 1 up, not {frames}")
    with tempfile.TemporaryDirectory(prefix="tiercel-frames-") as folder:
        current = recording = Recording(frames, output and _writable(output), Path(folder))
        try:
            yield
        finally:
            current = None
            recording.save()


def _writable(output: Path) -> Path:
    """Refuses now what would fail after the run. The path is absolute, since the program may change folder."""
    suffix = output.suffix.lower()
    if suffix not in _STILLS + _VIDEOS:
        sys.exit(f"tiercel: --record takes a file that ends in one of {', '.join(_VIDEOS + _STILLS)}, not {output}")
    if not output.parent.is_dir():
        sys.exit(f"tiercel: there is no folder {output.parent} to record in")
    if suffix in _VIDEOS and suffix != ".gif":
        try:
            get_ffmpeg_path()
        except ModuleNotFoundError as error:
            sys.exit(f"tiercel: {error}, or record a .gif")
    return output.absolute()
