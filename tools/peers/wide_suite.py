"""Models of many kinds, each at one size. Those with no published weights have seeded ones.

The held-out third is for reporting, and is not to be profiled or tuned on.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import models
import numpy as np
from models import Feeds, Model, Sampler


def floats(*shapes: tuple[int, ...]) -> Sampler:
    def sample(rng: np.random.Generator, batch: int, length: int) -> Feeds:
        names = ["input", *(f"input{i}" for i in range(1, len(shapes)))]
        pairs = zip(names, shapes, strict=True)
        return {name: rng.standard_normal(shape, dtype=np.float32) for name, shape in pairs}

    return sample


def sized(sampler: Sampler, batch: int, length: int) -> Sampler:
    return lambda rng, *_: sampler(rng, batch, length)


def seeded(make: Callable[[], Any], *shapes: tuple[int, ...], legacy: bool = False) -> Model:
    """The batch norms' statistics are fitted, so that activations keep a scale."""

    def build() -> Any:
        import torch

        torch.manual_seed(0)
        network = make()
        norms = [layer for layer in network.modules() if "BatchNorm" in type(layer).__name__]
        for layer in norms:
            layer.momentum = 1.0
        if norms:
            with torch.no_grad():
                network.train()(*(torch.randn(2, *shape[1:]) for shape in shapes))
        return network

    return Model(floats(*shapes), build, is_fixed=True, is_legacy=legacy)


def own(name: str, *arguments: Any) -> Callable[[], Any]:
    def make() -> Any:
        import networks

        return getattr(networks, name)(*arguments)

    return make


def vision(name: str, pick: Any = None, **options: Any) -> Callable[[], Any]:
    """One of torchvision's; `pick` chooses among its outputs."""

    def make() -> Any:
        import torchvision

        network = torchvision.models.get_model(name, **options)
        return network if pick is None else models.wrap(network, lambda n, *x: n(*x)[pick])

    return make


def raft() -> Any:
    return models.wrap(vision("raft_small")(), lambda n, a, b: n(a, b, num_flow_updates=4)[-1])


def published(kind: str, repository: str, sampler: Sampler, legacy: bool = False) -> Model:
    def build() -> Any:
        return models.first_output(kind, repository)

    return Model(sampler, build, is_fixed=True, is_legacy=legacy)


def t5() -> Any:
    def translate(inner: Any, tokens: Any, mask: Any) -> Any:
        causal = models.causal_mask(31, 31)
        return inner(tokens, mask, tokens[:, :31], causal, use_cache=False)[0]

    return models.wrap(models.pretrained("AutoModelForSeq2SeqLM", "google-t5/t5-small"), translate)


def halve(source: Path, target: Path) -> None:
    import onnx
    from onnxruntime.transformers import float16

    halved = float16.convert_float_to_float16(onnx.load(source), keep_io_types=True)
    onnx.save(halved, target)


def calibrated(sampler: Sampler, form: str) -> Callable[[Path, Path], None]:
    return lambda source, target: models.quantise_pictures(source, target, sampler, form)


def derived(source: str, sampler: Sampler, derive: Callable[[Path, Path], None]) -> Model:
    return Model(sampler, derived=(source, derive))


def at_size(name: str, batch: int, length: int) -> Model:
    model = models.MODELS[name]
    return replace(model, sampler=sized(model.sampler, batch, length), is_fixed=True)


PICTURE, FRAME = floats((1, 3, 224, 224)), floats((1, 3, 384, 640))
SENTENCES = sized(models.typed_tokens, 4, 51)
UNTRAINED: dict[str, Any] = {"weights_backbone": None}

TUNED = {
    "whisper-listener": at_size("whisper-encoder", 1, 0),
    "whisper-writer": at_size("whisper-decoder", 1, 23),
    "wav2vec2": published(
        "AutoModelForCTC", "facebook/wav2vec2-base-960h", floats((1, 32000)), True
    ),
    "piper-voice": at_size("piper", 1, 61),
    "keywords": seeded(own("keyword_spotter"), (1, 1, 49, 10)),
    "detector": seeded(own("Detector"), (1, 3, 384, 640), legacy=True),
    "deeplab": seeded(vision("deeplabv3_mobilenet_v3_large", "out", **UNTRAINED), (1, 3, 321, 321)),
    "espcn": seeded(own("sub_pixel"), (1, 1, 270, 481), legacy=True),
    "stylist": seeded(own("stylist"), (1, 3, 224, 300), legacy=True),
    "unet": seeded(own("UNet", 2, (16, 32, 64, 128, 256)), (2, 1, 208, 176)),
    "denoiser": seeded(own("Denoiser"), (2, 4, 48, 48), (2, 128)),
    "r2plus1d": seeded(vision("r2plus1d_18"), (1, 3, 8, 80, 80), legacy=True),
    "raft": seeded(raft, (1, 3, 184, 248), (1, 3, 184, 248), legacy=True),
    "lstm": seeded(own("lstm"), (1, 150, 80), legacy=True),
    "long-encoder": seeded(own("long_encoder"), (1, 2500, 256)),
    "tiny-mlp": seeded(own("perceptron", 30, 64, 64, 5), (1, 30)),
    "efficientnet": seeded(vision("efficientnet_b0"), (4, 3, 225, 225)),
    "convnext": seeded(vision("convnext_tiny"), (1, 3, 224, 224), legacy=True),
    "swin": seeded(vision("swin_t"), (1, 3, 224, 224)),
    "resnet18-f16": derived("resnet18", PICTURE, halve),
    "minilm-f16": derived("minilm", SENTENCES, halve),
}
HELD_OUT = {
    "detr": published("AutoModelForObjectDetection", "facebook/detr-resnet-50", FRAME, True),
    "t5": Model(sized(models.masked_tokens, 2, 77), t5, is_fixed=True),
    "dinov2": published("AutoModel", "facebook/dinov2-small", floats((1, 3, 308, 308))),
    "vocoder": seeded(own("vocoder"), (1, 80, 173)),
    "matchbox": seeded(own("separable_listener"), (8, 64, 101), legacy=True),
    "lraspp": seeded(vision("lraspp_mobilenet_v3_large", "out", **UNTRAINED), (2, 3, 360, 480)),
    "esrgan": seeded(own("dense_upscaler"), (1, 3, 67, 91)),
    "unet3d": seeded(own("UNet", 3, (16, 32, 64)), (1, 1, 32, 56, 56), legacy=True),
    "gru": seeded(own("gru"), (32, 60, 40), legacy=True),
    "densenet": seeded(vision("densenet121"), (1, 3, 224, 224), legacy=True),
    "shufflenet": seeded(vision("shufflenet_v2_x1_0"), (3, 3, 192, 256)),
    "batched-mlp": seeded(own("perceptron", 200, 128, 96, 10), (32, 200), legacy=True),
    "convnext-f16": derived("convnext", PICTURE, halve),
}
INT8 = {
    "mobilenetv2-int8": derived("mobilenetv2-legacy", PICTURE, calibrated(PICTURE, "QDQ")),
    "resnet18-operators-int8": derived(
        "resnet18-legacy", PICTURE, calibrated(PICTURE, "QOperator")
    ),
    "bert-int8": derived("bert-legacy", SENTENCES, models.quantise_weights),
    "detector-int8": derived("detector", FRAME, calibrated(FRAME, "QDQ")),
}
MODELS = TUNED | HELD_OUT | INT8
