#!/usr/bin/env python3
"""Compares tenon with ONNX Runtime and PyTorch on published models, and prints TAP.

    tools/peers/check_models.py BUILD_DIR [CHECK...]

The checks are "photograph" (ResNet-18's top five on each backend), "backends" (MiniLM on each
backend), "generate", "embed" and "camera" (the examples), and any name that models.py knows, which
is run at two input shapes. By default it makes all of them.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import models
import numpy as np
import onnxruntime

BACKENDS = ("simd", "openblas", "reference")
TOLERANCE = 1e-4  # of the largest value

# A last-place difference before a rounding to 8 bits moves a value by a whole step, and the steps
# spread. ONNX Runtime differs from itself as much when its optimisations are turned off.
QUANTISED_TOLERANCE = 5e-2

Result = tuple[bool, str]


class Build:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder = folder
        self.scratch = scratch

    def run(self, program: str, *arguments: Any, backend: str = "", stdin: bytes = b"") -> str:
        environment = os.environ | ({"TENON_BACKEND": backend} if backend else {})
        command = [str(self.folder / program), *map(str, arguments)]
        done = subprocess.run(command, env=environment, input=stdin, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{program} ended with {done.returncode}: {done.stderr.decode()}")
        return done.stdout.decode()


def peer_outputs(name: str, feeds: models.Feeds, optimised: bool = True) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(models.model_path(name), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def relative_error(got: Any, expected: Any) -> float:
    if got.shape != expected.shape or got.dtype != expected.dtype:
        raise RuntimeError(f"got {got.dtype} {got.shape}, not {expected.dtype} {expected.shape}")
    return float(np.nan_to_num(np.abs(got - expected).max() / np.abs(expected).max(), nan=np.inf))


def compare(build: Build, name: str, batch: int, length: int, backend: str = "") -> Result:
    path = build.scratch / "outputs.npz"
    arguments = models.run_arguments(name, batch, length)
    build.run("tools/tenon", "run", *arguments, "-o", path, backend=backend)
    feeds = models.sample_inputs(name, batch, length)
    expected = peer_outputs(name, feeds)
    with np.load(path) as got:
        error = max(relative_error(got[k], v) for k, v in expected.items())
    shape = list(next(iter(feeds.values())).shape)
    where = f" on {backend}" if backend else ""
    limit = QUANTISED_TOLERANCE if name.endswith("int8") else TOLERANCE
    remark = ""
    if error >= limit:  # tells a fault from a model that magnifies rounding, as piper does
        plain = peer_outputs(name, feeds, optimised=False)
        own = max(relative_error(plain[k], v) for k, v in expected.items())
        remark = f"; from itself without optimisations, {own:.1e}"
    return error < limit, f"{name} {shape}{where} matches ONNX Runtime (error {error:.1e}{remark})"


def check_model(build: Build, name: str) -> Iterator[Result]:
    yield compare(build, name, 1, 128)
    # piper's output is one utterance, so only its length varies.
    yield compare(build, name, 1 if name == "piper" else 2, 19)


def check_backends(build: Build) -> Iterator[Result]:
    for backend in BACKENDS:
        yield compare(build, "minilm", 2, 19, backend)


def photograph(name: str) -> Path:
    import skimage

    return Path(skimage.__file__).parent / "data" / name


def check_photograph(build: Build) -> Iterator[Result]:
    import torch
    from PIL import Image
    from torchvision.transforms._presets import ImageClassification

    path = photograph("rocket.jpg")
    picture = ImageClassification(crop_size=224)(Image.open(path).convert("RGB"))
    with torch.no_grad():
        expected = models.network("resnet18")(picture[None])[0].topk(5).indices.tolist()
    labels = build.scratch / "labels.txt"
    labels.write_text("".join(f"class-{number}\n" for number in range(1000)))
    for name in ("resnet18", "resnet18" + models.LEGACY):
        arguments = (models.model_path(name), path, "--top", 5, "--labels", labels)
        for backend in BACKENDS:
            text = build.run("tools/tenon", "run", *arguments, backend=backend)
            got = [int(number) for number in re.findall(r"class-(\d+)", text)]
            yield got == expected, f"{name} on {backend} gives {got}; PyTorch gives {expected}"


def check_generate(build: Build) -> Iterator[Result]:
    import torch

    tokenizer = models.pretrained("AutoTokenizer", "distilbert/distilgpt2")
    network = models.pretrained("AutoModelForCausalLM", "distilbert/distilgpt2")
    prompt = tokenizer("A carpenter joins two beams by")["input_ids"]
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(50):
            tokens.append(int(network(torch.tensor([tokens])).logits[0, -1].argmax()))
    for name in ("distilgpt2", "distilgpt2" + models.LEGACY):
        text = build.run("examples/generate", models.model_path(name), 50, *prompt)
        got = [int(token) for token in text.split()]
        yield prompt + got == tokens, f"{name} writes PyTorch's {tokenizer.decode(got)!r}"


def check_embed(build: Build) -> Iterator[Result]:
    requests = [models.sample_inputs("minilm", 1, length) for length in range(3, 99, 4)]
    text = "".join(" ".join(map(str, feeds["input_ids"][0])) + "\n" for feeds in requests)
    answers = build.run("examples/embed", models.model_path("minilm"), 4, stdin=text.encode())
    rows = sorted(np.array(line.split(), np.float32).tolist() for line in answers.splitlines())
    means = np.stack([peer_outputs("minilm", f)["last_hidden_state"][0].mean(0) for f in requests])
    expected = means / np.linalg.norm(means, axis=1, keepdims=True)
    error = relative_error(np.array(rows, np.float32)[:, 1:], expected)
    yield error < TOLERANCE, f"4 threads embed {len(requests)} sentences (error {error:.1e})"


def check_camera(build: Build) -> Iterator[Result]:
    import torch
    from PIL import Image
    from torchvision.transforms import functional

    width, height, stride = 451, 300, 1408
    frames = np.full((2, height, stride), 255, np.uint8)
    expected = []
    for frame, name in zip(frames, ("chelsea.png", "coffee.png"), strict=True):
        picture = Image.open(photograph(name)).convert("RGB").resize((width, height))
        frame[:, : 3 * width] = np.asarray(picture)[:, :, ::-1].reshape(height, -1)
        x = functional.resize(functional.to_tensor(picture), [224, 224], antialias=True)
        x = functional.normalize(x, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        with torch.no_grad():
            expected.append(models.network("resnet50")(x[None])[0].softmax(0).max(0))
    arguments = (models.model_path("resnet50"), width, height, stride)
    lines = build.run("examples/camera", *arguments, stdin=frames.tobytes()).splitlines()
    for line, (probability, best) in zip(lines, expected, strict=True):
        words = line.split()
        agrees = int(words[1]) == best and abs(float(words[3]) - probability) < TOLERANCE
        yield bool(agrees), f"camera gives {line}; PyTorch gives {best}, {probability:.5f}"


CHECKS = {
    "photograph": check_photograph,
    "backends": check_backends,
    "generate": check_generate,
    "embed": check_embed,
    "camera": check_camera,
}


def results_of(build: Build, name: str) -> Iterator[Result]:
    try:
        yield from CHECKS[name](build) if name in CHECKS else check_model(build, name)
    except RuntimeError as error:
        yield False, f"{name}: {' '.join(str(error).split())}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, metavar="BUILD_DIR")
    parser.add_argument("checks", nargs="*", metavar="CHECK")
    arguments = parser.parse_args()
    known = [*CHECKS, *models.NAMES]
    for name in set(arguments.checks) - set(known):
        parser.error(f"there is no check '{name}'; choose from {', '.join(known)}")

    count = failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        build = Build(arguments.build.resolve(), Path(scratch))
        for name in arguments.checks or known:
            for passed, text in results_of(build, name):
                count += 1
                failures += not passed
                print(f"{'ok' if passed else 'not ok'} {count} - {text}", flush=True)
    print(f"1..{count}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
