#!/usr/bin/env python3
"""Time the solvers and the sort on Tiercel and on Taichi, each in a process of its own, and check the answers.

    python solvers.py [NAME ...] [--against taichi]

A time is the best of a few runs, after one that compiles. The ratio is the peer's time over Tiercel's.
"""

import argparse
import importlib
import os
import subprocess
import sys
import time

import numpy as np


def best_of(runs, step, prepare=lambda: None):
    times = []
    for _ in range(runs):
        prepare()
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return min(times)


def poisson(ti, n):
    """A function that assembles the five-point Laplacian of an n by n grid."""
    builder = ti.linalg.SparseMatrixBuilder(n * n, n * n, max_num_triplets=5 * n * n, dtype=ti.f64)

    @ti.kernel
    def fill(A: ti.types.sparse_matrix_builder()):
        for i, j in ti.ndrange(n, n):
            A[i * n + j, i * n + j] += 4.0
            for di, dj in ti.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
                if 0 <= i + di < n and 0 <= j + dj < n:
                    A[i * n + j, (i + di) * n + j + dj] -= 1.0

    def assemble():
        fill(builder)
        return builder.build()

    return assemble


def assembly(ti):
    """five million triplets into a matrix"""
    assemble = poisson(ti, 1000)
    return best_of(4, assemble), np.linalg.norm(assemble() @ np.arange(1e6))


def sparse_cg(ti):
    """100 steps on a million unknowns"""
    A, b, answers = poisson(ti, 1000)(), np.ones(1000**2), []
    seconds = best_of(3, lambda: answers.append(ti.linalg.SparseCG(A, b, max_iter=100, atol=1e-12).solve()[0]))
    return seconds, np.linalg.norm(answers[-1])


def matrix_free_cg(ti):
    """100 steps on a million unknowns"""
    n = 1000
    b, x = ti.field(ti.f64, (n, n)), ti.field(ti.f64, (n, n))
    b.fill(1)

    @ti.kernel
    def laplacian(v: ti.template(), out: ti.template()):
        for i, j in v:
            total = 4 * v[i, j]
            for di, dj in ti.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
                if 0 <= i + di < n and 0 <= j + dj < n:
                    total -= v[i + di, j + dj]
            out[i, j] = total

    A = ti.linalg.LinearOperator(laplacian)
    seconds = best_of(3, lambda: ti.linalg.MatrixFreeCG(A, b, x, 1e-12, 100), lambda: x.fill(0))
    return seconds, np.linalg.norm(x.to_numpy())


def direct(ti, kind="LLT"):
    """Cholesky and one solve, 250,000 unknowns"""
    A, answers = poisson(ti, 500)(), []

    def solve():
        solver = ti.linalg.SparseSolver(ti.f64, kind, "COLAMD" if kind == "LU" else "AMD")
        solver.compute(A)
        answers.append(solver.solve(np.ones(500**2)))

    return best_of(2, solve), np.linalg.norm(answers[-1])


def direct_lu(ti):
    """LU and one solve, 250,000 unknowns"""
    return direct(ti, "LU")


def random_keys():
    return np.random.default_rng(0).integers(-(2**31), 2**31, 10**7, np.int32)


def sort(ti):
    """ten million random i32 keys"""
    given, keys = random_keys(), ti.field(ti.i32, 10**7)
    seconds = best_of(2, lambda: ti.algorithms.parallel_sort(keys), lambda: keys.from_numpy(given))
    return seconds, keys.to_numpy() @ np.linspace(0, 1, 10**7)


CASES = {case.__name__: case for case in (assembly, sparse_cg, matrix_free_cg, direct, direct_lu, sort)}


def measured(implementation, name):
    command = [sys.executable, __file__, name, "--measure", implementation]
    environment = {**os.environ, "TI_SKIP_VERSION_CHECK": "ON"}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    return map(float, next(line for line in output.splitlines() if line.startswith("result")).split()[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--against", default="taichi")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.measure:
        ti = importlib.import_module(chosen.measure)
        ti.init(arch=ti.cpu, default_fp=ti.f64)
        print("result", *CASES[chosen.names[0]](ti), flush=True)
        return
    for name in chosen.names:
        (ours, answer), (theirs, expected) = measured("tiercel", name), measured(chosen.against, name)
        if not np.isclose(answer, expected, rtol=1e-6):
            sys.exit(f"{name}: the answers differ: {answer} and {expected}")
        note = CASES[name].__doc__
        if name == "sort":
            keys = random_keys()
            note += f"; numpy.sort {best_of(3, lambda keys=keys: np.sort(keys)):.3f} s"
        print(f"{name:15} tiercel {ours:6.3f} s  {chosen.against} {theirs:6.3f} s  {theirs / ours:5.2f}x  ({note})")


if __name__ == "__main__":
    main()
