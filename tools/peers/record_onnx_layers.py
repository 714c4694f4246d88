#!/usr/bin/env python3
"""Records what ONNX Runtime gives for the model operators, for tests/nn/onnx_recorded to replay.

usage: record_onnx_layers.py

ONNX's node tests have few combinations of attributes, and only the newest opset. Each line of
tests/nn/onnx_recorded.txt is: name | model (as tests/onnx/text.h reads it) | inputs | outputs.
The sizes of the inputs that are fed are symbolic, and the other inputs are weights.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

FIXTURE = Path(__file__).resolve().parents[2] / "tests" / "nn" / "onnx_recorded.txt"
LONGEST_NAME = 300
RANDOM = np.random.default_rng(1)
LINES = [
    f"# Recorded from ONNX Runtime {onnxruntime.__version__} by tools/peers/{Path(__file__).name}"
]


def real(*shape: int) -> Any:
    """Eighths in [-1, 1], which are short to write."""
    return (RANDOM.integers(-8, 9, shape) / 8).astype(np.float32)


def whole(dtype: Any, *shape: int) -> Any:
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def f32(values: Any) -> Any:
    return np.array(values, np.float32)


def i64(values: Any) -> Any:
    return np.array(values, np.int64)


def spell_dtype(array: Any) -> str:
    return "bool" if array.dtype == bool else f"{array.dtype.kind}{array.dtype.itemsize * 8}"


def spell(value: Any) -> str:
    if isinstance(value, np.ndarray):
        items = ",".join(str(v).removesuffix(".0") for v in (value + 0).flat)
        return f"{spell_dtype(value)}{spell(list(value.shape))}{{{items}}}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    return repr(value)


def case(
    op: str, opset: int, /, *inputs: Any, outputs: int | str = 1, fed: int = 1, **attributes: Any
) -> None:
    """`op` may have a domain. `outputs` is a count, or has a y for each that is named: "y--y"."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    marks = "y" * outputs if isinstance(outputs, int) else outputs
    slots = [f"y{i}" if mark == "y" else "" for i, mark in enumerate(marks)]
    results = [name for name in slots if name]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feeds = {name: x for name, x in given.items() if name in names[:fed]}
    weights = {name: x for name, x in given.items() if name not in feeds}
    domain, _, op_type = op.rpartition(".")
    written = {
        key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for key, value in attributes.items()
    }
    graph = helper.make_graph(
        [helper.make_node(op_type, names, slots, domain=domain, **written)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in weights.items()],
    )
    versions = {"": 17, domain: opset}
    imports = [helper.make_opsetid(*version) for version in versions.items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)

    settings = ", ".join(f"{key}={spell(value)}" for key, value in attributes.items())
    node = f"{op}<{settings}>" if settings else op
    statements = [
        f"opset {versions['']}",
        *(f"in {name} {spell_dtype(x)}[{','.join('?' * x.ndim)}]" for name, x in feeds.items()),
        *(f"const {name} {spell(x)}" for name, x in weights.items()),
        f"{', '.join(slots)} = {node}({', '.join(names)})",
        *(f"out {name}" for name in results),
    ]
    parts = [
        f"{node if len(node) < LONGEST_NAME else op} of opset {opset}",
        "; ".join(statements),
        " ".join(map(spell, feeds.values())),
        " ".join(map(spell, expected)),
    ]
    LINES.append("|".join(parts))


