#!/usr/bin/env python3
"""Times what a call and a first program cost in themselves, beside libtorch in C++.

    tools/peers/benchmark_tensors.py [--build DIR] [--threads N]

libtorch is the one inside the installed torch package. Its programs take a while to compile, so
they are kept in the cache.
"""

import argparse
import hashlib
import importlib.metadata
import importlib.util
import os
import tempfile
import time
from pathlib import Path

import models
from benchmark import HERE, execute, print_table

LABELS = {"add": "add, 4 elements", "first": "a first program, from start to exit"}
ROUNDS = 4


def build_for_tenon(name: str, build: Path, folder: Path) -> Path:
    libraries = build.resolve() / ".libs"
    sources = [HERE / "tensors" / f"{name}.c", f"-I{HERE.parents[1] / 'include'}"]
    links = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltenon"]
    execute(*os.environ.get("CC", "cc").split(), "-O2", *sources, *links, "-o", folder / name)
    return folder / name


def build_for_libtorch(source: Path, *flags: str) -> Path:
    package = importlib.util.find_spec("torch")
    if package is None or package.origin is None:
        raise SystemExit("torch is not installed; see tools/peers/requirements.txt")
    root = Path(package.origin).parent
    identity = f"{root} {importlib.metadata.version('torch')} {source.read_text()}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    program = models.CACHE.parent / "libtorch" / f"{source.stem}-{digest}"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        headers = [f"-I{root}/include", f"-I{root}/include/torch/csrc/api/include"]
        links = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-ltorch_cpu", "-lc10"]
        compiler = os.environ.get("CXX", "c++").split()
        execute(*compiler, *flags, "-std=c++17", *headers, source, *links, "-o", program)
    return program


def measure(calls: Path, first: Path, threads: int, least: dict[str, float]) -> None:
    """Lowers the nanoseconds in `least` to those of one more round."""
    variables = {"TENON_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
    times = [("add", float(execute(calls, **variables).stdout))]
    for _ in range(3):
        start = time.perf_counter_ns()
        execute(first, **variables)
        times.append(("first", time.perf_counter_ns() - start))
    for name, value in times:
        least[name] = min(value, least.get(name, value))


def duration(nanoseconds: float) -> str:
    return f"{nanoseconds:.0f} ns" if nanoseconds < 1e4 else f"{nanoseconds / 1e6:.2f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    ours: dict[str, float] = {}
    theirs: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        calls, first = (
            build_for_tenon(n, arguments.build, Path(folder)) for n in ("calls", "first")
        )
        their_calls, their_first = (
            build_for_libtorch(HERE / "tensors" / f"{n}.cpp", "-O2") for n in ("calls", "first")
        )
        for _ in range(ROUNDS):
            measure(calls, first, arguments.threads, ours)
            measure(their_calls, their_first, arguments.threads, theirs)
    print_table(
        f"Fixed costs, {arguments.threads} threads",
        ["call", "tenon", "libtorch", "times as fast"],
        (
            [
                label,
                duration(ours[key]),
                duration(theirs[key]),
                f"**{theirs[key] / ours[key]:.1f}**",
            ]
            for key, label in LABELS.items()
        ),
    )


if __name__ == "__main__":
    main()
