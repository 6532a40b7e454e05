"""Make docs/gallery.jpg from a frame of each of eight examples.

python scripts/make_gallery.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

FRAMES = {
    "smoke": 260,
    "path_tracer": 300,
    "mpm": 90,
    "fractal": 150,
    "cloth": 90,
    "coral": 260,
    "sph": 60,
    "galaxies": 160,
}
COLUMNS, TILE, GAP = 4, 360, 4
GALLERY = Path(__file__).resolve().parents[1] / "docs" / "gallery.jpg"


def last_frame(name: str, frames: int) -> Image.Image:
    off_screen = {key: value for key, value in os.environ.items() if not key.endswith("DISPLAY")}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "frame.png")
        command = [sys.executable, "-m", "tiercel", "example", "--frames", str(frames), "--record", file, name]
        subprocess.run(command, env=off_screen, check=True)
        with Image.open(file) as frame:
            return ImageOps.fit(frame, (TILE, TILE), Image.Resampling.LANCZOS)


def main() -> None:
    pitch = TILE + GAP
    sheet = Image.new("RGB", (COLUMNS * pitch - GAP, len(FRAMES) // COLUMNS * pitch - GAP), "white")
    for k, (name, frames) in enumerate(FRAMES.items()):
        sheet.paste(last_frame(name, frames), (k % COLUMNS * pitch, k // COLUMNS * pitch))
    sheet.save(GALLERY, quality=85, subsampling=0, optimize=True)


if __name__ == "__main__":
    main()
