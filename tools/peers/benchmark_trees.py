#!/usr/bin/env python3
"""Times tree ensembles on tenon and on ONNX Runtime, in turns, for one row and for 10,000.

    tools/peers/benchmark_trees.py BUILD_DIR [THREADS]

It needs requirements-classical.txt. The models are fitted to seeded data once, and cached. Each
engine writes into outputs that exist already, in one call from Python; neither makes ZipMap's
maps. Single rows are taken in turn from 64 different ones, so that no branch is learnt by heart.
"""

import functools
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from plans import Plan

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tenon/trees"
ROWS, SINGLE_ROWS, TURNS, TURN_SECONDS = 10_000, 64, 5, 0.03

# The library, its class, its settings, and the data's features and classes (0 for regression).
MODELS: dict[str, tuple[str, str, dict[str, int], int, int]] = {
    "xgboost-binary": ("xgboost", "XGBClassifier", {"n_estimators": 100}, 30, 2),
    "xgboost-regression": ("xgboost", "XGBRegressor", {"n_estimators": 500, "max_depth": 8}, 10, 0),
    "lightgbm-5-classes": ("lightgbm", "LGBMClassifier", {"verbose": -1}, 50, 5),
    "lightgbm-wide": ("lightgbm", "LGBMRegressor", {"verbose": -1}, 300, 0),
    "forest-5-classes": ("sklearn.ensemble", "RandomForestClassifier", {}, 20, 5),
    "boosting-shallow": ("sklearn.ensemble", "GradientBoostingRegressor", {}, 10, 0),
    "one-tree": ("sklearn.tree", "DecisionTreeClassifier", {"max_depth": 10}, 20, 2),
}


def prepare(name: str) -> tuple[Path, Any]:
    file, data = CACHE / f"{name}.onnx", CACHE / f"{name}.npy"
    if not data.exists():
        from check_classical import convert, make_data

        library, kind, settings, features, classes = MODELS[name]
        x, y = make_data(ROWS + 4000, features, classes)
        model = getattr(sys.modules[library], kind)(random_state=0, **settings)
        model.fit(x[ROWS:], y[ROWS:])
        CACHE.mkdir(parents=True, exist_ok=True)
        options = {"zipmap": False} if classes else {}
        converted = convert(model, x, **options)
        for output in converted.graph.output:  # LightGBM's labels are declared as one row
            output.type.tensor_type.ClearField("shape")
        file.write_bytes(converted.SerializeToString())
        np.save(data, x[:ROWS])
    return file, np.load(data)


def bound_run(session: Any, x: Any) -> Callable[[], Any]:
    binding = session.io_binding()
    binding.bind_cpu_input("X", x)
    for output, value in zip(session.get_outputs(), session.run(None, {"X": x}), strict=True):
        binding.bind_ortvalue_output(output.name, onnxruntime.OrtValue.ortvalue_from_numpy(value))
    run = functools.partial(session._sess.run_with_iobinding, binding._iobinding, None)
    run.binding = binding  # type: ignore[attr-defined]
    return run


def microseconds(runs: list[Callable[[], Any]]) -> float:
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < TURN_SECONDS:
        for run in runs:
            run()
        count += len(runs)
    return (time.perf_counter() - start) / count * 1e6


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    threads = int(sys.argv[2]) if sys.argv[2:] else 2
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its threads spin within a run, but not on into tenon's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    print("| model | rows | tenon, µs | ONNX Runtime, µs | ratio |\n|---|---|---|---|---|")
    for name, (file, x) in {name: prepare(name) for name in MODELS}.items():
        plan = Plan(Path(sys.argv[1]), file, threads)
        session = onnxruntime.InferenceSession(file, options)
        np.testing.assert_allclose(plan.run([x])[-1], session.run(None, {"X": x})[-1], 1e-4, 1e-4)
        for batches in [[x[i : i + 1] for i in range(SINGLE_ROWS)], [x]]:
            engines = [
                [plan.repeater([b]) for b in batches],
                [bound_run(session, b) for b in batches],
            ]
            turns = [[microseconds(runs) for runs in engines] for _ in range(TURNS)]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            print(
                f"| {name} | {len(batches[0])} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |"
            )


if __name__ == "__main__":
    main()