def resizing() -> None:
    x = real(1, 1, 3, 5)
    ways = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "asymmetric",
        "align_corners",
    ]
    for way, sizes in itertools.product(ways, [[1, 1, 1, 8], [1, 1, 5, 2]]):
        if way == "half_pixel_symmetric" and sizes[2] == 1:
            continue  # ONNX Runtime puts this row just under 1, so that floor takes the wrong one
        common: dict[str, Any] = {"coordinate_transformation_mode": way}
        for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]:
            case("Resize", 19, x, None, None, i64(sizes), nearest_mode=rounding, **common)
        for mode in ["linear", "cubic"]:
            case("Resize", 19, x, None, None, i64(sizes), mode=mode, **common)
    for way, mode in itertools.product(ways[:4], ["nearest", "linear"]):
        case(
            "Resize",
            19,
            x,
            None,
            f32([1, 1, 1.7, 0.6]),
            mode=mode,
            coordinate_transformation_mode=way,
        )
    case("Resize", 13, real(10), None, f32([0.7]))
    case(
        "Resize",
        11,
        x,
        f32([]),
        f32([]),
        i64([1, 1, 2, 7]),
        nearest_mode="floor",
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    )
    case(
        "Resize",
        13,
        x,
        f32([0, 0, -0.25, 0.25, 1, 1, 0.75, 1.25]),
        None,
        i64([1, 1, 4, 3]),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    )
    for mode in ["linear", "cubic"]:
        case(
            "Resize",
            18,
            real(1, 1, 4, 9),
            None,
            None,
            i64([3, 2]),
            mode=mode,
            antialias=1,
            exclude_outside=1,
            axes=[2, 3],
        )
    case(
        "Resize", 18, x, None, None, i64([6, 6]), axes=[2, 3], keep_aspect_ratio_policy="not_larger"
    )
    case("Resize", 13, whole(np.uint8, 1, 2, 2, 1), None, f32([1, 2, 1.5, 1]))
    for mode in ["nearest", "linear"]:
        case("Resize", 10, x, f32([1, 1, 1.5, 0.6]), mode=mode)
        case("Upsample", 9, x, f32([1, 1, 2, 1.5]), mode=mode)
        case("Upsample", 7, x, mode=mode, scales=[1.0, 1.0, 1.0, 2.0])


def recurrent() -> None:
    x, lengths = real(3, 2, 2), np.array([3, 1], np.int32)
    special: dict[str, list[dict[str, Any]]] = {
        "RNN": [{"activations": ["Relu", "Softsign"]}, {"clip": 0.5}],
        "GRU": [
            {"linear_before_reset": 1},
            {"clip": 0.5},
            {
                "activations": ["HardSigmoid", "Tanh", "Sigmoid", "LeakyRelu"],
                "activation_alpha": [0.3, 0.1],
                "activation_beta": [0.4],
            },
        ],
        "LSTM": [
            {"input_forget": 1},
            {"clip": 0.5},
            {
                "activations": ["Sigmoid", "Elu", "Softplus", "Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.5, 1.5, 2.0],
                "activation_beta": [0.5, 0.25],
            },
        ],
    }
    for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]:
        variants = [("reverse", {}), *(("bidirectional", extra) for extra in [{}, *special[op]])]
        for direction, extra in variants:
            d = 2 if direction == "bidirectional" else 1
            inputs = [
                real(d, 2 * gates, 2),
                real(d, 2 * gates, 2),
                real(d, 4 * gates),
                lengths,
                real(d, 2, 2),
            ]
            inputs += [real(d, 2, 2), real(d, 6)] if op == "LSTM" else []
            case(
                op,
                7 if d == 1 else 14,
                x,
                *inputs,
                outputs=2 + (op == "LSTM"),
                hidden_size=2,
                direction=direction,
                **extra,
            )


def windows() -> None:
    x, weight = real(1, 2, 4), real(2, 1, 3)
    for auto_pad in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        case("ConvTranspose", 11, x, weight, real(2), auto_pad=auto_pad, strides=[2], group=2)
        case("LpPool", 18, x, auto_pad=auto_pad, kernel_shape=[2], p=3)
    case("ConvTranspose", 11, x, weight, output_shape=[8], strides=[2])
    case("ConvTranspose", 7, x, weight, pads=[2, 0], dilations=[2], strides=[3], output_padding=[2])
    case("LpPool", 18, real(1, 1, 6), kernel_shape=[3], strides=[2], ceil_mode=1)
    case("GlobalLpPool", 7, real(1, 2, 2, 3), p=1)
    case("Col2Im", 18, real(1, 4, 6), i64([3, 3]), i64([2, 1]), strides=[2, 1], pads=[1, 0, 0, 0])
    case("MaxUnpool", 9, real(1, 2, 2), i64([[[1, 2], [4, 7]]]), kernel_shape=[2], strides=[2])


def norms() -> None:
    x = real(2, 4, 1, 3)
    case("LRN", 7, x, size=3, alpha=0.5, beta=0.6, bias=2.0)
    case("InstanceNormalization", 7, x, real(4), real(4), epsilon=0.1)
    case("GroupNormalization", 21, x, real(4), real(4), num_groups=2)
    case("MeanVarianceNormalization", 9, x)
    case("LpNormalization", 7, f32([[-1, 3], [0, 0]]), p=1)
    case("RMSNormalization", 23, x, real(1, 3), axis=1)


