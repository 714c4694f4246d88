"""Times one call on both sides, and compares the values."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import notation, pytorch
from .library import Operator, Refused, Tenon, TimedCall

PYTORCH, ONNX_RUNTIME = "pytorch", "onnxruntime"
SAMPLE_SECONDS, ROW_SECONDS, SLOW_SECONDS = 2e-4, 4e-3, 0.05
ROUNDS, TURN_SECONDS = 4, 0.01
SPIN_SECONDS = 0.006  # for which an idle OpenMP thread keeps its core
COMPARED_ELEMENTS = 200_000
F64_ERROR = 1e-12  # nothing wider tells which side is the nearer
BANDWIDTH_SHARE, GPU_BANDWIDTH_SHARE = 0.8, 0.85
GPU_SAMPLE_SECONDS = 1e-3  # long enough that the wait at its end does not count

# Where the two sides may differ: random draws, the order of ties, or the form of the result.
OUTPUTS_COMPARED = {"topk": 1, "kthvalue": 1, "mode": 1, "unique": 1, "nms": 0, "adam_step": 0}
SPECTRUM = {"eigh": 0, "svd": 1}  # the output that is compared, since vectors have either sign
RANDOM = ("rand", "randn", "randint")
FACTORIES = ("arange", *RANDOM)  # no input says where their results go
BINNED = ("roi_pool",)  # rounding picks its pixels, so f64 gives another result, not a nearer one


@dataclass
class Row:
    peer: str
    op: Operator
    dtype: str
    size: str
    layout: str
    case: str
    ours: float = math.inf
    theirs: float = math.inf
    kernels: str = ""
    fault: str = ""
    bytes_moved: int = 0
    at_bandwidth: bool = False

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


@dataclass
class Sides:
    inputs: list[Any]
    attributes: dict[str, Any]
    ours: TimedCall
    make_theirs: Callable[[], Callable[[], Any]]


def least_seconds(sample: Callable[[int], float], seconds: float = SAMPLE_SECONDS) -> float:
    """`sample` gives the mean time of so many calls."""
    least = sample(1)
    if least > SLOW_SECONDS:
        return least
    deadline, samples = time.perf_counter() + ROW_SECONDS, 0
    while samples < (3 if least > ROW_SECONDS else 8) or time.perf_counter() < deadline:
        least = min(least, sample(math.ceil(seconds / least)))
        samples += 1
    return least


def in_turns(*calls: Callable[[], Any]) -> list[float]:
    """The least time of each, with a pause between them for threads that still spin."""
    least = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        for side, call in enumerate(calls):
            time.sleep(SPIN_SECONDS)
            deadline, count = time.perf_counter() + TURN_SECONDS, 0
            while (start := time.perf_counter()) < deadline or (
                count < 2 and least[side] < SLOW_SECONDS
            ):
                call()
                least[side], count = min(least[side], time.perf_counter() - start), count + 1
    return least


def tensors_of(result: Any) -> list[Tensor]:
    results = result if isinstance(result, (tuple, list)) else [] if result is None else [result]
    tensors = [torch.as_tensor(tensor).cpu() for tensor in results]
    return [torch.view_as_real(tensor) if tensor.is_complex() else tensor for tensor in tensors]


def sample_of(tensor: Tensor) -> Tensor:
    """All the elements of a small tensor, and evenly spaced ones of a large one."""
    places = torch.arange(0, tensor.numel(), tensor.numel() // COMPARED_ELEMENTS | 1)
    signed = tensor if tensor.dtype.is_signed or tensor.itemsize == 1 else tensor.long()
    return signed.take(places).double()


def error_of(got: Tensor, expected: Tensor, op: Operator, floor: float) -> float:
    """The largest, as a share of the scale that docs/conformance.md describes."""
    a, b = sample_of(got), sample_of(expected)
    size = b.abs().nan_to_num(0, 0)
    scale = size.clamp(min=1) if op.elementwise else size.max().clamp(min=floor)
    same = (a == b) | (a.isnan() & b.isnan())
    return ((a - b).abs().nan_to_num(math.inf).masked_fill(same, 0) / scale).max().item()


def fault_of(
    op: Operator, ours: list[Tensor], theirs: list[Tensor], terms: int, exact: Callable[[], Any]
) -> str:
    """Floats that differ are judged by `exact`, a wider call, since the peer may be at fault."""
    count = OUTPUTS_COMPARED.get(op.name, len(theirs))
    for i, (a, b) in enumerate(zip(ours[:count], theirs, strict=False)):
        if a.shape != b.shape or a.dtype != b.dtype:
            return f"output {i} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        if a.numel() == 0 or SPECTRUM.get(op.name, i) != i:
            continue
        if op.name in RANDOM:
            moments = zip(*(torch.std_mean(sample_of(t)) for t in (a, b)), strict=True)
            if any(abs(x - y) > 0.25 for x, y in moments):
                return "another distribution"
        elif not a.dtype.is_floating_point:
            rounding = 1 if op.name in ("interpolate", "quantize", "dynamic_quantize") else 0
            if (sample_of(a) - sample_of(b)).abs().max() > rounding:
                return f"output {i} differs"
        else:
            epsilons = 8 if a.itemsize == 2 else 2 * op.tolerance + 4
            allowed, floor = epsilons * torch.finfo(a.dtype).eps, math.sqrt(terms / a.numel())
            if error_of(a, b, op, floor) <= max(allowed, F64_ERROR):
                continue
            truth = tensors_of(exact())[i]
            error = error_of(a, truth, op, floor)
            if error > max(allowed, 2 * error_of(b, truth, op, floor)):
                return f"output {i} is off by {error:.1e}"
    return ""


def stored_bytes(tensor: Tensor) -> int:
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return math.prod(sizes) * tensor.itemsize


class Bench:
    def __init__(self, tenon: Tenon, device: str, threads: int, folder: Path) -> None:
        self.tenon, self.device, self.threads = tenon, device, threads
        self.model = folder / "node.onnx"
        self.bandwidth_share = BANDWIDTH_SHARE if device == "cpu" else GPU_BANDWIDTH_SHARE
        self.sample_seconds = SAMPLE_SECONDS if device == "cpu" else GPU_SAMPLE_SECONDS
        torch.set_num_threads(threads)

    def least(self, sample: Callable[[int], float]) -> float:
        return least_seconds(sample, self.sample_seconds)

    def peer_seconds(self, call: Callable[[], Any], repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)
        return (time.perf_counter() - start) / repeats

    @cached_property
    def bandwidths(self) -> dict[str, float]:
        """Bytes a second that PyTorch reads, and that it copies into memory which it has."""
        a, b = torch.ones(2, 1 << 26, device=self.device)
        calls = {"read": (a.sum, 1), "copy": (partial(b.copy_, a), 2)}
        return {
            name: passes * a.nbytes / self.least(partial(self.peer_seconds, call))
            for name, (call, passes) in calls.items()
        }

    def eager(self, row: Row, inputs: list[Any], attributes: dict[str, Any]) -> tuple[Any, Any]:
        hosted = [i for i, name in enumerate(row.op.inputs) if "#" in name]
        handles = [self.tenon.share(tensor, i in hosted) for i, tensor in enumerate(inputs)]
        call = self.tenon.call_of(row.op, handles, attributes)
        return call, partial(pytorch.call_of, row.op, inputs, attributes)

    def planned(self, row: Row, inputs: list[Any], attributes: dict[str, Any]) -> tuple[Any, Any]:
        from . import onnx_runtime

        words = notation.input_words(row.case)
        fed = {f"x{i}": inputs[i] for i, w in enumerate(words) if "[" in w and w[0] != "!"}
        if row.op.name[0].isupper():
            onnx_runtime.write_node(row.op.name, inputs, fed, attributes, self.model)
        else:
            self.tenon.export(row.op, inputs, fed, attributes, self.model)
            onnx_runtime.require_one_node(self.model)
        handles = [self.tenon.share(tensor) for tensor in fed.values()]
        call = self.tenon.plan_of(self.model, handles, row.op.outputs)
        return call, partial(onnx_runtime.call_of, self.model, fed, self.threads)

    def prepare(self, row: Row) -> Sides:
        """What an earlier row made in tenon goes."""
        case = row.case.replace("=T", f"={row.dtype}")
        inputs = notation.inputs_of(row.op, case, row.dtype, row.layout, self.device)
        attributes = notation.attributes_of(row.op, case)
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)  # tenon's stream does not wait for PyTorch's
        self.tenon.reset()
        make = self.eager if row.peer == PYTORCH else self.planned
        return Sides(inputs, attributes, *make(row, inputs, attributes))

    def measure(self, row: Row, pause: float = SPIN_SECONDS) -> None:
        """Lowers the row's times to those of one more turn, or raises Refused."""
        sides = self.prepare(row)
        op, inputs, attributes, call = row.op, sides.inputs, sides.attributes, sides.ours
        try:
            with torch.inference_mode():
                their_call: Callable[..., Any] = sides.make_theirs()
                if op.name in FACTORIES and self.device != "cpu":
                    their_call = partial(their_call, device=self.device)
                theirs = tensors_of(their_call())
                their_seconds = self.least(partial(self.peer_seconds, their_call))
            del their_call
        except Exception as error:  # each peer has many ways to say that it lacks a dtype
            raise Refused(f"{row.peer}: {str(error).splitlines()[0]}") from error
        ours = self.tenon.results(call)
        if row.size != "small":
            time.sleep(pause)
        row.ours = min(row.ours, self.least(partial(self.tenon.seconds, call)))
        row.theirs = min(row.theirs, their_seconds)
        row.kernels = call.kernels.decode().strip()

        def exact() -> Any:
            if not pytorch.has_call(op):
                return theirs
            dtype = torch.float32 if op.name in BINNED and row.dtype != "f64" else torch.float64
            wide = [t.to(dtype) if t is not None and t.is_floating_point() else t for t in inputs]
            if op.name == "vector_norm" and "ord" not in attributes:  # PyTorch's has no cascade
                return wide[0].square().sum(attributes.get("dims")).sqrt()
            return pytorch.call_of(op, wide, attributes)()

        given = [tensor for tensor in inputs if tensor is not None]
        row.fault = fault_of(op, ours, theirs, given[0].numel(), exact)
        read, written = sum(map(stored_bytes, given)), sum(map(stored_bytes, ours))
        row.bytes_moved = read + written
        if row.size == "large":
            limit = self.bandwidths["read" if written * 8 < read else "copy"]
            row.at_bandwidth = (
                row.bytes_moved / max(row.ours, row.theirs) > self.bandwidth_share * limit
            )
