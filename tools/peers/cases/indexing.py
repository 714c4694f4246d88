"""Indexing by tensors. NumPy says which elements a subscript picks, and PyTorch moves them."""

from typing import Any

import numpy as np
import torch

from cases.inputs import EVERYDAY, Layouts
from cases.recorder import Function, Recorder, contiguous


def places(x: Any, subscript: str, indices: list[Any]) -> Any:
    """The numbers of the elements that x[subscript] picks."""
    given = iter([index.numpy() for index in indices])
    numbers = np.arange(x.numel()).reshape(x.shape)
    code = f"numbers[{subscript.replace('?', 'next(given)')}]"
    return torch.from_numpy(np.array(eval(code, {"numbers": numbers, "given": given}), order="C"))


def index_by(x: Any, subscript: str, indices: list[Any]) -> Any:
    return x.flatten()[places(x, subscript, indices)].clone()


def assign(x: Any, subscript: str, indices: list[Any], values: Any) -> Any:
    picked = places(x, subscript, indices)
    spread = torch.zeros(picked.shape, dtype=x.dtype)
    spread[...] = values
    return x.index_put_(torch.unravel_index(picked, x.shape), spread)


def record_subscripts(r: Recorder) -> None:
    x = r.random([3, 2, 4])
    pair, column = r.tensor([2, -3], "i64"), r.tensor([[1], [0], [-1]], "i32")
    other, one, none = r.tensor([1, 3], "u8"), r.tensor(1, "i64"), r.tensor([], "i64")
    rows, plane = r.tensor([1, 0, 1], "bool"), r.random([2, 4], "bool")
    true, false = r.tensor(True, "bool"), r.tensor(False, "bool")
    subscripts: list[tuple[str, tuple[Any, ...]]] = [
        *[("?", (index,)) for index in (pair, one, none, rows, true, false, plane)],
        ("?", (r.random([3, 2, 4], "bool"),)),
        ("?", (r.tensor([0.0, 1.0]),)),
        ("...,?", (other,)),
        (":,?", (plane,)),
        ("1:,?", (plane,)),
        ("?,:,?", (pair, other)),
        ("?,:,?", (rows, other)),
        ("?,:,?", (pair, r.tensor([0, 1, 2], "i64"))),
        (":,?,?", (one, other)),
        (":,?,...,?", (one, other)),
        (":,?,None,?", (one, other)),
        ("0,:,?", (other,)),
        (":,0,?", (other,)),
        ("None,?,1,1:3", (pair,)),
        (":,?,:,?", (true, other)),
        ("?,?,?,?", (pair, pair, pair, pair)),
        ("[0,2],1,[3,-1]", ()),
        ("::-1,[1,0],2::-2", ()),
        ("-2:-9:-1,:,:0:-1", ()),
        ("9:1:-1,-1:-1:-1", ()),
    ]
    for subscript, indices in subscripts:
        r.case("index_by", index_by, x, subscript, indices)
        r.case("assign_", assign, x, subscript, indices, 9)
    r.case("index_by", index_by, x, "?,:,?", (column, other))
    r.case("index_by", index_by, x, "?,?", (pair, r.tensor([0, 2], "i64")))
    for shape in ([2], [2, 1], [2, 2], [1, 2, 2], [3], [2, 2, 2]):
        r.case("assign_", assign, x, "?,:,?", (pair, other), r.random(shape))
    r.case("assign_", assign, x, "::-1,[1,0],2::-2", (), r.random([3, 2, 2], "f64"))
    r.case("assign_", assign, x, "1:,0", (), r.random([1, 4]))
    r.case("assign_", assign, x, "?,1", (rows,), r.random([2, 4], "i32"))
    r.case("assign_", assign, r.random([3], "u8"), "?", (pair,), 300)
    for strided in Layouts(r).matrices()[:3]:
        r.case("index_by", index_by, strided, "?,?", (column, pair))
        r.case("assign_", assign, strided, ":,?", (pair,), r.random([2, 2]))

    lists = [(pair,), (None, column, pair), (column, None, pair), (None, plane), (rows, one)]
    r.cases("index_tensors", contiguous(torch.ops.aten.index), [x], lists)
    for indices in [(pair,), (column, None, pair), (None, plane), (rows,)]:
        for name in ("index_put", "index_put_"):
            put: Function = getattr(torch.ops.aten, name)
            r.cases(name, put, [x], [indices], [r.random([]), r.random([1])], [False, True])
    r.case("index_put", torch.index_put, x, (pair,), r.random([4], "f64"), False)


def record(r: Recorder) -> None:
    r.tolerance(2, 1)
    record_subscripts(r)
    twice, distinct = r.tensor([2, 0, 2], "i64"), r.tensor([2, 0], "i64")
    for dtype in EVERYDAY:
        x, source = r.random([3, 9], dtype), r.random([3, 9], dtype)
        r.case("index_by", index_by, x, "?,?", (twice, twice))
        r.case("index_put", torch.index_put, x, (twice,), source, True)
        r.case("index_put", torch.index_put, x, (distinct, distinct), r.random([2], dtype), False)

    def add(name: str) -> Function:
        return lambda x, *rest: getattr(x, name)(*rest[:-1], alpha=rest[-1])

    x, scalar = r.random([3, 3]), r.random([])
    wide, square, tall = r.random([2, 3]), r.random([3, 3]), r.random([3, 2])
    indices = [distinct, r.tensor([0, 3], "i64"), r.tensor([-1, 0], "i64")]
    for end in ("", "_"):
        r.cases(
            "index_add" + end,
            add("index_add" + end),
            [x],
            [0, -1],
            [twice],
            [square, wide],
            [1, -2],
        )
        copy = getattr(torch.Tensor, "index_copy" + end)
        r.cases("index_copy" + end, copy, [x], [0, 1], [distinct], [wide, tall])
        fill = getattr(torch.Tensor, "index_fill" + end)
        r.cases("index_fill" + end, fill, [x], [1], indices[::2], [2.5, scalar])
        masks = [r.random([3, 3], "bool"), r.tensor([1, 0, 1], "bool"), r.random([2, 1, 3], "bool")]
        scatter = getattr(torch.Tensor, "masked_scatter" + end)
        r.cases("masked_scatter" + end, scatter, [x], masks, [r.random([4, 5])])
    r.case("masked_scatter", torch.masked_scatter, x, masks[1], scalar)
    r.cases("index_add", add("index_add"), [x], [0], indices[1:], [wide], [1])
    r.cases("index_copy", torch.index_copy, [x], [0], indices[1:], [wide])
    r.case("index_copy", torch.index_copy, scalar, 0, r.tensor([0], "i64"), r.random([]))
    r.cases("take", torch.take, Layouts(r).matrices()[:2], [*indices, r.tensor([[6]], "i64")])
    along = [r.tensor([[2, 0]], "i64"), r.tensor([[1], [0], [2]], "i64"), distinct]
    r.cases("take_along_dim", torch.take_along_dim, [x, r.random([1, 3])], along, [1])
