#!/usr/bin/env python3
"""Times reading and writing files beside NumPy, safetensors, pandas and Pillow.

    tools/peers/benchmark_files.py [--build DIR] [--folder DIR] [EXTENSION...]

Both sides read the file that the peer wrote, from the page cache, into memory of their own. tenon
waits for the disk before it replaces a file, and the peers do not, so writing is also compared with
the peer followed by fsync. Values are compared both ways, and the exit status is 1 if any differ.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import safetensors.numpy
import torch
from benchmark import HERE, print_table
from operators.library import Tenon
from PIL import Image

ROUNDS = 4


@dataclass
class Case:
    label: str
    extension: str
    array: Any
    write: Callable[[Path, Any], Any]
    read: Callable[[Path], Any]


def photograph(height: int, width: int) -> Any:
    """Smooth at several scales, with grain."""
    generator = np.random.default_rng(0)
    total = generator.normal(0, 2, (height, width, 3))
    for cells in (4, 24, 150):
        coarse = Image.fromarray(generator.integers(0, 85, (cells, cells, 3), np.uint8))
        total += np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return total.clip(0, 255).astype(np.uint8)


def cases() -> Iterator[Case]:
    generator = np.random.default_rng(0)
    for label, shape in (("4 KB", (32, 32)), ("2 MB", (700, 750)), ("64 MB", (4000, 4000))):
        array = generator.random(shape, np.float32)
        yield Case(f"f32, {label}", "npy", array, np.save, np.load)
        yield Case(
            f"f32, {label}",
            "safetensors",
            array,
            lambda path, array: safetensors.numpy.save_file({"x": array}, path),
            lambda path: next(iter(safetensors.numpy.load_file(path).values())),
        )
    tables = {
        "f64, 50 x 8": generator.normal(size=(50, 8)),
        "f64, 20,000 x 12": generator.normal(size=(20_000, 12)),
        "three decimals, 20,000 x 12": generator.normal(0, 50, (20_000, 12)).round(3),
        "integers, 500 x 785": generator.integers(0, 256, (500, 785)),
    }
    for label, table in tables.items():
        yield Case(
            label,
            "csv",
            table,
            lambda path, array: pandas.DataFrame(array).to_csv(path, header=False, index=False),
            lambda path: pandas.read_csv(path, header=None).to_numpy(),
        )
    for height, width in ((224, 224), (1080, 1440)):
        for extension in ("png", "jpg"):
            yield Case(
                f"RGB, {height} x {width}",
                extension,
                photograph(height, width),
                lambda path, array: Image.fromarray(array).save(path, quality=90),
                lambda path: np.asarray(Image.open(path)),
            )


def in_turns(*calls: Callable[[], Any]) -> list[float]:
    least = [np.inf] * len(calls)
    for _ in range(ROUNDS):
        for side, call in enumerate(calls):
            deadline = time.perf_counter() + 0.01
            while (start := time.perf_counter()) < deadline:
                call()
                least[side] = min(least[side], time.perf_counter() - start)
    return least


def agrees(a: Any, b: Any) -> bool:
    """pandas may read the last digit of a number wrongly."""
    return a.shape == b.shape and bool(np.allclose(a, b, rtol=1e-12, atol=0))


def measure(tenon: Tenon, case: Case, folder: Path) -> tuple[list[list[float]], float, bool]:
    """The times to read and to write, the size of tenon's file over the peer's, and agreement."""
    own, peers = (folder / f"{name}.{case.extension}" for name in ("ours", "theirs"))
    tensor = torch.from_numpy(case.array)
    shared = tenon.share(tensor)

    def load() -> Any:
        return tenon.make("tn_load", tenon.scope, bytes(peers))

    def write_durably() -> None:
        case.write(peers, case.array)
        with peers.open("rb") as file:
            os.fsync(file.fileno())

    written, plainly, durably = in_turns(
        lambda: tenon.c.tn_save(tenon.scope, bytes(own), shared),
        lambda: case.write(peers, case.array),
        write_durably,
    )
    os.utime(peers, (0, time.time() - 60))  # a file that may still be being written is read twice
    reading = in_turns(lambda: tenon.c.tn_drop(tenon.scope, load()), lambda: case.read(peers))
    tenon.check()
    right = agrees(tenon.fetch(load().value).numpy(), case.read(peers))
    right &= agrees(case.read(own), case.read(peers))
    tenon.reset()
    return (
        [reading, [written, plainly], [written, durably]],
        own.stat().st_size / peers.stat().st_size,
        right,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("extensions", nargs="*", metavar="EXTENSION")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="where the files go")
    arguments = parser.parse_args()
    tenon = Tenon(arguments.build, "cpu", arguments.threads)
    rows, ratios, all_right = [], [], True
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for case in cases():
            if arguments.extensions and case.extension not in arguments.extensions:
                continue
            times, size, right = measure(tenon, case, Path(folder))
            ratios.append([theirs / ours for ours, theirs in times])
            cells = [f"{ours * 1e3:.2f} ms, **{theirs / ours:.2f}x**" for ours, theirs in times]
            rows.append(
                [f"{case.extension}: {case.label}", *cells, f"{size:.2f}" if right else "WRONG"]
            )
            all_right &= right
    means = [
        f"**{statistics.geometric_mean(column):.2f}x**" for column in zip(*ratios, strict=True)
    ]
    rows.append(["geometric mean", *means, ""])
    print_table(
        "Files, and times as fast as the peer",
        ["file", "reading", "writing", "beside fsync", "size"],
        rows,
    )
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
