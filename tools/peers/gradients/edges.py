"""Where a derivative is a convention: ties, kinks, zeros and masks. Also 16 bits, and printing."""

from math import inf, nan

import torch
import torch.nn.functional as F
from cases.layers import attention
from cases.recorder import Recorder
from cases.reductions import spread

KINKS = [-3, -1, 0, 1, 2, 3, 6, 20]


def kinks(r: Recorder) -> None:
    x = [r.tensor(KINKS)]
    for name in ("relu", "hardsigmoid", "hardswish", "selu", "silu", "mish"):
        r.cases(name, getattr(F, name), x)
    for name in ("abs", "sqrt", "rsqrt", "sign", "square", "acos", "asin", "acosh", "atanh", "log"):
        r.cases(name, getattr(torch, name), x)
    r.cases("leaky_relu", F.leaky_relu, x, [0.1, -1.0])
    r.cases("elu", F.elu, x, [0.5])
    r.cases("celu", F.celu, x, [2.0])
    r.cases("softplus", F.softplus, x, [1.0], [2.0, 20.0])
    r.cases("hardtanh", F.hardtanh, x, [-1.0, 0.0], [0.0, 6.0])
    r.cases("prelu", F.prelu, x, [r.tensor([0.25])])
    r.cases("clamp", torch.clamp, x, [None, 0, 2], [None, 1, 2])
    bounds = [None, r.tensor(1), r.tensor(KINKS), r.tensor(KINKS[::-1])]
    r.cases("clamp", torch.clamp, x, bounds, bounds)
    r.cases("pow", torch.pow, x, [0, 1, 2, 3, 0.5, -1, 1.5])
    r.cases("pow", torch.pow, [0, 1, 2.5], x)
    others = [*x, r.tensor(0), r.tensor(2)]
    for name in ("maximum", "minimum", "atan2", "fmod", "remainder", "pow", "div"):
        r.cases(name, getattr(torch, name), x, others)
    r.cases("fmod", torch.fmod, x, [2])
    r.cases("remainder", torch.remainder, x, [2])


def ties_and_zeros(r: Recorder) -> None:
    ties = [r.tensor([[2, 1, 2, 1], [0, 0, 0, 0], [1, 0, 3, 3]])]
    zeros = [r.tensor([[2, 0, 3, 4], [0, 5, 0, 2], [1, 2, 3, 0]])]
    for name in ("amax", "amin", "logsumexp"):
        r.cases(name, getattr(torch, name), ties, [[0], [1]], [False])
    r.cases("prod", lambda x, dims, keep: x.prod(*dims, keep), ties + zeros, [[0], [1]], [False])
    for name in ("sum", "prod", "mean"):
        r.cases(name, lambda x, *_, name=name: getattr(torch, name)(x), zeros, [[]], [False])
    for name in ("sum", "mean"):
        r.cases(name, getattr(torch, name), zeros, [[1]], [False, True])
    r.cases("cumprod", torch.cumprod, ties + zeros, [0, 1])
    for name in ("max", "min"):
        r.cases(name, getattr(torch, name), ties)
        r.cases(f"{name}_dim", getattr(torch, name), ties, [0, 1], [False, True])
    r.cases("sort", torch.sort, [r.tensor([[3, 1, 2]])], [1], [False, True])
    for name in ("var", "std"):
        r.cases(name, spread(getattr(torch, name)), ties, [[1]], [0, 1], [False])
    r.cases("normalize", F.normalize, ties + zeros, [0.5, 1.0, 2.0, 3.0, inf], [1], [1e-3])
    r.cases("layer_norm", F.layer_norm, ties, [[4]], [None], [None], [1e-2])

    plane = r.tensor([[[[1, 1, 0, 2], [1, 1, 2, 2], [nan, 0, -inf, -inf], [0, nan, -inf, -inf]]]])
    r.cases("max_pool2d", F.max_pool2d, [plane], [[2], [3]], [[1], [2]], [[0], [1]], [[1]], [False])
    level = r.tensor([[[[1, 1, 0], [1, 1, 1], [0, 1, 1]]]])
    r.cases("adaptive_max_pool2d", F.adaptive_max_pool2d, [level], [[1, 1], [2, 2], [1, 3]])
    places = r.tensor([[0, 0, 1, 1], [2, 2, 2, 0], [1, 1, 3, 3]], "i64")
    hows = ["sum", "prod", "amax", "amin"]
    r.cases("scatter_reduce", torch.scatter_reduce, ties + zeros, [1], [places], ties + zeros, hows)


