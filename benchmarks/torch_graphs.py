"""The graphs that torch_compile.py times. Each is a function, and a maker of its arguments from (rows, columns)."""

import torch
from torch.nn import functional

SIZES = {"small": (64, 256), "large": (2048, 1024)}
HEAD = 64
GRAPHS = {}


def graph(arguments):
    def register(function):
        GRAPHS[function.__name__] = function, arguments
        return function

    return register


def matrices(count, vectors=0):
    return lambda n, m: [*(torch.randn(n, m) for _ in range(count)), *(torch.randn(m) for _ in range(vectors))]


@graph(matrices(1))
def softmax(x):
    return x.softmax(-1)


@graph(matrices(1, 2))
def layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias)


@graph(matrices(1, 1))
def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


@graph(matrices(1, 1))
def gelu_bias(x, bias):
    return functional.gelu(x + bias)


@graph(matrices(2))
def swiglu(gate, x):
    return functional.silu(gate) * x


@graph(lambda n, m: [torch.randn(n, m), torch.randint(m, (n,))])
def cross_entropy(logits, labels):
    return functional.cross_entropy(logits, labels)


@graph(lambda n, m: [torch.randn(m // HEAD, n, HEAD), torch.randn(n, HEAD), torch.randn(n, HEAD)])
def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


@graph(lambda n, m: [*matrices(3)(n, m), torch.rand(n, m)])
def adam_step(weights, gradient, mean, square):
    mean.lerp_(gradient, 0.1)
    square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
    weights.addcdiv_(mean, square.sqrt() + 1e-8, value=-1e-3)
    return weights


@graph(matrices(1))
def cumsum(x):
    return x.cumsum(-1)


@graph(lambda n, m: [torch.randn(n, m), torch.randint(n // 2, (n,))])
def embedding_backward(gradient, tokens):
    return torch.ops.aten.embedding_dense_backward(gradient, tokens, len(tokens) // 2, -1, False)


@graph(lambda n, m: [torch.randn(n, m), torch.randn(m, n)])
def transpose_add(x, y):
    return x + y.t()


@graph(lambda n, m: [*matrices(2, 1)(n, m), torch.randn(n, 1), torch.rand(n, 1)])
def layer_norm_backward(gradient, x, weight, mean, scale):
    wanted = [True, True, True]
    return torch.ops.aten.native_layer_norm_backward(gradient, x, weight.shape, mean, scale, weight, weight, wanted)


@graph(lambda n, m: [torch.randn(n // 32, 32, m // 32, 32), torch.randn(32), torch.randn(32)])
def batch_norm_relu(x, weight, bias):
    return functional.batch_norm(x, None, None, weight, bias, training=True).relu()


@graph(matrices(1))
def total(x):
    return x.square().sum()
