import numpy as np
import pytest

import tiercel as ti

torch = pytest.importorskip("torch")
Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def _double_precision():
    ti.init(arch=ti.cpu, default_fp=ti.f64, offline_cache=False, verify_ir=True)


def tensor(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).uniform(0.2, 1, shape), requires_grad=True)


@ti.kernel
def iterate(x: Array, w: Array, steps: int, rate: float, y: Array):
    for i in y:
        h = x[i]
        for _ in range(steps):
            h = ti.tanh(h * w[i % 2] + rate)
        y[i] = h


def iterate_in_torch(x, w, steps, rate):
    for _ in range(steps):
        x = torch.tanh(x * w[torch.arange(len(x)) % 2] + rate)
    return x


def test_operator_passes_gradcheck_and_changes_no_argument():
    op, x, w, y = ti.pytorch.operator(iterate, "y"), tensor(5), tensor(2, seed=1), torch.zeros(5, dtype=torch.float64)
    torch.testing.assert_close(op(x, w, 3, rate=0.1, y=y), iterate_in_torch(x, w, 3, 0.1))
    assert not y.any()
    assert x.grad is None
    assert torch.autograd.gradcheck(lambda x, w: op(x, w, 3, 0.1, y), (x, w))
    assert torch.autograd.gradcheck(lambda x: op(x[::2], w.detach(), 3, 0.1, y[:3]), (x,))


def test_operator_on_an_argument_that_is_updated_in_place():
    @ti.kernel
    def smooth(x: Array, count: Array, power: ti.template()):
        for i in range(x.shape[0]):
            for j in range(1, x.shape[1]):
                x[i, j] = ti.sin(x[i, j] * x[i, j - 1]) ** power
            x[i, 0] = 1
            count[None] += 1

    op, count = ti.pytorch.operator(smooth, ["x", "count"], power=2), torch.tensor(0)
    assert op(tensor(2, 3), count)[1] == 2
    assert torch.autograd.gradcheck(lambda x: op(x, count)[0], (tensor(2, 3),))


def test_operator_replays_its_own_random_numbers():
    @ti.kernel
    def dropout(x: Array, y: Array):
        for i in x:
            y[i] = x[i] * ti.random()

    op, x = ti.pytorch.operator(dropout, "y"), tensor(20)
    first, second = op(x, torch.zeros_like(x)), op(x, torch.zeros_like(x))
    first.sum().backward()
    torch.testing.assert_close(x.grad * x, first)
    assert not torch.equal(first, second)


def test_operator_inside_torch_compile():
    op = ti.pytorch.operator(iterate, "y")

    @torch.compile(fullgraph=True, backend="aot_eager")
    def model(x, w):
        return op(2 * x, w, len(x), 0.1, torch.zeros_like(x)).square().sum()

    for size in (4, 6):
        x, w = tensor(size), tensor(2, seed=1)
        expected = iterate_in_torch(2 * x, w, size, 0.1).square().sum()
        torch.testing.assert_close(torch.autograd.grad(model(x, w), (x, w)), torch.autograd.grad(expected, (x, w)))


def test_operator_refuses_what_torch_could_not_follow():
    state = ti.field(float, 3)

    @ti.kernel
    def uses_field(y: Array):
        y[0] = state[0]

    with pytest.raises(ti.TaichiRuntimeError, match="uses a field"):
        ti.pytorch.operator(uses_field, "y")(tensor(3))
    with pytest.raises(ti.TaichiRuntimeError, match="writes to `y`"):
        ti.pytorch.operator(iterate, "x")(tensor(3), tensor(2), 1, 0.0, tensor(3))
    with pytest.raises(ValueError, match="must name"):
        ti.pytorch.operator(iterate, "z")


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_operator_refuses_a_tangent_that_torch_would_take_for_zero():
    operator, x = ti.pytorch.operator(iterate, "y"), tensor(3).detach()
    with pytest.raises(ti.TaichiRuntimeError, match="tangent of `x`"):
        torch.func.jvp(lambda x: operator(x, x, 1, 0.0, x), (x,), (x,))


@ti.kernel
def sum_of_cubes(x: Array, loss: Array):
    for i in x:
        loss[0] += x[i] ** 3


def test_a_second_tape_adds_to_an_input_and_forgets_an_intermediate():
    x, between, loss = tensor(1), tensor(1), tensor(1)
    for _ in range(2):
        between.data.zero_()
        with ti.ad.Tape(loss):
            sum_of_cubes(x, between)
            sum_of_cubes(between, loss)
    assert x.grad.item() == pytest.approx(2 * 9 * x.item() ** 8)


def test_tensors_under_a_tape_forward_mode_and_second_derivatives():
    x, loss = tensor(4), tensor(1)
    with ti.ad.Tape(loss):
        sum_of_cubes(x, loss)
    torch.testing.assert_close(x.grad, 3 * x.detach() ** 2)
    with ti.ad.FwdMode(loss, x, seed=[0, 1, 0, 0]):
        sum_of_cubes(x, loss)
    assert loss.dual.item() == pytest.approx(3 * x[1].item() ** 2)
    product = ti.ad.hessian_vector_product(lambda: sum_of_cubes(x, loss), loss, x, np.arange(4.0))
    np.testing.assert_allclose(product, 6 * x.detach().numpy() * np.arange(4))


def test_a_tensor_that_torch_changes_under_a_tape_is_an_error():
    x, loss = tensor(4), tensor(1)
    with pytest.raises(ti.TaichiRuntimeError, match="changed in place"), ti.ad.Tape(loss), torch.no_grad():
        sum_of_cubes(x, loss)
        x += 1
