#!/usr/bin/env python3
"""Times every operator beside PyTorch (eager calls) and ONNX Runtime (plans of one node).

    tools/peers/benchmark_operators.py [--build DIR] [--avx2] [--seconds N] [FILTER...]

A FILTER is an operator or a shell pattern of operators, a dtype, a size (small, cache, large), a
layout (contiguous, transposed, sliced, stepped, broadcast) or a peer (pytorch, onnxruntime). A row
must match one filter of each kind that is given:

    tools/peers/benchmark_operators.py 'arg*' sum f32 u8 cache pytorch

Rows are taken in a seeded order that spreads over operators, dtypes and sizes, until all are
done or the time is up. The worst are printed first. The exit status is 1 if any values differ.
"""

import argparse
import contextlib
import fnmatch
import json
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmark import HERE, print_table, run_again_without_avx512
from dtypes import DTYPES
from operators import cases, growth, pytorch
from operators.library import Operator, Refused, Tenon
from operators.measure import ONNX_RUNTIME, PYTORCH, Bench, Row
from operators.notation import LAYOUTS

USUAL_DTYPES = ["f32", "f64", "f16", "bf16", "i64", "i32", "u8", "bool"]
SIZES = ["small", "cache", "large"]
GROWTH_SIZES = {"usual": growth.USUAL_ELEMENTS, "tenfold": growth.USUAL_ELEMENTS * growth.FACTOR}
KINDS = {"dtype": DTYPES, "size": SIZES, "layout": LAYOUTS, "peer": [PYTORCH, ONNX_RUNTIME]}
LARGE_BYTES = 80 << 20
LARGE_COST = 8  # so many other rows are taken for each large one
COMPUTE_BOUND: tuple[str, ...] = (
    "mode",
    "quantile",
    "median",
    "kthvalue",
    "searchsorted",
    "sort",
    "grid_sample",
    "det",
    "fft",
    "conv*",
    "LRN",
    "*pool_*",
)
COMPUTE_BOUND += (
    "solve*",
    "inv",
    "slogdet",
    "cholesky",
    "qr",
    "eigh",
    "svd",
    "pinv",
    "lstsq",
    "*fft",
    "cdist",
)
WORST_ALLOWED = 0.8
LONG_PAUSE_SECONDS = 0.03


def element_count(op: Operator, size: str, dtype: str) -> int:
    if size in GROWTH_SIZES:
        return GROWTH_SIZES[size]
    large = LARGE_BYTES // max(DTYPES[dtype].itemsize, 2)
    if any(fnmatch.fnmatch(op.name, pattern) for pattern in COMPUTE_BOUND):
        large = 5_000_000
    return {"small": 1000, "cache": 150_000, "large": large}[size]


def dtypes_of(op: Operator) -> list[str]:
    """A sum or a product that computes in i64 takes narrower integers too."""
    return list(DTYPES) if op.dtypes == ["i64", "f16", "bf16", "f32", "f64"] else op.dtypes


class Selection:
    def __init__(self, tenon: Tenon, words: list[str], seed: int) -> None:
        self.seed = seed
        self.chosen = {kind: [w for w in words if w in known] for kind, known in KINDS.items()}
        patterns = [word for word in words if not any(word in known for known in KINDS.values())]
        every = [*tenon.operators(), cases.EINSUM, *cases.onnx_operators()]
        for pattern in patterns:
            if not fnmatch.filter((op.name for op in every), pattern):
                sys.exit(f"there is no operator, dtype, size, layout or peer called {pattern!r}")
        self.operators = [
            op for op in every if any(fnmatch.fnmatch(op.name, p) for p in patterns or ["*"])
        ]

    def of(self, kind: str) -> list[str]:
        return self.chosen[kind] or (USUAL_DTYPES if kind == "dtype" else list(KINDS[kind]))

    def variants(self, peer: str, op: Operator, dtype: str, size: str) -> Iterator[Row]:
        count = element_count(op, size, dtype)
        shapes = cases.Shapes(count, random.Random(f"{self.seed} {op.name}"))
        only_onnx = op.name[0].isupper()
        for case in cases.onnx_cases(shapes)[op.name] if only_onnx else cases.cases_of(op, shapes):
            if case[0] == "@" and dtype not in case.split()[0][1:].split(","):
                continue
            for layout in self.of("layout"):
                if layout == "contiguous" or (
                    peer == PYTORCH and cases.takes_layout(op, case, layout)
                ):
                    yield Row(peer, op, dtype, size, layout, case)

    def rows(self) -> list[Row]:
        generator = random.Random(self.seed)
        turns: list[tuple[float, Row]] = []
        for op in self.operators:
            for peer in self.of("peer"):
                if peer == PYTORCH and (op.name[0].isupper() or not pytorch.has_call(op)):
                    continue
                # NumPy, through which ONNX Runtime is fed, has no bf16.
                dtypes = [d for d in dtypes_of(op) if peer == PYTORCH or d != "bf16"]
                for dtype in (d for d in self.of("dtype") if d in dtypes):
                    for size in self.of("size"):
                        group = list(self.variants(peer, op, dtype, size))
                        generator.shuffle(group)
                        cost = LARGE_COST if size == "large" else 1
                        turns += [((i + generator.random()) * cost, r) for i, r in enumerate(group)]
        return [row for _, row in sorted(turns, key=lambda turn: turn[0])]


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"


