"""Race implementations against each other in new processes, check their answers, and print the table."""

from __future__ import annotations

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent


def python_of(impl: str) -> str:
    return os.environ.get(f"{impl.upper()}_PYTHON", sys.executable)


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--impl", default="tiercel")
    parser.add_argument("--against", nargs="+", default=["taichi"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--at-least", type=float, default=0, help="least geometric mean that passes")
    parser.add_argument("--each-at-least", type=float, default=0, help="least single ratio that passes")
    return parser


def start(measure: Callable[..., dict], compare: Callable[[list[str]], dict]) -> None:
    """The entry point of a script that is both the parent and, with --child, one measurement."""
    if sys.argv[1:2] != ["--child"]:
        sys.exit(not compare(sys.argv[1:])["passed"])
    scratch, *arguments = sys.argv[2:]
    Path(scratch, "result").write_bytes(pickle.dumps(measure(scratch, *arguments)))


def in_new_process(script: str, impl: str, arguments: list[str], scratch: str) -> dict:
    command = [python_of(impl), script, "--child", scratch, impl, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=600,
                          env=os.environ | {"TI_SKIP_VERSION_CHECK": "ON"})  # fmt: skip
    if done.returncode:
        raise RuntimeError(f"{impl} ended with {done.returncode}: {done.stderr.strip()[-400:]}")
    return pickle.loads(Path(scratch, "result").read_bytes())


def best_of_rounds(script: str, impls: list[str], arguments: list[str], rounds: int, unscored: int = 0) -> dict:
    """What each implementation's quickest round reported. The unscored rounds come first, to fill caches."""
    with tempfile.TemporaryDirectory() as scratch:
        runs = [{i: in_new_process(script, i, arguments, scratch) for i in impls} for _ in range(unscored + rounds)]
    return {i: min((run[i] for run in runs[unscored:]), key=lambda facts: facts["seconds"]) for i in impls}


def check_answer(impl: str, got: object, want: object, tolerance: float) -> None:
    import numpy as np  # not at the top: a child's import time must include NumPy's

    def arrays(answer: object) -> list:
        return [np.asarray(a, np.float64) for a in (answer if isinstance(answer, tuple) else [answer])]

    for k, (a, b) in enumerate(zip(arrays(got), arrays(want), strict=True)):
        error = np.linalg.norm(a - b) / np.linalg.norm(b) if a.shape == b.shape else np.inf
        if not error <= tolerance:
            raise RuntimeError(f"{impl}'s answer {k} is off by {error:.2g}, against {tolerance} allowed")


def tabulate(title: str, names: list[str], race: Callable[[str], dict], args: argparse.Namespace) -> dict:
    """Print a row for each race(name) as it ends, then the summary. Returns the same as plain data."""
    impls, rows, failed = [args.impl, *args.against], {}, {}
    width = max([20, *(len(name) + 2 for name in names)])
    print(f"{'ms':{width}}{'kind':12}" + "".join(f"{i:>12}" for i in impls) + f"{'ratio':>9}")
    for name in names:
        try:
            best = race(name)
        except (RuntimeError, OSError, subprocess.TimeoutExpired) as error:
            failed[name] = str(error)
            print(f"{name:{width}}{error}", flush=True)
            continue
        seconds, kind = {i: facts["seconds"] for i, facts in best.items()}, best[args.impl]["kind"]
        ratio = min(seconds[i] for i in args.against if i in seconds) / seconds[args.impl]
        rows[name] = {"kind": kind, "seconds": seconds, "ratio": ratio}
        cells = "".join(f"{milliseconds(seconds[i]) if i in seconds else '-':>12}" for i in impls)
        print(f"{name:{width}}{kind:12}{cells}{ratio:9.2f}", flush=True)
    table = {"title": title, "impl": args.impl, "against": args.against, "rows": rows, "failed": failed}
    if not rows:
        print("no workload ran")
        return table | {"mean": None, "passed": False}
    ratios = {name: row["ratio"] for name, row in rows.items()}
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    print(f"{title}: geometric mean {mean:.2f}x, worst {worst} {ratios[worst]:.2f}x, {len(failed)} failed or wrong")
    passed = not failed and mean >= args.at_least and ratios[worst] >= args.each_at_least
    return table | {"mean": mean, "passed": passed}


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.{3 if seconds >= 1e-4 else 5}f}"