def masks(r: Recorder) -> None:
    scores = r.tensor([[0, -inf, 1], [-inf, -inf, 2]])
    for name in ("softmax", "log_softmax"):
        r.case(name, getattr(torch, name), scores, 1)
    r.case("logsumexp", torch.logsumexp, scores, [1], False)
    for target in ([2, 2], [0, -100]):
        classes = r.tensor(target, "i64")
        r.case(
            "cross_entropy",
            lambda x, t, *_: F.cross_entropy(x, t),
            scores,
            classes,
            None,
            -100,
            "mean",
        )
    query, hidden = r.random([1, 1, 2, 2]), r.tensor([[0, 0], [1, 0]], "bool")
    r.case(
        "scaled_dot_product_attention", attention, query, query, query, hidden, False, 0.0, False
    )


def losses(r: Recorder) -> None:
    reductions = ["mean", "none"]
    scores, targets = [r.tensor([-100, -1, 0, 0, 50])], [r.tensor([1, 0.25, 0, 1, 0])]
    weights = [None, r.tensor([1, 2, 0, 0.5, 1])]
    r.cases(
        "mse_loss", lambda x, t, how: F.mse_loss(x, t, reduction=how), scores, targets, reductions
    )
    r.cases(
        "binary_cross_entropy",
        lambda x, t, w, how: F.binary_cross_entropy(x, t, w, reduction=how),
        [r.tensor([0, 0.5, 0, 1, 1])],
        [r.step("detach", torch.detach, *targets)],
        [None],
        reductions,
    )
    r.cases(
        "binary_cross_entropy_with_logits",
        lambda x, t, w, p, how: F.binary_cross_entropy_with_logits(
            x, t, w, pos_weight=p, reduction=how
        ),
        scores,
        targets,
        weights,
        weights,
        reductions,
    )


def halves(r: Recorder) -> None:
    r.tolerance(8, 1)
    for dtype in ("f16", "bf16"):
        x, row, wide = r.random([2, 3], dtype), r.random([3], dtype), r.random([3])
        r.cases("mul", torch.mul, [x], [row, wide, 0.5])
        r.case("matmul", torch.matmul, x, row)
        r.case("linear", F.linear, x, x, None)
        r.case("softmax", torch.softmax, x, 1)
        r.case("layer_norm", F.layer_norm, x, [3], row, row, 0.1)
        r.case("mean", torch.mean, x, [0], False)
        r.case("tanh", torch.tanh, x)
        r.cases("to", torch.Tensor.to, [x, wide], [torch.float64, torch.float16])


def names(r: Recorder) -> None:
    thin = [r.random([1, 2, 1])]
    r.cases("squeeze", lambda x, dims: x.squeeze(*dims), thin, [[], [0], [0, 2]])
    r.cases("squeeze_", lambda x, dims: x.squeeze_(*dims), thin, [[], [0], [0, 2]])
    for values, dtype in ((3, "f32"), ([], "f32"), ([1.5, 2], "f64"), (list(range(11)), "f32")):
        r.case("tensor_text", str, r.step("neg", torch.neg, r.tensor(values, dtype)))


def record(r: Recorder) -> None:
    kinks(r)
    ties_and_zeros(r)
    masks(r)
    losses(r)
    names(r)
    halves(r)
