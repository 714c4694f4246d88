#!/usr/bin/env python3
"""Puts the ONNX that tenon saves through the `onnx` package's checker, with full_check.

    tools/peers/check_saved.py BUILD_DIR [FOLDER...]

It checks every operator's cases in every dtype, with known sizes, an unknown size and an unknown
rank; the TensorFlow fixtures; and each FOLDER/*/model.onnx, such as ONNX's node tests, loaded and
saved again. A model that tenon refuses to save is counted, and is no failure. It prints TAP.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "savedmodel" / "models"


def save_operators(build: Path, scratch: Path) -> list[Path]:
    program = "tests/train/export_operators"
    subprocess.run(["make", "-s", "-C", build, program], check=True, stdout=subprocess.DEVNULL)
    subprocess.run([build / program, scratch, "models"], check=True, stdout=subprocess.DEVNULL)
    return sorted(scratch.glob("*/model.onnx"))


def save_again(build: Path, scratch: Path, models: Sequence[Path]) -> list[Path]:
    targets = [scratch / f"{model.parent.name}-{model.name}.onnx" for model in models]
    for model, target in zip(models, targets, strict=True):
        command: list[str | Path] = [build / "tools/tenon", "convert", model, target]
        if subprocess.run(command, capture_output=True).returncode < 0:
            raise RuntimeError(f"tenon crashed on {model}")
    print(f"# {sum(not target.exists() for target in targets)} of {len(models)} are refused")
    return [target for target in targets if target.exists()]


def report(number: int, title: str, files: Sequence[Path]) -> bool:
    faults = []
    for file in files:
        try:
            onnx.checker.check_model(file, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            faults.append(f"# {file}: {' '.join(str(error).split())}")
    passes = bool(files) and not faults
    print(
        f"{'ok' if passes else 'not ok'} {number} - {title}: {len(files)} files", *faults, sep="\n"
    )
    return passes


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("folders", nargs="*", type=Path)
    arguments = parser.parse_args()
    sources = {
        "TensorFlow models": sorted([*FIXTURES.glob("*.pb"), *FIXTURES.glob("*/saved_model.pb")])
    }
    sources |= {str(folder): sorted(folder.glob("*/model.onnx")) for folder in arguments.folders}
    with tempfile.TemporaryDirectory() as scratch:
        results = [report(1, "operators", save_operators(arguments.build, Path(scratch)))]
    for title, models in sources.items():
        with tempfile.TemporaryDirectory() as scratch:
            saved = save_again(arguments.build, Path(scratch), models)
            results.append(report(len(results) + 1, title, saved))
    print(f"1..{len(results)}")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
