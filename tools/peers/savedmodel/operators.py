"""One model with an output for each case of each operator.

Its three signatures differ only in what they say of the inputs: every size, only the rank, or
nothing. So each case is translated ahead of time, for unknown sizes, and on each run.
"""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import function

from savedmodel.recording import Recording, fresh, normal

raw = tf.raw_ops
Cases = Iterator[tuple[str, Any]]

INPUTS: dict[str, Any] = {
    "x": normal(1, 2, 3),
    "y": normal(2, 2, 3),
    "unit": np.array([[0.1, 0.5, 0.9], [0.25, 0.75, 0.6]], np.float32),
    "odd": np.array([[0, -0.5, 1.5], [2.5, np.nan, -np.inf]], np.float32),
    "sparse": np.array([[0, 2, 0], [0.5, 0, 3]], np.float32),
    "i": np.array([[7, -7, 0], [-9, 12, 5]], np.int32),
    "j": np.array([[2, 2, 3], [-4, -5, 40]], np.int32),
    "cube": normal(3, 3, 4, 5),
    "image": normal(4, 1, 5, 6, 4),
    "volume": normal(5, 1, 3, 4, 3, 2),
    "ids": np.array([2, 0, 2], np.int32),
    "one": np.int32(1),
    "flag": np.bool_(True),
}


def elementwise(t: Any) -> Cases:
    for op in (
        "Abs Neg Exp Expm1 Sin Cos Tan Sinh Cosh Tanh Atan Asinh Erf Erfc Sigmoid Relu Elu Selu "
        "Softplus Softsign Square Reciprocal Inv ZerosLike OnesLike Softmax LogSoftmax Snapshot "
        "StopGradient PreventGradient DeepCopy GuaranteeConst L2Loss"
    ).split():
        yield op, positional(op, t.x)
    for op in "Sqrt Rsqrt Log Log1p Asin Acos Atanh".split():
        yield op, positional(op, t.unit)
    for op in "Floor Ceil Round Rint Sign IsNan IsInf IsFinite".split():
        yield op, positional(op, t.odd)
    for op in "Abs Neg Sign Square Invert".split():
        yield f"{op}_int", positional(op, t.i)
    for op in (
        "Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Mod TruncateMod Maximum Minimum Atan2 "
        "SquaredDifference Less LessEqual Greater GreaterEqual"
    ).split():
        yield op, positional(op, t.x, t.y[0])
    for op in (
        "Div FloorDiv FloorMod Mod TruncateDiv Equal NotEqual BitwiseAnd BitwiseOr BitwiseXor "
        "LeftShift RightShift"
    ).split():
        yield f"{op}_int", positional(op, t.i, t.j)
    for op in "DivNoNan MulNoNan".split():
        yield op, positional(op, t.odd, t.sparse)
    for op in "Xlogy Xlog1py Xdivy".split():
        yield op, positional(op, t.sparse, t.sparse * 2)
    positive = t.x > 0
    yield "Acosh", tf.acosh(t.unit + 1)
    yield "Relu6", tf.nn.relu6(t.x * 9)
    yield "LeakyRelu", [raw.LeakyRelu(features=t.x), tf.nn.leaky_relu(t.x, 0.4)]
    yield "Pow", tf.pow(t.unit, t.x)
    yield "logic", [positive & (t.y > 0), positive | (t.y > 0), ~positive]
    yield "AddN", tf.add_n([t.x, t.y, t.unit])
    yield "ApproximateEqual", raw.ApproximateEqual(x=t.x, y=t.y, tolerance=0.8)
    yield "ClipByValue", raw.ClipByValue(t=t.x, clip_value_min=-0.5, clip_value_max=0.4)
    yield "Select", [raw.Select(condition=c, x=t.x, y=t.y) for c in (positive, [True, False])]
    yield "SelectV2", tf.where(positive[0], t.x, 2.0)
    yield "BiasAdd", tf.nn.bias_add(t.x, t.y[0])
    yield "BiasAdd_first", tf.nn.bias_add(t.cube[:1], [1.0, 2, 3, 4], "NCHW")
    yield "Cast", [tf.cast(t.sparse * 3, d) for d in ("int32", "bool", "float16", "uint8")]
    yield "wide_floats", tf.tanh(tf.cast(t.x, "float64")) * tf.constant([1, 2, 3], "float64")
    yield "Erfc_tail", tf.math.log(tf.math.erfc(t.unit * 9))
    yield "Erfc_odd", tf.math.erfc(-t.odd)
    yield "CheckNumerics", tf.debugging.check_numerics(t.x, "x")
    yield "gelu", [tf.nn.gelu(t.x), tf.nn.gelu(t.x, approximate=True), tf.nn.silu(t.x)]
    quantise = tf.quantization
    yield "FakeQuant", quantise.fake_quant_with_min_max_args(t.x, -1, 0.7, 4, narrow_range=True)
    yield "FakeQuantVars", quantise.fake_quant_with_min_max_vars(t.x, -1.1, 2.0)
    limits = [-1.0, -2, 0], [1.3, 2.1, 3]
    yield "FakeQuantChannels", quantise.fake_quant_with_min_max_vars_per_channel(t.x, *limits)


