#!/usr/bin/env python3
"""Times the layers of layers.h beside torch.nn's, eagerly, and shuffled batches beside DataLoader.

    tools/peers/benchmark_layers.py [--build DIR] [PATTERN...]

Both sides have the same weights, and are called from Python in turns. Inference is in evaluation
mode and keeps no tape. Training is a forward pass and the gradients of the input and of every
parameter. The exit status is 1 if the outputs or those gradients differ.
"""

import argparse
import fnmatch
import statistics
import sys
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_double, c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from benchmark import HERE, print_table
from operators.library import Tenon, dims_of
from operators.measure import in_turns
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

TOLERANCE = 1e-3  # of the largest value
NO_PADDING_IDX = -(1 << 63)


@dataclass
class Case:
    constructor: str  # tn_NAME_new
    arguments: tuple[Any, ...]
    peer: nn.Module
    x: Tensor
    is_random: bool = False  # in training, so that only its time is compared

    @property
    def label(self) -> str:
        sizes = [a for a in self.arguments if isinstance(a, (int, float, list)) and a is not True]
        shown = (a for a in sizes[:3] if a is not False and a != NO_PADDING_IDX)
        settings = ", ".join(map(str, shown))
        return f"{self.constructor}({settings}) on {list(self.x.shape)}"


def recurrent_layers() -> Iterator[Case]:
    sizes = ((100, 1, 40, 128, 1, False), (50, 16, 64, 128, 2, True), (35, 20, 650, 650, 1, False))
    for name, make in (("lstm", nn.LSTM), ("gru", nn.GRU)):
        for steps, batch, inputs, width, layers, both_ways in sizes:
            arguments = (inputs, width, layers, True, False, 0.0, both_ways)
            yield Case(name, arguments, make(*arguments), torch.randn(steps, batch, inputs))


def attention_layers() -> Iterator[Case]:
    for batch, length, width, heads, dropout in (
        (16, 64, 128, 4, 0.0),
        (2, 512, 256, 4, 0.0),
        (8, 128, 256, 8, 0.1),
    ):
        peer = nn.MultiheadAttention(width, heads, dropout, batch_first=True)
        arguments = (width, heads, dropout, True, 0, 0, True)
        x = torch.randn(batch, length, width)
        yield Case("multihead_attention", arguments, peer, x, dropout > 0)


def convolutions() -> Iterator[Case]:
    for rank, shape, groups in (
        (1, (16, 64, 400), 1),
        (2, (8, 64, 28, 28), 1),
        (2, (8, 96, 28, 28), 96),
        (3, (2, 16, 16, 16, 16), 1),
    ):
        channels = shape[1]
        peer = getattr(nn, f"Conv{rank}d")(channels, channels, 3, 1, 1, 1, groups)
        arguments = (channels, channels, [3], [1], [1], [1], groups, True)
        yield Case(f"conv{rank}d", arguments, peer, torch.randn(shape))
    doubling = (64, 32, [4], [2], [1], [0], 1, True, [1])
    peer = nn.ConvTranspose2d(64, 32, 4, 2, 1)
    yield Case("conv_transpose2d", doubling, peer, torch.randn(8, 64, 16, 16))


def cases() -> Iterator[Case]:
    tokens, images = torch.randn(16, 64, 256), torch.randn(8, 64, 28, 28)
    yield Case("linear", (256, 512, True), nn.Linear(256, 512), tokens)
    yield Case("linear", (64, 64, True), nn.Linear(64, 64), torch.randn(8, 64))
    words = torch.randint(10_000, (16, 64))
    yield Case("embedding", (10_000, 256, NO_PADDING_IDX), nn.Embedding(10_000, 256), words)
    yield Case("dropout", (0.1,), nn.Dropout(0.1), tokens, True)
    yield Case("layer_norm", ([256], 1e-5, True, True), nn.LayerNorm(256), tokens)
    yield Case("rms_norm", ([256], 1e-5, True), nn.RMSNorm(256, 1e-5), tokens)
    yield Case("batch_norm", (64, 1e-5, 0.1, True, True), nn.BatchNorm2d(64), images)
    yield Case("group_norm", (8, 64, 1e-5, True), nn.GroupNorm(8, 64), images)
    yield Case("instance_norm", (64, 1e-5, True), nn.InstanceNorm2d(64, affine=True), images)
    yield from convolutions()
    yield from attention_layers()
    yield from recurrent_layers()


def c_value(value: Any) -> Any:
    if isinstance(value, list):
        return dims_of(value)
    return {bool: c_bool, int: c_int64, float: c_double}[type(value)](value)


