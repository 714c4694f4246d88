"""Times libtenon-text's tokenizers beside the `tokenizers` package, on one thread and in turns.

    benchmark_tokenizers.py BUILD [--vocabularies LLAMA_CPP/models] [--only NAME,...]

Each figure is the package's time over tenon's. The package gets its quickest call, which keeps no
offsets, for "prose", "code" and "mixed", and its usual one for "offsets". "growth" is how much more
time a byte takes in a text 8 times as long, at worst among texts that are one long run.
"""

import argparse
import os
import pydoc_data.topics
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers
from text import samples
from text.binding import Library, Tokenizer

RUNS = ["a", " ", "\n", "1", "ab ", "語", "\u0301\u0323", "<|", "😀"]


def best_times(*works: Callable[[], Any]) -> list[float]:
    best = [float("inf")] * len(works)
    for _ in range(2):
        for i, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def growth(ours: Tokenizer, run: str) -> float:
    small = (run * (40_000 // len(run.encode()))).encode()
    times = best_times(lambda: ours.encode_raw([small]), lambda: ours.encode_raw([small * 8]))
    return times[1] / times[0] / 8


def compare(ours: Tokenizer, theirs: Any, text: str, offsets: bool) -> str:
    data = text.encode()
    times = best_times(
        lambda: ours.encode_raw([data], offsets=offsets),
        lambda: theirs.encode(text) if offsets else theirs.encode_batch_fast([text]),
    )
    return f"{times[1] / times[0]:5.1f}x {len(data) / times[0] / 1e6:4.0f} MB/s"


def measure(library: Library, path: Path, texts: list[str]) -> list[str]:
    loads = best_times(
        lambda: Tokenizer(library, path).close(), lambda: tokenizers.Tokenizer.from_file(str(path))
    )
    ours, theirs = Tokenizer(library, path), tokenizers.Tokenizer.from_file(str(path))
    theirs.no_padding()
    theirs.no_truncation()
    cells = [compare(ours, theirs, text, False) for text in texts]
    cells.append(compare(ours, theirs, texts[0], True))
    cells.append(f"{loads[1] / loads[0]:5.1f}x {loads[0] * 1000:4.0f} ms")
    cells.append(f"{max(growth(ours, run) for run in RUNS):.1f}")
    ours.close()
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--vocabularies", type=Path)
    parser.add_argument("--only", type=lambda names: names.split(","))
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    library, size = Library(options.build), 200_000
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("a*.py"))
    texts = [
        "".join(pydoc_data.topics.topics.values())[:size],
        "".join(path.read_text() for path in sources)[:size],
        "".join(samples.mixed_texts(4000, 1))[:size],
    ]
    print("| tokenizer | prose | code | mixed | offsets | loading | growth |\n" + "|---" * 7 + "|")
    for name, path in samples.real_tokenizers(options.vocabularies):
        if not options.only or name in options.only:
            print("|", " | ".join([name, *measure(library, path, texts)]), "|", flush=True)


if __name__ == "__main__":
    main()
