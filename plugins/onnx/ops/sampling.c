/* The operators that read a picture at computed points: GridSample, AffineGrid and DeformConv. */
#include <inttypes.h>

#include "plugins/onnx/node.h"

/* Opset 20 renamed the modes. */
static void grid_sample(onnx_node *n) {
    static const char *const modes[] = {"bilinear", "bicubic", "nearest", "bilinear", "bicubic"};
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *grid = n->inputs[1];
    tn_dtype dtype = tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT)
                         ? tn_promote_types(tn_dtype_of(x), tn_dtype_of(grid))
                         : TN_F64;
    onnx_choice(n, "padding_mode", "zeros border reflection");
    onnx_give(n, tn_grid_sample(
                     s, cast_to(s, x, dtype), cast_to(s, grid, dtype),
                     modes[onnx_choice(n, "mode", "linear cubic nearest bilinear bicubic")],
                     onnx_string(n, "padding_mode", "zeros"), onnx_int(n, "align_corners", 0)));
}

/* start, start + step, ... in `dtype`, followed by `trailing` dimensions of size 1. */
static tn_tensor *ramp(tn_scope *s, int64_t count, double start, double step, tn_dtype dtype,
                       int trailing) {
    tn_tensor *counting = cast_to(s, count_to(s, tn_int(s, count)), dtype);
    return append_dims(s, tn_add(s, tn_mul(s, counting, tn_float(s, step)), tn_float(s, start)),
                       trailing);
}

static void affine_grid(onnx_node *n) {
    tn_scope *s = n->s;
    tn_dims size;
    if (!onnx_known_dims(n, 1, &size)) {
        onnx_defer(n, tn_numel(n->inputs[1]) <= 5 ? (int)tn_numel(n->inputs[1]) : TN_UNKNOWN);
        return;
    }
    int rank = size.rank - 2;
    if (rank != 2 && rank != 3) {
        tn_fail(s, TN_ERROR_SHAPE, "size is %s, and must have 4 or 5 values",
                tn_dims_text(&size).text);
        return;
    }
    tn_tensor *theta = widened(s, n->inputs[0]), *columns[4];
    tn_dims points = tn_dims_of(rank, size.size + 2), shape = TN_DIMS(size.size[0]);
    for (int d = 0; d < rank; d++) {
        double count = (double)points.size[d];
        bool is_aligned = onnx_int(n, "align_corners", 0);
        double step = is_aligned ? 2 / (count > 1 ? count - 1 : 1) : 2 / count;
        tn_tensor *line = ramp(s, points.size[d], is_aligned ? -1 : step / 2 - 1, step,
                               tn_dtype_of(theta), rank - 1 - d);
        columns[rank - 1 - d] = tn_expand(s, line, points);
        shape.size[shape.rank++] = points.size[d];
    }
    columns[rank] = tn_ones(s, tn_dtype_of(theta), points);
    shape.size[shape.rank++] = rank;
    tn_tensor *homogeneous = tn_flatten(s, tn_stack(s, columns, rank + 1, -1), 0, -2);
    onnx_give(n, tn_reshape(s, tn_matmul(s, homogeneous, tn_transpose(s, theta, -2, -1)), shape));
}

enum { INPUT, WEIGHT, OFFSET, BIAS, MASK };

/* Where each tap of each window lies, as a grid [N * offset groups, taps * windows, 1..., rank]. */
static tn_tensor *deformed_grid(const onnx_node *n, const import_window *w, int64_t pictures) {
    tn_scope *s = n->s;
    int rank = w->kernel.rank, pad_count;
    const int64_t *pads = onnx_ints(n, "pads", &pad_count);
    tn_tensor *offset = widened(s, n->inputs[OFFSET]), *coordinates[TN_MAX_RANK];
    tn_dims split = {2 + 2 * rank, {pictures}}, shape = TN_DIMS(pictures, 1, 1, 1, 1, 1, 1);
    for (int d = 0; d < rank; d++) {
        split.size[1 + d] = w->kernel.size[d];
        split.size[2 + rank + d] = tn_size(offset, 2 + d);
        shape.size[1] *= w->kernel.size[d] * tn_size(offset, 2 + d);
    }
    split.size[1 + rank] = shape.size[1 + rank] = rank;
    shape.rank = 2 + rank;
    offset = tn_reshape(s, offset, split);
    for (int d = 0; d < rank; d++) {
        tn_dtype dtype = tn_dtype_of(offset);
        double first = pad_count == 2 * rank ? -(double)pads[d] : 0;
        tn_tensor *taps =
            ramp(s, w->kernel.size[d], first, (double)w->dilation.size[d], dtype, 2 * rank - 1 - d);
        tn_tensor *windows =
            ramp(s, split.size[2 + rank + d], 0, (double)w->stride.size[d], dtype, rank - 1 - d);
        coordinates[rank - 1 - d] =
            tn_add(s, tn_select(s, offset, 1 + rank, d), tn_add(s, taps, windows));
    }
    return tn_reshape(s, tn_stack(s, coordinates, rank, -1), shape);
}