class Layer:
    """Both sides of a case."""

    def __init__(self, tenon: Tenon, case: Case) -> None:
        self.tenon, self.case, s = tenon, case, tenon.scope
        arguments = map(c_value, case.arguments)
        self.module = tenon.make(f"tn_{case.constructor}_new", s, None, None, *arguments)
        state = tenon.make("tn_map_new", s)
        for name, tensor in case.peer.state_dict().items():
            tenon.c.tn_map_set(s, state, name.encode(), tenon.share(tensor))
        tenon.c.tn_module_load_state_dict(s, self.module, state, True)
        self.x = case.x.clone().requires_grad_(case.x.is_floating_point())
        self.own_x = tenon.share(case.x)
        self.leaves = [self.x] * self.x.requires_grad + list(case.peer.parameters())
        names = [name.encode() for name, _ in case.peer.named_parameters()]
        leaves = [tenon.make("tn_module_tensor", s, self.module, name) for name in names]
        if self.x.requires_grad:
            leaves.insert(0, tenon.make("tn_require_grad", s, self.own_x))
        self.own_leaves = (c_void_p * len(leaves))(*leaves)
        with torch.no_grad():
            self.weights = torch.randn_like(self.forward(case.peer.eval()))
        self.own_weights = tenon.share(self.weights)
        tenon.check()

    def forward(self, peer: nn.Module) -> Tensor:
        if isinstance(peer, nn.MultiheadAttention):
            return peer(self.x, self.x, self.x, need_weights=False)[0]
        y = peer(self.x)
        return y[0] if isinstance(y, tuple) else y

    def set_mode(self, trains: bool) -> None:
        self.case.peer.train(trains)
        torch.set_grad_enabled(trains)
        self.tenon.c.tn_module_train(self.tenon.scope, self.module, trains)
        self.tenon.c.tn_scope_set_grad_enabled(self.tenon.scope, trains)

    def theirs(self) -> list[Tensor]:
        y = self.forward(self.case.peer)
        if not torch.is_grad_enabled():
            return [y]
        return [y, *torch.autograd.grad((y * self.weights).sum(), self.leaves)]

    def ours(self) -> list[Any]:
        tenon, s = self.tenon, self.tenon.scope
        y = tenon.make("tn_forward", s, self.module, self.own_x)
        if not torch.is_grad_enabled():
            return [y.value]
        terms = tenon.make("tn_mul", s, y, self.own_weights)
        loss = tenon.make("tn_sum", s, terms, dims_of([]), False)
        gradients = type(self.own_leaves)()
        tenon.c.tn_gradients(s, loss, self.own_leaves, len(gradients), None, gradients)
        return [y.value, *gradients]

    def agrees(self) -> bool:
        handles = self.ours()
        self.tenon.check()
        pairs = zip(map(self.tenon.fetch, handles), self.theirs(), strict=True)
        return all((a - b).abs().max() <= TOLERANCE * b.abs().max() for a, b in pairs)


def releasing(tenon: Tenon, call: Callable[[], Any]) -> Callable[[], None]:
    tenon.c.tn_mark.restype = c_uint64

    def run() -> None:
        mark = c_uint64(tenon.c.tn_mark(tenon.scope))
        call()
        tenon.c.tn_drop_since(tenon.scope, mark, None)

    return run


def time_layer(tenon: Tenon, case: Case) -> tuple[list[list[float]], bool]:
    layer, times, right = Layer(tenon, case), [], True
    for trains in (False, True):
        layer.set_mode(trains)
        right &= layer.agrees() or (trains and case.is_random)
        times.append(in_turns(releasing(tenon, layer.ours), layer.theirs))
    tenon.reset()
    return times, right


def time_epoch(tenon: Tenon, shape: tuple[int, ...], batch_size: int) -> list[float]:
    tensors = (torch.rand(shape), torch.randint(10, shape[:1]))
    handles, batch = (c_void_p * 2)(*map(tenon.share, tensors)), (c_void_p * 2)()
    settings = map(c_value, (batch_size, True, False))
    loader = tenon.make("tn_loader_new", tenon.scope, handles, 2, *settings)
    tenon.c.tn_loader_next.restype = c_bool

    def ours() -> None:
        while tenon.c.tn_loader_next(tenon.scope, loader, batch, 2):
            for handle in batch:
                tenon.c.tn_drop(tenon.scope, c_void_p(handle))

    def by_indexing() -> None:
        for rows in torch.randperm(shape[0]).split(batch_size):
            for tensor in tensors:
                tensor.index_select(0, rows)

    peer = DataLoader(TensorDataset(*tensors), batch_size, shuffle=True)
    times = in_turns(ours, lambda: sum(1 for _ in peer), by_indexing)
    tenon.check()
    return times


def cell(ours: float, theirs: float) -> str:
    return f"{ours * 1e3:.3f} ms, **{theirs / ours:.2f}x**"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="or loader")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    tenon = Tenon(arguments.build, "cpu", arguments.threads)
    torch.set_num_threads(arguments.threads)

    def is_chosen(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns)

    rows, ratios, all_right = [], [], True
    for case in (case for case in cases() if is_chosen(case.constructor)):
        times, right = time_layer(tenon, case)
        ratios.append([theirs / ours for ours, theirs in times])
        rows.append([case.label + ("" if right else ": WRONG"), *(cell(*pair) for pair in times)])
        all_right &= right
    if rows:
        means = (f"**{statistics.geometric_mean(r):.2f}x**" for r in zip(*ratios, strict=True))
        rows.append(["geometric mean", *means])
        print_table("Layers, and times as fast", ["layer", "inference", "training"], rows)
    if is_chosen("loader"):
        rows = []
        for shape, batch_size in (((10_000, 1, 28, 28), 128), ((20_000, 12), 32)):
            ours, *others = time_epoch(tenon, shape, batch_size)
            rows.append([f"{list(shape)} by {batch_size}", *(cell(ours, t) for t in others)])
        header = ["data", "beside DataLoader", "beside randperm and index_select"]
        print_table("An epoch of shuffled batches", header, rows)
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