def shapes(t: Any) -> Cases:
    yield "Shape", [raw.Shape(input=t.cube), raw.Shape(input=t.one, out_type=tf.int64)]
    yield "ShapeN", raw.ShapeN(input=[t.x, t.cube])
    yield "Size", [raw.Size(input=t.cube), raw.Rank(input=t.cube)]
    yield "Reshape", tf.reshape(t.x, [raw.Shape(input=t.cube)[0], -1])
    yield "ExpandDims", [tf.expand_dims(t.x, -1), tf.expand_dims(t.x, t.one)]
    yield "Squeeze", [tf.squeeze(t.x[None, :1]), tf.squeeze(t.x[None, :1], -2)]
    yield "Transpose", [tf.transpose(t.x), tf.transpose(t.x, [t.one, 0])]
    yield "BroadcastTo", tf.broadcast_to(t.ids, [2, 3])
    yield "BroadcastArgs", tf.broadcast_dynamic_shape(raw.Shape(input=t.x), [4, 1, 1])
    yield "EnsureShape", tf.ensure_shape(t.x, [None, 3])
    yield "InvertPermutation", tf.math.invert_permutation([2, 0, t.one])
    yield "Tile", tf.tile(t.x, [2, t.one])
    yield "Reverse", [tf.reverse(t.x, [-1]), tf.reverse(t.x, [0, t.one])]
    yield "ReverseSequence", tf.reverse_sequence(t.cube[..., 0], [2, 4, 0], 1, 0)
    yield "Roll", tf.roll(t.x, [1, -4], [0, -1])
    yield "Fill", [tf.fill([2, t.one], t.x[0, 0]), raw.Empty(shape=[2], dtype="int32", init=True)]
    yield "Range", [tf.range(t.one, 9, 3), tf.range(2.0, t.x[0, 0], -0.5)]
    yield "LinSpace", raw.LinSpace(start=t.x[0, 0], stop=4.0, num=5)
    yield "OneHot", [tf.one_hot(t.i, 6), tf.one_hot(t.ids, 3, 5, -1, axis=0)]
    yield "constants", [tf.constant([[3, 3]] * 2, d) for d in ("int8", "uint16", "float16")]
    yield "repeated_constant", tf.reduce_sum(tf.constant(0.5, shape=[40, 30]) * t.x[0, 0])


