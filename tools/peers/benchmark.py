#!/usr/bin/env python3
"""Times tenon beside ONNX Runtime and OpenVINO on real models, and prints Markdown tables.

    tools/peers/benchmark.py [--build DIR] [--models NAME,...] [--avx2] [SECTION...]

They take turns, each round in fresh processes, on the same files with the same threads. A ratio is
to the better peer of its row. Outputs are compared with ONNX Runtime's, and the exit status is
1 if any disagree.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import models
import numpy as np
import wide_suite

HERE = Path(__file__).resolve().parent
SUITE = ["resnet18", "resnet50", "mobilenetv2", "vit", "minilm", "bert"]
SECTIONS = {
    "latency": "the suite at batch 1, with the time to the first result and peak memory",
    "cold": "the time to the first result after the machine has been idle",
    "one-thread": "the suite on one thread",
    "batch": "the suite at batch 8",
    "workloads": "changing lengths, and decoding with a cache",
    "wide": "models of other kinds",
    "held-out": "more of those, which nothing was tuned on",
    "int8": "quantised files",
    "fast": "the suite under TENON_PRECISION=fast, and OpenVINO in bf16",
    "others": "PyTorch eager, the openblas backend and AVX2",
}
TOLERANCE = 1e-4  # of the largest output
TOLERANCES = {
    "-int8": 0.1,  # one code that rounds the other way spreads through all the later layers
    "-f16": 1e-2,  # ONNX Runtime keeps f32 between some of the nodes
    "piper-voice": math.inf,  # it amplifies rounding; check_precision.py judges it against f64
}
SECONDS_PER_ROUND = 0.25
IDLE_SECONDS = 5
START = ("load_ms", "first_ms")
TORCH, OPENBLAS = "PyTorch eager", "tenon on openblas"
PEERS = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}
REFUSED = {("openvino", "resnet18-operators-int8")}  # it lacks QGemm

Timing = dict[str, float]


@dataclass
class Pair:
    """The rounds of one comparison."""

    name: str
    ours: list[Timing] = field(default_factory=list)
    peers: dict[str, list[Timing]] = field(default_factory=lambda: {peer: [] for peer in PEERS})
    error: float = math.nan

    @property
    def sides(self) -> list[list[Timing]]:
        return [self.ours, *self.peers.values()]

    def ratios(self, *keys: str) -> list[float]:
        best = min(filter(None, self.peers.values()), key=lambda rounds: middle(rounds, *keys))
        return [
            sum(theirs[key] for key in keys) / sum(ours[key] for key in keys)
            for ours, theirs in zip(self.ours, best, strict=True)
        ]


def tolerance(name: str) -> float:
    return next((value for end, value in TOLERANCES.items() if name.endswith(end)), TOLERANCE)


def middle(rounds: Iterable[Timing], *keys: str) -> float:
    return statistics.median(sum(timing[key] for key in keys) for timing in rounds)


def spread(ratios: Sequence[float]) -> str:
    extremes = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"**{statistics.median(ratios):.2f}**{extremes}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def execute(*command: Any, **variables: str) -> subprocess.CompletedProcess[str]:
    """Without the settings that would change what is measured."""
    unwanted = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "TENON_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(unwanted)}
    words = [str(word) for word in command]
    done = subprocess.run(words, env=environment | variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done


def warm_memory() -> None:
    """A virtual machine may hand its free memory back to the host within seconds, and taking that
    again is fifty times as slow. Without this, a process's start depends on the one before it."""
    np.ones(1 << 30, np.uint8)


def let_memory_go_cold() -> None:
    time.sleep(IDLE_SECONDS)


def hide_avx512(folder: Path) -> None:
    library = folder / "only_avx2.so"
    execute("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", HERE / "only_avx2.c", "-o", library)
    os.environ["LD_PRELOAD"] = str(library)


def run_again_without_avx512() -> None:
    """For a script that has a runtime in its own process. It returns only in the second run."""
    if "only_avx2" in os.environ.get("LD_PRELOAD", ""):
        return
    with tempfile.TemporaryDirectory() as folder:
        hide_avx512(Path(folder))
        sys.exit(subprocess.run([sys.executable, *sys.argv]).returncode)


def node_operations(node: dict[str, Any]) -> int:
    def shapes(side: str) -> list[list[int]]:
        return [next(iter(entry.values())) for entry in node[f"{side}_type_shape"]]

    if node["op_name"] == "Conv":
        return 2 * math.prod(shapes("output")[0]) * math.prod(shapes("input")[1][1:])
    if node["op_name"] in ("MatMul", "Gemm"):
        return 2 * math.prod(shapes("output")[0]) * shapes("input")[0][-1]
    return 0


