"""What the scripts for PyTorch's programs (.pt2 and TorchScript) share."""
