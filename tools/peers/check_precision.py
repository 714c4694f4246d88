#!/usr/bin/env python3
"""Measures tenon's accuracy where rounding matters, and prints TAP.

    tools/peers/check_precision.py BUILD_DIR [NAME...]

Under TENON_PRECISION=fast, classifiers with published weights see crops of scikit-image's
photographs, and encoders the paragraphs of the licences that Debian ships; ONNX Runtime in f32 is
the standard. Piper's voice amplifies rounding, so in exact precision it is judged against f64.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import models
import numpy as np
from check_models import Build, Result, peer_outputs, photograph, relative_error

PHOTOGRAPHS = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
CROPS, PARAGRAPHS, BATCH = 200, 100, 20
LENGTHS = (19, 33, 47, 61, 90, 128)
CLASSIFIERS = {"resnet18": False, "resnet50": False, "vit": True}  # whether scaled to [-1, 1]
ENCODERS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "bert": "google-bert/bert-base-uncased",
}


def our_output(build: Build, name: str, feeds: models.Feeds, precision: str) -> Any:
    for key, array in feeds.items():
        np.save(build.scratch / f"{key}.npy", array)
    inputs = (f"{key}={build.scratch / key}.npy" for key in feeds)
    path = build.scratch / "outputs.npz"
    flags = ("--precision", precision, "-o", path)
    build.run("tools/tenon", "run", models.model_path(name), *inputs, *flags)
    with np.load(path) as outputs:
        return next(iter(outputs.values()))


def both_outputs(build: Build, name: str, feeds: models.Feeds) -> tuple[Any, Any]:
    return our_output(build, name, feeds, "fast"), next(iter(peer_outputs(name, feeds).values()))


def check_classifier(build: Build, name: str) -> Result:
    import torch
    from PIL import Image
    from torchvision import transforms

    torch.manual_seed(0)
    imagenet = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    normalise = transforms.Normalize(*((0.5, 0.5) if CLASSIFIERS[name] else imagenet))
    crop = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor(), normalise])
    pictures = [Image.open(photograph(file)).convert("RGB") for file in PHOTOGRAPHS]
    agreed = 0
    for first in range(0, CROPS, BATCH):
        batch = np.stack([crop(pictures[i % len(pictures)]) for i in range(first, first + BATCH)])
        ours, theirs = both_outputs(build, name, {"input": batch})
        agreed += int((ours.argmax(1) == theirs.argmax(1)).sum())
    return agreed >= 0.99 * CROPS, f"{name} has the same top class on {agreed} of {CROPS} crops"


def check_encoder(build: Build, name: str) -> Result:
    tokenizer = models.pretrained("AutoTokenizer", ENCODERS[name])
    files = (Path("/usr/share/common-licenses") / file for file in ("GPL-3", "Apache-2.0"))
    paragraphs = [text for file in files for text in file.read_text().split("\n\n") if text.strip()]
    least = 1.0
    for first in range(0, PARAGRAPHS, BATCH):
        texts = paragraphs[first : first + BATCH]
        feeds = dict(tokenizer(texts, padding=True, truncation=True, max_length=128))
        feeds = {key: np.array(value, np.int64) for key, value in feeds.items()}
        mask = feeds["attention_mask"][:, :, None]
        a, b = ((states * mask).sum(1) for states in both_outputs(build, name, feeds))
        cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
        least = min(least, float(cosines.min()))
    return least >= 0.999, f"{name}'s least cosine over {PARAGRAPHS} paragraphs is {least:.7f}"


def output_in_f64(name: str, feeds: models.Feeds) -> Any:
    """By the onnx package's evaluator, with PyTorch's convolutions in place of its slow ones."""
    import onnx
    import torch
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    def convolve(function: Any, arrays: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any]:
        steps = {"stride": options["strides"], "dilation": options["dilations"]}
        tensors = (torch.from_numpy(np.array(array)) for array in arrays)
        y = function(*tensors, padding=options["pads"][0], groups=options["group"], **steps)
        return (y.numpy(),)

    class Conv(OpRun):
        def _run(self, *arrays: Any, **options: Any) -> tuple[Any]:
            return convolve(torch.nn.functional.conv1d, arrays, options)

    class ConvTranspose(OpRun):
        def _run(self, *arrays: Any, **options: Any) -> tuple[Any]:
            return convolve(torch.nn.functional.conv_transpose1d, arrays, options)

    class GatherElements(OpRun):  # its own fails on a negative axis
        def _run(self, data: Any, indices: Any, axis: int) -> tuple[Any]:
            return (np.take_along_axis(data, indices, axis),)

    model = onnx.load(models.model_path(name))
    attributes = [(node, a) for node in model.graph.node for a in node.attribute]
    for tensor in (*model.graph.initializer, *(a.t for _, a in attributes if a.HasField("t"))):
        if tensor.data_type == onnx.TensorProto.FLOAT:
            wide = onnx.numpy_helper.to_array(tensor).astype(np.float64)
            tensor.CopyFrom(onnx.numpy_helper.from_array(wide, tensor.name))
    for _, attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.DOUBLE
    feeds = {k: v.astype(np.float64) if v.dtype == np.float32 else v for k, v in feeds.items()}
    evaluator = ReferenceEvaluator(model, new_ops=[Conv, ConvTranspose, GatherElements])
    outputs: Any = evaluator.run(None, feeds)
    return outputs[0]


def check_piper(build: Build) -> Result:
    """One utterance's error is mostly chance, for either runtime, so several are pooled."""
    errors = []
    for length in LENGTHS:
        feeds = models.sample_inputs("piper", 1, length)
        exact = output_in_f64("piper", feeds)
        outputs = our_output(build, "piper", feeds, "exact"), *peer_outputs("piper", feeds).values()
        errors.append([relative_error(output.astype(np.float64), exact) for output in outputs])
    ours, theirs = np.sqrt(np.mean(np.square(errors), axis=0))
    each = ", ".join(f"{a / b:.1f}" for a, b in errors)
    text = f"piper is {ours:.1e} from f64, and ONNX Runtime {theirs:.1e} (ratios of each: {each})"
    return bool(ours <= 2 * theirs), text


def check(build: Build, name: str) -> Result:
    if name == "piper":
        return check_piper(build)
    return (check_classifier if name in CLASSIFIERS else check_encoder)(build, name)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    passes = []
    with tempfile.TemporaryDirectory() as scratch:
        build = Build(Path(sys.argv[1]), Path(scratch))
        for name in sys.argv[2:] or [*CLASSIFIERS, *ENCODERS, "piper"]:
            passed, text = check(build, name)
            passes.append(passed)
            print(f"{'ok' if passed else 'not ok'} {len(passes)} - {text}", flush=True)
    print(f"1..{len(passes)}")
    sys.exit(not all(passes))


if __name__ == "__main__":
    main()
