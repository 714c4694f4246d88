"""Small programs of one operator each, on the samples with which PyTorch tests it."""

import contextlib
import io
import random
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from programs import files

TRACED_SAMPLES, EXPORTED_SAMPLES = 10, 6
RANDOM = (
    "rand",
    "multi_head_attention",
    "empty",
    "dropout",
    "normal",
    "bernoulli",
    "multinomial",
    "uniform",
    "rrelu",
)
LEFT_OUT = (
    *RANDOM,
    *("exponential", "geometric", "cauchy", "fractional", "lowrank", "jiterator", "sparse"),
    *("special.", "_refs", "masked.", "signal.", "__r", "resize", "_segment", "torch.ops"),
)

TIED = ("topk", "kthvalue")  # which of equal elements they name is open

OPERATORS = {
    info.full_name: info for info in op_db if not any(part in info.full_name for part in LEFT_OUT)
}


class Calls(torch.nn.Module):
    """Calls the operator on each sample, whose tensors are the module's inputs."""

    def __init__(self, info: Any, samples: list[Any]) -> None:
        super().__init__()
        self.info = info
        self.leaves, self.spec = pytree.tree_flatten([(s.input, s.args, s.kwargs) for s in samples])

    def inputs(self) -> list[torch.Tensor]:
        return [t.detach().clone().contiguous() for t in files.tensors_of(self.leaves)]

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        calls = pytree.tree_unflatten(leaves, self.spec)
        results = [self.info.op(first, *rest, **named) for first, rest, named in calls]
        return tuple(
            torch.view_as_real(t.resolve_conj()) if t.is_complex() else t
            for t in files.tensors_of(results)
        )


def usable_samples(info: Any, dtype: torch.dtype) -> list[Any]:
    """In a seeded order. Empty tensors and those of rank 0, which models rarely have, go last."""
    if dtype not in info.supported_dtypes("cpu") or (info.name in TIED and dtype == torch.int64):
        return []
    torch.manual_seed(0)
    samples = [s for s in info.sample_inputs("cpu", dtype) if not s.kwargs.get("dropout_p")]
    random.Random(0).shuffle(samples)
    return sorted(
        samples, key=lambda s: any(t.numel() == 0 or t.ndim == 0 for t in files.tensors_of(s.input))
    )


def save_traced(folder: Path, number: int, module: Calls) -> None:
    traced = torch.jit.trace(module, tuple(module.inputs()), check_trace=False)
    stream = io.BytesIO()
    torch.jit.save(traced, stream)
    outputs = torch.jit.load(io.BytesIO(stream.getvalue()))(*module.inputs())
    files.save_run(folder / f"traced{number}.pt.0.safetensors", module.inputs(), list(outputs))
    (folder / f"traced{number}.pt").write_bytes(stream.getvalue())


def save_exported(folder: Path, module: Calls) -> None:
    program = torch.export.export(module, tuple(module.inputs()))
    outputs = list(program.module()(*module.inputs()))
    for form in ("default.pt2", "core.pt2"):
        torch.export.save(
            program.run_decompositions() if "core" in form else program, folder / form
        )
        files.save_run(folder / f"{form}.0.safetensors", module.inputs(), outputs)


def operator_folder(name: str) -> Path:
    """What PyTorch cannot trace or export is left out."""
    folder = files.CACHE / "operators" / name
    if (folder / "done").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    info = OPERATORS[name]
    floats, integers = usable_samples(info, torch.float32), usable_samples(info, torch.int64)
    for number, sample in enumerate(floats[:TRACED_SAMPLES] + integers[:2]):
        with contextlib.suppress(Exception):
            save_traced(folder, number, Calls(info, [sample]))
    with contextlib.suppress(Exception):
        save_exported(folder, Calls(info, (floats or integers)[:EXPORTED_SAMPLES]))
    (folder / "done").touch()
    return folder
