"""Models of one node, and ONNX Runtime's runs of them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper

from .library import Refused

OPSET, IR_VERSION = 23, 11
onnxruntime.set_default_logger_severity(4)


def write_node(
    name: str,
    inputs: list[torch.Tensor | None],
    fed: dict[str, torch.Tensor],
    attributes: dict[str, Any],
    path: Path,
) -> None:
    arrays = {f"x{i}": tensor.numpy() for i, tensor in enumerate(inputs) if tensor is not None}
    declared = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for key, a in arrays.items()
        if key in fed
    ]
    constants = [numpy_helper.from_array(a, key) for key, a in arrays.items() if key not in fed]
    names = [f"x{i}" if f"x{i}" in arrays else "" for i in range(len(inputs))]
    node = helper.make_node(name, names, ["y0"], **attributes)
    output = helper.make_empty_tensor_value_info("y0")
    graph = helper.make_graph([node], name, declared, [output], constants)
    imports = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


def require_one_node(path: Path) -> None:
    """Several nodes would flatter tenon, which fuses them."""
    nodes = [node.op_type for node in onnx.load(path).graph.node]
    working = [node for node in nodes if node not in ("Constant", "Identity")]
    if len(working) != 1:
        raise Refused("no single ONNX operator")


def call_of(path: Path, fed: dict[str, torch.Tensor], threads: int) -> Callable[[], Any]:
    """The session's threads spin between runs, and end with the function that this gives."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, {name: tensor.numpy() for name, tensor in fed.items()})
