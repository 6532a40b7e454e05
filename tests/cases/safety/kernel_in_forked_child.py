"""A forked worker can run a parallel kernel that its parent has already run."""

import multiprocessing

import taichi as ti

ti.init(arch=ti.cpu)


@ti.kernel
def multiples_of_three(limit: ti.i32) -> ti.i32:
    n = 0
    for k in range(limit):
        if k % 3 == 0:
            n += 1
    return n


def work(answer):
    answer.value = multiples_of_three(600_000)


assert multiples_of_three(300_000) == 100_000
context = multiprocessing.get_context("fork")
answer = context.Value("i", -1, lock=False)
child = context.Process(target=work, args=(answer,))
child.start()
child.join(120)
hung = child.is_alive()
child.kill()
child.join()

assert not hung, "the child never finished"
assert answer.value == 200_000, answer.value
