"""The small modules whose files the tests load, each for one kind of thing that programs do."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Residual(nn.Module):
    """A ResNet of one block."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2)
        )
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.Hardswish(True))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5))
        self.register_buffer("mean", torch.rand(3, 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        x = self.stem(pictures - self.mean)
        y = self.block(x)
        y += x
        return self.head(y.relu_())


class Transformer(nn.Module):
    """With its output layer tied to its embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(11, 8, padding_idx=0)
        self.norm, self.qkv, self.out = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 8)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("positions", torch.randn(32, 8), persistent=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        batch, length = ids.shape
        x = self.embedding(ids) + self.positions[:length]
        q, k, v = self.qkv(self.norm(x)).view(batch, length, 3, 2, -1).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, mask[:, None, None].bool())
        return self.head(x + F.gelu(self.out(y.transpose(1, 2).reshape(batch, length, -1))))


class Views(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        y = x.clone()
        before, row, flipped = y + 0, y[0], y.t()
        y[:, 1] = 7.0
        y[1:, ::2].mul_(2)
        flipped[3] += row[0]
        y.diagonal().neg_()
        y.chunk(2, 1)[1].add_(1)
        y.view(-1)[2:5].zero_()
        y[y > 5] = -1.0
        copied = y.t().reshape(-1)
        copied.add_(100)
        packed = y.t().contiguous().sub_(3)
        return before, y, row.clone().unsqueeze_(0), copied, packed


class Counter(nn.Module):
    """Remembers its last two sums, and how often it ran."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("last", torch.zeros(2, 3))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        old = self.last.clone()
        self.count += 1
        self.last[1] = self.last[0]
        self.last[0] = x.sum(0)
        return old, x * self.count + self.last[1]


class Control(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.no_grad():
            bound = x.abs().sum()
        y = torch.cond(x.sum() > 0, lambda t: self.layer(t) * t.shape[0], torch.cos, (x,))
        steps, grown = torch.while_loop(
            lambda _, t: t.abs().sum() < 20 * bound,
            lambda count, t: (count + 1, t * 2),
            (torch.tensor(0), x.clone()),
        )
        return y + grown, steps, x[x[:, 0] > 0]


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


class Nested(nn.Module):
    def forward(self, batch: dict[str, Tensor], factor: int, *, shift: Tensor) -> dict[str, Any]:
        batch["a"].mul_(2)
        x = batch["a"] * factor + shift
        return {
            "x": x,
            "none": None,
            "rows": x.shape[0] * 2,
            "more": [batch["b"], {"sum": x.sum()}],
        }


class Guarded(nn.Module):
    """Python branches on its sizes, so the graph holds for some sizes only."""

    def forward(
        self, rows: dict[str, list[Tensor]], count: int, *rest: Tensor, z: Tensor
    ) -> Tensor:
        x, y = rows["of"][1], rest[0]
        assert x.shape[0] % 3 == 0
        assert count % 2 == 1
        assert y.shape[0] ** 0.5 < x.shape[0] / 2
        assert torch.sym_max(z.shape[0] // 2, 3) != 4
        return x.sum() + y.sum() + z.sum() + count


class Sums(nn.Module):
    def forward(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        return x.sum() + y.sum() + z.sum()


class Scripted(nn.Module):
    """Branches, loops and lists that fold away, and checks of sizes that become a run's."""

    total: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(7, 3)
        self.lstm = nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])
        self.factors = [0.5, 2.0]
        self.mode = "sum"
        self.register_buffer("total", torch.zeros(4))

    def forward(self, ids: Tensor, scale: Tensor | None = None) -> Pair:
        if ids.size(1) < 2 or ids.size(0) > 8:
            raise ValueError("the batch has an odd size")
        x = self.lstm(self.embedding(ids))[0]
        parts: list[Tensor] = []
        for i, layer in enumerate(self.layers):
            parts.append(layer(x) * self.factors[i])
        named = {"sum": torch.stack(parts).sum(0), "last": parts[-1]}
        y = named[self.mode] if scale is None else named["last"] * scale
        for dim in range(y.dim() - 1, 1, -1):
            y = y.softmax(dim)
        self.total = self.total + y.sum([0, 1])
        return Pair(y.amin(1) + self.total, y.view(list(y.shape[:-1]) + [2, 2]).amax([1, 3]))


class Branching(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if x.sum() > 0:
            return x[:, 1:].exp()
        return x @ x.t()


class Looping(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        while x.sum() < 100:
            x = x * 2
        return x


class Unsupported(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.special.zeta(x, torch.special.bessel_j0(x)).relu()
