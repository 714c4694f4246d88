"""ResNet-50 in f16 at batch 1: the time to its first result, and many threads on one plan."""

import ctypes
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from operators.library import CODES, Tenon, TimedCall

from . import architectures, common
from .common import Plan, Settings, judge

THREADS, CLASSES = 8, 1000


def export_resnet(settings: Settings) -> tuple[Path, list[Any]]:
    torch.set_grad_enabled(False)
    path = settings.folder / "resnet50.onnx"
    sample = architectures.MODELS["resnet50"].sample(1, settings.emulated)
    inputs = [t.to(settings.device) for t in common.in_halves(sample)]
    common.export(architectures.build("resnet50").to(settings.device).half(), inputs, path)
    return path, inputs


def run_start(settings: Settings) -> bool:
    """Each figure is a new process's, and includes starting CUDA."""
    path, _ = export_resnet(settings)
    with tempfile.TemporaryDirectory() as cache:
        env = None if settings.emulated else os.environ | {"TENON_KERNEL_CACHE": cache}
        for kernels in "compiled", "from the disk cache":
            figures = common.bench(settings, path, "--runs", 1, env=env)
            seconds = (figures["load_ms"] + figures["first_ms"]) / 1e3
            judge(settings, f"ResNet-50's first result, with kernels {kernels}", seconds, -1, " s")
    return True


def runs_per_second(settings: Settings, plan: Plan, threads: int) -> float:
    """Each thread has a scope, and reads each result, which waits for its own run alone. ctypes
    lets go of Python's lock."""
    runs = 1 if settings.emulated else 1000
    scopes = [Tenon(settings.build, "cuda", 1) for _ in range(threads)]

    def work(tenon: Tenon) -> None:
        call = TimedCall.from_buffer_copy(plan.call)
        scores = (ctypes.c_float * CLASSES)()
        size, dtype = ctypes.c_size_t(ctypes.sizeof(scores)), CODES[torch.float32]
        for _ in range(runs):
            tenon.c.make_call(tenon.scope, ctypes.byref(call))
            result = ctypes.c_void_p(call.outputs[0])
            tenon.c.tn_to_host(tenon.scope, result, scores, size, dtype)
            tenon.c.tn_drop(tenon.scope, result)
        tenon.check()

    with ThreadPoolExecutor(threads) as pool:
        rounds = range(1 if settings.emulated else 3)  # the first records each thread's graph
        seconds = min(common.seconds_of(lambda: list(pool.map(work, scopes))) for _ in rounds)
    return threads * runs / seconds


def run_threads(settings: Settings) -> bool:
    plan = Plan(settings, *export_resnet(settings))
    one, many = (runs_per_second(settings, plan, threads) for threads in (1, THREADS))
    print(f"ResNet-50: {one:.0f} runs a second from one thread, and {many:.0f} from {THREADS}")
    judge(settings, f"{THREADS} threads on one plan, against one", many / one, 3)
    return True
