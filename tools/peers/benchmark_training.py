#!/usr/bin/env python3
"""Times a training step with Adam beside PyTorch, and watches memory over 10,000 steps.

    tools/peers/benchmark_training.py [--build DIR] [--avx2] [--only time|memory|profile] [MODEL...]

Prints Markdown tables. The two sides take turns, and each figure is the least of the rounds'
medians. PyTorch has its fused Adam, and the better of its two layouts for pictures.
"""

import argparse
import statistics
import time
from pathlib import Path

from benchmark import HERE, execute, print_table, run_again_without_avx512

# Each model's description, and how many of its steps are timed in a round.
MODELS = {
    "mlp": ("MLP 784-256-10, batch 128", 200),
    "cnn": ("CNN 16, 32, batch 128", 25),
    "resnet": ("ResNet-8 with batch norm, 32 to 128 channels, batch 32", 7),
    "transformer": ("transformer, 2 blocks of width 128, 16 x 64 tokens", 15),
    "lstm": ("LSTM 128 to 256, 32 x 32 tokens", 15),
}
PROGRAM = "tools/peers/training/steps"
MODES = ("captured", "eager")
BATCHES, WARM_UP, MEMORY_STEPS = 16, 5, 10_000


def time_pytorch(name: str, threads: int, channels_last: bool) -> tuple[float, int]:
    """The median step in ms, of the same work as in training/steps.c, and the number of weights."""
    import torch
    from training import models

    torch.set_num_threads(threads)
    make, shape = models.MODELS[name]
    model, batches = make(), [models.batch_of(shape) for _ in range(BATCHES)]
    if channels_last:
        model.to(memory_format=torch.channels_last)
        batches = [(x.to(memory_format=torch.channels_last), y) for x, y in batches]
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    times = []
    for step in range(WARM_UP + MODELS[name][1]):
        inputs, classes = batches[step % BATCHES]
        start = time.perf_counter()
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), classes)
        loss.backward()
        optimiser.step()
        loss.item()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UP:]) * 1e3, sum(p.numel() for p in model.parameters())


def run_tenon(arguments: argparse.Namespace, *words: object) -> str:
    return execute(arguments.build / PROGRAM, *words, TENON_THREADS=str(arguments.threads)).stdout


def time_row(arguments: argparse.Namespace, name: str) -> list[str]:
    label, steps = MODELS[name]
    layouts = (False, True) if name in ("cnn", "resnet") else (False,)
    rounds = []
    for _ in range(arguments.rounds):
        ours = [run_tenon(arguments, name, mode, "time", steps).split() for mode in MODES]
        peer, weights = min(time_pytorch(name, arguments.threads, layout) for layout in layouts)
        if int(ours[0][1]) != weights:
            raise SystemExit(f"{name} has {ours[0][1]} weights in tenon and {weights} in PyTorch")
        rounds.append([*(float(own[0]) for own in ours), peer])
    *times, peer = map(min, zip(*rounds, strict=True))
    return [label, *(f"{own:.2f} ms, **{peer / own:.2f}x**" for own in times), f"{peer:.2f} ms"]


def memory_row(arguments: argparse.Namespace, name: str, mode: str) -> list[str]:
    sizes = run_tenon(arguments, name, mode, "memory", MEMORY_STEPS).split()
    return [f"{name}, {mode}", *(f"{int(size) / 1024:.1f} MiB" for size in sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", choices=["time", "memory", "profile"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="hides AVX-512 and VNNI from both")
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    arguments = parser.parse_args()
    names = arguments.models or list(MODELS)
    if unknown := set(names) - set(MODELS):
        parser.error(f"there is no model called {unknown.pop()!r}")
    if arguments.avx2:
        run_again_without_avx512()
    execute("make", "-C", arguments.build, PROGRAM)
    if arguments.only in (None, "time"):
        print_table(
            f"A training step with Adam, {arguments.threads} threads",
            ["model", "captured", "eager", "PyTorch"],
            (time_row(arguments, name) for name in names),
        )
    if arguments.only in (None, "memory"):
        print_table(
            "Resident memory",
            ["model", f"step {MEMORY_STEPS // 10:,}", f"step {MEMORY_STEPS:,}"],
            (memory_row(arguments, names[0], mode) for mode in MODES),
        )
    for name in names if arguments.only == "profile" else []:
        for mode in MODES:
            print(f"{name}, {mode} (microseconds)")
            print(run_tenon(arguments, name, mode, "profile", MODELS[name][1]))


if __name__ == "__main__":
    main()
