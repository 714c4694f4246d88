"""Systems, factorisations, norms and diagonals."""

from math import inf, nan
from typing import Any

import torch
from torch import linalg

from cases.inputs import Layouts
from cases.recorder import Function, Input, Recorder, contiguous


def regular(r: Recorder, shape: list[int], dtype: str = "f32") -> Input:
    """Well conditioned, with distinct singular values, and in need of pivoting."""
    rows, columns = shape[-2:]
    noise = torch.randint(-4, 5, shape, generator=r.generator) / 4
    return r.tensor(
        noise + torch.eye(rows, columns).flip(0) * (4 + 2 * torch.arange(columns)), dtype
    )


def definite(r: Recorder, shape: list[int], dtype: str = "f32") -> Input:
    """In either triangle, though the two differ."""
    noise = torch.randint(-4, 5, shape, generator=r.generator) / 4
    return r.tensor(noise + torch.diag(4.0 + 2 * torch.arange(shape[-1])), dtype)


def signs(vectors: Any) -> Any:
    """Of the largest component of each column. tenon makes it positive; PyTorch leaves it open."""
    return vectors.detach().gather(-2, vectors.abs().argmax(-2, keepdim=True)).sign()


def eigh(a: Any, uplo: str) -> Any:
    values, vectors = linalg.eigh(a, uplo)
    return values, (vectors * signs(vectors)).contiguous()


def svd(a: Any, full: bool) -> Any:
    u, values, vh = linalg.svd(a, full)
    return (u * signs(vh.mT)).contiguous(), values, (vh * signs(vh.mT).mT).contiguous()


def solve_triangular(a: Any, b: Any, upper: bool, left: bool, unit: bool) -> Any:
    return linalg.solve_triangular(a, b, upper=upper, left=left, unitriangular=unit)


def cholesky_solve(b: Any, factor: Any, upper: bool) -> Any:
    """PyTorch alone would give a gradient to the triangle that is not read."""
    return torch.cholesky_solve(b, factor.triu() if upper else factor.tril(), upper)


def with_tolerances(function: Function) -> Function:
    return lambda a, atol, rtol: function(a, atol=atol, rtol=None if rtol < 0 else rtol)


def lstsq(a: Any, b: Any, rcond: float) -> Any:
    solution, _, rank, values = linalg.lstsq(a, b, None if rcond < 0 else rcond, driver="gelsd")
    return solution.clone(memory_format=torch.contiguous_format), rank, values.detach()


def vector_norm(x: Any, order: float, dims: list[int], keepdim: bool) -> Any:
    return linalg.vector_norm(x, order, dims or None, keepdim)


def matrix_norm(a: Any, order: str, dims: list[int], keepdim: bool) -> Any:
    named = order if order in ("fro", "nuc") else float(order)
    return linalg.matrix_norm(a, named, dims or (-2, -1), keepdim)


def record_systems(r: Recorder) -> None:
    a, batch, wide = regular(r, [3, 3]), regular(r, [2, 3, 3]), regular(r, [2, 3])
    turned, large = r.view("transpose", regular(r, [4, 4], "f64"), 0, 1), regular(r, [13, 13])
    singular, empty = r.tensor([[[1, 0], [0, 1]], [[3, 6], [1, 2]]]), r.random([0, 0])
    sides = [r.random(shape) for shape in ([3], [3, 2], [2, 3], [2, 1, 3, 2], [3, 0])]
    r.cases("solve", contiguous(linalg.solve), [a, batch], sides)
    r.case("solve", linalg.solve, large, r.random([13]))
    r.cases("solve", linalg.solve, [wide, r.tensor([[1, 2], [2, 4]])], [r.random([2])])
    r.case("solve", linalg.solve, a, r.random([3], "f64"))
    squares = [a, batch, turned, empty, wide, r.random([2, 2], "i64")]
    r.cases("inv", contiguous(linalg.inv), [*squares, r.tensor([[1, 2], [2, 4]])])
    r.cases("slogdet", linalg.slogdet, [*squares, large])
    r.cases("logdet", torch.logdet, [batch, definite(r, [3, 3])])
    r.case("det", torch.det, singular)
    r.cases("matrix_power", contiguous(linalg.matrix_power), [batch], [0, 1, 5, -2])

    factor, both = definite(r, [2, 3, 3]), [False, True]
    call = contiguous(solve_triangular)
    r.cases("solve_triangular", call, [factor], [r.random([3, 3])], both, both, both)
    indefinite = r.tensor([[1, 2], [2, 1]])
    call = contiguous(lambda x, upper: linalg.cholesky(x, upper=upper))
    r.cases("cholesky", call, [factor, indefinite, empty, r.tensor([[nan]])], both)
    r.cases("cholesky_solve", contiguous(cholesky_solve), [sides[1]], [factor], both)

    deficient = r.tensor([[1, 2], [2, 4], [3, 6]])
    shapes = [batch, wide, regular(r, [5, 2], "f64"), deficient]
    r.cases("pinv", contiguous(with_tolerances(linalg.pinv)), shapes, [0], [-1])
    r.cases("matrix_rank", with_tolerances(linalg.matrix_rank), shapes, [0, 5], [-1])
    r.cases("lstsq", lstsq, [regular(r, [3, 2]), regular(r, [3, 5]), deficient], sides[:2], [-1])


