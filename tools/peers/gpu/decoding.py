"""Decoding a model of Llama 3 8B's sizes in Q4_0, as a share of a copy's bandwidth."""

import math
import struct
from pathlib import Path

import numpy as np

from . import common
from .common import Settings, judge

# Of GGUF: the types of values and of tensors, the alignment, and a block of Q4_0.
UINT32, FLOAT32, STRING = 4, 6, 8
F32, Q4_0 = 0, 2
ALIGNMENT, BLOCK_WEIGHTS, BLOCK_BYTES = 32, 32, 18
DRAWN_BLOCKS = 1 << 20


def text(words: str) -> bytes:
    return struct.pack("<Q", len(words)) + words.encode()


def entry(key: str, value: str | int | float) -> bytes:
    if isinstance(value, str):
        return text(key) + struct.pack("<I", STRING) + text(value)
    if isinstance(value, int):
        return text(key) + struct.pack("<II", UINT32, value)
    return text(key) + struct.pack("<If", FLOAT32, value)


def bytes_of(shape: tuple[int, ...]) -> int:
    """Vectors are f32, and matrices Q4_0."""
    return 4 * shape[0] if len(shape) == 1 else math.prod(shape) // BLOCK_WEIGHTS * BLOCK_BYTES


def drawn_blocks() -> bytes:
    """Weights from -7 to 7 times one scale, which keeps the activations near 1."""
    nibbles = np.random.default_rng(0).integers(1, 16, (2, DRAWN_BLOCKS, 16), np.uint8)
    scales = np.full((DRAWN_BLOCKS, 1), 0.003, "<f2").view(np.uint8)
    return np.hstack([scales, nibbles[0] | nibbles[1] << 4]).tobytes()


def write_model(path: Path, width: int, hidden: int, layers: int, words: int) -> int:
    """Gives the bytes that a step reads: all but the table of embeddings."""
    facts: dict[str, str | int | float] = {
        "general.architecture": "llama",
        "llama.context_length": 2048,
        "llama.embedding_length": width,
        "llama.feed_forward_length": hidden,
        "llama.block_count": layers,
        "llama.attention.head_count": width // 128,
        "llama.attention.head_count_kv": width // 512,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.vocab_size": words,
        "tokenizer.ggml.model": "none",
    }
    rows = {"attn_q": width, "attn_k": width // 4, "attn_v": width // 4, "attn_output": width}
    rows |= {"ffn_gate": hidden, "ffn_up": hidden}
    of_layer: dict[str, tuple[int, ...]] = {name: (width, count) for name, count in rows.items()}
    of_layer |= {"ffn_down": (hidden, width), "attn_norm": (width,), "ffn_norm": (width,)}
    shapes = {f"blk.{i}.{name}": shape for i in range(layers) for name, shape in of_layer.items()}
    shapes |= {"output_norm": (width,), "output": (width, words), "token_embd": (width, words)}

    head = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(facts))
    head += b"".join(entry(key, value) for key, value in facts.items())
    offset = 0
    for name, shape in shapes.items():
        kind = F32 if len(shape) == 1 else Q4_0
        head += text(f"{name}.weight")
        head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
        offset += bytes_of(shape)  # always a multiple of the alignment
    blocks = memoryview(drawn_blocks())
    with path.open("wb") as file:
        file.write(head + bytes(-len(head) % ALIGNMENT))
        for index, shape in enumerate(shapes.values()):
            ones = np.ones(shape[0], "<f4").tobytes()
            stretch = ones if len(shape) == 1 else blocks[index * BLOCK_BYTES :]  # no two are equal
            for done in range(0, bytes_of(shape), len(stretch)):
                file.write(stretch[: bytes_of(shape) - done])
    return offset - bytes_of(shapes["token_embd"])


def run(settings: Settings) -> bool:
    path = settings.folder / "llama.gguf"
    sizes = (512, 1024, 2, 512) if settings.emulated else (4096, 14336, 32, 128256)
    step_bytes = write_model(path, *sizes)
    tokens = ["--generate", 4, "--runs", 1] if settings.emulated else ["--generate", 128]
    try:
        rate = common.bench(settings, path, "--prompt", 8, *tokens)["generate_tokens_per_s"]
    finally:
        path.unlink()
    copy = common.copy_bandwidth(settings)
    print(f"{rate:.0f} tokens a second, each from {step_bytes / 1e9:.2f} GB")
    print(f"a copy moves {copy / 1e9:.0f} GB a second")
    judge(settings, "decoding, of a copy's bandwidth", 100 * rate * step_bytes / copy, 65, "%")
    return True
