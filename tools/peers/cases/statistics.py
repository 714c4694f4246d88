"""Medians, quantiles, histograms, covariance, and reductions that skip NaN."""

from math import inf, nan
from typing import Any

import torch

from cases.inputs import Layouts
from cases.recorder import Function, Input, Recorder, contiguous


def distinct(r: Recorder, shape: list[int], dtype: str = "f32") -> Input:
    """For calls whose choice among equal values PyTorch leaves open."""
    count = torch.Size(shape).numel()
    return r.tensor(torch.randperm(count, generator=r.generator).view(shape), dtype)


def quantile(function: Function) -> Function:
    def call(x: Any, q: Any, dims: list[int], keepdim: bool, how: str) -> Any:
        return function(x, q, dims[0] if dims else None, keepdim, interpolation=how).contiguous()

    return call


def record_order(r: Recorder, x: Layouts, gaps: Input) -> None:
    long = r.random([2, 41])
    inputs = [x.scalar, x.transposed, x.empty, gaps, long, r.random([21], "i32")]
    for name in ("median", "nanmedian"):
        r.cases(name, getattr(torch, name), inputs)
        r.cases(f"{name}_dim", contiguous(getattr(torch, name)), inputs[:5], [-1], [False])
    r.cases("median_dim", torch.median, [x.block, x.empty], [0, 1, 3], [True])
    for dtype in ("u8", "i64", "f16", "f64"):
        r.case("median_dim", torch.median, r.random([2, 14], dtype), 1, False)
    unequal = [distinct(r, [3, 20]), distinct(r, [2, 20], "i8"), r.tensor([[nan, 1, -inf, 0]])]
    r.cases("kthvalue", torch.kthvalue, unequal, [0, 1, 4, 21], [1], [False])
    r.case("kthvalue", torch.kthvalue, unequal[0], 2, 0, True)
    votes = [r.tensor([[2, 1, 2, 1, 3], [5, 4, 3, 2, 1]], dtype) for dtype in ("f32", "i64")]
    r.cases("mode", torch.mode, [*votes, x.scalar, x.empty], [0, -1], [False])

    many = r.tensor([0, 0.3, 0.5, 1])
    for name in ("quantile", "nanquantile"):
        call = quantile(getattr(torch, name))
        r.cases(name, call, [unequal[0], gaps], [0.25, many], [[], [1]], [False], ["linear"])
    call = quantile(torch.quantile)
    hows = ["lower", "higher", "midpoint", "nearest", "cubic"]
    r.cases("quantile", call, [distinct(r, [6, 2], "f64")], [0.5, 0.3], [[0]], [True], hows)
    r.cases("quantile", call, [x.empty, x.scalar, votes[1]], [0.5], [[]], [False], ["linear"])
    r.cases("quantile", call, [x.vector], [-0.1, 1.1, nan, x.matrix], [[]], [False], ["linear"])


def record_bins(r: Recorder, x: Layouts, gaps: Input) -> None:
    samples = [r.random([40]), r.random([3, 9], "f64"), gaps, x.scalar, x.empty]
    for low, high in [(0, 0), (-1, 2), (2, 1), (0, inf)]:
        r.cases("histc", torch.histc, samples, [6], [low], [high])
    r.case("histc", torch.histc, x.vector, 0, 0, 1)

    labels = [r.tensor([3, 0, 3], "i64"), r.random([3], "u8"), r.tensor([1, -1, 0], "i32")]
    weights = [None, x.vector, r.random([3], "i64"), r.random([2])]
    r.cases("bincount", torch.bincount, labels, weights, [0])
    r.cases("bincount", torch.bincount, [labels[0], r.tensor([], "i64")], [None], [6, -1])
    r.cases("bincount", torch.bincount, [x.vector, r.random([1, 2], "u8")], [None], [0])

    def search(sequence: Any, values: Any, out_int32: bool, right: bool) -> Any:
        return torch.searchsorted(sequence, values, out_int32=out_int32, right=right)

    edges = r.tensor([-2, -0.5, 0, 0, 1, 1, 2.5])
    sequences = [edges, r.tensor([[0, 1, 1], [-3, 0, 2]], "i64"), r.tensor([])]
    values = [r.random([2, 9]), r.tensor([[nan, inf], [-inf, 0]]), r.random([3], "u8"), 1]
    r.cases("searchsorted", search, sequences, values, [False], [False, True])
    r.cases(
        "bucketize",
        lambda v, b, *rest: search(b, v, *rest),
        [x.transposed],
        [edges],
        [True],
        [True],
    )


def record(r: Recorder) -> None:
    r.tolerance(8, 1)
    x, gaps = Layouts(r), r.tensor([[1, nan, 3, -2, nan], [4, 0, 2, 5, 1], [nan] * 5])
    record_order(r, x, gaps)
    record_bins(r, x, gaps)

    inputs = [x.scalar, x.transposed, x.empty, gaps, r.random([2, 3], "i32")]
    for name in ("nansum", "nanmean"):
        r.cases(name, getattr(torch, name), inputs, [[], [-1]], [False])
    r.cases("count_nonzero", torch.count_nonzero, [gaps], [[], [0]])
    special = [r.tensor([nan, inf, -inf, 1], dtype) for dtype in ("f32", "f16")]
    r.cases("nan_to_num", torch.nan_to_num, special, [2.0], [7.0], [-8.0])
    r.cases("nan_to_num", lambda t, *_: t.nan_to_num(), [*special, inputs[4]], [0], [inf], [-inf])
    for name in ("cummax", "cummin"):
        scanned = [*inputs, r.random([2, 9], "bool"), r.random([9, 2], "bf16")]
        r.cases(name, contiguous(getattr(torch, name)), scanned, [0, -1])
    row = r.random([1, 3])
    r.cases("diff", contiguous(torch.diff), [x.stepped], [1, 2, 5], [0], [None, row], [None, row])
    others = [x.scalar, r.random([5], "bool"), r.random([5], "u8")]
    r.cases("diff", torch.diff, others, [-1, 0, 1], [-1], [None], [None])

    def cov(t: Any, correction: int, fweights: Any, aweights: Any) -> Any:
        return torch.cov(t, correction=correction, fweights=fweights, aweights=aweights)

    r.tolerance(64, 1)
    table, counts = r.random([3, 5]), r.tensor([1, 2, 0, 3, 1], "i64")
    shares = r.tensor([0.5, 1, 2, 0.25, 1])
    r.cases("cov", cov, [table], [0, 1], [None, counts], [None, shares])
    r.cases("cov", cov, [table], [1], [shares, r.tensor([1, -1, 1, 1, 1], "i64")], [None])
    r.cases("cov", cov, [x.vector, x.block, r.random([2, 4], "i64")], [1], [None], [None])
    r.cases("corrcoef", torch.corrcoef, [table, r.random([2, 6], "f64")])
