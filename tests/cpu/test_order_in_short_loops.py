"""Short loops whose outcome shows their order give what Taichi gives, which runs them on one thread."""

import pytest

import tiercel as ti

pytestmark = pytest.mark.parametrize("count", [64, 512])


@ti.func
def toil(i):
    total = 0.0
    for _ in range(300):
        for _ in range(1000 if i == 0 else 1):  # On a thread of its own, the first iteration would end last.
            total = ti.sin(total) + 1
    return total


def test_the_last_store_wins(count):
    ti.init(arch=ti.cpu, cpu_max_num_threads=2)
    last, sums = ti.field(ti.i32, 2), ti.field(ti.f32, count)

    @ti.kernel
    def run(n: ti.i32):
        for i in range(n):
            sums[i] = toil(i)
            last[i % 2] = i

    for _ in range(10):
        run(count)
        assert last.to_numpy().tolist() == [count - 2, count - 1]


def test_a_counter_hands_out_numbers_in_order(count):
    ti.init(arch=ti.cpu, cpu_max_num_threads=2)
    counter, numbers, sums = ti.field(ti.i32, ()), ti.field(ti.i32, count), ti.field(ti.f32, count)

    @ti.kernel
    def run(n: ti.i32):
        counter[None] = 0
        for i in range(n):
            sums[i] = toil(i)
            numbers[i] = ti.atomic_add(counter[None], 1)

    for _ in range(10):
        run(count)
        assert numbers.to_numpy().tolist() == list(range(count))
