"""Calls of operators for the tests, by family.

`x` is f32 [2, 3, 4], `p` is f32 [2, 2, 5, 6], and `n` is i64 [2, 3] in [0, 3).
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from programs import files

aten = torch.ops.aten


def elementwise(x: Tensor, p: Tensor, n: Tensor) -> list[Any]:
    y, rows = x.flip(0), x.shape[0]
    return [
        *(x.add(y, alpha=2), 1 - x, x.div(y, rounding_mode="floor"), x.fmod(0.3), 2**x, n // 2),
        *(n * 0.5, n.div(2, rounding_mode="trunc"), x * rows, n / rows, n & 1, ~n, n << 2),
        *(x.addcmul(y, y, value=3), x.lerp(y, 0.25), x.clamp(min=y), x.clamp_max(0.1), x >= y),
        *(torch.where(x > 0, x, 2.0), x.masked_fill(y < 0, -9), x.round(decimals=1), x.erfc()),
        *(x.hypot(y), x.copysign(y), x.logaddexp(y), x.sinc(), x.log().nan_to_num(), x.frac()),
        *(F.gelu(x, approximate="tanh"), F.elu(x, 0.5), F.softplus(x, 2), F.logsigmoid(x)),
        *(F.hardtanh(x, -0.5, 0.2), F.leaky_relu(x), F.softshrink(x), F.threshold(x, 0.1, 5)),
        *(F.glu(x), F.prelu(x, y[0, :, 0]), x.log_softmax(1), x.to(torch.int32), x.half().float()),
        torch.view_as_real(torch.view_as_complex(x[..., :2].clone()) * torch.polar(x, y)[..., 0]),
    ]


def shapes(x: Tensor, p: Tensor, n: Tensor) -> list[Any]:
    rows, height = x.shape[0], p.shape[2]
    return [
        *(x.unflatten(2, (2, -1)).movedim(0, 2), x[:, None].squeeze(1).mT, x[:, -2:, 1::2]),
        *(x.narrow(2, -3, 2), x.unfold(2, 2, 1), p.diagonal(1, 2, 3), x[0].diag_embed(-1)),
        *(x.split([1, 3], 2), x.chunk(2, 1), x.tensor_split(3, 2), x.unbind(1), x.repeat(2, 1, 2)),
        *(x.repeat_interleave(2, 1), x.roll((1, -1), (0, 2)), x.rot90(1, (1, 2)), p.tril(-1)),
        *(F.pad(p, (1, -2, 0, height // 2), value=3), F.pad(p, (2, 1, 1, 0), "reflect")),
        *(F.pixel_shuffle(p.repeat(1, 2, 1, 1), 2), torch.hstack([x, x]), torch.stack([n, n], -1)),
        *(x.slice_scatter(x[..., :2] * 0, 2, 0, 4, 2), x.select_scatter(x[:, 0] + 1, 1, -1)),
        *(x.clone().as_strided((2, 2), (5, 1), 3), torch.arange(1, height, 2), torch.eye(rows, 3)),
        *(torch.linspace(-1, 2, 4), x.new_full((rows, 2), 1.5), torch.hann_window(6)),
        *(torch.meshgrid(x[0, 0], x[0, 1], indexing="xy"), F.one_hot(n, 4)),
    ]


def indexing(x: Tensor, p: Tensor, n: Tensor) -> list[Any]:
    index = n[..., None].expand(-1, -1, 4)
    return [
        *(x[:, n[0]], x[0, n, n], x[x > 0], x.index_put((n[0, :1] * 0,), x[0], True), n.nonzero()),
        *(x.gather(1, index), x.scatter_add(1, index, x), x.scatter(1, index[:, :1], 5.0)),
        *(x.scatter_reduce(1, index, x, "mean", include_self=False), x.index_fill(2, n[0], -1)),
        *(
            x.index_add(1, n[0], x, alpha=2),
            x.masked_scatter(x > 0, x.flip(1)),
            torch.isin(n, n[0, :1]),
        ),
        F.embedding_bag(n[0], x[0], torch.tensor([0, 2]), mode="max", padding_idx=1),
        *(x.sum((0, 2), True), n.sum(dtype=torch.float64), x.prod(1), x.logsumexp(1), x.max(1)),
        *(x.argmin(), (x > 1).any(2), torch.var_mean(x, 1, correction=0), x.std(), x.cumsum(1)),
        *(x.norm(3, 1), F.normalize(x), F.cosine_similarity(x, x.flip(0)), x.sort(1, True)),
        *(
            x.topk(2),
            x.median(2),
            x.cummax(1),
            x.diff(dim=1),
            torch.bucketize(x, x[0, 0].sort()[0]),
        ),
        *(x @ x.mT, torch.baddbmm(x[..., :3], x, x.mT, beta=2, alpha=3), x[0, 0].outer(x[0, 1])),
        *(torch.cdist(x, x.flip(1), 3), F.pdist(x[0]), torch.fft.irfft(torch.fft.rfft(x) * 2, 4)),
        torch.stft(p[0, 0], 4, 2, window=torch.hann_window(4), return_complex=True).abs(),
        *(torch.einsum("bij,bik->jk", x, x), torch.tensordot(x, x, ([0, 2], [0, 2]))),
    ]


def layers(x: Tensor, p: Tensor, n: Tensor) -> list[Any]:
    kernel, channel = p[:2, :, :2, :3], x[0, 0, :2]
    largest, places = F.max_pool2d(p, 2, 2, 1, ceil_mode=True, return_indices=True)
    columns = F.unfold(p, 2, 2, 1, 2)
    gates = x[:2].reshape(6, 4)
    return [
        *(
            F.conv2d(p, kernel, channel, padding="same"),
            F.conv2d(p[0], kernel[:, :1], None, 2, 1, 1, 2),
        ),
        *(F.conv_transpose2d(p[..., :2, :2], kernel, None, 2, 1, 1), F.conv1d(x, x[:2], padding=1)),
        *(largest, places, F.avg_pool2d(p, 3, 2, 1, True, divisor_override=5), F.max_pool1d(x, 2)),
        *(F.avg_pool2d(p, (3, 2)), F.adaptive_avg_pool2d(p, (2, 4)), columns),
        *(F.adaptive_max_pool2d(p, (3, 2), True), F.fold(columns, p.shape[2:], 2, 2, 1, 2)),
        *(F.interpolate(p, scale_factor=1.4), F.interpolate(p, (3, 4), mode="bicubic")),
        F.interpolate(p, (p.shape[2] - 1, 3), mode="bilinear", align_corners=True),
        F.grid_sample(
            p, F.affine_grid(x[:, :2, :3], [p.shape[0], 2, 2, 3], False), align_corners=False
        ),
        *(F.group_norm(p, 1, channel, channel), F.instance_norm(p), F.rms_norm(x, (4,), x[0, 0])),
        *(
            torch._weight_norm(kernel, channel[:, None, None, None]),
            F.batch_norm(p, None, None, training=True),
        ),
        F.scaled_dot_product_attention(
            p, p[:, :1], p[:, 1:], is_causal=True, scale=0.3, enable_gqa=True
        ),
        *(
            torch.gru_cell(x[:, 0], x[:, 1, :2], gates, gates[:, :2]),
            F.smooth_l1_loss(x, x.flip(0)),
        ),
        F.cross_entropy(x.mT, n, x[0, 0].abs(), ignore_index=1, label_smoothing=0.1),
        torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 15),
    ]


def sizes(x: Tensor, p: Tensor, n: Tensor) -> list[Any]:
    """Sizes where an operator wants constants, which only a trace keeps symbolic."""
    height = p.shape[2]
    return [
        *(F.avg_pool2d(p, (height, 2)), p.unfold(2, height - 1, 1), torch.linspace(-1, 2, height)),
        *(p.diagonal(1, 2, 3), F.adaptive_avg_pool2d(p, (2, 4)), F.adaptive_max_pool2d(p, 3, True)),
        *(p[:, :1].squeeze(), p.squeeze(2), F.interpolate(p, scale_factor=1.4)),
    ]


def backward(x: Tensor, p: Tensor, n: Tensor) -> list[Any]:
    kernel, row, channel, everything = p[:2, :, :2, :3], x[0, 0], x[0, 0, :2], [True] * 3
    _, mean, rstd = aten.native_layer_norm(x, [4], row, row, 1e-5)
    _, group_mean, group_rstd = aten.native_group_norm(p, channel, None, 2, 2, 30, 1, 1e-5)
    pooled, places = F.max_pool2d(p, 2, return_indices=True)
    window = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1)
    return [
        aten.convolution_backward(F.conv2d(p, kernel), p, kernel, [2], *window, everything),
        aten.native_layer_norm_backward(x.flip(0), x, [4], mean, rstd, row, row, everything),
        aten.native_group_norm_backward(
            p.flip(0), p, group_mean, group_rstd, channel, 2, 2, 30, 1, everything
        ),
        aten.avg_pool2d_backward(pooled, p, [2, 2], [2, 2], [0, 0], False, True, None),
        aten._adaptive_avg_pool2d_backward(pooled, p),
        aten.max_pool2d_with_indices_backward(pooled, p, [2, 2], [], [0, 0], [1, 1], False, places),
        aten.embedding_dense_backward(x, n, 4, 1, True),
    ]


FAMILIES = [elementwise, shapes, indexing, layers, sizes, backward]


class Family(torch.nn.Module):
    def __init__(self, calls: Callable[[Tensor, Tensor, Tensor], list[Any]]) -> None:
        super().__init__()
        self.calls = calls

    def forward(self, x: Tensor, p: Tensor, n: Tensor) -> tuple[Tensor, ...]:
        return tuple(files.tensors_of(self.calls(x, p, n)))
