"""Eager calls: the rows of benchmark_operators.py, beside PyTorch eager."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from . import common
from .common import Settings, judge, judge_all

SCRIPT = Path(__file__).resolve().parents[1] / "benchmark_operators.py"
SHARE_TO_TIME, BANDWIDTH_SHARE = 0.8, 0.85


def run(settings: Settings) -> bool:
    path = settings.folder / "operators.json"
    path.unlink(missing_ok=True)
    command = [sys.executable, "-B", SCRIPT, "--build", settings.build, "--json", path, "pytorch"]
    command += ["--device", "cuda", "--peer-device", settings.device]
    command += ["--seconds", SHARE_TO_TIME * settings.seconds, "small"]
    command += ["relu", "sum", "f32"] if settings.emulated else ["large"]
    all_right = subprocess.run([str(word) for word in command]).returncode == 0
    rows = json.loads(path.read_text())
    enough = BANDWIDTH_SHARE * common.copy_bandwidth(settings)
    large = [row for row in rows if row["size"] == "large"]
    if large:
        mean = statistics.geometric_mean(row["ratio"] for row in large)
        judge(settings, "large calls, geometric mean", mean, 1.1)
        slow = [row["ratio"] for row in large if row["bytes_moved"] / row["ours"] < enough]
        judge(settings, "large calls below a copy's bandwidth, worst", min(slow, default=1), 0.7)
    judge_all(settings, "small calls", [r["ratio"] for r in rows if r["size"] == "small"], 2, 1)
    return all_right
