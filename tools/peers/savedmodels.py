#!/usr/bin/env python3
"""Writes models with TensorFlow, and compares tenon with it.

    tools/peers/savedmodels.py fixtures [NAME...]    rewrites tests/savedmodel/models
    tools/peers/savedmodels.py check [NAME...]       the five large models, or `others`, or by name
    tools/peers/savedmodels.py benchmark [NAME...]   times the three CNNs, as a Markdown table

It needs the packages in requirements-tensorflow.txt, in an environment of their own. Large models
and TensorFlow's results for them are kept in a cache. A name that ends in "-keras2" is that model
as Keras 2 saves it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "savedmodels"
TIMED = ["MobileNetV2", "ResNet50", "EfficientNetB0"]
LARGE = [*TIMED, "lstm_classifier", "transformer_block"]
KERAS_2 = "-keras2"
TOLERANCE = 1e-4  # of the largest output


def write_fixtures(names: Sequence[str]) -> None:
    from savedmodel import modules, networks, operators

    writers: dict[str, Callable[[Path], None]] = {
        "operators": operators.write,
        "functions": modules.functions,
        "sharded": modules.sharded,
        "saved_directly": modules.saved_directly,
        "refused": modules.refused,
        "checks": modules.checks,
        "odd_nodes.pb": modules.odd_nodes,
        "version_1": modules.version_1,
        "frozen_2.pb": modules.frozen_2,
        "foreign": modules.foreign,
    }
    writers |= {name: partial(networks.write, make=make) for name, make in networks.SMALL.items()}
    for name in names or writers:
        writers[name](ROOT / "tests" / "savedmodel" / "models" / name)


def cached(name: str) -> Path:
    folder = CACHE / name
    if not folder.with_suffix(".npz").exists():
        from savedmodel import networks

        make = (networks.SMALL | networks.LARGE | networks.OTHERS)[name.removesuffix(KERAS_2)]
        library = __import__("tf_keras" if name.endswith(KERAS_2) else "keras")
        networks.write(folder, make, library)
    return folder


def recorded(folder: Path, run: int, side: str) -> dict[str, Any]:
    prefix = f"serving_default/{run}/{side}/"
    with np.load(folder.with_suffix(".npz")) as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def execute(*command: Any) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())
    return done.stdout


def error_of(tenon: Path, folder: Path, run: int) -> float:
    """The largest difference from TensorFlow, as a fraction of its largest output."""
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(f"{scratch}/in.npz", **recorded(folder, run, "in"))
        execute(tenon, "run", folder, f"{scratch}/in.npz", "-o", f"{scratch}/out.npz")
        with np.load(f"{scratch}/out.npz") as ours:
            errors = [
                np.abs(ours[name] - theirs).max() / np.abs(theirs).max()
                if ours[name].shape == theirs.shape
                else np.inf
                for name, theirs in recorded(folder, run, "out").items()
            ]
    return float(np.max(errors))


def check(tenon: Path, names: Sequence[str]) -> bool:
    if list(names) == ["others"]:
        from savedmodel import networks

        names = list(networks.OTHERS)
    agree = True
    for name in names or LARGE:
        try:
            errors = [error_of(tenon, cached(name), run) for run in range(2)]
            verdict = f"off by {errors[0]:.1e} at batch 1 and {errors[1]:.1e} at batch 3"
        except RuntimeError as failure:
            errors, verdict = [np.inf], str(failure)
        fits = all(error <= TOLERANCE for error in errors)
        print(f"{'ok' if fits else 'WRONG'} {name}: {verdict}", flush=True)
        agree &= fits
    return agree


def time_tensorflow(folder: Path, threads: int, runs: int) -> None:
    """In a fresh process. Importing TensorFlow, which takes seconds more, is not counted."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    inputs = {name: tf.constant(value) for name, value in recorded(folder, 0, "in").items()}
    marks = [time.perf_counter()]
    loaded = tf.saved_model.load(str(folder))
    marks.append(time.perf_counter())
    for _ in range(3 + runs):
        for output in loaded.signatures["serving_default"](**inputs).values():
            output.numpy()
        marks.append(time.perf_counter())
    load, first, _, _, *rest = np.diff(marks) * 1e3
    print(json.dumps({"load_ms": load, "first_ms": first, "median_ms": statistics.median(rest)}))


def benchmark(tenon: Path, names: Sequence[str], threads: int, rounds: int, runs: int) -> bool:
    """The two take turns, each in a fresh process. Every figure is the median of the rounds."""
    print(
        "| model | TensorFlow ms | tenon ms | ratio | "
        "to first result: TensorFlow ms | tenon ms | ratio | error |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    agree = True
    for name in names or TIMED:
        folder = cached(name)
        settings = "--threads", threads, "--runs", runs
        theirs, ours = [], []
        for _ in range(rounds):
            theirs.append(json.loads(execute(sys.executable, __file__, "time", name, *settings)))
            ours.append(json.loads(execute(tenon, "bench", folder, "--json", *settings)))
        cells = [name]
        for keys in (["median_ms"], ["load_ms", "first_ms"]):
            a, b = (
                statistics.median(sum(t[key] for key in keys) for t in side)
                for side in (theirs, ours)
            )
            cells += [f"{a:.1f}", f"{b:.1f}", f"**{a / b:.1f}**"]
        error = error_of(tenon, folder, 0)
        print(f"| {' | '.join(cells)} | {error:.0e} |", flush=True)
        agree &= error <= TOLERANCE
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["fixtures", "check", "benchmark", "time"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=30)
    given = parser.parse_args()
    tenon = given.build / "tools" / "tenon"
    if given.command == "fixtures":
        write_fixtures(given.names)
    elif given.command == "time":
        time_tensorflow(cached(given.names[0]), given.threads, given.runs)
    elif given.command == "check":
        sys.exit(not check(tenon, given.names))
    else:
        sys.exit(not benchmark(tenon, given.names, given.threads, given.rounds, given.runs))


if __name__ == "__main__":
    main()