def cells(row: Row) -> list[str]:
    notes = [row.fault and f"WRONG: {row.fault}", row.kernels.replace("simd.", "")]
    if row.at_bandwidth:
        notes.insert(1, f"at bandwidth ({row.bytes_moved / row.ours / 1e9:.0f} GB/s)")
    call = f"{row.op.name} {row.case}"
    times = [duration(row.ours), duration(row.theirs), f"{row.ratio:.2f}"]
    return [call, row.dtype, row.size, row.layout, *times, "; ".join(filter(None, notes))]


def summary(rows: list[Row]) -> str:
    """A row at the memory's bandwidth is never the worst."""
    if not rows:
        return ""
    worst = min((row.ratio for row in rows if not row.at_bandwidth), default=1)
    return f"**{statistics.geometric_mean(row.ratio for row in rows):.2f}** ({worst:.2f})"


def report(peer: str, rows: list[Row], shown: int) -> None:
    rows.sort(key=lambda row: (not row.fault, row.at_bandwidth, row.ratio))
    header = ["call", "dtype", "size", "layout", "tenon", peer, "times as fast", "kernels"]
    print_table(f"Beside {peer}: the worst of {len(rows)} rows", header, map(cells, rows[:shown]))
    by_operator = defaultdict(list)
    for row in rows:
        by_operator[row.op.name].append(row)
    dtypes = [dtype for dtype in DTYPES if any(row.dtype == dtype for row in rows)]
    groups = {dtype: [row for row in rows if row.dtype == dtype] for dtype in dtypes}
    for kind, table in (("operator", by_operator), ("dtype", groups | {"all": rows})):
        lines = [
            [name, *(summary([row for row in group if row.size == size]) for size in SIZES)]
            for name, group in table.items()
        ]
        title = f"Beside {peer}, by {kind}: geometric mean (worst row)"
        print_table(title, [kind, *SIZES], lines[:shown] if kind == "operator" else lines)
    short = sum(row.ratio < WORST_ALLOWED and not row.at_bandwidth for row in rows)
    bound = sum(row.at_bandwidth for row in rows)
    print(f"\n{short} rows are under {WORST_ALLOWED}, and {bound} at the memory's bandwidth.")


def run(bench: Bench, rows: list[Row], seconds: float) -> tuple[list[Row], dict[str, str]]:
    """Gives the rows that were timed, and why others were not, by operator."""
    deadline = time.monotonic() + seconds
    timed: list[Row] = []
    refusals: dict[str, str] = {}
    for row in rows:
        if time.monotonic() > deadline:
            break
        try:
            bench.measure(row)
            if row.ratio < WORST_ALLOWED:  # in case it was noise, or the peer's threads still spun
                bench.measure(row, LONG_PAUSE_SECONDS)
            timed.append(row)
        except Refused as refusal:
            refusals[f"{row.op.name} {row.dtype} {row.peer}"] = str(refusal)
    return timed, refusals


