"""Saving a module in each form, with what PyTorch computes for it."""

import os
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch.utils import _pytree as pytree

from programs import architectures

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon" / "programs"
FORMS = ("default.pt2", "core.pt2", "traced.pt")


def tensors_of(result: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]


def save_run(path: Path, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
    named = {f"input{i}": t for i, t in enumerate(inputs)}
    named |= {f"output{i}": t for i, t in enumerate(outputs)}
    named = {name: t.float() if t.dtype == torch.bfloat16 else t for name, t in named.items()}
    save_file({name: t.detach().clone().contiguous() for name, t in named.items()}, path)


class Positional(torch.nn.Module):
    """Tracing needs a module that takes and gives plain tensors."""

    def __init__(self, inner: torch.nn.Module, names: list[str], options: dict[str, Any]) -> None:
        super().__init__()
        self.inner, self.names, self.options = inner, names, options

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        feeds = dict(zip(self.names, tensors, strict=True))
        return tuple(tensors_of(architectures.call(self.inner, feeds, self.options)))


def export(architecture: architectures.Architecture, network: torch.nn.Module) -> Any:
    feeds = architecture.feeds(0)
    dims = {
        name: dict.fromkeys(architecture.dynamic[name], torch.export.Dim.AUTO) for name in feeds
    }
    positional, named = architectures.arguments(feeds)
    shapes = (dims[""],) if positional else dims | dict.fromkeys(architecture.options)
    return torch.export.export(
        network, positional, named | architecture.options, dynamic_shapes=shapes
    )


def architecture_folder(name: str) -> Path:
    """Holds FORMS and, for each at two sizes, FORM.N.safetensors. A form that PyTorch cannot save,
    or a size that its own program does not take, is left out."""
    folder = CACHE / name
    if (folder / "done").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    architecture = architectures.ARCHITECTURES[name]
    network = architectures.seeded(architecture)
    runs = [list(architecture.feeds(size).values()) for size in (0, 1)]
    names = list(architecture.dynamic)
    plain = Positional(network, names, architecture.options).eval()
    with torch.no_grad():
        expected = [list(plain(*inputs)) for inputs in runs]

    def keep(form: str, program: Any) -> None:
        for size, inputs in enumerate(runs):
            try:
                with torch.no_grad():
                    given = program(*inputs)
                torch.testing.assert_close(list(given), expected[size], rtol=1e-3, atol=1e-3)
            except (AssertionError, RuntimeError) as error:
                print(f"# {name}/{form} does not hold at size {size}: {str(error)[:100]!r}")
            else:
                save_run(folder / f"{form}.{size}.safetensors", inputs, expected[size])

    try:
        program = export(architecture, network)
        for form, saved in zip(FORMS, (program, program.run_decompositions()), strict=False):
            torch.export.save(saved, folder / form)
            keep(form, Positional(saved.module(), names, architecture.options))
    except Exception as error:  # PyTorch's failures have no common class
        print(f"# PyTorch cannot export {name}: {str(error)[:100]!r}")
    try:
        traced = torch.jit.trace(plain, tuple(runs[0]), check_trace=False)
        traced.save(folder / "traced.pt")
        keep("traced.pt", traced)
    except Exception as error:
        print(f"# PyTorch cannot trace {name}: {str(error)[:100]!r}")
    (folder / "done").touch()
    return folder
