"""What a tape's guard against overwriting costs a program that overwrites nothing, and one that does.

python benchmarks/tape.py
"""

import timeit
import tracemalloc
from functools import partial

import numpy as np

import tiercel as ti
from tiercel.ad import tape

MOST_OVERHEAD = 0.3


class Unguarded:
    """A recording that is only a list of launches."""

    def __init__(self, options, shadows):
        self.shadows, self.steps = shadows, []

    def launch(self, kernel, args, memories, foreign):
        variant = kernel.variant()
        self.steps.append((variant, args, memories))
        return variant.forward(args, memories, self.shadows)

    def backward(self, finals):
        for variant, args, memories in reversed(self.steps):
            variant.backward(args, memories, self.shadows)


def peak_bytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def best_times(*runs, rounds):
    """The runs take turns, so that a busy moment falls on all of them."""
    return np.min([[timeit.timeit(run, number=1) for run in runs] for _ in range(rounds)], axis=0)


def with_time_axis(size, steps=100):
    """Seconds by hand, under a tape without the guard and under a real one; then the tape's share of memory."""
    x, loss = ti.field(float, (steps + 1, size), needs_grad=True), ti.field(float, (), needs_grad=True)
    x.fill(0.5)

    @ti.kernel
    def advance(t: int):
        for i in range(1, size - 1):
            x[t + 1, i] = x[t, i] + 0.1 * ti.sin(x[t, i - 1] - x[t, i + 1])

    @ti.kernel
    def measure():
        for i in range(size):
            loss[None] += x[steps, i] ** 2

    def simulate():
        for t in range(steps):
            advance(t)
        measure()

    def by_hand():
        x.grad.fill(0)
        loss[None], loss.grad[None] = 0, 1
        simulate()
        measure.grad()
        for t in reversed(range(steps)):
            advance.grad(t)

    def taped():
        with ti.ad.Tape(loss):
            simulate()

    def unguarded():
        real, tape.Recording = tape.Recording, Unguarded
        taped()
        tape.Recording = real

    by_hand()
    expected = x.grad.to_numpy()
    taped()
    np.testing.assert_allclose(x.grad.to_numpy(), expected, rtol=1e-5)
    return *best_times(by_hand, unguarded, taped, rounds=20), peak_bytes(taped) / (2 * expected.nbytes)


def in_place(size=50_000):
    """Copies of the state that are held at the peak, and seconds, without checkpoints and with them."""
    x, loss = ti.field(float, size, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def advance():
        for i in x:
            x[i] += 0.001 * ti.sin(x[i])

    def taped(steps, checkpoint):
        x.fill(0.5)
        with ti.ad.Tape(loss, checkpoint=checkpoint):
            for _ in range(steps):
                advance()

    for steps in (100, 400, 1600):
        runs = [partial(taped, steps, checkpoint) for checkpoint in (False, True)]
        times = best_times(*runs, rounds=3)
        yield steps, [(peak_bytes(run) / (4 * size), time) for run, time in zip(runs, times, strict=True)]


def main():
    print("| cells in a step | by hand, ms | unguarded tape, ms | tape, ms | guard's time | tape's memory |")
    print("| --- " * 6 + "|")
    overheads = []
    for size in (1000, 30_000, 300_000):
        ti.init(ti.cpu)
        *times, memory = with_time_axis(size)
        overheads += [times[2] / times[1] - 1, memory]
        print(f"| {size:,} |", *(f"{1e3 * time:.2f} |" for time in times), f"{overheads[-2]:+.0%} | {memory:+.1%} |")
    ti.init(ti.cpu)
    print("\n| steps | copies | ms | copies with checkpoints | ms |\n| --- | --- | --- | --- | --- |")
    for steps, results in in_place():
        print(f"| {steps} |", " | ".join(f"{copies:.0f} | {1e3 * time:.1f}" for copies, time in results), "|")
    return max(overheads) > MOST_OVERHEAD


if __name__ == "__main__":
    raise SystemExit(main())
