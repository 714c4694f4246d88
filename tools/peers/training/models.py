"""The models of models.c, in PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

TOKENS, WIDTH, HEADS, BLOCKS, LSTM_WIDTH, POSITIONS = 256, 128, 4, 2, 256, 64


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


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)
        layers = [nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)]
        self.feed_forward = nn.Sequential(nn.LayerNorm(WIDTH), *layers)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        y = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.mix(y.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.positions = nn.Parameter(torch.randn(POSITIONS, WIDTH))
        blocks = [Block() for _ in range(BLOCKS)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, TOKENS))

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


MODELS = {
    "mlp": (mlp, (128, 1, 28, 28)),
    "cnn": (cnn, (128, 1, 28, 28)),
    "resnet": (resnet, (32, 3, 32, 32)),
    "transformer": (Transformer, (16, POSITIONS)),
    "lstm": (Lstm, (32, 32)),
}


def batch_of(shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    if len(shape) == 2:
        return torch.randint(TOKENS, shape), torch.randint(TOKENS, shape).flatten()
    return torch.rand(shape), torch.randint(10, shape[:1])
