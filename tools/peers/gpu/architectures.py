"""The models that are timed on a GPU. They are written out, with seeded weights, so that neither a
network nor a library of models is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import networks
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


def normed(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Any:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def classifier(layers: list[Any], width: int) -> Any:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.narrow, self.mix = normed(inputs, width, 1), normed(width, width, 3, stride)
        self.widen = normed(width, 4 * width, 1)
        self.shortcut = normed(inputs, 4 * width, 1, stride) if inputs != 4 * width else None
        # As in a trained network, a block changes little, so rounding errors do not snowball.
        nn.init.constant_(self.widen[1].weight, 0.2)

    def forward(self, x: Any) -> Any:
        y = self.widen(self.mix(self.narrow(x).relu_()).relu_())
        return y.add_(x if self.shortcut is None else self.shortcut(x)).relu_()


def resnet50() -> Any:
    layers, channels = [normed(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for stride in [first_stride] + [1] * (blocks - 1):
            layers.append(Bottleneck(channels, width, stride))
            channels = 4 * width
    return classifier(layers, 2048)


def mobilenet_v2() -> Any:
    layers, channels = [normed(3, 32, 3, 2), nn.ReLU6()], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for width, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = channels if width == 16 else 6 * channels
            block = [] if width == 16 else [normed(channels, wide, 1), nn.ReLU6()]
            block += [normed(wide, wide, 3, stride, wide), nn.ReLU6(), normed(wide, width, 1)]
            layers += [networks.Residual(*block)] if stride == 1 and channels == width else block
            channels = width
    return classifier([*layers, normed(320, 1280, 1), nn.ReLU6()], 1280)


def split_heads(x: Any) -> Any:
    return x.view(x.shape[0], x.shape[1], -1, 64).transpose(1, 2)


def join_heads(x: Any) -> Any:
    return x.transpose(1, 2).reshape(x.shape[0], x.shape[2], -1)


class EncoderLayer(nn.Module):
    def __init__(self, width: int, norm_first: bool) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.merge = nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def attend(self, x: Any, mask: Any) -> Any:
        query, key, value = (split_heads(p(x)) for p in self.projections)
        heads = functional.scaled_dot_product_attention(query, key, value, mask)
        return self.merge(join_heads(heads))

    def forward(self, x: Any, mask: Any = None) -> Any:
        if self.norm_first:
            x = x + self.attend(self.first_norm(x), mask)
            return x + self.down(functional.gelu(self.up(self.second_norm(x))))
        x = self.first_norm(self.attend(x, mask) + x)
        return self.second_norm(self.down(functional.gelu(self.up(x))) + x)


class Bert(nn.Module):
    def __init__(self, width: int = 768, depth: int = 12) -> None:
        super().__init__()
        self.words, self.kinds = nn.Embedding(30522, width), nn.Embedding(2, width)
        self.places, self.norm = nn.Embedding(512, width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(EncoderLayer(width, False) for _ in range(depth))

    def forward(self, tokens: Any, attended: Any, kinds: Any) -> Any:
        places = self.places.weight[: tokens.shape[1]]
        x = self.norm(self.words(tokens) + self.kinds(kinds) + places)
        mask = (1.0 - attended[:, None, None, :].to(x.dtype)) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, mask)
        return x


class Encoder(nn.Module):
    """ViT and Whisper's encoder: a convolutional stem, learnt positions, and layers."""

    def __init__(self, stem: Any, width: int, depth: int, extra_tokens: int) -> None:
        super().__init__()
        self.stem, self.norm = stem, nn.LayerNorm(width)
        self.extra = nn.Parameter(torch.randn(1, 1, width)) if extra_tokens else None
        self.places = nn.Parameter(0.1 * torch.randn(1500, width))
        self.layers = nn.Sequential(*(EncoderLayer(width, True) for _ in range(depth)))

    def forward(self, x: Any) -> Any:
        x = self.stem(x).flatten(2).transpose(1, 2)
        if self.extra is not None:
            x = torch.cat([self.extra.expand(x.shape[0], -1, -1), x], 1)
        return self.norm(self.layers(x + self.places[: x.shape[1]]))


def vit() -> Any:
    return Encoder(nn.Conv2d(3, 768, 16, 16), 768, 12, 1)


def whisper() -> Any:
    stem = [nn.Conv1d(80, 512, 3, 1, 1), nn.GELU(), nn.Conv1d(512, 512, 3, 2, 1), nn.GELU()]
    return Encoder(nn.Sequential(*stem), 512, 6, 0)