def quantised() -> None:
    x, halves = whole(np.uint8, 1, 2, 3, 3), f32([-300, -1.5, -0.5, 0.5, 1.5, 2.5, 300])
    case("QuantizeLinear", 10, halves, f32(1), np.int8(1))
    case("QuantizeLinear", 13, real(2, 3), f32([0.01, 0.02, 0.03]), whole(np.uint8, 3), axis=-1)
    case(
        "DequantizeLinear", 21, whole(np.int8, 2, 5), real(2, 3), whole(np.int8, 2, 3), block_size=2
    )
    for values in [halves, f32([1, 2]), f32([0, 0])]:
        case("DynamicQuantizeLinear", 11, values, outputs=3)
    case("MatMulInteger", 10, x, whole(np.uint8, 3, 2), np.uint8(100), whole(np.uint8, 2))
    case(
        "ConvInteger",
        10,
        x,
        whole(np.uint8, 2, 1, 2, 2),
        np.uint8(9),
        np.uint8(200),
        group=2,
        pads=[1, 0, 0, 1],
    )
    first, last = (f32(0.02), np.uint8(120)), (f32(0.3), np.uint8(101))
    case(
        "QLinearMatMul",
        10,
        x,
        *first,
        whole(np.uint8, 3, 2),
        f32([0.01, 0.03]),
        whole(np.uint8, 2),
        *last,
    )
    filters = (whole(np.uint8, 2, 2, 2, 2), f32([0.01, 0.03]), np.uint8(128))
    case(
        "QLinearConv",
        10,
        x,
        *first,
        *filters,
        *last,
        np.array([900, -4000], np.int32),
        auto_pad="SAME_LOWER",
    )


def detection() -> None:
    x, boxes = real(2, 1, 5, 6), f32([[0, 1, 4.5, 3], [2, 2, 2.25, 9], [-3, -2, 3, 2]])
    for mode, ratio in itertools.product(["avg", "max"], [0, 2]):
        options: dict[str, Any] = {
            "mode": mode,
            "sampling_ratio": ratio,
            "output_height": 2,
            "output_width": 2,
        }
        for opset in [10, 16]:
            case("RoiAlign", opset, x, boxes, i64([1, 0, 1]), spatial_scale=0.75, **options)
    case("MaxRoiPool", 7, x, np.hstack([f32([[1], [0], [1]]), boxes]), pooled_shape=[2, 3])
    for centred in [0, 1]:
        case(
            "NonMaxSuppression",
            11,
            real(2, 8, 4) + centred,
            real(2, 2, 8),
            i64([3]),
            f32([0.1]),
            f32([-0.5]),
            center_point_box=centred,
        )
    case("NonMaxSuppression", 10, real(1, 3, 4), real(1, 1, 3))
    for mode, padding in itertools.product(["bilinear", "bicubic"], ["zeros", "reflection"]):
        case("GridSample", 16, x, real(2, 1, 3, 2) * 1.5, mode=mode, padding_mode=padding)
    case("AffineGrid", 20, real(2, 2, 3), i64([2, 1, 2, 3]))


def signals() -> None:
    case("DFT", 17, real(1, 5, 2, 1), i64(7), onesided=1)
    case("DFT", 20, real(1, 6, 2), i64(4), inverse=1)
    case("STFT", 17, real(1, 9, 1), i64(2), real(4))
    case("STFT", 17, real(1, 6, 1), i64(3), None, i64(3), onesided=0)
    case("Einsum", 12, real(2, 2, 3), real(3, 2), equation="iij,jk")
    case("Einsum", 12, real(2, 1, 2, 3), real(1, 2, 3, 2), equation="...ij,...jk->...ki")


def attention() -> None:
    query, key, value = real(1, 4, 2, 2), real(1, 2, 2, 2), real(1, 2, 2, 2)
    past = (real(1, 2, 1, 2), real(1, 2, 1, 2))
    case("Attention", 23, query, key, value, None, *past, outputs=3, is_causal=1)
    case("Attention", 23, query, key, value, np.array([[True, False], [True, True]]), scale=0.25)
    case(
        "RotaryEmbedding",
        23,
        real(1, 2, 8),
        real(3, 1),
        real(3, 1),
        i64([[2, 0]]),
        num_heads=2,
        rotary_embedding_dim=2,
    )


def main() -> None:
    onnxruntime.set_default_logger_severity(3)
    for family in [resizing, recurrent, windows, norms, quantised, detection, signals, attention]:
        family()
    FIXTURE.write_text("\n".join(LINES) + "\n")
    print(f"{len(LINES) - 1} cases")


if __name__ == "__main__":
    main()
