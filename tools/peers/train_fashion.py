"""Trains the bundled Fashion-MNIST classifier and writes examples/fashion/.

Needs Debian's dataset-fashion-mnist. Takes about a minute on one core.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from torch import nn

LABELS = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")
BATCH = 128


def read_split(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Pictures as u8 [n, 1, 28, 28] and their classes, from IDX files."""
    pictures = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    classes = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return (
        torch.frombuffer(bytearray(pictures[16:]), dtype=torch.uint8).view(-1, 1, 28, 28),
        torch.frombuffer(bytearray(classes[8:]), dtype=torch.uint8).long(),
    )


def block(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]


def train(pictures: torch.Tensor, classes: torch.Tensor, epochs: int) -> nn.Module:
    """The model takes pixels in [0, 1], which is what `tenon run` gives to one channel."""
    head = [nn.Flatten(), nn.Linear(32 * 7 * 7, 32), nn.ReLU(), nn.Linear(32, len(LABELS))]
    model = nn.Sequential(*block(1, 16), *block(16, 32), *head)
    model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters())
    steps = epochs * -(-len(pictures) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(pictures)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(pictures[batch] / 255), classes[batch]).backward()
            optimiser.step()
            schedule.step()
    return model.to(memory_format=torch.contiguous_format).eval()


def export(model: nn.Module, example: torch.Tensor, path: Path) -> None:
    torch.onnx.export(
        model,
        (example,),
        path,
        input_names=["picture"],
        output_names=["logits"],
        dynamic_axes={"picture": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    exported = onnx.load(path)
    onnx.helper.set_model_props(
        exported, {"Image.BitmapPixelFormat": "Gray8", "Image.NominalPixelRange": "Normalized_0_1"}
    )
    onnx.save(exported, path)
    onnx.checker.check_model(path, full_check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "examples/fashion")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    out = arguments.out
    out.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = train(*read_split(arguments.data, "train"), arguments.epochs)
    pictures, classes = read_split(arguments.data, "t10k")
    example = pictures[:1] / 255
    with torch.no_grad():
        guesses = torch.cat([model(part / 255).argmax(1) for part in pictures.split(500)])
        np.save(out / "expected.npy", model(example).numpy())
    np.save(out / "input.npy", example.numpy())
    Image.fromarray(pictures[0, 0].numpy()).save(out / "picture.png", optimize=True)
    (out / "labels.txt").write_text("\n".join(LABELS) + "\n")
    export(model, example, out / "model.onnx")
    print(f"test accuracy {(guesses == classes).float().mean():.2%}")
    print(f"picture.png is labelled {LABELS[classes[0]]}, and taken for {LABELS[guesses[0]]}")


if __name__ == "__main__":
    main()
