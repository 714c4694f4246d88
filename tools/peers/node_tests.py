#!/usr/bin/env python3
"""Writes the node tests of the installed `onnx` package, which ships only the code that makes them.

    tools/peers/node_tests.py FOLDER

Each becomes FOLDER/NAME/model.onnx with its test_data_set_N/, as `tenon verify` takes them. A test
that has tolerances of its own gets a data.json with them, as ONNX's loader reads it.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

USUAL_TOLERANCES = {"rtol": 1e-3, "atol": 1e-7}
ENCODERS: dict[str, Any] = {
    "tensor_type": numpy_helper.from_array,
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
    "map_type": numpy_helper.from_dict,
}


def write_values(folder: Path, kind: str, values: Any, declared: Any) -> None:
    for index, (value, info) in enumerate(zip(values, declared, strict=True)):
        if not isinstance(value, onnx.TensorProto):
            value = ENCODERS[info.type.WhichOneof("value")](value, info.name)
        (folder / f"{kind}_{index}.pb").write_bytes(value.SerializeToString())


def write_case(folder: Path, case: Any) -> None:
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    tolerances = {"rtol": case.rtol, "atol": case.atol}
    if tolerances != USUAL_TOLERANCES:
        (folder / "data.json").write_text(json.dumps(tolerances))
    for index, (inputs, outputs) in enumerate(case.data_sets):
        data_set = folder / f"test_data_set_{index}"
        data_set.mkdir()
        write_values(data_set, "input", inputs, case.model.graph.input)
        write_values(data_set, "output", outputs, case.model.graph.output)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore", RuntimeWarning)  # the cases overflow on purpose
    for case in load_model_tests(kind="node"):
        write_case(Path(sys.argv[1]) / case.name, case)


if __name__ == "__main__":
    main()