def slices(t: Any) -> Cases:
    c = t.cube
    yield "StridedSlice", [c[1], c[-1, 1:-1], c[::2, 3:, :-3], c[1:1], c[2, 3, 4], c[:9, -9:1, 0]]
    yield "backwards", [c[::-1, 0], c[0, 3:0:-2], c[0, 0, :-9:-1], c[-9::-1], c[9:1:-1, 1]]
    yield "ellipsis", [c[..., 1], c[0, ..., None, ::3], c[None, ..., 2, None, 1], c[1, 2, ...]]
    yield "new_axis", [c[1, None, 2], c[None, :1, None, 0]]
    yield "fed_bounds", [c[t.one, t.one :], c[0, :: t.one + 1], c[0, t.one :: -t.one]]
    yield "Slice", [tf.slice(c, [1, 2, 0], [1, -1, 2]), tf.slice(t.x, [0, t.one], [t.one, -1])]
    yield "Split", tf.split(c[0], 2) + tf.split(t.x, 3, t.one)
    yield "SplitV", tf.split(c[0], [1, -1, 2], -1)
    yield "Unpack", tf.unstack(t.x, axis=-1)
    yield "Pack", [tf.stack([t.x, t.y], -1), tf.stack([t.one, 4])]
    yield "ConcatV2", [tf.concat([t.x, t.y], -1), tf.concat([t.i, t.j], t.one - 1)]
    yield "Concat", raw.Concat(concat_dim=0, values=[t.x, t.y])
    for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        yield f"Pad_{mode}", tf.pad(t.x, [[1, 0], [2, t.one]], mode)
    yield "PadV2", tf.pad(t.i, [[0, 1], [1, 0]], constant_values=9)
    picture = t.image[:, :2, :4]
    yield "DepthToSpace", tf.nn.depth_to_space(tf.concat([picture, -picture], -1)[:, :, :2], 2)
    yield "SpaceToDepth", tf.nn.space_to_depth(picture, 2)
    batched = tf.space_to_batch_nd(t.image[..., :1], [2, 3], [[0, 1], [2, 1]])
    yield "SpaceToBatchND", batched
    yield "BatchToSpaceND", tf.batch_to_space(batched, [3, 2], [[1, 0], [2, 1]])


def windows(t: Any) -> Cases:
    padding: Any
    image, small, nn = t.image, t.image[..., :1], tf.nn
    for padding in ("SAME", "VALID"):
        yield f"Conv2D_{padding}", nn.conv2d(image, normal(6, 3, 2, 4, 2), [2, 3], padding)
        yield f"dilated_{padding}", nn.conv2d(image, normal(7, 2, 2, 4, 1), 1, padding, "NHWC", 2)
        yield (
            f"Depthwise_{padding}",
            nn.depthwise_conv2d(image[..., :2], normal(8, 3, 3, 2, 2), [1, 2, 2, 1], padding),
        )
        yield f"Conv3D_{padding}", nn.conv3d(t.volume, normal(9, 2, 2, 2, 2, 1), [1] * 5, padding)
        yield f"MaxPool_{padding}", nn.max_pool2d(small, [2, 3], 2, padding)
        yield f"AvgPool_{padding}", nn.avg_pool2d(small, [4, 3], [1, 2], padding)
        yield (
            f"Pool3D_{padding}",
            [p(t.volume, 2, 2, padding) for p in (nn.max_pool3d, nn.avg_pool3d)],
        )
        yield (
            f"Patches_{padding}",
            tf.image.extract_patches(
                image[..., :2], [1, 2, 2, 1], [1, 3, 4, 1], [1, 1, 2, 1], padding
            ),
        )
    corner, kernel = image[:, :2, :3], normal(10, 3, 2, 1, 4)
    for name, padding, size in (
        ("same", "SAME", (4, 6)),
        ("same_odd", "SAME", (3, 5)),
        ("valid", "VALID", (5, 6)),
        ("valid_longer", "VALID", (6, 7)),
        ("explicit", [[0, 0], [1, 0], [0, 1], [0, 0]], (4, 5)),
    ):
        yield f"transposed_{name}", nn.conv2d_transpose(corner, kernel, [1, *size, 1], 2, padding)
    yield "transposed_gaps", nn.conv2d_transpose(corner, kernel[:1, :1], [1, 4, 6, 1], 2, "SAME")
    yield (
        "transposed_3d",
        nn.conv3d_transpose(
            t.volume[:, :1, :2, :2], normal(11, 2, 3, 2, 1, 2), [1, 2, 4, 3, 1], 2, "SAME"
        ),
    )
    around = [[0, 0], [1, 0], [1, 2], [0, 0]]
    yield (
        "explicit",
        [nn.conv2d(image, normal(12, 3, 3, 4, 1), 2, around), nn.max_pool2d(small, 3, 2, around)],
    )
    yield "grouped", nn.conv2d(image, normal(13, 3, 3, 2, 2), 2, "VALID")
    yield "padded_first", nn.conv2d(tf.pad(image, around), normal(14, 3, 3, 4, 1), 2, "SAME")
    border = [[0, 0], [1, 1], [1, 1], [0, 0]]
    yield (
        "padded_pool",
        [nn.max_pool2d(tf.pad(v, border), 2, 2, "VALID") for v in (small - 2, nn.relu(small))],
    )
    yield "padded_average", nn.avg_pool2d(tf.pad(small, border), 3, 2, "VALID")
    yield (
        "conv1d",
        nn.relu(nn.conv1d(t.cube, normal(15, 2, 5, 2), 2, "SAME") + [1.0, -1]) * t.cube[:, :2, :1],
    )
    yield (
        "MaxPoolV2",
        raw.MaxPoolV2(input=small, ksize=[1, 2, t.one, 1], strides=[1, 2, 2, 1], padding="SAME"),
    )
    doubled = tf.concat([image, -image], 0)[..., :2]
    for batch in (False, True):
        yield (
            f"Argmax_{batch}",
            list(nn.max_pool_with_argmax(doubled, 3, 3, "SAME", include_batch_in_index=batch)),
        )
    pooled = nn.max_pool2d(image, 2, 2, "VALID")
    yield (
        "after_pool",
        [
            pooled * t.x[0, :, None],
            tf.concat([pooled, pooled], 1),
            pooled + t.volume[0, :2, :1, :1, :1][None, :, None],
        ],
    )
    yield (
        "reduced_pool",
        [
            tf.reduce_max(pooled, axes, keep)
            for axes in ([1, 2], [2], [-1])
            for keep in (False, True)
        ],
    )
    statistics = [np.abs(normal(16 + i, 4)) for i in range(4)]
    fused = tf.compat.v1.nn.fused_batch_norm
    yield "FusedBatchNorm", fused(corner, *statistics, is_training=False)[0]
    yield "FusedBatchNorm_training", fused(corner, *statistics, exponential_avg_factor=0.3)
    first = tf.transpose(corner, [0, 3, 1, 2])
    yield "FusedBatchNorm_first", fused(first, *statistics[:2], data_format="NCHW")[0]
    for op in ("FusedBatchNorm", "FusedBatchNormV2"):
        yield f"old_{op}", positional(op, corner, *statistics)[0]
    yield "LRN", nn.local_response_normalization(corner, 1, 2, 0.5, 0.75)


