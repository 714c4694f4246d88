#!/usr/bin/env python3
"""Fetches or exports the models that tenon is compared and timed on, into a cache.

    tools/peers/models.py [--batch N] [--length N] NAME...

prints, for each name, the arguments that run it: `tenon run $(tools/peers/models.py resnet18)`.
A model that PyTorch exports comes from its default (dynamo) exporter, and from the TorchScript one
if the name ends in "-legacy". Batch and length are symbolic wherever the model allows.
"""

import argparse
import contextlib
import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "models"
LEGACY = "-legacy"
GPT2_LAYERS = 6
GPT2_CACHE = [f"{layer}.{part}" for layer in range(GPT2_LAYERS) for part in ("key", "value")]

Feeds = dict[str, Any]
Sampler = Callable[[np.random.Generator, int, int], Feeds]


def pictures(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {"input": rng.standard_normal((batch, 3, 224, 224), dtype=np.float32)}


def masked_tokens(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    mask = np.ones((batch, length), dtype=np.int64)
    mask[1::2, length - length // 4 :] = 0  # every other row is padded
    return {"input_ids": rng.integers(1000, 20000, (batch, length)), "attention_mask": mask}


def typed_tokens(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    types = np.zeros((batch, length), dtype=np.int64)
    return masked_tokens(rng, batch, length) | {"token_type_ids": types}


def tokens_and_cache(rng: np.random.Generator, batch: int, length: int, fresh: int = 1) -> Feeds:
    """A step of decoding: `fresh` tokens after `length` cached ones."""
    feeds: Feeds = {"input_ids": rng.integers(0, 50000, (batch, fresh))}
    for name in GPT2_CACHE:
        feeds[f"past.{name}"] = rng.standard_normal((batch, 12, length, 64), dtype=np.float32)
    return feeds


def spectrogram(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {"input_features": rng.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)}


def tokens_and_audio(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {
        "input_ids": rng.integers(0, 50000, (batch, length)),
        "encoder_hidden_states": rng.standard_normal((batch, 1500, 384), dtype=np.float32),
    }


def phonemes(rng: np.random.Generator, batch: int, length: int) -> Feeds:
    return {
        "input": rng.integers(14, 60, (batch, length)),
        "input_lengths": np.full(batch, length, dtype=np.int64),
        "scales": np.array([0, 1, 0], dtype=np.float32),  # noise, length, noise of the durations
    }


def timm_network(name: str) -> Any:
    import timm

    return timm.create_model(name, pretrained=True)


def seeded_mobilenet() -> Any:
    """Random weights, with the batch norms' statistics fitted so that activations keep a scale."""
    import torch
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.mobilenet_v2()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(4, 3, 224, 224))
    return network


def wrap(inner: Any, function: Callable[..., Any]) -> Any:
    """A module that takes and gives plain tensors, as the exporters need."""
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = inner

        def forward(self, *tensors: Any) -> Any:
            return function(self.inner, *tensors)

    return Wrapper()


def pretrained(kind: str, repository: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(repository)


def first_output(kind: str, repository: str) -> Any:
    return wrap(pretrained(kind, repository), lambda inner, *tensors: inner(*tensors)[0])


def causal_mask(fresh: Any, total: Any) -> Any:
    """Additive, [1, 1, fresh, total]. The one that transformers builds cannot be traced."""
    import torch

    places = torch.arange(total)
    hidden = places[None, :] > places[total - fresh :, None]
    return torch.where(hidden, torch.finfo(torch.float32).min, 0.0)[None, None]


def gpt2_step(inner: Any, tokens: Any, *past: Any) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer in range(GPT2_LAYERS):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    mask = causal_mask(tokens.shape[1], tokens.shape[1] + past[0].shape[2])
    result = inner(tokens, past_key_values=cache, attention_mask=mask, use_cache=True)
    present = [t for layer in result.past_key_values.layers for t in (layer.keys, layer.values)]
    return (result.logits, *present)


def whisper_decoding(inner: Any, tokens: Any, audio: Any) -> Any:
    mask = causal_mask(tokens.shape[1], tokens.shape[1])
    states = inner.model.decoder(tokens, mask, encoder_hidden_states=audio, use_cache=False)[0]
    return inner.proj_out(states)


def whisper(function: Callable[..., Any]) -> Any:
    return wrap(pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny"), function)


def quantise_weights(source: Path, target: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QInt8)


def quantise_pictures(
    source: Path, target: Path, sampler: Sampler = pictures, form: str = "QDQ"
) -> None:
    from onnxruntime import quantization

    samples = (sampler(np.random.default_rng(seed), 1, 0) for seed in range(4))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Feeds | None:
            return next(samples, None)

    quantization.quantize_static(
        source,
        target,
        Reader(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
    )


@dataclass(frozen=True)
class Model:
    """Has one of `network` (to export), `published` (repository, file) and `derived`."""

    sampler: Sampler
    network: Callable[[], Any] | None = None
    outputs: tuple[str, ...] = ("logits",)
    published: tuple[str, str] | None = None
    derived: tuple[str, Callable[[Path, Path], None]] | None = None
    is_fixed: bool = False  # exported at the sampler's sizes
    is_legacy: bool = False  # by the TorchScript exporter, whatever its name


CLASSIFIER = "AutoModelForImageClassification"
MODELS = {
    "resnet18": Model(pictures, lambda: timm_network("resnet18.a1_in1k")),
    "resnet50": Model(pictures, lambda: first_output(CLASSIFIER, "microsoft/resnet-50")),
    "resnet50-int8": Model(pictures, derived=("resnet50" + LEGACY, quantise_pictures)),
    "mobilenetv2": Model(pictures, seeded_mobilenet),
    "vit": Model(pictures, lambda: first_output(CLASSIFIER, "google/vit-base-patch16-224")),
    "minilm": Model(typed_tokens, published=("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
    "minilm-int8": Model(typed_tokens, derived=("minilm", quantise_weights)),
    "bert": Model(
        typed_tokens,
        lambda: first_output("AutoModel", "google-bert/bert-base-uncased"),
        outputs=("last_hidden_state",),
    ),
    "distilbert": Model(
        masked_tokens,
        lambda: first_output(
            "AutoModelForSequenceClassification",
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        ),
    ),
    "distilgpt2": Model(
        tokens_and_cache,
        lambda: wrap(pretrained("AutoModelForCausalLM", "distilbert/distilgpt2"), gpt2_step),
        outputs=("logits", *(f"present.{name}" for name in GPT2_CACHE)),
    ),
    "whisper-encoder": Model(
        spectrogram,
        lambda: whisper(lambda inner, features: inner.model.encoder(features)[0]),
        outputs=("last_hidden_state",),
    ),
    "whisper-decoder": Model(tokens_and_audio, lambda: whisper(whisper_decoding)),
    "piper": Model(
        phonemes,
        published=("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    ),
}
NAMES = [*MODELS, *(name + LEGACY for name, model in MODELS.items() if model.network)]


def describe(name: str) -> Model:
    import wide_suite

    return (MODELS | wide_suite.MODELS)[name.removesuffix(LEGACY)]


def network(name: str) -> Any:
    """The PyTorch module behind an exported model. It takes the inputs in order."""
    build = describe(name).network
    if build is None:
        raise ValueError(f"{name} does not come from PyTorch")
    return build().eval()


def symbolic_dims(name: str, array: Any) -> dict[int, str]:
    if name.startswith("past."):
        return {0: "batch", 2: "past"}
    return {0: "batch", 1: "length"} if array.dtype == np.int64 else {0: "batch"}


def export(name: str, target: Path) -> None:
    import torch

    # The exporters take a size of 1 for a fixed one, so the example has none.
    model, rng = describe(name), np.random.default_rng(0)
    cached = model.sampler is tokens_and_cache
    feeds = tokens_and_cache(rng, 2, 9, fresh=3) if cached else model.sampler(rng, 2, 9)
    dims = {key: symbolic_dims(key, array) for key, array in feeds.items()}
    if model.is_fixed:
        feeds, dims = sample_inputs(name), {key: {} for key in feeds}
    if name.endswith(LEGACY) or model.is_legacy:
        options: dict[str, Any] = {"dynamo": False, "dynamic_axes": dims, "opset_version": 17}
    else:
        options = {"dynamo": True, "dynamic_shapes": (list(dims.values()),)}

    class Listed(torch.nn.Module):
        """Takes its inputs as one list, since the dynamo exporter trips over *args."""

        def __init__(self) -> None:
            super().__init__()
            self.model = network(name)

        def forward(self, tensors: list[Any]) -> Any:
            return self.model(*tensors)

    torch.onnx.export(
        Listed().eval(),
        ([torch.from_numpy(array) for array in feeds.values()],),
        target,
        input_names=list(feeds),
        output_names=list(model.outputs),
        **options,
    )


def create(name: str, target: Path) -> None:
    model = describe(name)
    if model.published:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(*model.published), target)
    elif model.derived:
        source, derive = model.derived
        derive(model_path(source), target)
    else:
        export(name, target)


def model_path(name: str) -> Path:
    """The model's file, made first if the cache lacks it. Safe from several processes at once."""
    folder, draft = CACHE / name, CACHE / f"{name}.partial"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            with contextlib.redirect_stdout(sys.stderr):
                create(name, draft / "model.onnx")
            draft.rename(folder)
    return folder / "model.onnx"


def sample_inputs(name: str, batch: int = 1, length: int = 128) -> Feeds:
    """Seeded inputs by name, in the model's order. Pictures and spectrograms ignore `length`."""
    return describe(name).sampler(np.random.default_rng(0), batch, length)


def input_paths(name: str, batch: int = 1, length: int = 128) -> dict[str, Path]:
    """The same inputs as .npy files beside the model."""
    folder = model_path(name).parent / f"inputs-{batch}x{length}"
    folder.mkdir(exist_ok=True)
    paths = {}
    for key, array in sample_inputs(name, batch, length).items():
        paths[key] = folder / f"{key}.npy"
        if not paths[key].exists():
            draft = folder / f".{os.getpid()}.npy"
            np.save(draft, array)
            draft.rename(paths[key])
    return paths


def run_arguments(name: str, batch: int = 1, length: int = 128) -> list[str]:
    """What follows `tenon run` or `tenon bench`."""
    feeds = input_paths(name, batch, length)
    return [str(model_path(name)), *(f"{key}={path}" for key, path in feeds.items())]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=NAMES, metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--length", type=int, default=128)
    arguments = parser.parse_args()
    for name in arguments.names:
        print(*run_arguments(name, arguments.batch, arguments.length), flush=True)


if __name__ == "__main__":
    main()