def record_factorisations(r: Recorder) -> None:
    square, tall, wide = regular(r, [2, 3, 3]), regular(r, [5, 3], "f64"), regular(r, [2, 4])
    modes = ["reduced", "complete", "r", "full"]
    r.cases("qr", contiguous(linalg.qr), [square, tall, wide, r.random([2, 0])], modes)
    symmetric = [definite(r, [2, 3, 3]), definite(r, [5, 5], "f64"), wide]
    r.cases("eigh", eigh, symmetric, ["L", "U", "X"])
    r.cases("eigvalsh", linalg.eigvalsh, [*symmetric, r.tensor([[2, 0], [0, 2]])], ["L"])
    r.cases("svd", svd, [square, tall, wide, r.tensor([[1, nan], [0, 1]])], [False])
    r.case("svd", svd, square, True)
    r.cases("svdvals", linalg.svdvals, [square, tall, wide, r.random([3, 0])])
    orders = ["fro", "nuc", "1", "-1", "2", "-2", "inf", "-inf", "3"]
    r.cases("matrix_norm", matrix_norm, [square], orders, [[]], [False])
    r.cases("matrix_norm", matrix_norm, [square], ["fro", "1", "2"], [[2, 0], [1, 1]], [True])


def record(r: Recorder) -> None:
    r.tolerance(64, 1)
    record_systems(r)
    record_factorisations(r)

    x, zeros = Layouts(r), r.tensor([[0, 0], [3, -4], [0, 2]])
    r.cases("vector_norm", vector_norm, [zeros], [2, 1, 0, 3, 0.5, inf, -inf], [[1]], [False])
    r.cases("vector_norm", vector_norm, [x.block, x.empty, x.scalar], [2, inf], [[]], [True])
    points = [x.transposed, r.random([2, 4, 3])]
    r.cases("cdist", torch.cdist, points, [x.transposed], [2, 1, 0, 1.5, inf, -1])
    r.case("cdist", torch.cdist, x.matrix, zeros, 2)
    cross = contiguous(lambda a, b, dim: linalg.cross(a, b, dim=dim))
    r.cases("cross", cross, [x.stepped], [x.matrix, r.random([1, 3]), x.vector], [-1, 0])
    r.case("cross", cross, r.random([3], "i64"), r.random([3], "i64"), 0)

    r.cases("diagonal", torch.diagonal, [x.block], [0, 1, -1, 4], [0, -1], [1, 0])
    r.case("fill_", torch.fill_, r.step("diagonal", torch.diagonal, x.matrix, 1, 0, 1), 7)
    r.cases("diag_embed", torch.diag_embed, [x.matrix], [0, 1, -2], [-2, 2], [-1, 0])
    r.cases("diag", torch.diag, [x.vector, x.transposed, r.random([2], "bool"), x.block], [0, -1])
    r.cases("trace", torch.trace, [x.transposed, r.random([2, 2], "i32"), x.vector])
