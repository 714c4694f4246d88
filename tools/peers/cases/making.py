"""Making tensors, reading single elements, and printing."""

from math import inf, nan
from typing import Any

import torch
from dtypes import DTYPES

from cases.inputs import SPECIAL, Layouts
from cases.recorder import Recorder, contiguous


def element(x: Any, indices: list[int]) -> Any:
    if len(indices) != x.ndim:
        raise IndexError("tenon takes one index for each dimension")
    return x[tuple(indices)].item()


def creation(r: Recorder, layouts: Layouts) -> None:
    every = [None, *DTYPES.values()]
    some = [None, torch.uint8, torch.int64, torch.float16, torch.float64]
    shapes = [[], [3], [2, 0], [2, 2], [-1]]
    r.cases("zeros", lambda d, shape: torch.zeros(shape, dtype=d), some, shapes)
    r.cases("ones", lambda d, shape: torch.ones(shape, dtype=d), every, [[2]])
    values = [2.5, 300.0, -7e9, nan, -inf]
    r.cases("full", lambda v, d, shape: torch.full(shape, v, dtype=d), values, every[:-4], [[2]])
    r.cases("eye", lambda n, m, d: torch.eye(n, m, dtype=d), [0, 2, -1], [3, 1], some)
    for name in ("zeros_like", "ones_like"):
        like = contiguous(lambda x, d, name=name: getattr(torch, name)(x, dtype=d))
        r.cases(name, like, layouts.all(), [None, torch.bool])
    full_like = contiguous(lambda x, v, d: torch.full_like(x, v, dtype=d))
    r.cases("full_like", full_like, [layouts.transposed, r.random([2], "i8")], [1.5, 200.0], some)

    r.tolerance(2, 1)
    whole = [(0, 5, 1), (5, 0, -2), (3, 3, 1), (0, 5, 0), (0, 5, -1), (1, 10, 4)]
    for bounds in whole:
        r.cases("arange", lambda *a: torch.arange(*a[:3], dtype=a[3]), *zip(bounds), some)
    for reals in [(0, 1, 0.1), (1, -1, -0.3), (0.5, 3, 1), (0, inf, 1), (0, 1, nan)]:
        floats = [None, torch.float16, torch.float64]
        r.cases("arange", lambda *a: torch.arange(*a[:3], dtype=a[3]), *zip(reals), floats)
    for dtype, numbers in (("i64", [1, 8, 3]), ("i64", [4, -3, -2]), ("f32", [0.5, 2, 0.4])):
        r.case("arange_tensors", torch.arange, *(r.tensor(n, dtype) for n in numbers))
    ends = [(0.0, 1.0), (10.0, 2.5)]
    for pair in ends:
        counts = [0, 1, 2, 7, -1]
        r.cases("linspace", lambda *a: torch.linspace(*a[:3], dtype=a[3]), *zip(pair), counts, some)
    r.tolerance(0)


def record(r: Recorder) -> None:
    layouts = Layouts(r)
    creation(r, layouts)
    dtypes = [r.random([2, 3], dtype) for dtype in DTYPES]
    r.cases("item_as_double", lambda x: float(x.item()), [*layouts.all(), r.random([1, 1], "i8")])
    places = [[], [0], [1, -1], [2, 0], [0, -4], [1, 2, 1]]
    r.cases("get_as_double", lambda x, i: float(element(x, i)), layouts.all(), places)
    large = r.tensor([[0, 0, 2**63 - 1]], "i64")
    r.cases("get_as_int64", lambda x, i: int(element(x, i)), [*dtypes, large], [[-1, 2]])
    printed = [*layouts.all(), *dtypes, r.tensor(SPECIAL), r.tensor([1e-6, 1, 1e9]), large]
    r.cases("tensor_text", str, [*printed, r.random([30]), r.random([2, 25], "i32")])
