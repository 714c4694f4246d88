"""What examples/train/resnet.c does, in PyTorch, and a check of the one against the other."""

import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file

BATCH = 8


def fine_tune(network: torch.nn.Module, data: dict[str, torch.Tensor], epochs: int) -> list[float]:
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-3, momentum=0.9)
    batches = list(zip(data["pictures"].split(BATCH), data["classes"].split(BATCH), strict=True))
    losses = []
    for pictures, classes in batches * epochs:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(pictures), classes)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def check_example(build: Path, trains: bool) -> None:
    """On torchvision's ResNet-18, exported in training mode or in evaluation mode."""
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.resnet18(num_classes=10).train(trains)
    data = {"pictures": torch.randn(16, 3, 64, 64), "classes": torch.randint(10, (16,))}
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name) / each for each in ("model.pt2", "data.safetensors", "tuned.pt")]
        torch.export.save(torch.export.export(network, (data["pictures"][:BATCH],)), paths[0])
        save_file(data, paths[1])
        printed = subprocess.check_output([build / "examples/train/resnet", *paths, "3"], text=True)
        tuned = torchvision.models.resnet18(num_classes=10)
        tuned.load_state_dict(torch.load(paths[2], weights_only=True), strict=True)
    losses = [float(line.split()[-1]) for line in printed.splitlines()]
    expected = fine_tune(network, data, 3)
    print("tenon:  ", *(f"{loss:.4f}" for loss in losses))
    print("PyTorch:", *(f"{loss:.4f}" for loss in expected))
    torch.testing.assert_close(losses, expected, rtol=2e-3, atol=2e-3)
    torch.testing.assert_close(tuned.state_dict(), network.state_dict(), rtol=2e-3, atol=2e-3)
