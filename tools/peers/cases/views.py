"""Views, and the calls that give a view where they can."""

from math import inf, nan
from typing import Any

import torch
from dtypes import DTYPES

from cases.inputs import Layouts
from cases.recorder import VIEWS, Recorder

END = 2**63 - 1
SUBSCRIPTS = """0 | -1 | 5 | : | 1: | :-1 | ::2 | 1, ::2 | ..., 0 | 0, ..., 1: | None | :, None, 1 |
    ... | ..., None | 0, 0, 0, 0 | 9:, :9 | -9:1 | ::-1 | ::0 | 2:1 | 1,"""


def subscript(x: Any, text: str) -> Any:
    return eval(f"x[{text}]", {"x": x})


def reshaping(r: Recorder, layouts: Layouts) -> None:
    shapes = [[-1], [3, 2], [2, 1, 3], [2, -1], [], [0, 5], [-1, -1], [6, 2], [-2, 3]]
    r.cases("view", torch.Tensor.view, layouts.all(), shapes)
    r.cases("reshape", torch.reshape, layouts.all(), shapes)
    r.cases("flatten", torch.flatten, layouts.all(), [0, 1], [-1, 0])
    few = [layouts.scalar, layouts.empty, layouts.stepped, layouts.permuted]
    r.cases("transpose", torch.transpose, few, [0, -1], [0, 1, 2])
    r.cases("movedim", torch.movedim, few, [0, -1], [0, 1, 2])
    r.cases("permute", torch.permute, few, [[], [1, 0], [-1, 0, 1], [0, 0], [0, 2]])
    r.cases("unsqueeze", torch.unsqueeze, few, [0, -1, 2, -4])
    thin = [r.random([1, 3, 1]), r.random([1]), layouts.scalar, layouts.matrix]
    dims = [[], [0], [-1], [0, 2], [1], [0, 0]]
    r.cases("squeeze", lambda x, d: x.squeeze(d) if d else x.squeeze(), thin, dims)
    sizes = [[2, 3, 2], [-1, -1, 4], [2, 1, 3, 1], [-1, 2, 3], [3], [0], [], [2, 4, 1]]
    r.cases("expand", VIEWS["expand"], thin, sizes)


def cutting(r: Recorder, layouts: Layouts) -> None:
    long = r.view("transpose", r.random([5, 2], "i32"), 0, 1)
    few = [layouts.scalar, layouts.empty, long]
    r.cases("slice", VIEWS["slice"], [long], [1], [0, 2, -2, -9, 9], [END, 3, -1, 0], [1, 2])
    r.cases("slice", VIEWS["slice"], few, [0, -1, 2], [1], [END], [1, 0, -1])
    r.cases("select", torch.select, few, [0, -1, 2], [0, -1, 4, 5, -6])
    r.cases("narrow", torch.narrow, few, [0, -1], [0, 2, -2, 6], [0, 2, 3, -1])
    r.cases("unfold", torch.Tensor.unfold, [long, layouts.empty], [0, -1], [1, 2, 6], [1, 2, 0])
    for name in ("split", "chunk", "tensor_split"):
        r.cases(name, getattr(torch, name), few, [1, 2, 4, 7, 0], [0, -1])
    lists = [[2, 3], [0, 5, 0], [1, 1], [6, -1], [3, 1]]
    r.cases("split_with_sizes", torch.split_with_sizes, few, lists, [0, -1])
    r.cases("tensor_split_at", torch.tensor_split, few, [*lists, []], [-1])
    r.cases("unbind", torch.unbind, few, [0, -1, 2])
    texts = [text.strip() for text in SUBSCRIPTS.split("|")]
    r.cases("index", subscript, [layouts.scalar, long, layouts.permuted], texts)


def conversions(r: Recorder, layouts: Layouts) -> None:
    r.cases("contiguous", torch.Tensor.contiguous, layouts.all())
    r.cases("clone", torch.clone, layouts.all())
    r.cases("to", torch.Tensor.to, layouts.all(), [torch.float32, torch.int16])
    dtypes = list(DTYPES.values())
    sources = [r.tensor([0, 1, 100], name) for name in DTYPES]
    sources += [r.tensor([-1, 300, 70000, 2**40 + 1], "i64"), r.tensor([0.9, 2.5, 126.7], "f64")]
    r.cases("to", torch.Tensor.to, sources, dtypes)
    awkward = r.tensor([nan, inf, -0.0, 65519, 65520, 6e-8, 2e-8, 1e-40, 1.00390625, 1.01171875])
    r.cases("to", torch.Tensor.to, [awkward], [torch.bool, *dtypes[-4:]])


def record(r: Recorder) -> None:
    layouts = Layouts(r)
    reshaping(r, layouts)
    cutting(r, layouts)
    conversions(r, layouts)
    a, b, c = layouts.vector, r.random([2]), layouts.scalar
    grids = [(a,), (a, b), (b, c, a), (a, r.random([0])), (a, layouts.matrix), ()]
    grids.append((a, r.random([2], "f64")))
    r.cases("meshgrid", lambda v, i: torch.meshgrid(v, indexing=i), grids, ["ij", "xy", "yx"])
