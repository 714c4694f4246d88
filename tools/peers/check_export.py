#!/usr/bin/env python3
"""Runs the ONNX that tenon writes in ONNX Runtime, and prints TAP.

    tools/peers/check_export.py BUILD_DIR [CHECK...]

A check is "operators" (every operator's cases, against the reference backend), a folder of ONNX's
node tests (each loaded and saved again, against ONNX Runtime on the original), or a name that
models.py knows (likewise, at two shapes). By default: operators, resnet18 and minilm.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import models
import numpy as np
import onnx
import onnxruntime
from benchmark import execute
from onnx import numpy_helper

# A case's name, one of "right", "wrong" and the reasons for a skip, and the details.
Outcome = tuple[str, str, str]
TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}

# Cases of "operators" in which ONNX Runtime departs from ONNX, or ONNX leaves the result open.
EXCUSES = {
    "bitwise_left_shift-2": "it shifts by more than the width",
    "matmul_integer-3": "ONNX Runtime saturates u8 by i8 on AVX2",
    "pad-8-": "it wraps round an unknown size more than once, which ONNX Runtime misreads",
    "pow-0-i": "it raises 0 to a negative power",
}


def run(path: Path, feeds: dict[str, Any], optimises: bool = True) -> list[Any]:
    options = onnxruntime.SessionOptions()
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session.run(None, feeds)


def difference(got: Any, expected: Any) -> str:
    """Floats are judged against the largest expected value."""
    if isinstance(expected, list):
        if len(got) != len(expected):
            return f"{len(got)} items, not {len(expected)}"
        return "".join(map(difference, got, expected))
    if expected is None or got is None:
        return "" if got is expected else "an optional differs"
    if got.dtype != expected.dtype or got.shape != expected.shape:
        return f"{got.dtype} {got.shape}, not {expected.dtype} {expected.shape}"
    got, wanted = got.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-2)
    allowed = TOLERANCES.get(expected.dtype.name, 0) * largest
    close = np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True)
    return "" if close.all() else f"{got[~close][:4]}, not {wanted[~close][:4]}"


def fault(path: Path, feeds: dict[str, Any], expected: list[Any], optimises: bool) -> str:
    try:
        return difference(run(path, feeds, optimises), expected)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        return " ".join(str(error).split())[:300]


def judge(path: Path, feeds: dict[str, Any], expected: list[Any]) -> tuple[str, str]:
    found = fault(path, feeds, expected, optimises=True)
    if found and not fault(path, feeds, expected, optimises=False):
        return "right only without ONNX Runtime's optimiser", found
    return ("wrong" if found else "right"), found


def read_data(folder: Path, kind: str, ports: Any) -> list[Any]:
    values: list[Any] = []
    for number, port in enumerate(ports):
        data = (folder / "test_data_set_0" / f"{kind}_{number}.pb").read_bytes()
        if port.type.HasField("sequence_type"):
            values.append(numpy_helper.to_list(onnx.SequenceProto.FromString(data)))
        elif port.type.HasField("optional_type"):
            values.append(numpy_helper.to_optional(onnx.OptionalProto.FromString(data)))
        else:
            values.append(numpy_helper.to_array(onnx.TensorProto.FromString(data)))
    return values


def read_feeds(folder: Path, graph: Any) -> dict[str, Any]:
    values = read_data(folder, "input", graph.input)
    return {port.name: value for port, value in zip(graph.input, values, strict=True)}


def excuse(name: str, feeds: dict[str, Any], details: str) -> str:
    if "-f64" in name and ("NOT_IMPLEMENTED" in details or "not support double" in details):
        return "ONNX Runtime has no kernel for f64"
    if "NOT_IMPLEMENTED" in details and any(f"-{d}" in name for d in ("i16", "u16", "u32", "u64")):
        return "ONNX Runtime has no kernel for these integers"
    if name.startswith("quantize") and "-f16" in name:
        return "ONNX Runtime divides f16 without rounding the quotient"
    if name.endswith("-open") and ("Resize" in details or "upsamplebase" in details):
        return "ONNX Runtime lacks this Resize, and unknown sizes allow nothing else"
    if any(value.size == 0 for value in feeds.values()):
        return "ONNX Runtime differs on an empty input"
    return next((reason for start, reason in EXCUSES.items() if name.startswith(start)), "")


def check_operators(build: Path, scratch: Path) -> Iterator[Outcome]:
    execute("make", "-C", build, "tests/train/export_operators")
    execute(build / "tests/train/export_operators", scratch)
    for folder in sorted(scratch.iterdir()):
        if folder.name.endswith("-unranked"):
            continue  # its ports are optionals, and its data are plain tensors
        graph = onnx.load(folder / "model.onnx").graph
        feeds, expected = read_feeds(folder, graph), read_data(folder, "output", graph.output)
        if any(value.dtype.isbuiltin != 1 for value in [*feeds.values(), *expected]):
            yield folder.name, "NumPy lacks the dtype", ""
            continue
        verdict, details = judge(folder / "model.onnx", feeds, expected)
        if verdict == "wrong":
            verdict = excuse(folder.name, feeds, details) or verdict
        yield folder.name, verdict, details


def convert(build: Path, source: Path, target: Path) -> str:
    """Gives the error, if any."""
    command = [str(word) for word in (build / "tools/tenon", "convert", source, target)]
    return subprocess.run(command, capture_output=True, text=True).stderr.strip()


def check_nodes(build: Path, scratch: Path, tests: Path) -> Iterator[Outcome]:
    for original in sorted(tests.glob("*/model.onnx")):
        folder, graph = original.parent, onnx.load(original).graph
        try:
            feeds, expected = read_feeds(folder, graph), read_data(folder, "output", graph.output)
            is_usable = judge(original, feeds, expected)[0] == "right"
        except Exception:
            is_usable = False
        if not is_usable:
            yield folder.name, "ONNX Runtime fails the original", ""
        elif error := convert(build, original, scratch / "model.onnx"):
            yield folder.name, "tenon refuses it", error.split("model.onnx: ")[-1]
        else:
            yield folder.name, *judge(scratch / "model.onnx", feeds, expected)


def check_model(build: Path, scratch: Path, name: str) -> Iterator[Outcome]:
    original, saved = models.model_path(name), scratch / "model.onnx"
    execute(build / "tools/tenon", "convert", original, saved)
    onnx.checker.check_model(saved, full_check=True)
    for batch, length in ((1, 16), (2, 9)):
        feeds = models.sample_inputs(name, batch, length)
        yield f"{name} at batch {batch}", *judge(saved, feeds, run(original, feeds))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("checks", nargs="*", default=["operators", "resnet18", "minilm"])
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    totals: Counter[str] = Counter()
    for check in arguments.checks:
        with tempfile.TemporaryDirectory() as folder:
            if check == "operators":
                outcomes = check_operators(arguments.build, Path(folder))
            elif check in models.NAMES:
                outcomes = check_model(arguments.build, Path(folder), check)
            else:
                outcomes = check_nodes(arguments.build, Path(folder), Path(check))
            for name, verdict, details in outcomes:
                totals[verdict] += 1
                skip = "" if verdict in ("right", "wrong") else f" # SKIP {verdict}"
                start = "not ok" if verdict == "wrong" else "ok"
                print(
                    f"{start} {totals.total()} - {name}{skip}{details and ': '}{details}",
                    flush=True,
                )
    print(f"# {dict(totals)}\n1..{totals.total()}")
    sys.exit(1 if totals["wrong"] or not totals["right"] else 0)


if __name__ == "__main__":
    main()