def operations(name: str) -> int:
    """The floating-point operations of a model's products and direct convolutions at batch 1."""
    import onnxruntime

    kept = models.model_path(name).with_name("operations.txt")
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_prepacking", "1")
            options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
            session = onnxruntime.InferenceSession(models.model_path(name), options)
            session.run(None, models.sample_inputs(name))
            events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
        kept.write_text(str(sum(map(node_operations, nodes))))
    return int(kept.read_text())


def largest_error(ours: Path, theirs: Path) -> float:
    with np.load(ours) as a, np.load(theirs) as b:
        errors = [
            np.abs(x - y).max() / np.abs(y).max() if x.shape == y.shape else math.inf
            for x, y in zip(a.values(), b.values(), strict=True)
        ]
    return float(np.max(errors))


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.build: Path = arguments.build
        self.threads: int = arguments.threads
        self.rounds: int = arguments.rounds
        self.names: list[str] = arguments.models.split(",")
        self.our_outputs, self.their_outputs = folder / "ours.npz", folder / "theirs.npz"
        self.wrong: list[str] = []
        self.speeds: dict[str, dict[str, float]] = {name: {} for name in self.names}
        self.peaks: dict[str, float] = {}
        self.measure_peaks()

    def measure_peaks(self) -> None:
        """Keeps the best so far, since a shared host can hold a core back for minutes."""
        lines = execute(self.build / "tests/simd/timing", "--peak").stdout.splitlines()
        for level, peak in map(str.split, lines):
            self.peaks[level] = max(float(peak), self.peaks.get(level, 0))

    @property
    def peak(self) -> float:
        return next(iter(self.peaks.values()))

    def tenon(
        self, verb: str, name: str, threads: int, batch: int, *flags: Any, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        arguments = [*models.run_arguments(name, batch), "--threads", threads, *flags]
        return execute(self.build / "tools/tenon", verb, *arguments, **variables)

    def bench(self, name: str, threads: int, runs: int, batch: int, *flags: str) -> Timing:
        done = self.tenon("bench", name, threads, batch, "--json", "--runs", runs, *flags)
        return json.loads(done.stdout)

    def worker(self, *settings: Any, outputs: Path | None = None) -> Timing:
        """`settings` are the engine, workload, model, threads, runs and batch."""
        files = [self.build / ".libs/libtenon.so", *([outputs] if outputs else [])]
        # NumPy's own BLAS would start threads that spin.
        script = HERE / "benchmark_worker.py"
        done = execute(sys.executable, script, *settings, *files, OPENBLAS_NUM_THREADS="1")
        return json.loads(done.stdout.splitlines()[-1])

    def runs_for(self, name: str, threads: int, batch: int) -> int:
        seconds = self.bench(name, threads, 1, batch)["median_ms"] / 1000
        return max(1 if batch > 1 else 3, min(2000, round(SECONDS_PER_ROUND / seconds)))

    def compare(
        self,
        name: str,
        threads: int,
        batch: int = 1,
        workload: str = "fixed",
        before: Callable[[], None] = warm_memory,
    ) -> Pair:
        pair = Pair(name)
        runs = self.runs_for(name, threads, batch) if workload == "fixed" else 64
        settings = (workload, name, threads, runs, batch)
        for _ in range(self.rounds):
            self.measure_peaks()
            before()
            if workload == "fixed":
                pair.ours.append(self.bench(name, threads, runs, batch))
            else:
                pair.ours.append(self.worker("tenon", *settings, outputs=self.our_outputs))
            for peer, engine in PEERS.items():
                if (engine, name) in REFUSED:
                    continue
                before()
                outputs = self.their_outputs if engine == "onnxruntime" else None
                pair.peers[peer].append(self.worker(engine, *settings, outputs=outputs))
        if workload == "fixed":
            self.tenon("run", name, threads, batch, "-o", self.our_outputs)
        pair.error = largest_error(self.our_outputs, self.their_outputs)
        if not pair.error < tolerance(name):
            self.wrong.append(f"{name} ({workload}, batch {batch}): error {pair.error:.1e}")
        return pair

    def share(self, name: str, milliseconds: float, peak: float) -> str:
        return f"{operations(name) / milliseconds / 1e6 / peak:.0%}"

    def suite(self, title: str, threads: int, batch: int) -> list[Pair]:
        pairs = [self.compare(name, threads, batch) for name in self.names]
        rows = [
            [
                *cells(pair),
                self.share(pair.name, middle(pair.ours, "median_ms") / batch, self.peak * threads),
            ]
            for pair in pairs
        ]
        rows.append([*mean_cells(pairs), ""])
        print_table(title, [*PAIR_HEADER, "share of peak"], rows)
        return pairs

    def latency(self) -> None:
        pairs = self.suite(f"Latency, {self.threads} threads", self.threads, 1)
        rows = []
        for pair in pairs:
            times = [middle(side, "median_ms") for side in pair.sides]
            speeds = (times[1] / time for time in times)
            self.speeds[pair.name] |= zip(("tenon", *PEERS), speeds, strict=True)
            memory = [f"{middle(side, 'peak_rss_kb') / 1024:.0f}" for side in pair.sides]
            rows.append([*start_cells(pair), *memory])
        header = [*PAIR_HEADER[:-1], *(f"{engine} MiB" for engine in ("tenon", *PEERS))]
        print_table("From opening the file to the first result, and peak memory", header, rows)

    def cold(self) -> None:
        pairs = (self.compare(name, self.threads, before=let_memory_go_cold) for name in self.names)
        title = f"To the first result, after {IDLE_SECONDS} idle seconds"
        print_table(title, PAIR_HEADER[:-1], map(start_cells, pairs))

    def one_thread(self) -> None:
        self.suite("One thread", 1, 1)

    def batch(self) -> None:
        self.suite(f"Batch 8, {self.threads} threads", self.threads, 8)

    def workloads(self) -> None:
        cases = {
            "minilm, a new length from 8 to 256 on every run": ("minilm", "lengths"),
            "distilgpt2, each token decoded with its cache": ("distilgpt2", "decoding"),
        }
        rows = (
            [label, *cells(self.compare(name, self.threads, 1, workload))[1:]]
            for label, (name, workload) in cases.items()
        )
        print_table(f"Other workloads, {self.threads} threads", PAIR_HEADER, rows)

    def kinds(self, title: str, names: Iterable[str]) -> None:
        chosen = [name for name in names if self.names == SUITE or name in self.names]
        pairs = [self.compare(name, self.threads) for name in chosen]
        rows = [*map(cells, pairs), mean_cells(pairs)]
        print_table(f"{title}, {self.threads} threads", PAIR_HEADER, rows)

    def wide(self) -> None:
        self.kinds("Other kinds", wide_suite.TUNED)

    def held_out(self) -> None:
        self.kinds("Other kinds, held out", wide_suite.HELD_OUT)

    def int8(self) -> None:
        self.kinds("Quantised files", ["minilm-int8", "resnet50-int8", *wide_suite.INT8])

    def fast_ratios(self, name: str) -> tuple[list[float], list[float], float]:
        """To the better peer in f32 and to OpenVINO in bf16; then tenon's own time."""
        runs, fast = self.runs_for(name, self.threads, 1), ("--precision", "fast")
        engines = [*PEERS.values(), "openvino-bf16"]
        rounds = [
            {"tenon": self.bench(name, self.threads, runs, 1, *fast)["median_ms"]}
            | {
                e: self.worker(e, "fixed", name, self.threads, runs, 1)["median_ms"]
                for e in engines
            }
            for _ in range(self.rounds)
        ]
        best = min(PEERS.values(), key=lambda engine: middle(rounds, engine))
        exact, rounded = ([r[e] / r["tenon"] for r in rounds] for e in (best, "openvino-bf16"))
        return exact, rounded, middle(rounds, "tenon")

    def fast(self) -> None:
        results = {name: self.fast_ratios(name) for name in self.names}
        rows = [[name, f"{ms:.2f}", spread(a), spread(b)] for name, (a, b, ms) in results.items()]
        columns = ([result[0] for result in results.values()], [r[1] for r in results.values()])
        means = (statistics.geometric_mean(map(statistics.median, column)) for column in columns)
        rows.append(["geometric mean", "", *(f"**{mean:.2f}**" for mean in means)])
        header = ["model", "tenon ms", "times the best peer in f32", "times OpenVINO in bf16"]
        print_table(f"TENON_PRECISION=fast, {self.threads} threads", header, rows)

    def modes(self) -> dict[str, tuple[str, ...]]:
        """The flags of each way to run tenon that this build and this CPU have."""
        modes: dict[str, tuple[str, ...]] = {"f32": ()}
        if (self.build / "modules/.libs/openblas.so").exists():
            modes[OPENBLAS] = ("--backend", "openblas")
        if "avx2" in self.peaks:
            modes["AVX2"] = ("--option", "simd.isa=avx2")
        return modes

    def other_engines(self, name: str, modes: dict[str, tuple[str, ...]]) -> list[str]:
        threads, runs = self.threads, self.runs_for(name, 1, 1)

        def one_round() -> Timing:
            self.measure_peaks()
            peers = {"ONNX Runtime": "onnxruntime", TORCH: "torch"}
            timings = {k: self.worker(v, "fixed", name, threads, runs, 1) for k, v in peers.items()}
            timings |= {k: self.bench(name, threads, runs, 1, *v) for k, v in modes.items()}
            return {engine: timing["median_ms"] for engine, timing in timings.items()}

        rounds = [one_round() for _ in range(self.rounds)]

        def ratios(engine: str, beside: str) -> list[float]:
            return [times[beside] / times[engine] for times in rounds]

        row = [name, "", "", ""]
        for column, engine in enumerate((TORCH, OPENBLAS), 1):
            if engine in rounds[0]:
                self.speeds[name][engine] = statistics.median(ratios(engine, "ONNX Runtime"))
                row[column] = f"{self.speeds[name][engine]:.2f}"
        if "AVX2" in modes:
            row[3] = self.share(name, middle(rounds, "AVX2"), self.peaks["avx2"] * threads)
        return row

    def others(self) -> None:
        modes = self.modes()
        header = ["model", TORCH, OPENBLAS, "AVX2: share of its peak"]
        print_table(
            f"Other engines (speed, with ONNX Runtime as 1) and modes, {self.threads} threads",
            header,
            (self.other_engines(name, modes) for name in self.names),
        )

    def chart(self, path: Path) -> None:
        import matplotlib

        matplotlib.use("svg")
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenon"})
        from matplotlib import pyplot

        figure, axes = pyplot.subplots(figsize=(8, 3.2), layout="constrained")
        engines = list(self.speeds[self.names[0]])
        width = 0.8 / len(engines)
        for number, engine in enumerate(engines):
            speeds = [by_engine[engine] for by_engine in self.speeds.values()]
            bars = axes.bar(np.arange(len(speeds)) + number * width, speeds, width, label=engine)
            axes.bar_label(bars, fmt="%.2f", fontsize=7)
        axes.set_xticks(np.arange(len(self.names)) + 0.4 - width / 2, self.names)
        axes.set_ylabel("speed, ONNX Runtime = 1")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=len(engines), frameon=False)
        figure.savefig(path, metadata={"Date": None})


