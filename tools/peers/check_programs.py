#!/usr/bin/env python3
"""Runs PyTorch's programs in tenon, and compares the results with PyTorch's.

    tools/peers/check_programs.py BUILD_DIR [NAME...]
    tools/peers/check_programs.py BUILD_DIR --operators [NAME...]
    tools/peers/check_programs.py BUILD_DIR --training

Each architecture is saved as torch.export gives it, after run_decompositions() and as a trace, and
run at two sizes. With --operators, each of PyTorch's operators is, on the samples of PyTorch's own
tests; there a refusal is counted, and only a wrong result or another error fails. The files are
made once, in ~/.cache/tenon/programs. With --training, the example fine-tunes a ResNet-18 beside
PyTorch, which then loads its state dict.
"""

import argparse
import collections
import contextlib
import logging
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from programs.library import Model, TenonError
from safetensors.numpy import load_file

TOLERANCE = 1e-4  # of an element, and of the largest finite one in its tensor


def numbered(tensors: dict[str, Any], stem: str) -> list[Any]:
    return [tensors[f"{stem}{i}"] for i in range(len(tensors)) if f"{stem}{i}" in tensors]


def difference(given: list[Any], expected: list[Any]) -> str | None:
    if len(given) != len(expected):
        return f"{len(given)} outputs, not {len(expected)}"
    for i, (a, b) in enumerate(zip(given, expected, strict=True)):
        if a.shape != b.shape or a.dtype != b.dtype:
            return f"output {i} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        tolerance = TOLERANCE if b.dtype.kind == "f" else 0
        scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=1e-2)
        close = np.isclose(a, b, tolerance, tolerance * scale, equal_nan=True)
        if not close.all():
            return f"output {i} has {a[~close].flat[0]} for {b[~close].flat[0]}"
    return None


def check_file(build: Path, path: Path) -> tuple[str, str]:
    """Gives "right", "refused" or "wrong", and why."""
    try:
        with contextlib.closing(Model(build, path)) as model:
            for run in sorted(path.parent.glob(f"{path.name}.*.safetensors")):
                tensors = load_file(run)
                given = model(numbered(tensors, "input"))
                if problem := difference(given, numbered(tensors, "output")):
                    return "wrong", f"{run.name}: {problem}"
    except TenonError as error:
        return "refused" if error.is_refusal else "wrong", str(error).replace(f"{path.parent}/", "")
    return "right", ""


def check_folder(build: Path, folder: Path, counts: collections.Counter[str]) -> None:
    said = set()
    for path in sorted(folder.glob("*.pt*.0.safetensors")):
        verdict, reason = check_file(build, path.with_suffix("").with_suffix(""))
        counts[verdict] += 1
        if reason and (verdict, path.name[:4]) not in said:
            print(f"{verdict}: {folder.name}: {reason.split('; for a file')[0]}", flush=True)
        said.add((verdict, path.name[:4]))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--operators", action="store_true")
    parser.add_argument("--training", action="store_true")
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    if arguments.training:
        from programs import training

        for trains in (True, False):
            training.check_example(arguments.build.resolve(), trains)
        return 0
    if arguments.operators:
        from programs import operators

        names, folder_of = list(operators.OPERATORS), operators.operator_folder
    else:
        from programs import architectures, files

        names, folder_of = list(architectures.ARCHITECTURES), files.architecture_folder
    counts: collections.Counter[str] = collections.Counter()
    for name in arguments.names or names:
        check_folder(arguments.build.resolve(), folder_of(name), counts)
    print(f"of {len(arguments.names or names)} names' files: {dict(counts)}")
    return 1 if counts["wrong"] or (counts["refused"] and not arguments.operators) else 0


if __name__ == "__main__":
    sys.exit(main())
