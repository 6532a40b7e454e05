"""Draw tables of ratios as SVG: a panel of bars for each, on one logarithmic axis that starts bars at 1x."""

from __future__ import annotations

import math
from html import escape

WIDTH, MARGIN, LEFT, RIGHT, ROW = 760, 16, 230, 700, 18
AHEAD, BEHIND, INK, FAINT, GRID = "#2f6fb0", "#d1603d", "#1f2328", "#656d76", "#e3e6ea"


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = INK, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="{fill}" {style}>{escape(words)}</text>'


class Axis:
    def __init__(self, ratios: list[float]) -> None:
        self.low, self.high = min([1, *ratios]) / 1.3, max([2, *ratios])
        steps = (1, 2, 5) if self.high / self.low < 1e4 else (1,)
        marks = (step * 10.0**power for power in range(-6, 7) for step in steps)
        self.ticks = [mark for mark in marks if self.low <= mark <= self.high]

    def __call__(self, ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(ratio / self.low) / math.log(self.high / self.low)


def panel(table: dict, axis: Axis, top: int) -> tuple[list[str], int]:
    """The panel's shapes, and where it ends."""
    ratios = sorted(((row["ratio"], name) for name, row in table["rows"].items()), reverse=True)
    peers = " and ".join(map(str.capitalize, table["against"]))
    versus = f"{table['impl'].capitalize()} against {'the fastest of ' * (len(table['against']) > 1)}{peers}"
    mean = f": geometric mean {table['mean']:.2f}x" if ratios else ""
    first = top + 58
    bottom = first + ROW * (len(ratios) + len(table["failed"]))
    shapes = [
        text(MARGIN, top + 14, table["title"] + mean, style='font-size="14" font-weight="bold"'),
        text(MARGIN, top + 31, f"{versus}, on {table['machine']}", fill=FAINT),
    ]
    for tick in axis.ticks:
        shapes.append(f'<path d="M{axis(tick):.1f} {first}V{bottom}" stroke="{FAINT if tick == 1 else GRID}"/>')
        shapes.append(text(axis(tick), first - 6, f"{tick:g}x", "middle", FAINT))
    for row, (ratio, name) in enumerate(ratios):
        y, (left, right) = first + ROW * row, sorted([axis(1), axis(ratio)])
        colour = AHEAD if ratio >= 1 else BEHIND
        shapes.append(f'<rect x="{left:.1f}" y="{y + 3}" width="{right - left:.1f}" height="12" fill="{colour}"/>')
        shapes += [text(LEFT - 6, y + 13, name, "end"), text(right + 5, y + 13, f"{ratio:.{2 if ratio < 10 else 1}f}")]
    for row, name in enumerate(table["failed"], len(ratios)):
        y = first + ROW * row + 13
        shapes += [text(LEFT - 6, y, name, "end"), text(axis(1) + 5, y, "failed or wrong", fill=BEHIND)]
    return shapes, bottom + MARGIN


def draw(tables: list[dict]) -> str:
    axis = Axis([row["ratio"] for table in tables for row in table["rows"].values()])
    shapes, height = [], MARGIN
    for table in tables:
        more, height = panel(table, axis, height)
        shapes += more
    frame = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', background, *shapes, "</svg>\n"])