PAIR_HEADER = ["model", "tenon ms", *(f"{peer} ms" for peer in PEERS), "times as fast", "error"]


def cells(pair: Pair) -> list[str]:
    times = [f"{middle(side, 'median_ms'):.3g}" if side else "refused" for side in pair.sides]
    return [pair.name, *times, spread(pair.ratios("median_ms")), f"{pair.error:.0e}"]


def mean_cells(pairs: Iterable[Pair]) -> list[str]:
    mean = statistics.geometric_mean(statistics.median(p.ratios("median_ms")) for p in pairs)
    return ["geometric mean", "", "", "", f"**{mean:.2f}**", ""]


def start_cells(pair: Pair) -> list[str]:
    times = [f"{middle(side, *START):.0f}" for side in pair.sides]
    return [pair.name, *times, spread(pair.ratios(*START))]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="sections (default: all):\n"
        + "\n".join(f"  {k:12}{v}" for k, v in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--models", default=",".join(SUITE), help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="hides AVX-512 and VNNI from all")
    parser.add_argument("--chart", type=Path, help="draws the latencies into this SVG file")
    arguments = parser.parse_args()
    sections = arguments.sections or list(SECTIONS)
    for word in (*sections, *arguments.models.split(",")):
        if word not in (SECTIONS if word in sections else [*models.NAMES, *wide_suite.MODELS]):
            parser.error(f"there is no section or model called {word!r}")
    if arguments.chart and "latency" not in sections:
        parser.error("--chart needs the section latency")
    if not (arguments.build / "tools/tenon").exists():
        parser.error(f"tenon is not built in {arguments.build}; name the folder with --build")

    with tempfile.TemporaryDirectory() as folder:
        if arguments.avx2:
            hide_avx512(Path(folder))
        benchmark = Benchmark(arguments, Path(folder))
        for section in sections:
            getattr(benchmark, section.replace("-", "_"))()
    peaks = ", ".join(f"{level} {peak:.0f}" for level, peak in benchmark.peaks.items())
    print(f"\nMeasured peak of one core, in GFLOP/s: {peaks}.")
    if arguments.chart:
        benchmark.chart(arguments.chart)
    if benchmark.wrong:
        sys.exit("outputs differ from ONNX Runtime's:\n" + "\n".join(benchmark.wrong))


if __name__ == "__main__":
    main()
