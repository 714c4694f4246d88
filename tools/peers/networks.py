"""Networks of the kinds that people run, for which no published weights can be had by name."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def block(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.SiLU(),
    )


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = block(inputs, outputs, 1), block((2 + depth) * half, outputs, 1)
        self.steps = nn.ModuleList(
            Residual(block(half, half), block(half, half)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for step in self.steps:
            parts.append(step(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """One stage, in the manner of the small YOLOs: a pyramid of three scales, decoded to boxes."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            [
                nn.Sequential(
                    block(3, 16, 3, 2),
                    block(16, 32, 3, 2),
                    CrossStage(32, 32),
                    block(32, 64, 3, 2),
                    CrossStage(64, 64, 2),
                ),
                nn.Sequential(block(64, 128, 3, 2), CrossStage(128, 128, 2)),
                nn.Sequential(block(128, 256, 3, 2), CrossStage(256, 256), block(256, 128, 1)),
            ]
        )
        self.pooled = block(512, 256, 1)
        self.merges = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(block(width, 80), block(80, 80), nn.Conv2d(80, 144, 1))
            for width in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        scales = []
        for stage in self.stages:
            scales.append(x := stage(x))
        pools = [scales.pop()]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [self.pooled(torch.cat(pools, 1))]
        for merge in self.merges:
            larger = functional.interpolate(levels[-1], scale_factor=2.0)
            levels.append(merge(torch.cat([larger, scales.pop()], 1)))
        flat = [head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)]
        sides, classes = torch.cat(flat, 2).split([64, 80], 1)
        odds = sides.unflatten(1, (4, 16)).softmax(2)
        boxes = (odds * torch.arange(16, dtype=x.dtype, device=x.device)[:, None]).sum(2)
        return torch.cat([boxes, classes.sigmoid()], 1)


def keyword_spotter() -> nn.Module:
    """A depthwise separable CNN on 49 frames of 10 cepstral coefficients."""
    layers: list[nn.Module] = [nn.Conv2d(1, 64, (10, 4), 2, (5, 1)), nn.ReLU()]
    for _ in range(4):
        layers += [
            nn.Conv2d(64, 64, 3, 1, 1, groups=64),
            nn.ReLU(),
            nn.Conv2d(64, 64, 1),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 12))


def separable_listener() -> nn.Module:
    """Time-channel separable convolutions with long kernels, as in MatchboxNet."""

    def step(size: int) -> list[nn.Module]:
        depthwise = nn.Conv1d(128, 128, size, 1, size // 2, groups=128)
        return [depthwise, nn.Conv1d(128, 128, 1), nn.BatchNorm1d(128), nn.ReLU()]

    blocks = [Residual(*step(size), *step(size)) for size in (13, 15, 17, 29)]
    tail = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(128, 35)]
    return nn.Sequential(nn.Conv1d(64, 128, 11, 2, 5), nn.ReLU(), *blocks, *tail)


def sub_pixel() -> nn.Module:
    """ESPCN: few channels, and a pixel shuffle."""
    return nn.Sequential(
        nn.Conv2d(1, 64, 5, 1, 2),
        nn.Tanh(),
        nn.Conv2d(64, 32, 3, 1, 1),
        nn.Tanh(),
        nn.Conv2d(32, 9, 3, 1, 1),
        nn.PixelShuffle(3),
    )


