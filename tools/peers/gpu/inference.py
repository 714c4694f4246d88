"""Whole models, in f16, in f32 with `fast`, and in strict f32, beside PyTorch's replayed graphs.

Each model and batch size has a process of its own. They export and compile side by side, and are
then timed one at a time.
"""

import copy
import multiprocessing
import os
import time
import traceback
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch
from benchmark import print_table

from . import architectures, common
from .common import Plan, Settings, judge, judge_all

# The peer's time and tenon's target on an H100, in ms. On another card their ratio counts.
HEADLINES = {
    ("resnet50", 1): (0.38, 0.32),
    ("resnet50", 32): (1.41, 1.15),
    ("bert", 1): (0.44, 0.37),
    ("bert", 32): (1.86, 1.65),
}
F32_ERROR = 1e-3  # of strict f32, as a share of the results' norm
HALF_ERROR_RATIO = 1.3  # the target; twice that is a wrong result
BF16_RATIO = 8  # `fast` computes in bf16, which has three bits fewer
SHARE_TO_PREPARE = 0.75


@dataclass
class Figures:
    times: dict[str, float]  # in ms, by side
    errors: dict[str, float]  # against PyTorch in f32


def peer_in_halves(settings: Settings, network: Any, inputs: list[Any]) -> Any:
    def laid_out(t: Any) -> Any:
        return t.contiguous(memory_format=torch.channels_last) if t.ndim == 4 else t

    for weight in network.parameters():
        weight.data = laid_out(weight.data)
    if not settings.emulated:
        from torch._inductor import config

        config.freezing = True
        network = torch.compile(network, dynamic=False)
    return common.replayed(settings, partial(network, *map(laid_out, inputs)))


class Job:
    def __init__(self, settings: Settings, name: str, batch: int) -> None:
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        common.forbid_tf32()
        torch.backends.cudnn.benchmark = True
        self.settings = settings
        wide = architectures.build(name).to(settings.device)
        narrow = copy.deepcopy(wide).half()
        sample = architectures.MODELS[name].sample(batch, settings.emulated)
        inputs = [t.to(settings.device) for t in sample]
        halves = common.in_halves(inputs)
        paths = [settings.folder / f"{name}-{batch}-{dtype}.onnx" for dtype in ("f32", "f16")]
        common.export(wide, inputs, paths[0])
        common.export(narrow, halves, paths[1])
        self.plans = {
            "f16": Plan(settings, paths[1], halves),
            "fast": Plan(settings, paths[0], inputs, common.FAST),
            "f32": Plan(settings, paths[0], inputs),
        }
        for path in paths:
            path.unlink()
        self.peers = {
            "peer f32": common.replayed(settings, partial(wide, *inputs)),
            "peer f16": peer_in_halves(settings, narrow, halves),
        }
        results = {side: plan.result() for side, plan in self.plans.items()}
        results |= {side: peer().cpu() for side, peer in self.peers.items()}
        truth = results["peer f32"].double()
        self.errors = {
            side: ((result.double() - truth).norm() / truth.norm()).item()
            for side, result in results.items()
        }

    def measure(self) -> Figures:
        samples: dict[str, Any] = {side: plan.seconds for side, plan in self.plans.items()}
        samples |= {side: partial(common.seconds_of, peer) for side, peer in self.peers.items()}
        times = {side: common.median_ms(self.settings, sample) for side, sample in samples.items()}
        return Figures(times, self.errors)


def serve(pipe: Connection, settings: Settings, name: str, batch: int) -> None:
    """Sends None when it is ready, and its figures when asked; or the text of an error. It then
    waits, since giving its memory back would disturb the next."""
    try:
        job = Job(settings, name, batch)
        pipe.send(None)
        pipe.recv()
        pipe.send(job.measure())
        pipe.recv()
    except Exception:  # whatever it is, the other jobs go on
        pipe.send(traceback.format_exc()[-1500:])