def products(t: Any) -> Cases:
    c = t.cube[:2, :3, :2]
    yield "MatMul", [tf.matmul(t.x, t.y, transpose_b=True), tf.matmul(t.i, t.j, transpose_a=True)]
    yield "BatchMatMul", [raw.BatchMatMul(x=c, y=c, adj_x=True), tf.matmul(t.x, c)]
    yield "BatchMatMulV3", raw.BatchMatMulV3(x=c, y=c, Tout=tf.float32, adj_y=True)
    yield "Einsum", [tf.einsum("bij,bkj->bki", c, c * c), tf.einsum("...i,ij->...j", c, t.x)]
    yield "Einsum_diagonal", raw.Einsum(inputs=[c[:, :2]], equation="bii->b")
    yield "tensordot", tf.tensordot(c, t.x, [[1], [1]])
    scattered = tf.sparse.from_dense(t.sparse)
    yield (
        "sparse_product",
        [tf.sparse.sparse_dense_matmul(scattered, t.x, a, not a) for a in (False, True)],
    )
    yield "MatrixDeterminant", tf.linalg.det(c[:, :2])
    yield "cross_entropy", raw.SoftmaxCrossEntropyWithLogits(features=t.x, labels=t.unit)
    masked = t.x + [0, -np.inf, 0]
    yield "masked_entropy", tf.nn.sparse_softmax_cross_entropy_with_logits(t.ids[:2], masked)
    yield "class_entropy", raw.SparseSoftmaxCrossEntropyWithLogits(features=t.x, labels=t.ids[:2])
    spectrum = tf.signal.stft(tf.reshape(t.cube, [-1])[:14], 6, 4, 8)
    yield "RFFT", [tf.abs(spectrum), tf.math.real(spectrum), tf.math.imag(spectrum)]


