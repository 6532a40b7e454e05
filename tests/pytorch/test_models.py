"""Whole models match eager PyTorch, in inference and over one training step."""

import copy

import pytest

import tiercel as ti

torch = pytest.importorskip("torch")
nn = torch.nn


class TransformerBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.project, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        query, key, value = self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        weights = (query @ key.mT / key.shape[-1] ** 0.5).masked_fill(future, -torch.inf).softmax(-1)
        x = x + self.out((weights @ value).transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Gpt2(nn.Module):
    def __init__(self, words=101, length=12, width=32):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(length, width)
        self.layers = nn.Sequential(TransformerBlock(width, 4), TransformerBlock(width, 4), nn.LayerNorm(width))

    def forward(self, tokens):
        x = self.layers(self.words(tokens) + self.places(torch.arange(tokens.shape[1])))
        return (x @ self.words.weight.T).flatten(0, 1)


def convolution(inputs, outputs, size, stride):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.path = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3, 1)
        )
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.path(x) + self.shortcut(x)).relu()


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


@pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("name", ["gpt2", "resnet18"])
def test_a_model(name, training):
    # In f32, one ReLU that rounding tips the other way changes a ResNet's gradients visibly.
    model, x = (Gpt2(), torch.randint(101, (3, 12))) if name == "gpt2" else (resnet18(), torch.randn(2, 3, 64, 64))
    if name == "resnet18" and training:
        model, x = model.double(), x.double()
    twin, outcomes = copy.deepcopy(model.train(training)), []
    for own, run in ((model, model), (twin, torch.compile(twin, backend=ti.pytorch.backend, fullgraph=True))):
        with torch.set_grad_enabled(training):
            scores = run(x)
        if training:
            nn.functional.cross_entropy(scores, torch.arange(len(scores)) % 10).backward()
            torch.optim.SGD(own.parameters(), lr=0.1).step()
        outcomes.append((scores, own.state_dict()))
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4)
