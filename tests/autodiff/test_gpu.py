"""The tape on memory that Python reaches only by copying."""

import emulated_gpu
import numpy as np
import pytest
from autodiff.gradients import check, uniform, variable

import tiercel as ti


@pytest.mark.parametrize("checkpoint", [False, True], ids=["recorded", "checkpointed"])
def test_overwriting_on_a_gpu(checkpoint):
    with emulated_gpu.available():
        ti.init(arch=ti.cuda, enable_fallback=False, default_fp=ti.f64, offline_cache=False, verify_ir=True)
        x, loss = variable(uniform(3)), variable(0.0)

        @ti.kernel
        def step(rounds: int, weights: ti.types.ndarray()):
            for i in x:
                for _ in range(rounds + i):
                    x[i] = ti.sin(x[i]) * weights[i]
            for i in x:
                h = x[i]
                while h < 3:
                    h *= 1 + x[i]
                loss[None] += h

        def run():
            for rounds in range(3):
                step(rounds, 1 + uniform(3, seed=rounds))

        start = x.to_numpy()
        gradient = check(run, loss, x, checkpoint=checkpoint)
        product = ti.ad.hessian_vector_product(run, loss, x, np.ones(3))
        x.from_numpy(start + 1e-7)
        with ti.ad.Tape(loss):
            run()
        np.testing.assert_allclose(product, (x.grad.to_numpy() - gradient) / 1e-7, rtol=1e-3)
        ti.reset()