def reductions(t: Any) -> Cases:
    for op in ("Sum", "Mean", "Prod", "Max", "Min"):
        reduce = getattr(raw, op)
        yield (
            op,
            [reduce(input=t.cube, axis=[0, -1]), reduce(input=t.j, axis=t.one, keep_dims=True)],
        )
    yield "no_axes", raw.Sum(input=t.x, axis=tf.zeros([0], "int32"))
    yield (
        "truth",
        [tf.reduce_any(t.i > 8, 1), tf.reduce_all(t.i > -8, 0), tf.reduce_all(t.i[:0] > 0)],
    )
    yield "ArgMax", [tf.argmax(t.x, -1), tf.argmin(t.sparse, t.one, "int32")]
    yield "Cumsum", [tf.cumsum(t.i, 1), tf.cumsum(t.x, -1, exclusive=True, reverse=True)]
    yield "Cumprod", tf.math.cumprod(t.x, t.one, exclusive=True)
    yield "TopKV2", [*tf.math.top_k(t.sparse, 3), tf.argsort(t.x)]
    yield "Unique", [*tf.unique(t.ids), *tf.unique_with_counts(t.ids)]
    yield "ListDiff", raw.ListDiff(x=[0, 1, 2, 3], y=t.ids)
    rows, sorted_ids = t.cube[:, 0, :2], [0, 0, 2]
    for kind in ("Sum", "Prod", "Max", "Min"):
        yield f"Unsorted{kind}", positional(f"UnsortedSegment{kind}", rows, t.ids - [0, 1, 0], 4)
    yield "Unsorted_int", tf.math.unsorted_segment_max(t.ids, t.ids, 3)
    for kind in ("Sum", "Mean", "Prod", "Max", "Min"):
        yield f"Segment{kind}", positional(f"Segment{kind}", rows, sorted_ids)
    for kind in ("Sum", "Mean", "SqrtN"):
        yield f"SparseSegment{kind}", positional(f"SparseSegment{kind}", rows, t.ids, sorted_ids)
    yield (
        "Bincount",
        [raw.Bincount(arr=t.ids, size=n, weights=w) for n, w in ((4, t.x[0]), (2, t.x[0, :0]))],
    )
    yield (
        "DenseBincount",
        [
            raw.DenseBincount(input=abs(t.j), size=4, weights=t.x[:0], binary_output=b)
            for b in (False, True)
        ],
    )
    yield (
        "Bucketize",
        [raw.Bucketize(input=v, boundaries=[-7, -0.5, 0, 1.5, 5]) for v in (t.odd, t.i)],
    )
    yield (
        "searchsorted",
        [tf.searchsorted([[0, 2, 2, 3]], t.ids[None], s) for s in ("left", "right")],
    )
    yield "DynamicPartition", tf.dynamic_partition(rows, t.ids, 3)
    yield "DynamicStitch", tf.dynamic_stitch([t.ids, 1], [rows, t.x[0, :2]])


def indexing(t: Any) -> Cases:
    c, pairs = t.cube, tf.stack([t.ids, [1, 3, 0]], 1)
    yield "Gather", [tf.gather(t.x, t.ids, axis=-1), raw.Gather(params=t.ids, indices=[[1], [2]])]
    yield "Gather_fed_axis", tf.gather(t.x, 2, axis=t.one)
    yield (
        "Gather_batches",
        [tf.gather(c[:, :3, :4], pairs % 3, axis=a, batch_dims=1) for a in (1, 2)],
    )
    yield "GatherNd", [tf.gather_nd(c, pairs), tf.gather_nd(t.x, [1, t.one])]
    outside = {"indices": t.ids[:, None] * 3 - 2, "bad_indices_policy": "IGNORE"}
    yield "GatherNd_outside", raw.GatherNd(params=tf.transpose(c), **outside)
    yield "ScatterNd_outside", raw.ScatterNd(updates=c[:, 0, :2], shape=[5, 2], **outside)
    yield "ScatterNd", tf.scatter_nd(t.ids[:, None], c[:, 0, :2], [4, 2])
    for kind in ("Update", "Add", "Sub", "Max", "Min"):
        yield f"TensorScatter{kind}", positional(f"TensorScatter{kind}", c[..., 0], pairs, t.x[0])
    yield (
        "SparseToDense",
        raw.SparseToDense(
            sparse_indices=pairs,
            output_shape=[3, 4],
            sparse_values=t.x[0],
            default_value=7.0,
            validate_indices=False,
        ),
    )
    yield "Where", [tf.where(t.sparse), tf.boolean_mask(t.x, t.y > 0)]
    yield "MatrixBandPart", [tf.linalg.band_part(c[0], *band) for band in ((-1, 0), (1, t.one))]
    yield (
        "diagonals",
        [
            tf.linalg.diag(t.x),
            tf.linalg.diag_part(c),
            tf.linalg.set_diag(t.x, t.y[0, :2]),
            tf.eye(t.one + 1, 3),
        ],
    )
    yield (
        "old_diagonals",
        [
            raw.MatrixDiag(diagonal=t.ids),
            raw.MatrixDiagPart(input=t.x),
            raw.MatrixSetDiag(input=t.i, diagonal=t.ids[:2]),
        ],
    )


