#!/usr/bin/env python3
"""Quantises the bundled classifier with ONNX Runtime, and records its logits for the example input.

tools/peers/quantize_fashion.py [FOLDER_OF_THE_DATA_SET]
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "fashion"
CALIBRATION_PICTURES = 512
HEADER_BYTES = 16


class Pictures(quantization.CalibrationDataReader):
    """The first pictures of the training set, as one batch."""

    def __init__(self, folder: Path) -> None:
        with gzip.open(folder / "train-images-idx3-ubyte.gz") as file:
            content = file.read(HEADER_BYTES + CALIBRATION_PICTURES * 28 * 28)
        pixels = np.frombuffer(content, np.uint8, offset=HEADER_BYTES).reshape(-1, 1, 28, 28)
        self.batches = iter([{"picture": (pixels / 255).astype(np.float32)}])

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.batches, None)


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    target = EXAMPLE / "model-int8.onnx"
    quantization.quantize_static(
        EXAMPLE / "model.onnx",
        target,
        Pictures(folder),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(target, options)
    (logits,) = session.run(None, {"picture": np.load(EXAMPLE / "input.npy")})
    np.save(EXAMPLE / "expected-int8.npy", logits)


if __name__ == "__main__":
    main()
