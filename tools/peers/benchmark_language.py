#!/usr/bin/env python3
"""Times tenon's language models beside llama.cpp and ONNX Runtime, and prints Markdown tables.

    tools/peers/benchmark_language.py [--build DIR] [--only TEXT] [speed] [quality]

language_models.py makes the files first. llama.cpp is llama-cpp-python, built from source with
CMAKE_ARGS=-DGGML_NATIVE=ON. The two sides take turns, in fresh processes, on the same file.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from benchmark import warm_memory
from language_models import HALVES, ONNX, PUBLISHED, QUANTISED, SEEDED, gguf_path
from language_peers import LlamaCpp

HERE = Path(__file__).resolve().parent
PAGE_SIZE = 64
QUALITY_TOKENS = 512

# Each figure's heading, its unit in the table, and whether more is better.
FIGURES = {
    "prompt_tokens_per_s": ("prompt, tokens/s", 1, True),
    "generate_tokens_per_s": ("decoding, tokens/s", 1, True),
    "first_token_ms": ("first token, ms", 1, False),
    "peak_rss_kb": ("peak memory, MiB", 1024, False),
}


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def tenon(options: argparse.Namespace, *words: object) -> str:
    return output_of(options.build / "tools/tenon", *words, "--threads", options.threads)


def time_file(options: argparse.Namespace, path: Path) -> dict[str, float]:
    """Prints its row, and gives tenon's advantage in each figure."""
    for part in path.parent.glob(path.name + "*"):  # into the page cache
        subprocess.run(["cat", part], stdout=subprocess.DEVNULL, check=True)
    counts = ["--prompt", options.prompt, "--generate", options.generate, "--runs", options.runs]
    warm_memory()
    ours = json.loads(tenon(options, "bench", path, *counts, "--json"))
    numbers = [options.prompt, options.generate, options.threads, options.runs]
    warm_memory()
    theirs = json.loads(output_of(sys.executable, HERE / "language_peers.py", path, *numbers))
    ratios, cells = {}, []
    for key, (_, unit, more_is_better) in FIGURES.items():
        ratios[key] = (ours[key] / theirs[key]) ** (1 if more_is_better else -1)
        cells.append(f"{ours[key] / unit:.0f} / {theirs[key] / unit:.0f} = {ratios[key]:.2f}x")
    print(
        "|", " | ".join([path.stem if path != ONNX else path.parent.name, *cells]), "|", flush=True
    )
    return ratios


def speed(options: argparse.Namespace) -> None:
    groups = {
        "quantised": [gguf_path(m, kind) for m in [*PUBLISHED, SEEDED] for kind in QUANTISED],
        "16 bits": [gguf_path(model, kind) for model in PUBLISHED for kind in HALVES],
        "ONNX": [ONNX],
    }
    print("| tenon / peer |", " | ".join(heading for heading, _, _ in FIGURES.values()), "|")
    print("|---" * (len(FIGURES) + 1) + "|")
    for name, paths in groups.items():
        rows = [time_file(options, path) for path in paths if options.only in str(path)]
        if len(rows) > 1:
            columns = [[row[key] for row in rows] for key in FIGURES]
            cells = [f"{statistics.geometric_mean(c):.2f}x; {min(c):.2f}" for c in columns]
            print(f"| **{name}: geometric mean; worst** |", " | ".join(cells), "|")


def write_dequantised(source: Path, path: Path) -> None:
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tenon_logits(options: argparse.Namespace, path: Path, ids: list[int], folder: Path) -> Any:
    config = json.loads((path.parent / "smollm2-135m/config.json").read_text())
    heads = config["num_key_value_heads"]
    size = config["hidden_size"] // config["num_attention_heads"]
    rows, pages = np.arange(len(ids)), len(ids) // PAGE_SIZE
    feeds: dict[str, Any] = {"tokens": np.array(ids), "positions": rows, "sequences": rows * 0}
    feeds |= {"page_table": np.arange(pages)[None], "logit_rows": rows}
    for layer in range(config["num_hidden_layers"]):
        feeds[f"key_cache.{layer}"] = np.zeros((pages, heads, size, PAGE_SIZE), np.float16)
        feeds[f"value_cache.{layer}"] = np.zeros((pages, heads, PAGE_SIZE, size), np.float16)
    np.savez(folder / "in.npz", **feeds)
    tenon(options, "run", path, folder / "in.npz", "-o", folder / "out.npz")
    return np.load(folder / "out.npz")["logits"]


def log_softmax(logits: Any) -> Any:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def quality(options: argparse.Namespace) -> None:
    """The mean KL divergence from the file's own weights in f32, which llama.cpp runs."""
    print("| KL divergence | tenon | llama.cpp |\n|---|---|---|")
    for path in [gguf_path("smollm2-135m", kind) for kind in QUANTISED + HALVES]:
        if options.only not in str(path):
            continue
        text = HERE.parents[1] / "docs/architecture.md"
        listed = output_of(options.build / "tools/tenon", "tokenize", path, "--file", text)
        ids = [int(word) for word in listed.split()[:QUALITY_TOKENS]]
        with tempfile.TemporaryDirectory() as name:
            plain = Path(name) / "f32.gguf"
            write_dequantised(path, plain)
            exact = LlamaCpp(str(plain), len(ids), options.threads, exact=True)
            expected = log_softmax(exact.feed(ids, all_logits=True))
            theirs = LlamaCpp(str(path), len(ids), options.threads).feed(ids, all_logits=True)
            ours = tenon_logits(options, path, ids, Path(name))
        terms = [np.exp(expected) * (expected - log_softmax(side)) for side in (ours, theirs)]
        print(
            f"| {path.stem} |",
            " | ".join(f"{t.sum(-1).mean():.2e}" for t in terms),
            "|",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["speed", "quality"])
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    parser.add_argument("--only", default="", help="the files whose paths have this text")
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--generate", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    os.environ["TENON_PLUGIN_PATH"] = str(options.build.resolve() / "modules/.libs")
    for section in options.sections:
        {"speed": speed, "quality": quality}[section](options)


if __name__ == "__main__":
    main()