def pictures(t: Any) -> Cases:
    small = t.image[..., :1]
    spots = np.zeros((1, 5, 6, 4), np.float32)
    spots[0, 1, 1] = [np.nan, np.inf, -np.inf, 0]  # at an edge, TensorFlow multiplies them by 0
    yield "bicubic_spots", tf.image.resize(t.image + spots, [8, 8], "bicubic")
    yield "area_spots", tf.image.resize(t.image + spots, [3, 4], "area")
    for op in ("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic"):
        for name, options in (
            ("plain", {}),
            ("corners", {"align_corners": True}),
            ("centres", {"half_pixel_centers": True}),
        ):
            yield f"{op}_{name}", getattr(raw, op)(images=small, size=[3, 11], **options)
    yield "resized_bytes", tf.image.resize(tf.cast(abs(small) * 50, "uint8"), [2, t.one + 2])
    yield (
        "ResizeArea",
        [raw.ResizeArea(images=small, size=[3, 7], align_corners=a) for a in (False, True)],
    )
    for (
        kernel
    ) in "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split():
        yield (
            kernel,
            raw.ScaleAndTranslate(
                images=small,
                size=[3, 7],
                scale=[0.6, 1.3],
                translation=[0.13, 0.87],
                kernel_type=kernel,
            ),
        )
    boxes = np.array(
        [[0, 0, 1, 1], [0.1, 0.9, 0.9, 0], [0.5, 0.2, 1.3, 0.7], [2, 2, 3, 3]], np.float32
    )
    scores = t.cube[0, :, 0]
    yield (
        "NonMaxSuppression",
        [
            positional("NonMaxSuppression", boxes, scores, 4),
            positional("NonMaxSuppressionV2", boxes, scores, 2, 0.3),
        ],
    )
    yield "NonMaxSuppressionV3", tf.image.non_max_suppression(boxes, scores, 4, 0.5, -1.0)
    yield (
        "NonMaxSuppressionV4",
        raw.NonMaxSuppressionV4(
            boxes=boxes,
            scores=scores,
            max_output_size=5,
            iou_threshold=0.5,
            score_threshold=-9.0,
            pad_to_max_output_size=True,
        ),
    )
    yield "NonMaxSuppressionV5", tf.image.non_max_suppression_with_scores(boxes, scores, 3)
    grid = np.tile(boxes[None, :, None], [2, 1, 1, 1])
    yield (
        "Combined",
        list(tf.image.combined_non_max_suppression(grid, t.cube[:2, :, :2], 2, 5, 0.5, 0.1)),
    )
    transform = [[1.3, 0.6, -3.3, -0.7, 1.9, -1.1, 0.01, 0.02]]
    for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
        yield (
            f"projected_{mode}",
            [
                raw.ImageProjectiveTransformV3(
                    images=small,
                    transforms=transform,
                    output_shape=[5, 7],
                    fill_value=0.5,
                    interpolation=how,
                    fill_mode=mode,
                )
                for how in ("NEAREST", "BILINEAR")
            ],
        )
    for method, size in (("bilinear", [3, 2]), ("nearest", [1, 4])):
        yield (
            f"CropAndResize_{method}",
            tf.image.crop_and_resize(t.image[..., :2], boxes[:3], [0] * 3, size, method, 0.5),
        )


