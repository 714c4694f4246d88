#!/usr/bin/env python3
"""Records from PyTorch what tests/train/modules.c and tests/train/schedules.c expect.

    tools/peers/record_layers.py

The tests build the same layers and schedules under the same names.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import lr_scheduler

OUT = Path(__file__).resolve().parents[2] / "tests/train"
STEPS = 24
Tensors = dict[str, torch.Tensor]
Forward = Callable[[Any, torch.Tensor], Any]


def wave(*shape: int, pace: float = 0.7) -> torch.Tensor:
    return torch.sin(torch.arange(int(np.prod(shape))) * pace).reshape(shape)


def plain(layer: Any, x: torch.Tensor) -> Any:
    return layer(x)


def look_up(layer: Any, x: torch.Tensor) -> Any:
    return layer((x.abs() * 4.9).long())


def first(layer: Any, x: torch.Tensor) -> Any:
    return layer(x)[0]


def with_states(layer: Any, x: torch.Tensor) -> Any:
    y, (hidden, cell) = layer(x, (wave(4, 2, 3), wave(4, 2, 3, pace=0.3)))
    return y, hidden, cell


def with_state(layer: Any, x: torch.Tensor) -> Any:
    return layer(x, wave(2, 3))


def attend(layer: Any, x: torch.Tensor) -> Any:
    return layer(x, x, x, need_weights=False)[0]


def causal(layer: Any, x: torch.Tensor) -> Any:
    later = torch.ones(3, 3, dtype=torch.bool).triu(1)
    y = layer(x, x, x, attn_mask=later, is_causal=True, need_weights=False)[0]
    return y, *layer(x, x, x, attn_mask=later, is_causal=True)


def cross(layer: Any, x: torch.Tensor) -> Any:
    given = (x, wave(5, 2, 3), wave(5, 2, 2), wave(2, 5) > 0.9)
    y = layer(*given, need_weights=False, attn_mask=wave(3, 5) < -0.8)[0]
    return y, *layer(*given, attn_mask=wave(4, 3, 5), average_attn_weights=False)


def unbatched(layer: Any, x: torch.Tensor) -> Any:
    memory = wave(5, 4)
    return layer(x, memory, memory, wave(5), attn_mask=wave(2, 3, 5))


def cases() -> dict[str, tuple[nn.Module, tuple[int, ...], Forward]]:
    attention = nn.MultiheadAttention
    return {
        "linear": (nn.Linear(4, 3), (2, 5, 4), plain),
        "linear_bare": (nn.Linear(4, 3, False), (4,), plain),
        "embedding": (nn.Embedding(5, 3), (2, 6), look_up),
        "embedding_padded": (nn.Embedding(5, 3, -1), (2, 6), look_up),
        "conv1d": (nn.Conv1d(2, 3, 3, 2, 1), (2, 2, 7), plain),
        "conv2d": (nn.Conv2d(4, 2, (2, 3), 1, (1, 2), (1, 2), 2), (1, 4, 3, 4), plain),
        "conv3d": (nn.Conv3d(1, 2, 2, bias=False), (1, 3, 3, 3), plain),
        "up1d": (nn.ConvTranspose1d(2, 4, 3, 2, 1, 1, 2), (2, 2, 3), plain),
        "up2d": (nn.ConvTranspose2d(2, 1, 2, 1, 0, 0, 1, True, (2, 1)), (1, 2, 2, 3), plain),
        "up3d": (nn.ConvTranspose3d(1, 2, 2, bias=False), (1, 1, 2, 2, 2), plain),
        "batch_norm": (nn.BatchNorm2d(3, 1e-3, 0.3), (2, 3, 2, 2), plain),
        "batch_norm_bare": (nn.BatchNorm1d(3, 1e-5, 0.1, False, False), (4, 3), plain),
        "instance_norm": (nn.InstanceNorm1d(3, affine=True), (2, 3, 5), plain),
        "group_norm": (nn.GroupNorm(2, 4), (2, 4, 3), plain),
        "layer_norm": (nn.LayerNorm([2, 3]), (2, 2, 3), plain),
        "layer_norm_bare": (nn.LayerNorm(4, 0.1, bias=False), (2, 4), plain),
        "rms_norm": (nn.RMSNorm(4), (2, 4), plain),
        "attention": (attention(4, 2), (3, 2, 4), attend),
        "causal": (attention(4, 2, bias=False, batch_first=True), (2, 3, 4), causal),
        "cross": (attention(4, 2, kdim=3, vdim=2), (3, 2, 4), cross),
        "unbatched": (attention(4, 2, batch_first=True), (3, 4), unbatched),
        "lstm": (nn.LSTM(2, 3), (4, 2, 2), first),
        "lstm_deep": (nn.LSTM(2, 3, 2, True, True, 0, True), (2, 4, 2), with_states),
        "gru": (nn.GRU(2, 3, 1, True, True, 0, True), (2, 4, 2), first),
        "gru_deep": (nn.GRU(2, 3, 2, False), (4, 2), with_state),
    }


def joined(tensors: Any) -> torch.Tensor:
    tensors = [tensors] if isinstance(tensors, torch.Tensor) else tensors
    return torch.cat([t.flatten().float() for t in tensors])


def record_cases() -> Tensors:
    """The state dict, and then a vector for each layer: its outputs in training, the gradients, its
    state after that, and its outputs in evaluation."""
    every = cases()
    model = nn.ModuleDict({name: layer for name, (layer, _, _) in every.items()})
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * 0.2
    recorded = {name: t.clone() for name, t in model.state_dict().items()}
    for name, (layer, shape, forward) in every.items():
        x = wave(*shape).requires_grad_()
        y = joined(forward(layer, x))
        (y * wave(len(y), pace=1.3)).sum().backward()
        gradients = [t.grad for t in (x, *layer.parameters()) if t.grad is not None]
        state = list(layer.state_dict().values())
        recorded[f"={name}"] = joined([y, *gradients, *state, joined(forward(layer.eval(), x))])
    return recorded


def record_initial_values() -> torch.Tensor:
    """The root mean square, and the mean size, of each tensor of some large new layers."""
    model = nn.ModuleList(
        [
            nn.Linear(20, 1024),
            nn.Conv2d(4, 1024, 3, groups=2),
            nn.ConvTranspose1d(4, 1024, 3, groups=2),
            nn.Embedding(4, 1024, 1),
            nn.BatchNorm1d(4),
            nn.LayerNorm(4),
            nn.MultiheadAttention(64, 2),
            nn.MultiheadAttention(64, 2, kdim=200, vdim=20),
            nn.LSTM(4, 256),
            nn.GRU(4, 350),
        ]
    )
    tensors = [t.float() for t in model.state_dict().values()]
    return torch.tensor([[t.square().mean().sqrt(), t.abs().mean()] for t in tensors])


def warmed_up(optimiser: Any) -> Any:
    stages = [
        lr_scheduler.LinearLR(optimiser, 0.1, total_iters=4),
        lr_scheduler.CosineAnnealingLR(optimiser, 20),
    ]
    return lr_scheduler.SequentialLR(optimiser, stages, [4])


def rising(optimiser: Any) -> Any:
    return lr_scheduler.ReduceLROnPlateau(optimiser, "max", 0.5, 1, 0.1, cooldown=2, min_lr=0.02)


# tests/train/schedules.c reads each name as a schedule and its options.
SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": lr_scheduler.ConstantLR,
    "linear": lr_scheduler.LinearLR,
    "linear start_factor=1 end_factor=0.2 total_iters=9": lambda o: lr_scheduler.LinearLR(
        o, 1, 0.2, 9
    ),
    "polynomial": lr_scheduler.PolynomialLR,
    "polynomial total_iters=20 power=2.5": lambda o: lr_scheduler.PolynomialLR(o, 20, 2.5),
    "exponential gamma=0.9": lambda o: lr_scheduler.ExponentialLR(o, 0.9),
    "step step_size=7": lambda o: lr_scheduler.StepLR(o, 7),
    "multi_step milestones=9,3,9 gamma=0.5": lambda o: lr_scheduler.MultiStepLR(o, [9, 3, 9], 0.5),
    "cosine_annealing T_max=10 eta_min=0.01": lambda o: lr_scheduler.CosineAnnealingLR(o, 10, 0.01),
    "cosine_annealing T_max=20 warmup_steps=4 warmup_factor=0.1": warmed_up,
    "cosine_annealing_warm_restarts T_0=5": lambda o: lr_scheduler.CosineAnnealingWarmRestarts(
        o, 5
    ),
    "cosine_annealing_warm_restarts T_0=3 T_mult=2 eta_min=0.02": lambda o: (
        lr_scheduler.CosineAnnealingWarmRestarts(o, 3, 2, 0.02)
    ),
    "one_cycle max_lr=2 total_steps=24": lambda o: lr_scheduler.OneCycleLR(
        o, 2, 24, cycle_momentum=False
    ),
    "reduce_on_plateau": lr_scheduler.ReduceLROnPlateau,
    "reduce_on_plateau mode=max factor=0.5 patience=1 threshold=0.1 cooldown=2 min_lr=0.02": rising,
}


def record_rates(make: Callable[[Any], Any]) -> torch.Tensor:
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.25)
    scheduler = make(optimiser)
    rates = []
    for step in range(STEPS):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
            scheduler.step(1 + abs(step - 5))
        else:
            scheduler.step()
    return torch.tensor(rates)


def save(name: str, tensors: Tensors) -> None:
    arrays: dict[str, Any] = {key: t.detach().numpy() for key, t in tensors.items()}
    np.savez(OUT / name, **arrays)


def main() -> None:
    warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")
    torch.manual_seed(0)
    save("modules.npz", record_cases() | {"=initial": record_initial_values()})
    save("schedules.npz", {name: record_rates(make) for name, make in SCHEDULES.items()})


if __name__ == "__main__":
    main()
