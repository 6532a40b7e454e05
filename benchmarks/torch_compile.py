"""Times the torch.compile back end against Inductor's own, on fused graphs whose answers are checked against eager.

    python benchmarks/torch_compile.py run [GRAPH ...]          # microseconds a call, side by side in one process
    python benchmarks/torch_compile.py first-call [GRAPH ...]   # CPU seconds, a new process and empty caches for each

`cpp` needs g++, and `halide` needs g++ and `pip install halide`.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import types

import torch
from torch_graphs import GRAPHS, SIZES

BACKENDS = {
    "tiercel": lambda: {"backend": __import__("tiercel").pytorch.backend},
    "cpp": dict,
    "halide": lambda: {"options": {"cpu_backend": "halide"}},
}
ROUNDS = 5


def compiled(name, backend):
    """From a copy of the function, so that Dynamo does not try the guards of the other versions first."""
    function = GRAPHS[name][0]
    copy = types.FunctionType(function.__code__.replace(), function.__globals__)
    return torch.compile(copy, fullgraph=True, dynamic=False, **BACKENDS[backend]())


def arguments(name, size):
    torch.manual_seed(0)
    return GRAPHS[name][1](*SIZES[size])


def checked(name, size, backend):
    """None if a peer cannot compile it, or gives a wrong answer."""
    function = compiled(name, backend)
    try:
        result = function(*arguments(name, size))
        torch.testing.assert_close(result, GRAPHS[name][0](*arguments(name, size)), rtol=2e-3, atol=2e-3)
    except (torch._dynamo.exc.ShortenTraceback, AssertionError):
        if backend == "tiercel":
            raise
        return None
    return function


def median_call(call, seconds):
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_times(name, size, options):
    functions = {backend: checked(name, size, backend) for backend in options.backends}
    args = arguments(name, size)
    calls = {backend: functools.partial(f, *args) for backend, f in functions.items() if f}
    rounds = [{key: median_call(call, options.seconds / ROUNDS) for key, call in calls.items()} for _ in range(ROUNDS)]
    return {backend: 1e6 * min(times[backend] for times in rounds) for backend in calls}


def cpu_seconds():
    return sum(os.times()[:4])


def first_call(name, size, backend):
    """Run in a process of its own. Importing Inductor is left out, since all do it. Importing Tiercel counts."""
    import torch._inductor.compile_fx  # noqa: F401

    args, start = arguments(name, size), cpu_seconds()
    compiled(name, backend)(*args)
    print(cpu_seconds() - start)


def first_call_times(name, size, options):
    times = {}
    for backend in options.backends:
        with tempfile.TemporaryDirectory() as folder:
            # Inductor keeps its precompiled headers in the temporary folder. With one thread, compilers are children.
            empty = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TMPDIR"], folder) | {
                "TORCHINDUCTOR_COMPILE_THREADS": "1"
            }
            code = f"import torch_compile; torch_compile.first_call{name, size, backend}"
            here = os.path.dirname(os.path.abspath(__file__))
            output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | empty, cwd=here)
            times[backend] = float(output)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    measures = {"run": run_times, "first-call": first_call_times}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", default=list(GRAPHS))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--seconds", type=float, default=0.25, help="spent timing each graph on each back end")
    options = parser.parse_args()
    print(f"{'':28}" + "".join(f"{backend:>10}" for backend in options.backends))
    rows = {}
    for size in options.sizes:
        for name in options.graphs:
            times = rows[name, size] = measures[options.measure](name, size, options)
            cells = (f"{times[x]:10.1f}" if x in times else f"{'failed':>10}" for x in options.backends)
            print(f"{name:22}{size:6}" + "".join(cells), flush=True)
    for peer in (x for x in options.backends if x != "tiercel" and "tiercel" in options.backends):
        for sizes in [*([x] for x in options.sizes if len(options.sizes) > 1), options.sizes]:
            ratios = [x[peer] / x["tiercel"] for (_, size), x in rows.items() if size in sizes and peer in x]
            mean = statistics.geometric_mean(ratios)
            print(f"{peer} over tiercel, {' and '.join(sizes)}: {mean:.2f}x, geometric mean of {len(ratios)}")


if __name__ == "__main__":
    main()
