"""Fetches and converts the language models that tenon is timed on, into the cache of models.py.

    language_models.py LLAMA_CPP_SOURCE

The source, as in llama-cpp-python's sdist, is needed for its converter. llama-quantize must be on
the PATH, and onnxruntime-genai 0.10 installed.
"""

import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from models import CACHE

QUANTISED = ["q4_0", "q4_k_m", "q8_0"]
HALVES = ["f16", "bf16"]
PUBLISHED = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
SEEDED = "seeded-1b"
ONNX = CACHE / "smollm2-360m-int4" / "model.onnx"


def gguf_path(model: str, kind: str) -> Path:
    return CACHE / f"{model}-{kind}.gguf"


def write_seeded(path: Path) -> None:
    """The sizes of Llama 3.2 1B, with no vocabulary. Every weight is a stretch of one draw."""
    width, hidden, layers, words, shared = 2048, 8192, 16, 128256, 512
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(32)
    writer.add_head_count_kv(8)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(words)
    writer.add_tokenizer_model("none")
    draw = np.random.default_rng(0).standard_normal(words * width, np.float32)
    halves = (draw * np.float32(0.02)).astype(np.float16)
    writer.add_tensor("token_embd.weight", halves.reshape(words, width))
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    rows = {"attn_q": width, "attn_k": shared, "attn_v": shared, "attn_output": width}
    shapes = {name: (count, width) for name, count in rows.items()}
    shapes |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    for layer in range(layers):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
        for index, (name, shape) in enumerate(shapes.items()):
            start = 1001 * (layer * len(shapes) + index + 1)  # so that no two are equal
            weight = halves[start : start + shape[0] * shape[1]].reshape(shape)
            writer.add_tensor(f"blk.{layer}.{name}.weight", weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, capture_output=True)


def quantise(source: Path, model: str, kinds: list[str]) -> None:
    for kind in kinds:
        if not gguf_path(model, kind).exists():
            run("llama-quantize", source, gguf_path(model, kind), kind)


def main() -> None:
    converter = Path(sys.argv[1]) / "convert_hf_to_gguf.py"
    for model, repository in PUBLISHED.items():
        source = gguf_path(model, "bf16")
        if not source.exists():
            patterns = ["*.json", "*.safetensors", "*.txt"]
            snapshot_download(repository, local_dir=CACHE / model, allow_patterns=patterns)
            run(sys.executable, converter, CACHE / model, "--outtype", "bf16", "--outfile", source)
        quantise(source, model, [*QUANTISED, "f16"])
    if not all(gguf_path(SEEDED, kind).exists() for kind in QUANTISED):
        write_seeded(gguf_path(SEEDED, "f16"))
        quantise(gguf_path(SEEDED, "f16"), SEEDED, QUANTISED)
        gguf_path(SEEDED, "f16").unlink()
    if not ONNX.exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4"]
        run(*builder, "-e", "cpu", "-i", CACHE / "smollm2-360m", "-o", ONNX.parent)


if __name__ == "__main__":
    main()
