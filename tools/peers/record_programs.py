#!/usr/bin/env python3
"""Writes tests/pytorch/programs: small .pt2 and TorchScript files, and what PyTorch computes.

    tools/peers/record_programs.py

NAME.safetensors has `RUN.input0`, `RUN.output0` and so on, for one run after another of each of
NAME.pt2, NAME.core.pt2, NAME.traced.pt and NAME.scripted.pt that there is. The files are packed
again, deflated and without the parts that say where the Python source was.
"""

import copy
import io
import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from programs import expressions, files, modules, training
from safetensors.torch import save_file
from torch.export import Dim
from torch.utils import _pytree as pytree

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "pytorch" / "programs"
EXPORTED, TRACED = ("pt2", "core.pt2"), ("traced.pt",)
ALL = (*EXPORTED, *TRACED, "scripted.pt")


def without_sources(node: dict[str, Any]) -> dict[str, Any]:
    return node | {"metadata": {}} if "metadata" in node else node


def repack(saved: io.BytesIO, path: Path) -> None:
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("models/model.json"):
                content = json.dumps(json.loads(content, object_hook=without_sources)).encode()
            if not name.endswith((".debug_pkl", "sample_inputs/model.pt", "serialization_id")):
                target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def save_form(
    module: torch.nn.Module, example: tuple[Any, ...], path: Path, **options: Any
) -> None:
    module, example, stream = copy.deepcopy(module), copy.deepcopy(example), io.BytesIO()
    if path.suffix == ".pt2":
        program = torch.export.export(module, example, **options)
        torch.export.save(program.run_decompositions() if "core" in path.name else program, stream)
    elif "scripted" in path.name:
        torch.jit.save(torch.jit.script(module), stream)
    else:
        state = copy.deepcopy(module.state_dict())
        traced = torch.jit.trace(module, example, check_trace=False)
        traced.load_state_dict(state, strict=False)  # tracing is a run too
        torch.jit.save(traced, stream)
    repack(stream, path)


def record(
    name: str, module: torch.nn.Module, runs: list[Any], forms: tuple[str, ...], **options: Any
) -> None:
    """The first run's inputs are the example."""
    module.eval()
    for form in forms:
        save_form(module, runs[0], FOLDER / f"{name}.{form}", **options)
    recorded: dict[str, torch.Tensor] = {}
    for run, inputs in enumerate(runs):
        keywords = options.get("kwargs", {})
        with torch.no_grad():
            results = pytree.tree_leaves(module(*copy.deepcopy(inputs), **keywords))
        outputs = [torch.as_tensor(leaf) for leaf in results if leaf is not None]
        for stem, tensors in {
            "input": files.tensors_of((inputs, keywords)),
            "output": outputs,
        }.items():
            recorded |= {f"{run}.{stem}{i}": t.clone().contiguous() for i, t in enumerate(tensors)}
    save_file(recorded, FOLDER / f"{name}.safetensors")


def dynamic(*inputs: tuple[int, ...]) -> dict[str, Any]:
    return {"dynamic_shapes": tuple(dict.fromkeys(dims, Dim.AUTO) for dims in inputs)}


def record_operators() -> None:
    runs = [
        (torch.randn(2, 3, 4), torch.randn(2, 2, height, 6), torch.randint(3, (2, 3)))
        for height in (5, 4)
    ]
    for calls in expressions.FAMILIES:
        forms = {"sizes": TRACED, "backward": ("pt2",)}.get(calls.__name__, EXPORTED + TRACED)
        count = 2 if calls is expressions.sizes else 1
        record(calls.__name__, expressions.Family(calls), runs[:count], forms)


def record_modules() -> None:
    network = modules.Residual()
    network(torch.randn(4, 3, 8, 8))  # so that the batch norms have statistics
    pictures = [(torch.randn(2, 3, 12, 12),), (torch.randn(1, 3, 11, 16),)]
    record("residual", network, pictures, ALL, **dynamic((0, 2, 3)))

    tokens = [(torch.randint(11, size), torch.ones(size).long()) for size in ((2, 5), (3, 7))]
    tokens[1][1][1, 4:] = 0
    tokens[1][1][2] = 0
    record(
        "transformer", modules.Transformer(), tokens, EXPORTED + TRACED, **dynamic((0, 1), (0, 1))
    )

    rows = [(torch.randn(count, 4),) for count in (3, 5)]
    record("views", modules.Views(), rows, ALL, **dynamic((0,)))
    rows = [(torch.randn(count, 3) + shift,) for count, shift in ((4, 1), (2, -1), (5, 0))]
    record("counter", modules.Counter(), rows, ALL, **dynamic((0,)))
    record("control", modules.Control(), rows, EXPORTED, **dynamic((0,)))
    record("branching", modules.Branching(), rows, ("scripted.pt",))

    batches = [({"a": torch.randn(count, 2), "b": torch.arange(3)}, 3) for count in (2, 4)]
    shapes = {"batch": {"a": {0: Dim.AUTO}, "b": None}, "factor": None, "shift": None}
    keywords = {"shift": torch.randn(2)}
    record("nested", modules.Nested(), batches, EXPORTED, kwargs=keywords, dynamic_shapes=shapes)
    ids = [(torch.randint(7, size),) for size in ((2, 3), (1, 5))]
    record("folded", modules.Scripted(), ids, ("scripted.pt",))

    for form in ("pt2", "traced.pt"):
        save_form(modules.Unsupported(), rows[0], FOLDER / f"refused.unsupported.{form}")
    save_form(modules.Looping(), rows[0], FOLDER / "refused.looping.scripted.pt")


def record_guards() -> None:
    """tests/pytorch/loading.c has sizes that each condition rules out."""
    free = {0: Dim.AUTO}
    example = ({"of": [torch.ones(1), torch.ones(6)]}, 5, torch.ones(4))
    named = {"z": torch.ones(12)}
    shapes = {"rows": {"of": [None, free]}, "count": Dim.DYNAMIC, "rest": (free,), "z": free}
    save_form(
        modules.Guarded(), example, FOLDER / "guarded.pt2", kwargs=named, dynamic_shapes=shapes
    )
    a, b = Dim("a", min=3, max=10), Dim("b", max=20)
    derived = ({0: a + 1}, {0: 2 * a + 1}, {0: 3 * b})
    vectors = tuple(torch.ones(size) for size in (5, 9, 12))
    save_form(modules.Sums(), vectors, FOLDER / "derived.pt2", dynamic_shapes=derived)


def record_training() -> None:
    """The example's data, and the losses and the state dict that PyTorch gets from it."""
    network = modules.Residual().train()
    data = {"pictures": torch.randn(16, 3, 8, 8), "classes": torch.randint(5, (16,))}
    for form in ("pt2", "core.pt2", "traced.pt"):
        example = (data["pictures"][: training.BATCH].clone(),)
        save_form(network, example, FOLDER / f"training.{form}")
    losses = training.fine_tune(network, data, epochs=3)
    save_file(data, FOLDER / "training.data.safetensors")
    save_file(network.state_dict(), FOLDER / "training.state.safetensors")
    (FOLDER / "training.losses.txt").write_text("".join(f"{loss:.6f}\n" for loss in losses))


def main() -> None:
    warnings.simplefilter("ignore")
    FOLDER.mkdir(exist_ok=True)
    for part in (record_operators, record_modules, record_guards, record_training):
        torch.manual_seed(0)
        part()


if __name__ == "__main__":
    main()
