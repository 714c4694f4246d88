#!/usr/bin/env python3
"""Runs small BERT, ViT, Whisper and Llama models on the emulated GPU, as PyTorch exports them.

    tools/peers/check_transformers.py BUILD [FAMILY...]

Each goes through both ONNX exporters and .pt2. In 16 bits, tenon's error against f32 may be 1.3
times PyTorch's; an f32 file under `fast` is held to PyTorch's in bf16. It prints TAP.
"""

import argparse
import copy
import logging
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

ALLOWED_RATIO = 1.3
LAUNCHES = {"bert": 8, "vit": 8, "whisper": 8, "llama": 9}
CASES = [
    ("legacy", torch.float16),
    ("dynamo", torch.float16),
    ("pt2", torch.float16),
    ("pt2", torch.bfloat16),
    ("legacy", torch.float32),
]
EMULATED = '. "$SOURCE_DIR/tests/cuda/emulated.bash"; emulate "$1"; shift; kernels_of "$@"'


class Encoder(torch.nn.Module):
    """A model's last hidden state, from positional inputs."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.model(*inputs)[0]
        return hidden


def make(family: str) -> tuple[Encoder, tuple[torch.Tensor, ...]]:
    """Three layers, with seeded weights."""
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 128}
    usual = {**sizes, "intermediate_size": 256, "initializer_range": 0.08}
    tokens = torch.randint(0, 100, (2, 24))
    is_token = (torch.arange(24) < torch.tensor([[24], [17]])).long()
    if family == "bert":
        bert = transformers.BertModel(transformers.BertConfig(vocab_size=100, **usual), False)
        return Encoder(bert), (tokens, is_token)
    if family == "vit":
        vit = transformers.ViTModel(transformers.ViTConfig(image_size=64, **usual), False)
        return Encoder(vit), (torch.randn(2, 3, 64, 64),)
    if family == "whisper":
        whisper = transformers.WhisperConfig(
            d_model=128,
            encoder_layers=3,
            encoder_attention_heads=4,
            decoder_attention_heads=4,
            max_source_positions=24,
            init_std=0.08,
        )
        return Encoder(transformers.WhisperModel(whisper).encoder), (torch.randn(2, 80, 48),)
    llama = transformers.LlamaConfig(
        vocab_size=100, num_key_value_heads=2, use_cache=False, attn_implementation="eager", **usual
    )
    # transformers builds its own mask with vmap, which only one exporter can follow.
    mask = torch.full((1, 1, 24, 24), -torch.inf).triu(1)
    return Encoder(transformers.LlamaModel(llama)), (tokens, mask)


def cast(
    model: Encoder, inputs: tuple[torch.Tensor, ...], dtype: torch.dtype
) -> tuple[Encoder, tuple[torch.Tensor, ...]]:
    narrow = tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)
    return copy.deepcopy(model).to(dtype), narrow


def export(model: Encoder, inputs: tuple[torch.Tensor, ...], route: str, folder: Path) -> Path:
    path = folder / ("model.pt2" if route == "pt2" else "model.onnx")
    if route == "pt2":
        torch.export.save(torch.export.export(model, inputs), path)
    else:
        torch.onnx.export(model, inputs, path, dynamo=route == "dynamo", verbose=False)
    return path


def run(
    build: Path, model: Path, inputs: tuple[torch.Tensor, ...], precision: str
) -> tuple[torch.Tensor, list[str]]:
    """The output, and the names of the kernels."""
    files = [model.with_name(f"input{i}.pt") for i in range(len(inputs))]
    for x, file in zip(inputs, files, strict=True):
        torch.save(x.clone(), file)
    output = model.with_name("output.safetensors")
    settings = [
        f"SOURCE_DIR={Path(__file__).resolve().parents[2]}",
        f"BUILD_DIR={build}",
        f"TENON_PLUGIN_PATH={build}/modules/.libs",
        "TENON_STRICT=1",
    ]
    tenon = [build / "tools/tenon", "run", model, *files, "--device", "cuda", "-o", output]
    command = ["env", *settings, "bash", "-c", EMULATED, "-", model.parent, *tenon]
    done = subprocess.run(
        [*map(str, command), "--precision", precision], capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    kernels = [line.split()[0] for line in done.stdout.splitlines()]
    return next(iter(load_file(output).values())), kernels


def check(build: Path, family: str, route: str, dtype: torch.dtype) -> tuple[bool, str]:
    model, inputs = make(family)
    exact = model.eval()(*inputs)
    is_fast = dtype == torch.float32
    peer, peer_inputs = cast(model, inputs, torch.bfloat16 if is_fast else dtype)
    model, inputs = cast(model, inputs, dtype)
    with tempfile.TemporaryDirectory() as folder:
        path = export(model, inputs, route, Path(folder))
        output, kernels = run(build, path, inputs, "fast" if is_fast else "exact")
    ratio = float((output.float() - exact).norm() / (peer(*peer_inputs).float() - exact).norm())
    places = [i for i, name in enumerate(kernels) if name == "attention"]
    launches = places[2] - places[1] if len(places) == 3 else len(kernels)
    name = f"{family}, {route}, {'fast' if is_fast else str(dtype).removeprefix('torch.')}"
    passes = ratio <= ALLOWED_RATIO and launches <= LAUNCHES[family]
    return passes, f"{name}: {ratio:.2f} of PyTorch's error, {launches} launches a layer"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("families", nargs="*", default=list(LAUNCHES))
    arguments = parser.parse_args()
    subprocess.run(["make", "-sC", arguments.build, "tests/cuda/emulator.la"], check=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_grad_enabled(False)
    results = []
    for family in arguments.families:
        for route, dtype in CASES:
            passes, text = check(arguments.build.resolve(), family, route, dtype)
            results.append(passes)
            print(f"{'ok' if passes else 'not ok'} {len(results)} - {text}", flush=True)
    print(f"1..{len(results)}")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
