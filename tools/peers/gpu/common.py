"""What the stages share: their settings, exporting, timing on both sides, and the targets."""

import ctypes
import importlib.util
import json
import statistics
import subprocess
import sys
import time
import types
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from operators.library import Tenon

EXACT, FAST = 1, 2  # tn_precision
MOST_RUNS, TIMED_SECONDS = 300, 0.15


@dataclass(frozen=True)
class Settings:
    build: Path
    folder: Path  # for exported models
    emulated: bool  # inputs are small, and PyTorch computes on the CPU and compiles nothing
    seconds: float  # after which a stage reports what it has
    models: list[str]

    @property
    def device(self) -> str:
        """PyTorch's."""
        return "cpu" if self.emulated else "cuda"


def export(network: Any, inputs: Sequence[Any], path: Path) -> None:
    """The exporter writes the file by itself, and wants the package onnx only to look for functions
    of onnxscript in it."""
    if "onnx" not in sys.modules and not importlib.util.find_spec("onnx"):
        stand_in: Any = types.ModuleType("onnx")
        empty = types.SimpleNamespace(graph=types.SimpleNamespace(node=[]))
        stand_in.load_model_from_string = lambda _: empty
        sys.modules["onnx"] = stand_in
    torch.backends.mha.set_fastpath_enabled(False)  # whose operator cannot be exported
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, tuple(inputs), str(path), dynamo=False, opset_version=17)


def in_halves(inputs: Sequence[Any]) -> list[Any]:
    return [t.half() if t.is_floating_point() else t for t in inputs]


def forbid_tf32() -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def replayed(settings: Settings, call: Callable[[], Any]) -> Callable[[], Any]:
    """The call as a CUDA graph, which waits for the device and gives the call's result."""
    if settings.emulated:
        return call
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        result = call()

    def replay() -> Any:
        graph.replay()
        torch.cuda.synchronize()
        return result

    replay.keeps = call  # type: ignore[attr-defined]  # the tensors that the graph points to
    return replay


def seconds_of(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_ms(settings: Settings, sample: Callable[[], float]) -> float:
    """`sample` gives the seconds of one run."""
    if settings.emulated:
        return 1e3 * sample()
    usual = min(sample() for _ in range(5))
    runs = min(max(int(TIMED_SECONDS / usual), 10), MOST_RUNS)
    return 1e3 * statistics.median(sample() for _ in range(runs))


class Plan:
    """A model in tenon, with its inputs on the device. It has run until it is replayed."""

    def __init__(
        self, settings: Settings, path: Path, inputs: Sequence[Any], precision: int = EXACT
    ) -> None:
        self.tenon, self.inputs = Tenon(settings.build, "cuda", 1), inputs
        self.tenon.c.tn_scope_set_precision(self.tenon.scope, precision)
        if not settings.emulated:
            torch.cuda.synchronize()
        self.call = self.tenon.plan_of(path, [self.tenon.share(t) for t in inputs], 1)
        for _ in range(2):
            self.seconds()

    def seconds(self) -> float:
        """Of one run and the wait for it."""
        seconds = self.tenon.seconds(self.call, 1)
        self.tenon.check()
        return seconds

    def result(self) -> Any:
        self.tenon.c.make_call(self.tenon.scope, ctypes.byref(self.call))
        self.tenon.check()
        return self.tenon.fetch(self.call.outputs[0])


def output_of(*command: Any, env: dict[str, str] | None = None) -> str:
    done = subprocess.run([str(word) for word in command], env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def bench(settings: Settings, *words: Any, env: dict[str, str] | None = None) -> Any:
    tenon = settings.build / "tools/tenon"
    return json.loads(output_of(tenon, "bench", *words, "--device", "cuda", "--json", env=env))


def copy_bandwidth(settings: Settings) -> float:
    """Bytes read and written in a second."""
    a, b = torch.ones(2, 1 << (20 if settings.emulated else 28), device=settings.device)
    copy = replayed(settings, lambda: b.copy_(a))
    return 2e3 * a.nbytes / median_ms(settings, lambda: seconds_of(copy))


def judge(settings: Settings, what: str, figure: float, target: float, unit: str = "x") -> None:
    """Prints a figure beside the least that it should be or, for a negative target, the most."""
    verdict = "met" if (figure >= target if target > 0 else figure <= -target) else "MISSED"
    bound = f"{'at least' if target > 0 else 'at most'} {abs(target):.3g}{unit}"
    if settings.emulated:
        verdict = "emulated, so not measured"
    print(f"target: {what}: {figure:.3g}{unit}, for {bound}: {verdict}", flush=True)


def judge_all(
    settings: Settings, what: str, ratios: Sequence[float], mean: float, worst: float
) -> None:
    if ratios:
        judge(settings, f"{what}, geometric mean", statistics.geometric_mean(ratios), mean)
        judge(settings, f"{what}, worst", min(ratios), worst)