class Dense(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.steps = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32, 3, 1, 1) for i in range(4))
        self.last = nn.Conv2d(192, 64, 3, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        seen = [x]
        for step in self.steps:
            seen.append(functional.leaky_relu(step(torch.cat(seen, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(seen, 1))


def dense_upscaler() -> nn.Module:
    """Residual dense blocks, as in ESRGAN."""
    return nn.Sequential(
        nn.Conv2d(3, 64, 3, 1, 1),
        Residual(*(Dense() for _ in range(6))),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(64, 64, 3, 1, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(64, 3, 3, 1, 1),
    )


def stylist() -> nn.Module:
    """Johnson's style transfer: reflected padding, instance norm and 9 x 9 filters."""

    def layer(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return [convolution, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]

    down = [*layer(3, 32, 9), *layer(32, 64, 3, 2), *layer(64, 128, 3, 2)]
    middle = [Residual(*layer(128, 128, 3), *layer(128, 128, 3)[:2]) for _ in range(5)]
    double = nn.Upsample(scale_factor=2)
    up = [double, *layer(128, 64, 3), double, *layer(64, 32, 3), layer(32, 3, 9)[0]]
    return nn.Sequential(*down, *middle, *up)


class UNet(nn.Module):
    """With transposed convolutions. In three dimensions it has instance norm, as nnU-Net does."""

    def __init__(self, rank: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        convolution = getattr(nn, f"Conv{rank}d")
        norm = nn.InstanceNorm3d if rank == 3 else nn.BatchNorm2d

        def twice(inputs: int, outputs: int) -> nn.Module:
            layers = []
            for width in (inputs, outputs):
                layers += [convolution(width, outputs, 3, 1, 1), norm(outputs, affine=True)]
                layers.append(nn.LeakyReLU(0.01) if rank == 3 else nn.ReLU())
            return nn.Sequential(*layers)

        self.pool = getattr(nn, f"MaxPool{rank}d")(2)
        self.downs = nn.ModuleList(map(twice, (1, *widths), widths))
        transposed = getattr(nn, f"ConvTranspose{rank}d")
        self.doubles = nn.ModuleList(transposed(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.ups = nn.ModuleList(twice(2 * w, w) for w in widths[-2::-1])
        self.last = convolution(widths[0], 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.downs:
            skips.append(x := down(self.pool(x) if skips else x))
        for double, up, skip in zip(self.doubles, self.ups, skips[-2::-1], strict=True):
            x = up(torch.cat([skip, double(x)], 1))
        return self.last(x).softmax(1)


class Timed(nn.Module):
    def __init__(self, inputs: int, outputs: int, attends: bool) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, outputs, 3, 1, 1))
            for width in (inputs, outputs)
        )
        self.time, self.skip = nn.Linear(128, outputs), nn.Conv2d(inputs, outputs, 1)
        self.norm = nn.GroupNorm(32, outputs)
        self.attention = nn.MultiheadAttention(outputs, 4, batch_first=True) if attends else None

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        shift = self.time(functional.silu(time))[:, :, None, None]
        x = self.skip(x) + self.second(self.first(x) + shift)
        if self.attention is None:
            return x
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        return x + self.attention(tokens, tokens, tokens)[0].transpose(1, 2).reshape(x.shape)


class Denoiser(nn.Module):
    """A diffusion model's U-Net: group norm, a time embedding, and attention at small scales."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(4, 64, 3, 1, 1), nn.Conv2d(64, 4, 3, 1, 1)
        self.downs = nn.ModuleList([Timed(64, 64, False), Timed(64, 128, True)])
        self.halves = nn.ModuleList(nn.Conv2d(width, width, 3, 2, 1) for width in (64, 128))
        self.middle = Timed(128, 256, True)
        self.ups = nn.ModuleList([Timed(384, 128, True), Timed(192, 64, False)])

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        x, skips = self.first(x), []
        for down, halve in zip(self.downs, self.halves, strict=True):
            skips.append(down(x, time))
            x = halve(skips[-1])
        x = self.middle(x, time)
        for up in self.ups:
            x = up(torch.cat([functional.interpolate(x, scale_factor=2.0), skips.pop()], 1), time)
        return self.last(x)


def vocoder() -> nn.Module:
    """As in HiFi-GAN: transposed convolutions between stacks of dilated ones."""
    layers: list[nn.Module] = [nn.Conv1d(80, 128, 7, 1, 3)]
    for width, stride in ((64, 8), (32, 8), (16, 2), (8, 2)):
        grow = nn.ConvTranspose1d(2 * width, width, 2 * stride, stride, stride // 2)
        layers += [nn.LeakyReLU(0.1), grow]
        for size, dilation in ((3, 1), (7, 3), (11, 5)):
            wide = nn.Conv1d(width, width, size, 1, size // 2 * dilation, dilation)
            plain = nn.Conv1d(width, width, size, 1, size // 2)
            layers.append(Residual(nn.LeakyReLU(0.1), wide, nn.LeakyReLU(0.1), plain))
    return nn.Sequential(*layers, nn.LeakyReLU(), nn.Conv1d(8, 1, 7, 1, 3), nn.Tanh())


class Tagger(nn.Module):
    def __init__(self, cells: nn.RNNBase) -> None:
        super().__init__()
        self.cells = cells
        self.last = nn.Linear(cells.hidden_size * (1 + cells.bidirectional), 40)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.cells(x)[0]).log_softmax(-1)


def lstm() -> nn.Module:
    return Tagger(nn.LSTM(80, 256, 2, batch_first=True, bidirectional=True))


def gru() -> nn.Module:
    return Tagger(nn.GRU(40, 96, 2, batch_first=True))


def long_encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, 0, "gelu", batch_first=True, norm_first=True)
    return nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)


def perceptron(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in zip(widths, widths[1:], strict=False):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1], nn.Softmax(-1))
