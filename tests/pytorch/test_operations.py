"""Pointwise operations follow PyTorch at the edges of every type."""

import math

import pytest
import torch

import tiercel as ti

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 7.75, 1e-40, 1e30, math.inf, -math.inf, math.nan]
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8]


def pairs(values, dtype):
    return torch.cartesian_prod(*[torch.tensor(values).to(dtype)] * 2).T.contiguous()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_floats_at_their_edges(same_as_eager, dtype):
    def f(x, y):
        binary = (torch.maximum, torch.minimum, torch.copysign, torch.div, torch.atan2)
        unary = (torch.relu, torch.sign, torch.signbit, torch.round, torch.log2, torch.erfinv, torch.lgamma)
        left = x.fmod(y.round()), x.remainder(y.round())  # PyTorch's own give NaN where the quotient overflows.
        return left, [g(x, y) for g in binary], [g(x) for g in unary], torch.frexp(x)[0], x.rsqrt(), x.sigmoid(), x < y

    assert not same_as_eager(f, *pairs(EDGES, dtype))


def test_exact_functions_keep_denormals(same_as_eager):
    def f(x, y, n):
        return torch.nextafter(x, y), torch.frexp(x * 0.25), torch.ldexp(x, n), x.bfloat16(), x.half()

    x, y = pairs(EDGES[:-3], torch.float32)
    assert not same_as_eager(f, x, y, torch.arange(len(x), dtype=torch.int32) % 9 - 4, rtol=0, atol=0)


def test_integers_wrap_round_and_shift(same_as_eager):
    def f(operands):
        return [
            (x + y, x * y, x // (y | 1), x % (y | 1), x.fmod(y | 1), x << y, x >> y, -x, x.abs(), x.bool() ^ (y > 0))
            for x, y in operands
        ]

    assert not same_as_eager(f, [tuple(pairs([0, 1, -2, 7, -7, 8, 63, 64, 127, -127], x)) for x in INTEGERS])


def test_wide_unsigned_types(same_as_eager):
    def f(x):
        return [x.to(dtype).double() for dtype in (torch.uint16, torch.uint32, torch.uint64)]

    assert not same_as_eager(f, torch.tensor([0, 1, -1, 2**31, 2**40 + 5]))


def test_division_by_zero_raises():
    divide = torch.compile(lambda x, y: x // y, backend=ti.pytorch.backend)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divide(torch.arange(40), torch.arange(40) - 33)
    assert divide(torch.arange(40), torch.full((40,), 7))[-1] == 5


def test_random_numbers_follow_the_seed_and_their_laws():
    @torch.compile(backend=ti.pytorch.backend)
    def draw(x):
        return (
            torch.rand_like(x),
            torch.randn_like(x),
            torch.randint(-3, 7, x.shape),
            torch.nn.functional.dropout(x, 0.25),
        )

    x = torch.ones(200_000)
    torch.manual_seed(1)
    first, second = draw(x), draw(x)
    torch.manual_seed(1)
    torch.testing.assert_close(draw(x), first, rtol=0, atol=0)
    uniform, normal, integers, kept = first
    assert 0 <= uniform.min() < uniform.max() < 1
    assert [uniform.mean(), uniform.var(), normal.mean(), normal.var(), kept.mean()] == pytest.approx(
        [0.5, 1 / 12, 0, 1, 1], abs=0.01
    )
    assert (integers + 3).bincount().tolist() == pytest.approx([20_000] * 10, rel=0.03)
    streams = torch.stack([uniform, uniform.roll(1), normal, second[0]])
    assert (streams.corrcoef() - torch.eye(4)).abs().max() < 0.01


def test_what_is_missing_goes_to_aten(same_as_eager):
    def f(x):
        return torch.special.airy_ai(x + 1) * 2, (x * 2).to(torch.float8_e4m3fn).float() + 1, x.sort().values

    found = same_as_eager(f, torch.randn(50))
    assert found == {"aten.special_airy_ai", "prims.convert_element_type", "aten.sort"}
