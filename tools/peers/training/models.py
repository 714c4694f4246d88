"""The models of models.c, in PyTorch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

TOKENS, WIDTH, HEAD_SIZE, LSTM_WIDTH = 256, 128, 32, 256


def mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def cnn() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2)]

    return nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(1568, 10))


def normalized_convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = normalized_convolution(inputs, outputs, 3, stride)
        self.second = normalized_convolution(outputs, outputs, 3)
        self.skip = normalized_convolution(inputs, outputs, 1, 2) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.skip(x)).relu_()


def resnet() -> nn.Module:
    blocks = [Residual(32, 32), Residual(32, 64), Residual(64, 128)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)]
    return nn.Sequential(normalized_convolution(3, 32, 3), nn.ReLU(True), *blocks, *head)


def resnet18() -> nn.Module:
    layers = [normalized_convolution(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in (64, 64), (64, 128), (128, 256), (256, 512):
        layers += [Residual(inputs, outputs), Residual(outputs, outputs)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


class Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix, self.drop = nn.Linear(width, width), nn.Dropout(dropout)
        layers = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), *layers)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).unflatten(2, (3, -1, HEAD_SIZE)).permute(2, 0, 3, 1, 4).unbind()
        y = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.drop(self.mix(y.transpose(1, 2).flatten(2)))
        return x + self.drop(self.feed_forward(x))


class Transformer(nn.Module):
    def __init__(self, width: int, depth: int, positions: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, width)
        self.positions = nn.Parameter(torch.randn(positions, width))
        blocks = [Block(width, dropout) for _ in range(depth)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, TOKENS))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(self.embedding(x) + self.positions).flatten(0, 1)


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.lstm = nn.LSTM(WIDTH, LSTM_WIDTH)
        self.head = nn.Linear(LSTM_WIDTH, TOKENS)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(x))[0]).flatten(0, 1)


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "mlp": (mlp, (128, 1, 28, 28)),
    "cnn": (cnn, (128, 1, 28, 28)),
    "resnet": (resnet, (32, 3, 32, 32)),
    "transformer": (partial(Transformer, WIDTH, 2, 64, 0.0), (16, 64)),
    "lstm": (Lstm, (32, 32)),
    "resnet18": (resnet18, (32, 3, 224, 224)),
    "transformer6": (partial(Transformer, 384, 6, 128, 0.1), (32, 128)),
}


def batch_of(shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    if len(shape) == 2:
        return torch.randint(TOKENS, shape), torch.randint(TOKENS, shape).flatten()
    return torch.rand(shape), torch.randint(10, shape[:1])
