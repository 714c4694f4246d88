"""Captured training steps with AdamW, beside PyTorch's replayed ones with its fused AdamW."""

import os
from functools import partial
from typing import Any

import torch
from benchmark import print_table
from torch.nn import functional
from training import models

from . import common
from .common import Settings, judge_all

MODELS = ("resnet18", "transformer6")
STEPS = 50


def time_peer(settings: Settings, name: str, autocasts: bool, layout: Any) -> tuple[float, int]:
    """The median step in ms, and the number of weights."""
    make, shape = models.MODELS[name]
    model = make().to(settings.device, memory_format=layout)
    batch = models.batch_of((2, *shape[1:]) if settings.emulated else shape)
    inputs, classes = (t.to(settings.device) for t in batch)
    if inputs.ndim == 4:
        inputs = inputs.contiguous(memory_format=layout)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True, capturable=not settings.emulated)

    def step() -> Any:
        optimiser.zero_grad()
        with torch.autocast(settings.device, torch.bfloat16, autocasts, cache_enabled=False):
            loss = functional.cross_entropy(model(inputs), classes)
        loss.backward()
        optimiser.step()
        return loss.detach()

    replay = common.replayed(settings, step)
    time = common.median_ms(settings, partial(common.seconds_of, lambda: replay().item()))
    return time, sum(weight.numel() for weight in model.parameters())


def time_ours(settings: Settings, name: str, autocasts: bool) -> tuple[float, int]:
    """The emulator would take minutes over such a step, so it only counts."""
    env = os.environ | {"TENON_DEVICE": "cuda"}
    if settings.emulated:
        env |= {"EMULATED_CUDA_COUNT_ONLY": "1", "EMULATED_CUDA_MEMORY_MB": "16384"}
        env |= {"TENON_KERNEL_CACHE": "off"}
    program = settings.build / "tools/peers/training/steps"
    words = [name, "captured", "time", STEPS, "adamw", *(["bf16"] if autocasts else [])]
    time, weights = common.output_of(program, *words, env=env).split()
    return float(time), int(weights)


def run(settings: Settings) -> bool:
    common.forbid_tf32()
    torch.backends.cudnn.benchmark = True
    rows, ratios = [], []
    for name in MODELS:
        layouts = [torch.contiguous_format] + [torch.channels_last] * (name == "resnet18")
        for autocasts in False, True:
            ours, weights = time_ours(settings, name, autocasts)
            peer, theirs = min(time_peer(settings, name, autocasts, layout) for layout in layouts)
            if weights != theirs:
                raise RuntimeError(f"{name} has {weights} weights in tenon and {theirs} in PyTorch")
            ratios.append(peer / ours)
            label = f"{name}, {'bf16' if autocasts else 'f32'}"
            rows.append([label, f"{peer:.2f}", f"{ours:.2f}, **{peer / ours:.2f}x**"])
    print_table("A training step at batch 32, in ms", ["model", "PyTorch", "tenon"], rows)
    print()
    judge_all(settings, "training steps", ratios, 1.1, 0.9)
    return True