class RootMeanSquare(nn.Module):
    """The norm as transformers spells it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + 0.1 * torch.randn(width))

    def forward(self, x: Any) -> Any:
        wide = x.float()
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
        return self.weight * wide.to(x.dtype)


class LlamaLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(960, n, False) for n in (960, 320, 320))
        self.merge, self.down = nn.Linear(960, 960, False), nn.Linear(2560, 960, False)
        self.gate, self.up = nn.Linear(960, 2560, False), nn.Linear(960, 2560, False)
        self.first_norm, self.second_norm = RootMeanSquare(960), RootMeanSquare(960)

    def forward(self, x: Any, cos: Any, sin: Any) -> Any:
        def rotate(t: Any) -> Any:
            return t * cos + torch.cat([-t[..., 32:], t[..., :32]], -1) * sin

        def repeat(t: Any) -> Any:
            return t[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2)

        normal = self.first_norm(x)
        query, key, value = (split_heads(p(normal)) for p in self.projections)
        heads = functional.scaled_dot_product_attention(
            rotate(query), repeat(rotate(key)), repeat(value), is_causal=True
        )
        x = x + self.merge(join_heads(heads))
        normal = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(normal)) * self.up(normal))


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.norm = nn.Embedding(30522, 960), RootMeanSquare(960)
        self.layers = nn.ModuleList(LlamaLayer() for _ in range(6))
        angles = torch.outer(torch.arange(1024.0), 1e4 ** -(torch.arange(32) / 32)).repeat(1, 2)
        self.cos, self.sin = nn.Parameter(angles.cos()), nn.Parameter(angles.sin())

    def forward(self, tokens: Any) -> Any:
        x, length = self.words(tokens), tokens.shape[1]
        for layer in self.layers:
            x = layer(x, self.cos[:length], self.sin[:length])
        return self.norm(x)


Sampler = Callable[[int, bool], tuple[Any, ...]]


def noise(*shape: int, side: int = 64) -> Sampler:
    """Small inputs have `side` for each size that is larger, after the channels."""

    def sample(batch: int, small: bool) -> tuple[Any, ...]:
        sizes = [min(size, side) if small else size for size in shape[1:]]
        return (torch.randn(batch, shape[0], *sizes),)

    return sample


def sequence(length: int, width: int) -> Sampler:
    return lambda batch, small: (torch.randn(batch, 16 if small else length, width),)


def tokens(batch: int, small: bool) -> tuple[Any, ...]:
    return (torch.randint(30522, (batch, 16 if small else 1024)),)


def sentences(batch: int, small: bool) -> tuple[Any, ...]:
    length = 16 if small else 128
    places = torch.arange(length).expand(batch, -1)
    attended = places < length - 3 * (1 + torch.arange(batch)[:, None] % 4)
    return torch.randint(30522, (batch, length)), attended.long(), (places >= length // 2).long()


def latents(batch: int, small: bool) -> tuple[Any, ...]:
    return *noise(4, 64, 64, side=16)(batch, small), torch.randn(batch, 128)


@dataclass(frozen=True)
class Model:
    make: Callable[[], Any]
    sample: Sampler
    large_batch: int = 32


MODELS = {
    "resnet50": Model(resnet50, noise(3, 224, 224)),
    "bert": Model(Bert, sentences),
    "mobilenet_v2": Model(mobilenet_v2, noise(3, 224, 224)),
    "vit": Model(vit, noise(3, 224, 224)),
    "detector": Model(networks.Detector, noise(3, 640, 640), 16),
    "unet": Model(lambda: networks.UNet(2, (32, 64, 128, 256)), noise(1, 256, 256), 16),
    "denoiser": Model(networks.Denoiser, latents, 16),
    "whisper": Model(whisper, noise(80, 3000), 8),
    "listener": Model(networks.separable_listener, noise(64, 1024)),
    "vocoder": Model(networks.vocoder, noise(80, 256, side=8), 8),
    "lstm": Model(networks.lstm, sequence(150, 80)),
    "minilm": Model(lambda: Bert(384, 6), sentences),
    "llama": Model(Llama, tokens, 8),
}


def fold_norms(module: Any) -> None:
    """Each batch norm goes into the convolution before it, as exporters and compilers put it."""
    for child in module.children():
        fold_norms(child)
    for i in range(1, len(module)) if isinstance(module, nn.Sequential) else []:
        if isinstance(module[i], (nn.BatchNorm1d, nn.BatchNorm2d)):
            module[i - 1], module[i] = fuse_conv_bn_eval(module[i - 1], module[i]), nn.Identity()


def build(name: str) -> Any:
    """On the CPU, with its batch norms fitted to noise and then folded."""
    torch.manual_seed(0)
    network = MODELS[name].make()
    norms = [m for m in network.modules() if isinstance(m, (nn.BatchNorm1d, nn.BatchNorm2d))]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        network(*MODELS[name].sample(8, True))
    fold_norms(network.eval())
    return network.requires_grad_(False)