def control(t: Any) -> Cases:
    yield "If", [tf.cond(f, lambda: t.x * 2, lambda: t.y[0]) for f in (t.flag, ~t.flag)]
    branches = [lambda: t.x, lambda: -t.y, lambda: t.x + t.y]
    yield "Case", [tf.switch_case(index, branches) for index in (t.one, t.one + 7, t.one - 1)]
    shapes = tf.TensorShape([]), tf.TensorShape([None, 3])
    yield (
        "While",
        tf.while_loop(
            lambda i, _: i < 3, lambda i, v: (i + 1, tf.concat([v, t.y], 0)), (t.one, t.x), shapes
        ),
    )
    pair = function.Defun(tf.float32, tf.float32, func_name="pair")(lambda a, b: (a + b, a * b))
    yield (
        "direct_call",
        function.Defun(tf.float32, func_name="square")(lambda a: pair(a, a)[1])(pair(t.x, t.y)[0]),
    )
    yield "no_turns", tf.while_loop(lambda i: i < 0, lambda i: (i + 1,), (t.one,))
    yield "scan", tf.scan(lambda total, row: total * 0.5 + row, t.cube[:, 0])
    items = tf.TensorArray(tf.float32, 3, element_shape=[3]).write(t.one, t.x[0])
    yield (
        "unset_items",
        [items.stack(), items.read(2), items.size(), items.gather([1, 0]), items.concat()],
    )
    grown = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(2, t.x[1])
    yield "grown_list", [grown.stack(), grown.scatter([1, 0], t.y).stack()]
    vector, kind = {"element_shape": [3]}, {"element_dtype": tf.float32}
    empty = raw.EmptyTensorList(max_num_elements=-1, **vector, **kind)
    pushed = raw.TensorListPushBack(input_handle=empty, tensor=t.x[0])
    yield "PopBack", raw.TensorListPopBack(input_handle=pushed, **vector, **kind)[1]
    spread = raw.TensorListScatterV2(tensor=t.x, indices=[2, 0], num_elements=4, **vector)
    shorter = raw.TensorListResize(input_handle=spread, size=3)
    yield "Resize", raw.TensorListStack(input_handle=shorter, **vector, **kind)


def positional(op: str, *inputs: Any) -> Any:
    """tf.raw_ops takes keywords only, and each operator has its own."""
    return getattr(raw, op).__wrapped__(*inputs)


def signature(inputs: dict[str, Any], outputs: dict[str, Any], knows: str) -> Any:
    result = tf.compat.v1.saved_model.predict_signature_def(inputs, outputs)
    for info in result.outputs.values():
        info.tensor_shape.CopyFrom(tf.TensorShape(None).as_proto())
    for name, info in result.inputs.items():
        shape = inputs[name].shape
        told = {"sizes": shape, "ranks": [None] * len(shape), "nothing": None}[knows]
        info.tensor_shape.CopyFrom(tf.TensorShape(told).as_proto())
    return result


def write(folder: Path) -> None:
    families = elementwise, shapes, slices, windows, products, reductions, indexing, pictures
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = {k: tf.compat.v1.placeholder(v.dtype, v.shape, k) for k, v in INPUTS.items()}
        t = SimpleNamespace(**inputs)
        outputs = {
            f"{name}.{i}": value
            for family in (*families, control)
            for name, values in family(t)
            for i, value in enumerate(tf.nest.flatten(values))
        }
        results = session.run(outputs, {inputs[k]: v for k, v in INPUTS.items()})
        builder = tf.compat.v1.saved_model.Builder(fresh(folder))
        kinds = "sizes", "ranks", "nothing"
        signatures = {knows: signature(inputs, outputs, knows) for knows in kinds}
        builder.add_meta_graph_and_variables(
            session, ["serve"], signatures, strip_default_attrs=True
        )
    # Without the shapes that TensorFlow inferred, the signature is all that tenon has to go by.
    meta_graph = builder._saved_model.meta_graphs[0]
    meta_graph.meta_info_def.ClearField("stripped_op_list")
    for node in meta_graph.graph_def.node:
        node.attr.pop("_output_shapes", None)
    builder.save()
    recording = Recording(folder)
    recording.add(",".join(kinds), 0, INPUTS, results)
    recording.save()
