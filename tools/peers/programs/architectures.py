"""Architectures from torchvision, timm and transformers, small and with seeded weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

Feeds = dict[str, torch.Tensor]


@dataclass
class Architecture:
    build: Callable[[], torch.nn.Module]
    feeds: Callable[[int], Feeds]  # at size 0, which is exported, or at size 1
    dynamic: dict[str, tuple[int, ...]]  # each input's dimensions that differ between the two
    options: dict[str, Any]  # constant keyword arguments


def vision(build: Callable[[], torch.nn.Module], side: int, other: int = 0) -> Architecture:
    """The batch is dynamic and, given another side, so is the picture's size."""

    def feeds(size: int) -> Feeds:
        shape = (1, 3, other or side, (other + 32) if other else side)
        return {"": torch.randn(shape if size else (2, 3, side, side))}

    return Architecture(build, feeds, {"": (0, 2, 3) if other else (0,)}, {})


def torchvision_model(name: str, side: int, other: int = 0, **options: Any) -> Architecture:
    def build() -> Any:
        import torchvision

        return torchvision.models.get_model(name, num_classes=10, **options)

    return vision(build, side, other)


def timm_model(name: str, side: int, other: int = 0, **options: Any) -> Architecture:
    def build() -> Any:
        import timm

        return timm.create_model(name, num_classes=10, **options)

    return vision(build, side, other)


def from_config(kind: str, head: str, settings: dict[str, Any]) -> Callable[[], Any]:
    def build() -> Any:
        import transformers
        from transformers.integrations.executorch import sdpa_mask_without_vmap

        # PyTorch can neither save nor trace the usual mask, which is made with vmap.
        transformers.AttentionMaskInterface.register("sdpa", sdpa_mask_without_vmap)
        config = getattr(transformers, f"{kind}Config")(**settings)
        return getattr(transformers, head)(config)

    return build


SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}
SEQ2SEQ = {
    "vocab_size": 100,
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "pad_token_id": 1,
}
NO_CACHE = {"use_cache": False}


def tokens(size: int) -> Feeds:
    batch, length = (3, 17) if size else (2, 10)
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1, -3:] = 0
    return {"input_ids": torch.randint(3, 100, (batch, length)), "attention_mask": mask}


def text(kind: str, head: str, options: dict[str, Any], **settings: Any) -> Architecture:
    build = from_config(kind, head, {"vocab_size": 100, "pad_token_id": 1} | settings)
    return Architecture(build, tokens, {"input_ids": (0, 1), "attention_mask": (0, 1)}, options)


def encoder(kind: str, head: str = "Model", **settings: Any) -> Architecture:
    return text(kind, kind + head, {}, **SMALL | settings)


def decoder(kind: str, head: str = "ForCausalLM", **settings: Any) -> Architecture:
    return text(kind, kind + head, NO_CACHE, **SMALL | settings)


def translator(kind: str, **settings: Any) -> Architecture:
    def feeds(size: int) -> Feeds:
        given = tokens(size)
        return given | {"decoder_input_ids": given["input_ids"][:, :-4].clone()}

    build = from_config(kind, kind + "ForConditionalGeneration", settings)
    return Architecture(build, feeds, dict.fromkeys(feeds(0), (0, 1)), NO_CACHE)


def pixels(kind: str, head: str, side: int, **settings: Any) -> Architecture:
    def feeds(size: int) -> Feeds:
        return {"pixel_values": torch.randn(2 + size, 3, side, side)}

    return Architecture(from_config(kind, head, settings), feeds, {"pixel_values": (0,)}, {})


def waveform(kind: str, **settings: Any) -> Architecture:
    def feeds(size: int) -> Feeds:
        return {"input_values": torch.randn((3, 900) if size else (2, 640))}

    front = {
        "vocab_size": 32,
        "conv_dim": (16, 16),
        "conv_stride": (5, 4),
        "conv_kernel": (10, 4),
        "num_conv_pos_embeddings": 16,
        "num_conv_pos_embedding_groups": 4,
    }
    build = from_config(kind, kind + "ForCTC", SMALL | front | settings)
    return Architecture(build, feeds, {"input_values": (0, 1)}, {})


def whisper() -> Architecture:
    def feeds(size: int) -> Feeds:
        return {
            "input_features": torch.randn(2 + size, 8, 40),
            "decoder_input_ids": torch.randint(3, 100, (2 + size, 5 + 2 * size)),
        }

    settings = SEQ2SEQ | {"num_mel_bins": 8, "max_source_positions": 20}
    build = from_config("Whisper", "WhisperForConditionalGeneration", settings)
    dynamic = {"input_features": (0,), "decoder_input_ids": (0, 1)}
    return Architecture(build, feeds, dynamic, NO_CACHE)


def clip() -> Architecture:
    def feeds(size: int) -> Feeds:
        return tokens(size) | {"pixel_values": torch.randn(2 + size, 3, 32, 32)}

    settings = {
        "text_config": SMALL | {"vocab_size": 100, "eos_token_id": 2},
        "vision_config": SMALL | {"image_size": 32, "patch_size": 8},
    }
    dynamic = {"input_ids": (0, 1), "attention_mask": (0, 1), "pixel_values": (0,)}
    return Architecture(from_config("CLIP", "CLIPModel", settings), feeds, dynamic, {})


