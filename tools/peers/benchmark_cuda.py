#!/usr/bin/env python3
"""Times the cuda backend beside PyTorch, and holds each figure against its target.

    tools/peers/benchmark_cuda.py STAGE [--build DIR] [--seconds N] [--models A,B] [--emulated]

    models     13 models at two batch sizes, in f16, with `fast` and in strict f32; and their errors
    decoding   an 8B model in Q4_0
    start      from opening ResNet-50 to its first result
    threads    eight threads on one plan
    training   captured steps of ResNet-18 and a small transformer, in f32 and bf16
    calls      the operators' benchmark, on small and large tensors

It needs PyTorch and NumPy, and no network. Inputs are on the device, and each run is waited for.
A wrong result fails it; a missed target is shown. tools/check-cuda runs it with all set up.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from gpu import architectures, calls, decoding, inference, serving, steps
from gpu.common import Settings

STAGES = {
    "models": inference.run,
    "decoding": decoding.run,
    "start": serving.run_start,
    "threads": serving.run_threads,
    "training": steps.run,
    "calls": calls.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    parser.add_argument("--seconds", type=float, default=240, help="for models and calls")
    parser.add_argument("--models", help=", ".join(architectures.MODELS))
    parser.add_argument("--emulated", action="store_true", help="small inputs, PyTorch on the CPU")
    arguments = parser.parse_args()
    usual = ["resnet50", "minilm"] if arguments.emulated else list(architectures.MODELS)
    models = arguments.models.split(",") if arguments.models else usual
    if unknown := set(models) - set(architectures.MODELS):
        parser.error(f"there is no model called {unknown.pop()!r}")
    build = arguments.build.resolve()
    os.environ["TENON_PLUGIN_PATH"] = str(build / "modules/.libs")
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(build, Path(folder), arguments.emulated, arguments.seconds, models)
        return not STAGES[arguments.stage](settings)


if __name__ == "__main__":
    sys.exit(main())
