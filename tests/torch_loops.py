"""Functions that between them reach every way of building loops, with the shapes of their arguments."""

import torch
from torch.nn import functional


def rows(x, w):
    normal = functional.layer_norm(x, w.shape, w)
    return x.softmax(-1), normal, torch.var_mean(x, -1), x.argmax(-1), (1 + x / 99).prod(-1)


def columns(x):
    return x.sum(0), x.softmax(0), x.std(0), x.min(0), (x > 2).any(0)


def whole(x):
    return x.mean(), x.var(), x.amax(), x.t().argmin(), (x - x.mean()).abs().amax(1)


def channels(x):
    return functional.batch_norm(x, None, None, training=True), x.permute(0, 2, 3, 1).contiguous()


def transposes(x, y):
    return x + y.t(), (x.t() > 0).contiguous(), y.t().double().contiguous()


def pairs(x):
    even, odd = x[:, ::2], x[:, 1::2]
    return torch.stack([even - odd, even + odd], -1).flatten(1)


def masks(x):
    left, right = x.chunk(2, -1)
    pooled = functional.max_pool2d(x[None], 3, 2, 1)
    return (
        functional.pad(x, (2, 3, 1, 0), value=-1.5),
        torch.cat([-right, left.exp()], -1) * x,
        pooled,
        x.flip(0).roll(3, 1),
    )


def scans(x):
    return (x * 2).cumsum(1) + 1, x.cumsum(0), x.cummax(1), x.logcumsumexp(1)


def long_scans(x):
    return x.cumsum(0), x.cummin(0)


def in_place(x, y):
    x.sub_(x.mean(1, keepdim=True))
    y[1::2].mul_(3)
    y.add_(y.flip(0))
    return x.amax(1)


def gathers(table, x):
    where = (x * 3).long().clamp(-5, 5)
    return (
        table[where],
        table.gather(0, where.abs()[:, :8]),
        torch.zeros_like(table).index_add(0, where[:, 0].abs(), x[:, :8]),
    )


SHAPES = {
    rows: [(37, 100), (100,)],
    columns: [(600, 130)],
    whole: [(3, 70_001)],
    channels: [(3, 20, 6, 7)],
    transposes: [(37, 50), (50, 37)],
    pairs: [(9, 70)],
    masks: [(11, 40)],
    scans: [(21, 37)],
    long_scans: [(20_003,)],
    in_place: [(5, 40), (6, 9)],
    gathers: [(6, 8), (50, 10)],
}