static bool check_deform_shapes(const onnx_node *n, const import_window *w, int64_t groups,
                                int64_t offset_groups) {
    tn_dims x = tn_shape(n->inputs[INPUT]), weight = tn_shape(n->inputs[WEIGHT]),
            offset = tn_shape(n->inputs[OFFSET]);
    int rank = w->kernel.rank;
    if (rank > 5 || x.rank != rank + 2 || offset.rank != x.rank || offset.size[0] != x.size[0] ||
        groups < 1 || offset_groups < 1 || x.size[1] < 1 || x.size[1] % offset_groups ||
        x.size[1] % groups || weight.size[0] % groups || x.size[1] / groups != weight.size[1] ||
        offset.size[1] / offset_groups / rank != tn_dims_product(&w->kernel))
        tn_fail(n->s, TN_ERROR_SHAPE,
                "the input %s, weight %s and offset %s do not fit group=%" PRId64
                " and offset_group=%" PRId64,
                tn_dims_text(&x).text, tn_dims_text(&weight).text, tn_dims_text(&offset).text,
                groups, offset_groups);
    return !onnx_failed(n);
}

/* Samples the patches, and then multiplies as an ordinary convolution does. */
static void deform_conv(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[INPUT], *weight = n->inputs[WEIGHT];
    import_window w;
    if (!knows_shape(x) || !knows_shape(weight) || !knows_shape(n->inputs[OFFSET])) {
        onnx_defer(n, tn_ndim(x));
        return;
    }
    int64_t groups = onnx_int(n, "group", 1), offset_groups = onnx_int(n, "offset_group", 1);
    if (!onnx_read_window(n, x, weight, &w) || !check_deform_shapes(n, &w, groups, offset_groups))
        return;
    tn_dims pictures = tn_shape(x), result = tn_shape(n->inputs[OFFSET]);
    tn_dims windows = tn_dims_of(w.kernel.rank, result.size + 2);
    int64_t taps = tn_dims_product(&w.kernel), count = tn_dims_product(&windows),
            depth = tn_size(weight, 1) * taps;
    pictures.size[0] *= offset_groups;
    pictures.size[1] /= offset_groups;
    result.size[1] = tn_size(weight, 0);

    tn_tensor *patches = tn_apply(
        s, "grid_sample",
        INPUTS(tn_reshape(s, widened(s, x), pictures), deformed_grid(n, &w, pictures.size[0])),
        ATTRS(tn_attr_int("in_pixels", 1)));
    patches = tn_flatten(s, patches, 2, -1);
    if (onnx_given(n, MASK))
        patches = tn_mul(
            s, patches, tn_reshape(s, n->inputs[MASK], TN_DIMS(pictures.size[0], 1, taps * count)));
    tn_tensor *filters =
        tn_reshape(s, widened(s, weight), TN_DIMS(groups, result.size[1] / groups, depth));
    tn_tensor *y = tn_matmul(s, filters,
                             tn_reshape(s, patches, TN_DIMS(result.size[0], groups, depth, count)));
    y = tn_reshape(s, y, result);
    onnx_give(n, onnx_given(n, BIAS) ? tn_add(s, y, append_dims(s, n->inputs[BIAS], w.kernel.rank))
                                     : y);
}

const onnx_translator onnx_sampling_translators[] = {
    {"AffineGrid", affine_grid, 2, 2, "align_corners", NULL},
    {"DeformConv", deform_conv, 3, 5, "dilations group kernel_shape offset_group pads strides",
     NULL},
    {"GridSample", grid_sample, 2, 2, "align_corners mode padding_mode", NULL},
    {"com.microsoft.GridSample", grid_sample, 2, 2, "align_corners mode padding_mode", NULL},
    {0},
};
