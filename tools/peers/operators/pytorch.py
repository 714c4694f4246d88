"""What a user of PyTorch calls for each operator.

Without an entry here, that is the function of the same name, given the inputs in order and the
attributes by name. An entry takes the same and gives the function to time, so that turning the
arguments into PyTorch's is not timed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .library import Operator, Refused

Call = Callable[[], Any]
aten = torch.ops.aten
FLAGS = ("keepdim", "descending", "largest", "sorted", "is_causal", "upper", "right")


def before(pads: Tensor | None, x: Tensor) -> list[int]:
    return [0] * (x.ndim - 2) if pads is None else pads.tolist()[: x.ndim - 2]


def spatial(name: str, x: Tensor) -> Any:
    return getattr(functional, name.format(f"{x.ndim - 2}d"))


def pool(name: str, x: Tensor, pads: Tensor | None = None, *, kernel: Any, stride: Any) -> Call:
    return partial(spatial(name, x), x, kernel, stride, before(pads, x))


def convolve(name: str, x: Tensor, w: Tensor, b: Any = None, pads: Any = None, **rest: Any) -> Call:
    return partial(spatial(name, x), x, w, b, padding=before(pads, x), **rest)


def convolution_backward(
    which: int, g: Tensor, x: Tensor, w: Tensor, pads: Tensor, stride: Any = (1, 1), groups: int = 1
) -> Call:
    settings = (None, stride, before(pads, x), (1, 1), False, (0, 0), groups)
    wanted = (which == 0, which == 1, False)
    return lambda: aten.convolution_backward(g, x, w, *settings, wanted)[which]


def max_pool_backward(x: Tensor, g: Tensor, kernel: Any, stride: Any) -> Call:
    indices = functional.max_pool2d_with_indices(x, kernel, stride)[1]
    return partial(
        aten.max_pool2d_with_indices_backward, g, x, kernel, stride, 0, 1, False, indices
    )


def avg_pool_backward(g: Tensor, sizes: Tensor, kernel: Any, stride: Any) -> Call:
    x = g.new_empty(sizes.tolist())
    return partial(aten.avg_pool2d_backward, g, x, kernel, stride, 0, False, True, None)


def copy(x: Tensor, dtype: torch.dtype | None = None) -> Call:
    return partial(x.to, dtype or x.dtype, copy=True)


def on_complex(function: Any, *pairs: Tensor) -> Call:
    """The pairs are viewed as complex numbers beforehand, and so must lie side by side."""
    if pairs[0].itemsize == 2:
        raise Refused("PyTorch has no complex 16-bit floats on the CPU")
    return partial(function, *map(torch.view_as_complex, pairs))


def irfft(x: Tensor, odd: int) -> Call:
    return on_complex(partial(torch.fft.irfft, n=2 * x.shape[-2] - 2 + odd), x)


def stft(x: Tensor, window: Tensor, hop: int) -> Call:
    n = len(window)
    return lambda: torch.stft(x, n, hop, n, window, center=False, return_complex=True).mT


def istft(x: Tensor, window: Tensor, hop: int) -> Call:
    n = len(window)
    return on_complex(lambda z: torch.istft(z.mT, n, hop, n, window, center=False), x)


def svd(x: Tensor, mode: str = "reduced") -> Call:
    if mode == "values":
        return lambda: (x.new_empty(0), torch.linalg.svdvals(x))
    return partial(torch.linalg.svd, x, full_matrices=False)


def index_put(x: Tensor, values: Tensor, *indices: Tensor, dims: Any, accumulate: int = 0) -> Call:
    if accumulate and len(dims) == 1:
        return partial(torch.index_add, x, 0, indices[0], values)
    return partial(torch.index_put, x, indices, values, bool(accumulate))


def median(x: Tensor, dim: int) -> Call:
    if x.stride(dim) == 0:
        raise Refused("PyTorch 2.9 reads a broadcast dimension as if it were dense")
    return partial(torch.median, x, dim)


def prod(x: Tensor, dims: list[int]) -> Call:
    if len(dims) > 1:
        raise Refused("PyTorch multiplies along one dimension")
    return partial(torch.prod, x, dims[0])


def scatter(x: Tensor, index: Tensor, source: Tensor, dim: int, reduce: str = "") -> Call:
    if reduce in ("", "sum"):
        return partial(torch.scatter_add if reduce else torch.scatter, x, dim, index, source)
    return partial(torch.scatter_reduce, x, dim, index, source, reduce)


def pad(x: Tensor, pads: Tensor, mode: str) -> Call:
    return partial(functional.pad, x, pads.view(2, -1).T.flip(0).flatten().tolist()[:4], mode)


def interpolate(x: Tensor, sizes: Tensor, mode: str, antialias: int = 0, **_: Any) -> Call:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return partial(functional.interpolate, x, sizes.tolist(), mode=mode, antialias=bool(antialias))


def recurrent(x: Tensor, *weights: Tensor, kind: str) -> Call:
    state = x.new_zeros(1, x.shape[1], weights[1].shape[1])
    states = (state, state) if kind == "lstm" else state
    return lambda: getattr(torch, kind)(x, states, weights, True, 1, 0.0, False, False, False)[0]


def adam_step(x: Tensor, g: Tensor, mean: Tensor, square: Tensor, *_: Tensor) -> Call:
    """In place, and with other settings, so only its time is compared."""
    if not x.is_contiguous():
        raise Refused("PyTorch's fused step takes one layout for all four")
    lists = [[tensor.clone()] for tensor in (x, g, mean, square)]
    settings = {"lr": 0.01, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "eps": 1e-8}
    step = [x.new_ones((), dtype=torch.float32)]
    return partial(torch._fused_adam_, *lists, [], step, amsgrad=False, maximize=False, **settings)


def batch_norm_training(x: Tensor, w: Tensor, b: Tensor) -> Call:
    return lambda: functional.batch_norm(x, None, None, w, b, training=True)


def batch_norm_backward(g: Tensor, x: Tensor, w: Tensor, mean: Tensor, var: Tensor) -> Call:
    saved = (mean, (var + 1e-5).rsqrt())
    return partial(
        aten.native_batch_norm_backward, g, x, w, None, None, *saved, True, 1e-5, [True] * 3
    )


def layer_norm_backward(g: Tensor, x: Tensor, w: Tensor) -> Call:
    saved = aten.native_layer_norm(x, w.shape, w, w, 1e-5)[1:]
    return partial(aten.native_layer_norm_backward, g, x, w.shape, *saved, w, w, [True] * 3)


def group_norm_backward(g: Tensor, x: Tensor, w: Tensor, groups: int) -> Call:
    sizes = (*x.shape[:2], x[0, 0].numel(), groups)
    saved = aten.native_group_norm(x, w, w, *sizes, 1e-5)[1:]
    backward = aten.native_group_norm_backward
    return lambda: backward(g.contiguous(), x, *saved, w, *sizes, [True] * 3)


def overlap_add(x: Tensor, kernel: list[int], stride: list[int]) -> Call:
    sizes = [(n - 1) * step + k for n, step, k in zip(x.shape[2:], stride, kernel, strict=True)]
    return lambda: functional.fold(x.flatten(2), sizes, kernel, stride=stride)


def vision() -> Any:
    import torchvision  # seconds to import, so only for its own operators

    return torchvision.ops


def region(name: str, x: Tensor, boxes: Tensor, batch: Tensor, size: Any, **rest: Any) -> Call:
    regions = torch.cat([batch[:, None].to(boxes.dtype), boxes], 1)
    return partial(getattr(vision(), name), x, regions, size, **rest)


def random(name: str, _: Tensor, sizes: Tensor, dtype: torch.dtype, **rest: Any) -> Call:
    return partial(getattr(torch, name), size=sizes.tolist(), dtype=dtype, **rest)


def with_numbers(function: Any, x: Tensor, *others: Tensor | None) -> Call:
    return partial(function, x, *(t if t is None or t.ndim else t.item() for t in others))


ENTRIES: dict[str, Callable[..., Call]] = {
    "adam_step": adam_step,
    "arange": lambda end: partial(torch.arange, end.item()),
    "avg_pool": partial(pool, "avg_pool{}"),
    "avg_pool_backward": avg_pool_backward,
    "batch_norm": lambda *inputs: partial(functional.batch_norm, *inputs),
    "batch_norm_backward": batch_norm_backward,
    "batch_norm_training": batch_norm_training,
    "binary_cross_entropy": lambda x, y: partial(
        functional.binary_cross_entropy, x, y, reduction="none"
    ),
    "cat": lambda *tensors, dim: partial(torch.cat, tensors, dim),
    "clamp": partial(with_numbers, torch.clamp),
    "cov": lambda x, normalize=0: partial(torch.corrcoef if normalize else torch.cov, x),
    "conv_transpose": partial(convolve, "conv_transpose{}"),
    "convolution": partial(convolve, "conv{}"),
    "convolution_backward_input": lambda g, w, sizes, pads, **rest: convolution_backward(
        0, g, g.new_empty(sizes.tolist()), w, pads, **rest
    ),
    "convolution_backward_weight": lambda x, g, sizes, pads, **rest: convolution_backward(
        1, g, x, g.new_empty(sizes.tolist()), pads, **rest
    ),
    "copy": copy,
    "einsum": lambda *operands, equation: partial(torch.einsum, equation, *operands),
    "fft": partial(on_complex, torch.fft.fft),
    "rfft": lambda x: partial(torch.fft.rfft, x),
    "irfft": irfft,
    "stft": stft,
    "istft": istft,
    "complex_mul": partial(on_complex, torch.mul),
    **{name: partial(partial, getattr(torch.linalg, name)) for name in ("cholesky", "cross", "qr")},
    "eigh": lambda x, vectors=1: partial(
        torch.linalg.eigh if vectors else torch.linalg.eigvalsh, x
    ),
    "lstsq": lambda a, b: lambda: torch.linalg.lstsq(a, b).solution,
    "solve": lambda a, b: partial(torch.linalg.solve, a, b),
    "solve_triangular": lambda a, b: partial(torch.linalg.solve_triangular, a, b, upper=False),
    "svd": svd,
    "flip": lambda x, dims: partial(torch.flip, x, dims),
    "gather": lambda x, index, dim: partial(torch.gather, x, dim, index),
    "gelu": lambda x, approximate=0: partial(
        functional.gelu, x, approximate="tanh" if approximate else "none"
    ),
    "grid_sample": lambda x, grid, mode: partial(
        functional.grid_sample, x, grid, mode, align_corners=False
    ),
    "index": lambda x, *indices, dims: lambda: x[indices],
    "index_put": index_put,
    "group_norm": lambda x, w, b, groups: partial(functional.group_norm, x, groups, w, b),
    "group_norm_backward": group_norm_backward,
    "index_select": lambda x, index, dim=0: partial(torch.index_select, x, dim, index),
    "interpolate": interpolate,
    "layer_norm": lambda x, w, b: partial(functional.layer_norm, x, w.shape, w, b),
    "layer_norm_backward": layer_norm_backward,
    "masked_scaled_dot_product_attention": lambda *inputs: partial(
        functional.scaled_dot_product_attention, *inputs
    ),
    "max_pool": partial(pool, "max_pool{}"),
    "max_pool_backward": max_pool_backward,
    "max_pool_with_indices": partial(pool, "max_pool{}_with_indices"),
    "median": median,
    "nms": lambda boxes, scores, limit: partial(vision().nms, boxes[0], scores[0, 0], limit.item()),
    "overlap_add": overlap_add,
    "pad": pad,
    "pow": partial(with_numbers, torch.pow),
    "prod": prod,
    **{name: partial(random, name) for name in ("rand", "randn", "randint")},
    "recurrent": recurrent,
    "relu_backward": lambda g, x: partial(aten.threshold_backward, g, x, 0),
    "repeat": lambda x, repeats: partial(x.repeat, repeats.tolist()),
    "rms_norm": lambda x, w: partial(functional.rms_norm, x, w.shape, w, 1e-5),
    **{name: partial(region, name) for name in ("roi_align", "roi_pool")},
    "scatter": scatter,
    "softmax_backward": lambda g, y, dim: partial(torch._softmax_backward_data, g, y, dim, y.dtype),
    "sort": lambda x, dim: partial(torch.sort, x, dim=dim, stable=True),
    "topk": lambda x, k, dim: partial(torch.topk, x, k.item(), dim),
    **{name: partial(with_numbers, getattr(torch, name)) for name in ("tril", "triu")},
    "trunc_divide": lambda x, y: partial(torch.div, x, y, rounding_mode="trunc"),
    "unique": lambda x: partial(torch.unique, x, return_inverse=True, return_counts=True),
}


def namesake(name: str) -> Any:
    homes = (torch, torch._C._nn, functional, torch.linalg, torch.special)
    return next((getattr(home, name) for home in homes if hasattr(home, name)), None)


def has_call(op: Operator) -> bool:
    """PyTorch's `dequantize` is for tensors of its own quantised types."""
    return op.name in ENTRIES or (op.name != "dequantize" and callable(namesake(op.name)))


def call_of(op: Operator, inputs: list[Tensor | None], attributes: dict[str, Any]) -> Call:
    if op.name in ENTRIES:
        return ENTRIES[op.name](*inputs, **attributes)
    named = {
        "dim" if name == "dims" else name: bool(value) if name in FLAGS else value
        for name, value in attributes.items()
    }
    return partial(namesake(op.name), *inputs, **named)
