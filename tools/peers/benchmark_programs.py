#!/usr/bin/env python3
"""Times PyTorch's programs in tenon, beside the same model through ONNX and beside libtorch.

    tools/peers/benchmark_programs.py BUILD_DIR [--threads N] [--rounds N] [NAME...]

The batch is 1. All run in this one process, in turns, and each time is the median of the rounds.
libtorch runs the trace, frozen and optimised for inference. Loading is from opening the file to
being ready to run: a plan, or that optimised module. The files are made once, beside the ONNX ones.
"""

import argparse
import contextlib
import logging
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import models
import numpy as np
import torch
from programs import files
from programs.library import Model

NAMES = ["resnet18", "resnet50", "mobilenetv2", "vit", "bert"]


class Listed(torch.nn.Module):
    """Takes its inputs as one list, as the ONNX file's module does."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tensors: list[torch.Tensor]) -> Any:
        return self.network(*tensors)


def saved_forms(name: str) -> dict[str, Path]:
    """With the same dimensions symbolic as in the ONNX file."""
    onnx = models.model_path(name)
    paths = {form: onnx.with_name(form) for form in files.FORMS}
    if not all(path.exists() for path in paths.values()):
        network, feeds = models.network(name), models.sample_inputs(name, 2, 9)
        tensors = [torch.from_numpy(array) for array in feeds.values()]
        dims = [
            dict.fromkeys(models.symbolic_dims(key, array), torch.export.Dim.AUTO)
            for key, array in feeds.items()
        ]
        program = torch.export.export(Listed(network), (tensors,), dynamic_shapes=(dims,))
        torch.export.save(program, paths["default.pt2"])
        torch.export.save(program.run_decompositions(), paths["core.pt2"])
        torch.jit.trace(network, tuple(tensors), check_trace=False).save(paths["traced.pt"])
    return {"onnx": onnx} | paths


def milliseconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def in_turns(actions: dict[str, Callable[[], Any]], rounds: int, pause: float) -> dict[str, float]:
    """The pause lets one library's threads stop spinning before the next one's start."""
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            time.sleep(pause)
            times[name].append(min(milliseconds(action) for _ in range(2)))
    return {name: statistics.median(each) for name, each in times.items()}


def optimised(path: Path) -> Any:
    return torch.jit.optimize_for_inference(torch.jit.freeze(torch.jit.load(path).eval()))


def time_runs(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    paths, arrays = saved_forms(name), list(models.sample_inputs(name).values())
    tensors, peer = [torch.from_numpy(array) for array in arrays], optimised(paths["traced.pt"])
    actions: dict[str, Callable[[], Any]] = {"libtorch": lambda: peer(*tensors)}
    expected = peer(*tensors).numpy()

    def runner(model: Model) -> Callable[[], None]:
        inputs = [model.tensor(array) for array in arrays]
        return lambda: model.drop(model.run(inputs))

    with contextlib.ExitStack() as stack:
        for form, path in paths.items():
            model = Model(arguments.build, path, arguments.threads)
            stack.callback(model.close)
            np.testing.assert_allclose(model(arrays)[0], expected, rtol=1e-3, atol=1e-3)
            actions[form] = runner(model)
        in_turns(actions, 1, 0)
        return in_turns(actions, arguments.rounds, 0.02 if arguments.threads > 1 else 0)


def time_loads(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    paths = saved_forms(name)

    def loader(path: Path) -> Callable[[], None]:
        return lambda: Model(arguments.build, path, arguments.threads).close()

    actions: dict[str, Callable[[], Any]] = {"libtorch": lambda: optimised(paths["traced.pt"])}
    return in_turns(actions | {form: loader(path) for form, path in paths.items()}, 3, 0)


def report(title: str, times: dict[str, dict[str, float]]) -> None:
    print(
        f"\n| {title}, ms | libtorch | ONNX | {' | '.join(files.FORMS)} |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for name, row in times.items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in row.values())} |")
    for peer in ("libtorch", "onnx"):
        means = [
            statistics.geometric_mean(row[peer] / row[form] for row in times.values())
            for form in files.FORMS
        ]
        print(f"| times the speed of {peer} | | | {' | '.join(f'{mean:.2f}' for mean in means)} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=["run", "load"])
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)
    for title, measure in {"run": time_runs, "load": time_loads}.items():
        if arguments.only in (None, title):
            report(title, {name: measure(name, arguments) for name in arguments.names})


if __name__ == "__main__":
    main()
