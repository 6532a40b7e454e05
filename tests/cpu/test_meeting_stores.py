"""Short loops whose iterations store to one cell give what Taichi gives, which runs them on one thread."""

import pytest

import tiercel as ti


@pytest.mark.parametrize("count", [64, 512])
def test_the_last_store_of_a_short_heavy_loop_wins(count):
    ti.init(arch=ti.cpu, cpu_max_num_threads=2)
    last, sums = ti.field(ti.i32, 2), ti.field(ti.f32, count)

    @ti.kernel
    def run(n: ti.i32):
        for i in range(n):
            total = 0.0
            for _ in range(300):
                for _ in range(1000 if i == 0 else 1):  # On a thread of its own, the first would end last.
                    total = ti.sin(total) + 1
            sums[i] = total
            last[i % 2] = i

    for _ in range(10):
        run(count)
        assert last.to_numpy().tolist() == [count - 2, count - 1]
