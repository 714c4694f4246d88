#!/usr/bin/env python3
"""Records what ONNX Runtime gives for its own operators and for ai.onnx.ml's, in the form of
record_onnx_layers.py, for tests/nn/onnx_recorded to replay.

usage: record_onnx_domains.py
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from record_onnx_layers import LINES, RANDOM, case, f32, i64, real, whole

FIXTURE = Path(__file__).resolve().parents[2] / "tests" / "onnx" / "domains.txt"
NAN = float("nan")


def i32(values: Any) -> Any:
    return np.array(values, np.int32)


def ms(op: str, *inputs: Any, **attributes: Any) -> None:
    case(f"com.microsoft.{op}", 1, *inputs, **attributes)


def ml(op: str, *inputs: Any, **attributes: Any) -> None:
    case(f"ai.onnx.ml.{op}", attributes.pop("version", 3), *inputs, **attributes)


def floats(count: int) -> list[float]:
    return real(count).tolist()


def experimental() -> None:
    x = real(1, 2, 3, 4)
    case("Affine", 7, x, alpha=0.5, beta=2.0)
    case("Scale", 7, x, scale=3.0)
    case("ScaledTanh", 7, x, alpha=2.0, beta=0.5)
    case("ParametricSoftplus", 7, x, alpha=2.0, beta=0.5)
    case("Crop", 7, x, border=[1, 0, 0, 1])
    case("Crop", 7, x, border=[2, 1, 0, 0], scale=[1, 2])
    case("DynamicSlice", 9, x, i64([1]), i64([-1]), i64([3]))
    case("MeanVarianceNormalization", 7, x, across_channels=1, normalize_variance=0)
    case("MeanVarianceNormalization", 7, x, across_channels=0, normalize_variance=1)


def norms() -> None:
    x, small = real(2, 2, 4), real(2, 2, 4) / 512
    case("SimplifiedLayerNormalization", 14, small, real(4))
    case("LayerNormalization", 12, x, real(4), real(4))
    ms("SkipLayerNormalization", small, small, real(4))
    ms("SkipLayerNormalization", x, real(2, 4), real(4), real(4), real(4), outputs="y--y")
    ms("SkipSimplifiedLayerNormalization", x, real(2, 2, 4), real(4), epsilon=0.25)
    ms("SkipSimplifiedLayerNormalization", x, real(1, 2, 4), real(4), real(4), outputs="y--y")
    ids, mask = i32([[3, 0, 2], [1, 1, 4]]), i32([[1, 1, 1], [1, 0, 0]])
    tables, norm = [real(5, 4), real(4, 4)], [real(4), real(4)]
    ms("EmbedLayerNormalization", ids, mask, *tables, real(2, 4), *norm, mask, outputs=3, fed=2)
    ms("EmbedLayerNormalization", ids, None, *tables, None, *norm, None, ids % 4, outputs=2)
    codes = [whole(np.uint8, *shape) for shape in [(5, 4), (4, 4), (2, 4), (4,), (4,)]]
    scales, zeros = [f32(2.0**-i) for i in range(4, 9)], [whole(np.uint8) for _ in range(5)]
    ms("QEmbedLayerNormalization", ids, mask, *codes, mask, *scales, *zeros, outputs=2)


def fused() -> None:
    x = real(2, 4) * 3
    for op in ["Gelu", "FastGelu", "QuickGelu"]:
        ms(op, x)
    ms("QuickGelu", x, alpha=1.0)
    ms("BiasGelu", x, real(4))
    ms("FastGelu", x, real(4))
    picture, weight = real(1, 2, 3, 3), real(2, 2, 2, 2)
    ms("FusedConv", picture, weight, real(2), real(1, 2, 2, 2), activation="Relu")
    ms("FusedConv", picture, weight, activation="Tanh", pads=[1, 0, 0, 1], strides=[2, 2])
    for name, values in [
        ("Clip", [-0.25, 0.5]),
        ("HardSigmoid", [0.5, 0.25]),
        ("LeakyRelu", [0.5]),
    ]:
        ms("FusedConv", picture, weight, activation=name, activation_params=values)
    ms("FusedGemm", x, real(3, 4), real(3), transB=1, activation="Relu")
    ms("FusedGemm", x, real(4, 3), alpha=0.5, activation="LeakyRelu", activation_alpha=0.25)
    ms("FusedGemm", x, real(4, 3), activation="Selu", activation_alpha=0.5, activation_gamma=2.0)
    for a, b in itertools.product([0, 1], repeat=2):
        ms("FusedMatMul", real(2, 2, 2), real(2, 2, 2), transA=a, transB=b, alpha=0.5)
        flags = {"transBatchA": a, "transBatchB": b, "transA": b, "transB": 1}
        ms("FusedMatMul", real(2, 2, 2, 2), real(2, 2, 2, 2), **flags)
    ms("FusedMatMul", real(3), real(2, 3), transA=1, transB=1)
    ms("NhwcMaxPool", whole(np.uint8, 1, 3, 3, 2), kernel_shape=[2, 2], pads=[0, 0, 1, 0])
    for metric in ["euclidean", "sqeuclidean"]:
        ms("CDist", x, real(3, 4), metric=metric)
    ms("ExpandDims", x, i32(-1))


def rotary() -> None:
    cos, sin, positions = real(6, 2), real(6, 2), i64([[4, 1], [0, 5]])
    for interleaved in [0, 1]:
        ms("RotaryEmbedding", real(2, 2, 8), positions, cos, sin, interleaved=interleaved, fed=2)
        ms("RotaryEmbedding", real(2, 1, 2, 4), i64([3]), cos, sin, interleaved=interleaved, fed=2)
    ms("RotaryEmbedding", real(2, 2, 12), positions, cos, sin, num_heads=2, rotary_embedding_dim=4)


def multi_head() -> None:
    x, memory = real(2, 2, 4), [real(2, 3, 4), real(2, 3, 4)]
    masks = [i32([3, 1]), i32([[1, 0, 1], [0, 1, 1]]), i32([[[1, 0, 0], [0, 1, 1]]] * 2)]

    def multi(*inputs: Any, **attributes: Any) -> None:
        ms("MultiHeadAttention", *inputs, num_heads=2, **attributes)

    multi(x, memory[0], real(2, 3, 6), real(14), scale=0.25, fed=3)
    for mask in masks:
        multi(x, *memory, None, mask, fed=5)
    multi(x, *memory, None, masks[1], real(1, 2, 2, 3), mask_filter_value=-1.0)
    multi(x, real(2, 2, 3, 2), real(2, 2, 3, 2), real(12))
    multi(x, x, real(2, 2, 4), unidirectional=1)
    pasts = [real(2, 2, 1, 2), real(2, 2, 1, 2)]
    for causal in [0, 1]:
        multi(
            x,
            x,
            x,
            real(12),
            masks[1] | i32([1, 0, 0]),
            None,
            *pasts,
            unidirectional=causal,
            outputs=3,
            fed=8,
        )

    x, weights, bias = real(2, 3, 2), real(2, 12), real(12)
    ms("Attention", x, weights, bias, num_heads=2)
    for mask in [
        *masks[:2],
        i32([3, 2, 1, 0]),
        i32(RANDOM.integers(0, 2, (2, 3, 3)) | np.eye(3, dtype=int)),
    ]:
        ms("Attention", x, weights, bias, mask, num_heads=2)
    ms("Attention", x, weights, bias, None, None, real(2, 1, 3, 3), num_heads=2, scale=1.0)
    ms("Attention", x, weights, bias, num_heads=2, qkv_hidden_sizes=[2, 2, 8], unidirectional=1)
    past, mask = real(2, 2, 2, 1, 2), i32([[1, 1, 1, 1], [1, 0, 1, 1]])
    ms("Attention", x, weights, bias, mask, past, num_heads=2, unidirectional=1, outputs=2)
    codes = [whole(np.uint8, 2, 3, 2), whole(np.int8, 2, 12) // 2]
    scales = [f32(1 / 128), abs(real(12)) / 64]
    ms(
        "QAttention",
        *codes,
        bias,
        *scales,
        masks[1],
        np.uint8(120),
        np.zeros(12, np.int8),
        num_heads=2,
    )


def group_query() -> None:
    def step(lengths: list[int], count: int, capacity: int, *rest: Any, **attributes: Any) -> None:
        """Two heads share each of `kv` keys. Unused places of the caches are zeros."""
        batch, kv, width = len(lengths), attributes.pop("kv", 1), attributes.pop("width", 8)
        qkv = [real(batch, count, heads * width) for heads in [2 * kv, kv, kv]]
        if attributes.pop("packed", False):
            qkv = [np.concatenate(qkv, 2), None, None]
        is_used = np.arange(capacity)[:, None] < i32(lengths).reshape(-1, 1, 1, 1) - count
        pasts = [real(batch, kv, capacity, width) * is_used for _ in range(2)]
        sizes = [i32(lengths) - 1, i32(max(lengths))]
        heads = {"num_heads": 2 * kv, "kv_num_heads": kv}
        ms(
            "GroupQueryAttention",
            *qkv,
            *pasts,
            *sizes,
            *rest,
            **heads,
            outputs=3,
            fed=7,
            **attributes,
        )

    step([2], 2, 0, kv=2)
    step([3], 1, 2, kv=2, packed=True, scale=0.5)
    step([3, 1], 3, 0)
    step([2, 3], 1, 2)
    step([2, 3], 1, 4)
    step([4], 2, 5, local_window_size=2)
    step([3], 2, 1, causal=0)
    step([3], 2, 1, softcap=0.5)
    step([3], 1, 2, smooth_softmax=1)
    step([3], 2, 1, None, None, None, real(1, 4, 2, 3), real(4), kv=2)
    step([3], 2, 1, None, None, None, real(1, 1, 2, 3), kv=2)
    angles = [real(5, 8), real(5, 8)]
    step([2], 2, 0, *angles, do_rotary=1, width=16, rotary_interleaved=1, packed=True)
    step([2, 1], 1, 1, *angles, do_rotary=1, width=16)
    step([2], 1, 1, *angles, i64([[4]]), do_rotary=1, width=32)
    step([2], 2, 0, *angles, i64([[2, 3]]), do_rotary=1, width=16)


def quantised() -> None:
    for dtype in [np.uint8, np.int8]:

        def operand(*shape: int, scale: float, dtype: Any = dtype) -> list[Any]:
            return [whole(dtype, *shape), f32(scale), dtype(whole(dtype) // 4)]

        a, b, result = operand(2, 3, scale=0.031), operand(3, scale=0.017), operand(scale=0.043)[1:]
        ms("QLinearAdd", *a, *b, *result)
        ms("QLinearMul", *a, *b, *result)
        ms("QLinearLeakyRelu", *a, *result, alpha=0.25)
        share = [f32(1 / 256), dtype(np.iinfo(dtype).min)]
        ms("QLinearSigmoid", *a, *share)
        ms("QLinearConcat", *result, *a, *operand(2, 1, scale=0.07), axis=-1)
        ms("QLinearWhere", np.array([True, False, True]), *a, *b, *result)
        picture = operand(1, 2, 3, 2, scale=0.0113)
        for last in [0, 1]:
            ms("QLinearGlobalAveragePool", *picture, *result, channels_last=last)
            ms("QLinearAveragePool", *picture, *result, channels_last=last, kernel_shape=[2, 2])
        for opset in [11, 13]:
            ms("QLinearSoftmax", *picture, *share, axis=2, opset=opset)
        # Weights of 7 bits, because without VNNI ONNX Runtime's sums of two products saturate.
        weight = [whole(np.int8, 3, 3) // 2, f32([0.003, 0.007, 0.005]), np.zeros(3, np.int8)]
        ms("QGemm", *a, *weight, i32([500, -900, 0]), *result, transB=1)
        ms("QGemm", *a, *weight, i32([500, -900, 0]), alpha=0.5)
        kernels = [weight[0].reshape(3, 1, 3, 1).repeat(2, 1), *weight[1:]]
        ms("QLinearConv", *operand(1, 3, 2, 2, scale=0.02), *kernels, *result, channels_last=1)
        ms("MatMulIntegerToFloat", a[0], weight[0], a[1], weight[1], a[2], weight[2], real(3))
    ms("DynamicQuantizeMatMul", real(2, 3) + f32(0.01), *weight, real(3))
    ms("QuantizeLinear", real(2, 3), f32(0.0003), np.int16(7))
    ms("DequantizeLinear", whole(np.uint16, 2, 3), f32(2**-14), np.uint16(7))
    for book in [0, 1]:
        sizes = {"K": 24, "N": 2, "block_size": 16, "quant_type": book}
        ms("MatMulBnb4", real(1, 24), whole(np.uint8, 24), abs(real(3)), **sizes)


def features() -> None:
    x, holes = real(2, 3), f32([[NAN, 1, 2], [3, NAN, 1]])
    ml("Scaler", x, offset=floats(3), scale=floats(3))
    ml("Scaler", i64([[1, 2]]), offset=[0.5], scale=[2.0])
    ml("Imputer", holes, imputed_value_floats=floats(3), replaced_value_float=1.0)
    ml("Imputer", i64([[0, 4]]), imputed_value_int64s=[7])
    ml("Binarizer", x, threshold=0.25)
    for norm in ["MAX", "L1", "L2"]:
        ml("Normalizer", f32([[1, -2, 0.5], [0, 0, 0]]), norm=norm)
    ml("OneHotEncoder", f32([[3], [1], [2]]), cats_int64s=[3, 1])
    ml("ArrayFeatureExtractor", x, i64([[2], [0]]))
    ml("ArrayFeatureExtractor", i64([5, 6, 7]), i64([2, 2, 0]), fed=2)
    ml("FeatureVectorizer", x, x, inputdimensions=[2, 4], fed=2)
    keys = {"keys_int64s": [9, -3, 4, 0, 6]}
    ml("LabelEncoder", i64([[-4, -3, 0], [5, 9, 10]]), **keys, values_floats=floats(5))
    ml("LabelEncoder", holes, keys_floats=[2.0, 1.0], values_int64s=[5, 6], default_int64=8)
    tensors = {
        "keys_tensor": f32([1, NAN]),
        "values_tensor": i64([4, 5]),
        "default_tensor": i64([6]),
    }
    ml("LabelEncoder", holes, version=4, **tensors)


def linear() -> None:
    x = real(3, 2)
    ml("LinearRegressor", x, coefficients=floats(4), intercepts=floats(2), targets=2)
    ml("LinearRegressor", abs(x) + f32(0.125), coefficients=[0.25, 0.5], post_transform="PROBIT")
    for transform in ["NONE", "SOFTMAX", "LOGISTIC"]:
        model = {"coefficients": floats(6), "intercepts": floats(3), "classlabels_ints": [7, 3, 5]}
        ml("LinearClassifier", x, **model, post_transform=transform, outputs=2)
    for kind in ["LINEAR", "POLY", "RBF", "SIGMOID"]:
        kernel = {
            "kernel_type": kind,
            "kernel_params": [0.5, 0.25, 3.0],
            "support_vectors": floats(8),
        }
        ml("SVMRegressor", x, **kernel, coefficients=floats(4), rho=[0.25], n_supports=4)
        model = {"coefficients": floats(8), "rho": floats(3), "vectors_per_class": [1, 2, 1]}
        ml("SVMClassifier", x, **kernel, **model, classlabels_ints=[7, 3, 5], outputs=2)
    platt = {"prob_a": floats(3), "prob_b": floats(3)}
    ml("SVMClassifier", x, **kernel, **model, **platt, classlabels_ints=[7, 3, 5], outputs=2)
    model = {"coefficients": floats(4), "rho": [0.125], "vectors_per_class": [3, 1]}
    ml("SVMClassifier", x, **kernel, **model, classlabels_ints=[0, 1], outputs=2)
    ml(
        "SVMRegressor",
        x,
        coefficients=floats(2),
        rho=[0.0625],
        one_class=1,
        kernel_params=[0.0] * 3,
        n_supports=0,
    )


def trees() -> None:
    """Eleven rows, so that some descend as a group and some alone."""
    x = RANDOM.choice(f32([NAN, -np.inf, np.inf, -0.0, 0, 0.5, 1]), (11, 2))

    def forest(prefix: str, mode: str, targets: list[int], weights: list[float]) -> dict[str, Any]:
        modes = [f"BRANCH_{mode}", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF", "LEAF"]
        return {
            "nodes_treeids": [0, 0, 0, 0, 0, 1],
            "nodes_nodeids": [0, 1, 2, 3, 4, 0],
            "nodes_featureids": [0, 0, 1, 0, 0, 0],
            "nodes_modes": modes,
            "nodes_values": [0.0, 0.0, 0.5, 0.0, 0.0, 0.0],
            "nodes_truenodeids": [1, 0, 4, 0, 0, 0],
            "nodes_falsenodeids": [2, 0, 3, 0, 0, 0],
            f"{prefix}_treeids": [0, 0, 0, 1],
            f"{prefix}_nodeids": [1, 3, 4, 0],
            f"{prefix}_ids": targets,
            f"{prefix}_weights": weights,
        }

    mixed = [0.5, -0.75, 0.25, 0.125]
    for mode, tracks in itertools.product(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"], [0, 1]):
        missing = {"nodes_missing_value_tracks_true": [tracks, 0, 1 - tracks, 0, 0, 0]}
        ml(
            "TreeEnsembleRegressor",
            x,
            **forest("target", mode, [0] * 4, mixed),
            **missing,
            n_targets=1,
        )
    for aggregate in ["AVERAGE", "MIN", "MAX"]:
        model = forest("target", "LT", [0] * 4, mixed)
        ml("TreeEnsembleRegressor", x, **model, n_targets=1, aggregate_function=aggregate)
    model = forest("target", "LT", [0, 0, 0, 1], mixed)
    ml("TreeEnsembleRegressor", x, **model, n_targets=2, base_values=[1.0, 2.0])
    for transform in ["NONE", "SOFTMAX", "SOFTMAX_ZERO"]:
        model = forest("class", "LT", [0, 1, 2, 0], [0.5, 0.75, 0.25, 0.125])
        ml(
            "TreeEnsembleClassifier",
            x,
            **model,
            classlabels_int64s=[7, 3, 5],
            post_transform=transform,
            outputs=2,
        )
    binary = {"classlabels_int64s": [0, 1], "outputs": 2}
    ml(
        "TreeEnsembleClassifier",
        x,
        **forest("class", "LT", [0] * 4, [0.5, 0.0, 0.25, 0.25]),
        **binary,
    )
    model = forest("class", "LT", [0] * 4, mixed)
    ml(
        "TreeEnsembleClassifier",
        x,
        **model,
        **binary,
        base_values=[-0.5],
        post_transform="LOGISTIC",
    )
    ml(
        "TreeEnsemble",
        x.astype(np.float64),
        version=5,
        n_targets=2,
        tree_roots=[0],
        nodes_featureids=[0, 1],
        nodes_modes=np.array([6, 2], np.uint8),
        nodes_splits=np.array([0, 0.5]),
        membership_values=np.array([1, 0.5, NAN]),
        nodes_truenodeids=[1, 1],
        nodes_trueleafs=[0, 1],
        nodes_falsenodeids=[0, 2],
        nodes_falseleafs=[1, 1],
        leaf_targetids=[0, 1, 0],
        leaf_weights=np.array([1.0, 2, 3]),
    )


def main() -> None:
    LINES[0] = LINES[0].replace("record_onnx_layers.py", Path(__file__).name)
    for family in [
        experimental,
        norms,
        fused,
        rotary,
        multi_head,
        group_query,
        quantised,
        features,
        linear,
        trees,
    ]:
        family()
    FIXTURE.write_text("\n".join(LINES) + "\n")
    print(f"{len(LINES) - 1} cases")


if __name__ == "__main__":
    main()
