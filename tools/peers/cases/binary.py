"""Elementwise functions of several tensors: broadcasting, promotion, layouts and special values."""

import torch
from dtypes import DTYPES

from cases.inputs import EVERYDAY, SPECIAL, Layouts
from cases.recorder import Function, Input, Recorder

EXACT = "add sub mul maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor"
BITWISE = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
DIVISIONS: dict[str, Function] = {
    "div": torch.div,
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "fmod": torch.fmod,
    "floor_divide": torch.floor_divide,
    "remainder": torch.remainder,
}
TAKE_NO_NUMBERS = ("maximum", "minimum", "logical", "atan2")


def promotion(r: Recorder) -> None:
    vectors = [r.random([2], dtype) for dtype in DTYPES]
    scalars = [r.random([], dtype) for dtype in EVERYDAY]
    r.cases("add", torch.add, vectors, vectors)
    r.cases("mul", torch.mul, vectors, [*scalars, True, 3, 0.5])
    r.cases("add", torch.add, scalars, [*scalars[::2], True, 3, 0.5])
    r.cases("sub", torch.sub, [True, 3, 0.5], vectors)
    r.cases("lt", torch.lt, vectors, [vectors[1], vectors[5], 2, 0.75])


def selection(r: Recorder, layouts: Layouts) -> None:
    masks = Layouts(r, "bool")
    values = [layouts.matrix, layouts.transposed, r.random([2, 1], "i32"), 2, 0.5]
    r.cases("where", torch.where, [masks.transposed, masks.vector, masks.scalar], values, values)
    r.cases("where", torch.where, [layouts.matrix, masks.block, masks.empty], [layouts.vector], [1])
    inputs = [layouts.transposed, r.tensor(SPECIAL), r.random([4], "i32"), r.random([4], "f16")]
    r.cases("clamp", torch.clamp, inputs, [None, -1, 0.5], [None, 0, 1.5])
    r.cases("clamp", torch.clamp, inputs, [float("nan")], [1.5])
    bounds = [None, layouts.vector, r.tensor([[float("nan")], [1]])]
    r.cases("clamp", torch.clamp, [layouts.matrix, layouts.scalar], bounds, bounds)


def closeness(r: Recorder) -> None:
    a = r.tensor([1, 1, 100, float("inf"), float("inf"), float("nan"), 0])
    b = r.tensor([1.000001, 1.001, 100.5, float("inf"), 1, float("nan"), 1e-9])
    integers = r.tensor([1, 5], "i64")
    pairs = [(a, b), (a, a), (integers, r.tensor([2, 5], "i64")), (a, integers)]
    for name in ("isclose", "allclose"):
        for x, y in pairs:
            limits = [1e-5, 0.01, -1.0], [1e-8, 1.0], [False, True]
            r.cases(name, getattr(torch, name), [x], [y], *limits)
    tensors = [a, integers, r.tensor([1, 5]), r.tensor([[1, 5]]), r.random([0])]
    r.cases("equal", torch.equal, tensors, tensors)


def record(r: Recorder) -> None:
    layouts = Layouts(r)
    promotion(r)
    r.cases("add", torch.add, layouts.all(), layouts.all())
    selection(r, layouts)
    closeness(r)

    special = r.tensor(SPECIAL)
    pairs: list[tuple[Input, Input | float]] = [
        (r.view("reshape", special, [-1, 1]), special),
        (layouts.transposed, layouts.vector),
        (layouts.scalar, layouts.stepped),
        (layouts.empty, layouts.vector),
        (layouts.matrix, layouts.block),
        (layouts.matrix, 2),
        (layouts.matrix, -1.5),
    ]
    whole: list[tuple[Input, Input | float]] = []
    for dtype in ("u8", "i8", "i32", "i64", "f16", "bf16", "f64"):
        divisors = r.tensor([1, 2, 5, 7] if dtype == "u8" else [-1, 2, -5, 7], dtype)
        (pairs if "f" in dtype else whole).append((r.random([2, 4], dtype), divisors))
    large = r.tensor([-(2**63) + 1, 2**63 - 1, 2**53 + 1, -7], "i64")
    whole += [(large, r.tensor([-1, 2, 3, 64], "i64")), (large, 3), (large, 0)]
    truths = (r.tensor([0, 0, 1, 1], "bool"), r.tensor([0, 1, 0, 1], "bool"))

    def each(name: str, function: Function, chosen: list[tuple[Input, Input | float]]) -> None:
        for a, b in chosen:
            if isinstance(b, Input) or not name.startswith(TAKE_NO_NUMBERS):
                r.case(name, function, a, b)

    for name in EXACT.split():
        each(name, getattr(torch, name), [*pairs, *whole, truths])
    for name in BITWISE.split():
        each(name, getattr(torch, name), [*whole, truths, pairs[1]])
    r.tolerance(4)
    for name, function in DIVISIONS.items():
        each(name, function, pairs + whole)
    each("atan2", torch.atan2, pairs + whole)
    each("pow", torch.pow, [*pairs, *whole, (large, -1)])
    r.cases("pow", torch.pow, [2, 0.5], [layouts.matrix, whole[2][1]])
    halves = [r.tensor([0.001, 0.25, -0.5], dtype) for dtype in ("f16", "bf16")]
    r.cases("mul", torch.mul, halves, [100000.0, 100000])
    r.cases("div", torch.div, [r.tensor([60000, -2000], "f16")], [100000.0])