def check_growth(bench: Bench, selection: Selection, seconds: float, shown: int) -> bool:
    """Prints the rows that grow fastest, and gives whether all grow linearly."""
    selection.chosen["size"] = ["usual"]
    deadline, found = time.monotonic() + seconds, []
    for row in selection.rows():
        if time.monotonic() > deadline:
            break
        usual, tenfold = (
            list(selection.variants(row.peer, row.op, row.dtype, s)) for s in GROWTH_SIZES
        )
        with contextlib.suppress(Refused):
            found.append(growth.measure_growth(bench, row, tenfold[usual.index(row)]))
    found.sort(key=lambda g: -g.excess)
    lines = (
        [
            *cells(g.tenfold)[:2],
            g.tenfold.layout,
            *(f"{value:.1f}" for value in (g.time, g.work, *g.copies)),
            "NO" if g.excess > 1 else "yes",
        ]
        for g in found[:shown]
    )
    header = ["call", "dtype", "layout", "time grows", "work grows", "memory, in operands"]
    title = f"At ten times the size: the worst of {len(found)} rows"
    print_table(title, [*header, "the same, tenfold", "linear"], lines)
    return all(g.excess <= 1 and not g.tenfold.fault for g in found)


def write_rows(selection: Selection, path: Path) -> None:
    """The large calls in f32, for tests/cuda/traffic. That scales the other operators itself."""
    lines = ["# Written by tools/peers/benchmark_operators.py --write-rows. Do not edit."]
    for op in sorted(selection.operators, key=lambda op: op.name):
        shapes = cases.Shapes(element_count(op, "large", "f32"), random.Random(f"0 {op.name}"))
        if not op.name[0].isupper() and op != cases.EINSUM and (calls := cases.listed(op, shapes)):
            lines.append(f"{op.name}: {'; '.join(calls)}")
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("filters", nargs="*", metavar="FILTER")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu", help="or cuda, beside PyTorch alone")
    parser.add_argument("--peer-device", help="PyTorch's, if it is not the same")
    parser.add_argument("--avx2", action="store_true", help="hides AVX-512 and VNNI from all")
    parser.add_argument("--seconds", type=float, default=220, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="of the shapes and the order")
    parser.add_argument("--worst", type=int, default=30, help="how many rows to print")
    parser.add_argument("--case", help="times this call instead, as in '[9,500] dims=0'")
    parser.add_argument("--growth", action="store_true", help="checks that costs grow linearly")
    parser.add_argument("--refusals", action="store_true", help="says why calls were left out")
    parser.add_argument("--json", type=Path, help="writes every row to this file")
    parser.add_argument("--write-rows", type=Path, help="only lists the large calls in this file")
    arguments = parser.parse_intermixed_args()

    if arguments.avx2:
        run_again_without_avx512()
    # Saving a model waits for the disk, unless the folder is in memory.
    with tempfile.TemporaryDirectory(
        dir="/dev/shm" if Path("/dev/shm").is_dir() else None
    ) as folder:
        tenon = Tenon(arguments.build, arguments.device, arguments.threads)
        filters = arguments.filters + ([] if arguments.device == "cpu" else [PYTORCH])
        selection = Selection(tenon, filters, arguments.seed)
        if arguments.write_rows:
            write_rows(selection, arguments.write_rows)
            return
        bench = Bench(
            tenon, arguments.peer_device or arguments.device, arguments.threads, Path(folder)
        )
        if arguments.growth:
            sys.exit(not check_growth(bench, selection, arguments.seconds, arguments.worst))
        rows = selection.rows()
        if arguments.case:
            size = (selection.chosen["size"] or ["cache"])[0]
            distinct = {(row.peer, row.op.name, row.dtype, row.layout): row for row in rows}
            rows = [replace(row, case=arguments.case, size=size) for row in distinct.values()]
        timed, refusals = run(bench, rows, arguments.seconds)

    for peer in selection.of("peer"):
        if own := [row for row in timed if row.peer == peer]:
            report(peer, own, arguments.worst)
    print(f"\nTimed {len(timed)} of {len(rows)} rows.")
    if missing := {op.name for op in selection.operators} - {row.op.name for row in timed}:
        print(f"Not reached, or without a peer's call: {' '.join(sorted(missing))}")
    for key, reason in sorted(refusals.items()):
        if arguments.refusals or (reason.startswith("tenon") and key.endswith(PYTORCH)):
            print(f"{key}: {reason[:200]}")
    if arguments.json:
        lines = (vars(row) | {"op": row.op.name, "ratio": row.ratio} for row in timed)
        arguments.json.write_text(json.dumps(list(lines), indent=0))
    sys.exit(any(row.fault for row in timed))


if __name__ == "__main__":
    main()
