#!/usr/bin/env python3
"""Times reading and writing files beside NumPy, safetensors, pandas, Pillow and soundfile.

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
import soundfile
import torch
from benchmark import HERE, print_table
from operators.library import INT, STRING, Attr, Tenon, attr_of
from operators.measure import in_turns
from PIL import Image

SAMPLE_RATE = 44_100


@dataclass
class Case:
    label: str
    extension: str
    array: Any
    write: Callable[[Path, Any], Any]
    read: Callable[[Path], Any]
    options: tuple[Attr, ...] = ()  # tenon's, for writing
    tolerance: float = 0  # for a lossy format


def photograph(height: int, width: int) -> Any:
    """Smooth at several scales, with grain."""
    generator = np.random.default_rng(0)
    total = generator.normal(0, 2, (height, width, 3))
    for cells in (4, 24, 150):
        coarse = Image.fromarray(generator.integers(0, 85, (cells, cells, 3), np.uint8))
        total += np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))
    return total.clip(0, 255).astype(np.uint8)


def sounds() -> Iterator[Case]:
    """A chord with some noise, in the 16 bits that most files have."""
    for seconds in (1, 30):
        times = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
        chord = np.sin(2 * np.pi * np.array([[220], [277]]) * times) / 2
        noise = np.random.default_rng(0).normal(0, 0.002, chord.shape)
        array = (((chord + noise) * 32768).round() / 32768).astype(np.float32)
        for extension in ("wav", "flac", "mp3"):
            lossy = extension == "mp3"
            options = [attr_of("sample_rate", INT, SAMPLE_RATE)]
            options += [] if lossy else [attr_of("encoding", STRING, "pcm16")]
            yield Case(
                f"stereo, {seconds} s",
                extension,
                array,
                lambda path, array: soundfile.write(path, array.T, SAMPLE_RATE),
                lambda path: soundfile.read(path, dtype="float32")[0].T,
                tuple(options),
                0.05 if lossy else 0,
            )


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
    wide = (20_000, 12)
    rounded = generator.normal(0, 50, wide).round(3)
    tables = {
        "f64, 50 x 8": generator.normal(size=(50, 8)),
        "f64, 20,000 x 12": generator.normal(size=wide),
        "three decimals, 20,000 x 12": rounded,
        "with gaps, 20,000 x 12": np.where(generator.random(wide) < 0.1, np.nan, rounded),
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
    yield from sounds()


def agrees(a: Any, b: Any, tolerance: float) -> bool:
    """pandas may read the last digit of a number wrongly."""
    return a.shape == b.shape and bool(
        np.allclose(a, b, rtol=1e-12, atol=tolerance, equal_nan=True)
    )


def measure(tenon: Tenon, case: Case, folder: Path) -> tuple[list[list[float]], float, bool]:
    """The times to read and to write, the size of tenon's file over the peer's, and agreement."""
    own, peers = (folder / f"{name}.{case.extension}" for name in ("ours", "theirs"))
    tensor = torch.from_numpy(case.array)
    shared = tenon.share(tensor)
    options = (Attr * len(case.options))(*case.options)

    def load() -> Any:
        return tenon.make("tn_load", tenon.scope, bytes(peers))

    def write_durably() -> None:
        case.write(peers, case.array)
        with peers.open("rb") as file:
            os.fsync(file.fileno())

    written, plainly, durably = in_turns(
        lambda: tenon.c.tn_save_with(tenon.scope, bytes(own), shared, options, len(options)),
        lambda: case.write(peers, case.array),
        write_durably,
    )
    os.utime(peers, (0, time.time() - 60))  # a file that may still be being written is read twice
    reading = in_turns(lambda: tenon.c.tn_drop(tenon.scope, load()), lambda: case.read(peers))
    tenon.check()
    right = agrees(tenon.fetch(load().value).numpy(), case.read(peers), case.tolerance)
    right &= agrees(case.read(own), case.read(peers), case.tolerance)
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