def answer(pipe: Connection, deadline: float) -> Any:
    try:
        return pipe.recv() if pipe.poll(max(deadline - time.monotonic(), 0)) else "out of time"
    except EOFError:
        return "its process ended"


def measure_all(settings: Settings) -> dict[tuple[str, int], Figures | str]:
    start, context = time.monotonic(), multiprocessing.get_context("spawn")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    pipes, processes = {}, {}
    for name in settings.models:
        for batch in [1] if settings.emulated else [1, architectures.MODELS[name].large_batch]:
            pipes[name, batch], theirs = context.Pipe()
            processes[name, batch] = context.Process(
                target=serve, args=(theirs, settings, name, batch)
            )
            processes[name, batch].start()
            theirs.close()
    try:
        deadline = start + SHARE_TO_PREPARE * settings.seconds
        found = {job: answer(pipe, deadline) for job, pipe in pipes.items()}
        for job in (job for job, problem in found.items() if problem):
            processes[job].kill()
        print(f"{len(pipes)} jobs were prepared in {time.monotonic() - start:.0f} s", flush=True)
        for job in [job for job, problem in found.items() if not problem]:
            pipes[job].send(None)
            found[job] = answer(pipes[job], start + settings.seconds)
        return found
    finally:
        for process in processes.values():
            process.kill()


def cells(job: tuple[str, int], figures: Figures) -> list[str]:
    t, e = figures.times, figures.errors
    return [
        f"{job[0]}, batch {job[1]}",
        f"{t['peer f16']:.3f}",
        f"{t['f16']:.3f}, **{t['peer f16'] / t['f16']:.2f}x**",
        f"{t['fast']:.3f}",
        f"{t['peer f32']:.3f}",
        f"{t['f32']:.3f}, **{t['peer f32'] / t['f32']:.2f}x**",
        ", ".join(f"{e[side]:.1e}" for side in ("peer f16", "f16", "fast", "f32")),
    ]


def is_right(figures: Figures) -> bool:
    e = figures.errors
    allowed = 2 * HALF_ERROR_RATIO * e["peer f16"]
    return e["f32"] <= F32_ERROR and e["f16"] <= allowed and e["fast"] <= BF16_RATIO * allowed


def judge_targets(settings: Settings, timed: dict[tuple[str, int], Figures]) -> None:
    halves = {job: f.times["peer f16"] / f.times["f16"] for job, f in timed.items()}
    for job in (job for job in HEADLINES if job in timed):
        peer, target = HEADLINES[job]
        judge(settings, f"{job[0]} in f16 at batch {job[1]}", halves[job], peer / target)
    others = [ratio for job, ratio in halves.items() if job not in HEADLINES]
    judge_all(settings, "the other models in f16", others, 1.15, 0.9)
    slowest = max(f.times["fast"] / f.times["f16"] for f in timed.values())
    judge(settings, "the time with `fast` over that in f16, worst", slowest, -1.1)
    strict = [f.times["peer f32"] / f.times["f32"] for f in timed.values()]
    judge_all(settings, "strict f32", strict, 1.3, 0.9)
    error = max(f.errors["f16"] / f.errors["peer f16"] for f in timed.values())
    judge(settings, "the error in f16 over PyTorch's, worst", error, -HALF_ERROR_RATIO)


def run(settings: Settings) -> bool:
    found = measure_all(settings)
    timed = {job: figures for job, figures in found.items() if isinstance(figures, Figures)}
    header = ["model", "torch.compile, f16", "f16", "fast", "PyTorch, f32", "f32"]
    header.append("errors: PyTorch's f16, f16, fast, f32")
    print_table("Median ms", header, (cells(job, figures) for job, figures in timed.items()))
    print()
    if timed:
        judge_targets(settings, timed)
    problems = {job: text for job, text in found.items() if job not in timed}
    problems |= {job: "its results are wrong" for job, f in timed.items() if not is_right(f)}
    for (name, batch), text in problems.items():
        print(f"FAILED: {name} at batch {batch}: {text}")
    return not problems