def torchvision_vit() -> Any:
    import torchvision

    network = torchvision.models.VisionTransformer(32, 8, 2, 4, 32, 48, num_classes=10)
    torch.nn.init.normal_(network.heads.head.weight)
    return network


def torchvision_swin() -> Any:
    import torchvision

    return torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [4, 4], num_classes=10)


def gated_mixer() -> Any:
    from timm.layers import GatedMlp
    from timm.models.mlp_mixer import MlpMixer, SpatialGatingBlock

    parts = {"block_layer": SpatialGatingBlock, "mlp_layer": GatedMlp, "mlp_ratio": 4}
    return MlpMixer(10, 32, patch_size=8, num_blocks=2, embed_dim=32, **parts)


def poolformer() -> Any:
    from timm.models.metaformer import MetaFormer

    return MetaFormer(num_classes=10, dims=(8, 16, 24, 32), **STAGES)


STAGES = {"depths": (1, 1, 1, 1)}
TINY_VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 4}
GROUPED: dict[str, Any] = {"num_key_value_heads": 2, "head_dim": 8}

ARCHITECTURES = {
    "resnet18": torchvision_model("resnet18", 64, 96),
    "bert": encoder("Bert", "ForMaskedLM"),
    "llama": decoder("Llama", **GROUPED),
    "gpt2": decoder("GPT2", "LMHeadModel"),
    "whisper": whisper(),
    "wav2vec2": waveform("Wav2Vec2"),
    "vit": vision(torchvision_vit, 32),
    "swin": vision(torchvision_swin, 48),
    "t5": translator("T5", vocab_size=100, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4),
    "mobilenet_v3": torchvision_model("mobilenet_v3_small", 64, 96),
    "shufflenet": torchvision_model("shufflenet_v2_x0_5", 64),
    "squeezenet": torchvision_model("squeezenet1_1", 64, 96),
    "lraspp": torchvision_model("lraspp_mobilenet_v3_large", 64, 96, weights_backbone=None),
    "convnext_v2": timm_model("convnextv2_atto", 64, 96, dims=(8, 16, 24, 32), **STAGES),
    "efficientnet": timm_model("test_efficientnet_gn", 64, 96),
    "nfnet": timm_model("test_nfnet", 64, 96),
    "deit": timm_model("deit_tiny_distilled_patch16_224", 32, **TINY_VIT),
    "eva02": timm_model("eva02_tiny_patch14_224", 32, **TINY_VIT),
    "beit": timm_model("beit_base_patch16_224", 32, **TINY_VIT),
    "mixer": vision(gated_mixer, 32),
    "poolformer": vision(poolformer, 64, 96),
    "xcit": timm_model("xcit_nano_12_p8_224", 32, 64, embed_dim=32, depth=1),
    "distilbert": text("DistilBert", "DistilBertModel", {}, dim=32, n_layers=2, n_heads=4),
    "roberta": encoder("Roberta", "ForSequenceClassification"),
    "deberta": encoder("DebertaV2", relative_attention=True, position_buckets=8,
                       pos_att_type=["p2c", "c2p"]),
    "mpnet": encoder("MPNet"),
    "modernbert": encoder("ModernBert", reference_compile=False, local_attention=8),
    "qwen3": decoder("Qwen3", **GROUPED, tie_word_embeddings=True),
    "gemma2": decoder("Gemma2", **GROUPED, sliding_window=6),
    "gpt_neox": decoder("GPTNeoX"),
    "bloom": text("Bloom", "BloomForCausalLM", NO_CACHE, hidden_size=32, n_layer=2, n_head=4),
    "bart": translator("Bart", **SEQ2SEQ),
    "wavlm": waveform("WavLM"),
    "conformer": waveform("Wav2Vec2Conformer", conv_depthwise_kernel_size=7),
    "clip": clip(),
    "dinov2": pixels("Dinov2", "Dinov2Model", 48, image_size=32, patch_size=8, **SMALL),
    "segformer": pixels("Segformer", "SegformerForSemanticSegmentation", 64,
                        depths=[1, 1, 1, 1], decoder_hidden_size=16),
    "yolos": pixels("Yolos", "YolosForObjectDetection", 48, image_size=[32, 32], patch_size=8,
                    num_detection_tokens=5, **SMALL),
}  # fmt: skip


def seeded(architecture: Architecture) -> torch.nn.Module:
    """With every vector disturbed, so that no bias is 0 and no norm an identity, and with batch
    norms fitted so that activations keep their scale."""
    torch.manual_seed(0)
    network = architecture.build().eval()
    norms = [m for m in network.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            call(network, architecture.feeds(0), architecture.options)
        for norm in norms:
            norm.running_var += 0.1
    return network.eval()


def arguments(feeds: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The input without a name is positional."""
    return ((feeds[""],), {}) if "" in feeds else ((), feeds)


def call(network: Any, feeds: Feeds, options: dict[str, Any]) -> Any:
    positional, named = arguments(feeds)
    return network(*positional, **named, **options)
