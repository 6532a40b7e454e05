#!/usr/bin/env python3
"""Time the programs of textured/, and check the answers.

    python textures.py [NAME ...] [--size large] [--arch cpu]

Taichi has no textures on its CPU back end, so it always runs on Vulkan. With lavapipe as the Vulkan driver, both
use the same cores. The method is that of compare.py.
"""

from __future__ import annotations

from compare import measure
from harness import HERE, best_of_rounds, check_answer, parser_for, start, tabulate


def measure_one(scratch: str, impl: str, name: str, size: str, arch: str) -> dict:
    path = HERE / "textured" / f"{name}.py"
    return measure(scratch, impl, str(path), size, arch if impl == "tiercel" else "vulkan", "run")


def compare(argv: list[str]) -> dict:
    parser = parser_for(__doc__)
    parser.add_argument("--size", choices=["small", "large"], default="large")
    parser.add_argument("--arch", default="cpu", help="Tiercel's")
    args = parser.parse_args(argv)

    def race(name: str) -> dict:
        best = best_of_rounds(__file__, [args.impl, *args.against], [name, args.size, args.arch], args.rounds)
        ours = best[args.impl]
        check_answer(args.impl, ours["answer"], best[args.against[0]]["answer"], ours["tolerance"])
        return best

    names = args.names or sorted(path.stem for path in (HERE / "textured").glob("*.py"))
    return tabulate(f"textures on {args.arch}, {args.size}", names, race, args)


if __name__ == "__main__":
    start(measure_one, compare)
