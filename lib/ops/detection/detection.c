/* The operators of object detection. Their work depends on the boxes, so they are opaque. */
#include "lib/ops/gradient.h"

#include <inttypes.h>
#include <math.h>

static tn_status nms_types(tn_job *job) {
    tn_status status = rule_compute_in(job, 4, tn_job_result_type(job, 0, 2));
    job->outputs[0]->dtype = TN_I64;
    return status;
}

static tn_status nms_shapes(tn_job *job) {
    const tn_dims *boxes = &job->inputs[0]->shape;
    int64_t limit = 0;
    bool known;
    if (rule_expect_shape(job, 0, "the boxes", TN_DIMS(TN_UNKNOWN, TN_UNKNOWN, 4)) ||
        rule_host_int(job, 4, &limit, &known))
        return tn_scope_status(job->scope);
    job->outputs[0]->shape = TN_DIMS(TN_UNKNOWN, 3);
    rule_expect_shape(job, 1, "the scores", TN_DIMS(boxes->size[0], TN_UNKNOWN, boxes->size[1]));
    rule_expect_shape(job, 2, "the overlap threshold", TN_DIMS());
    return rule_expect_shape(job, 3, "the score threshold", TN_DIMS());
}

static tn_status region_types(tn_job *job) {
    tn_job_cast(job, 1, job->dtype);
    return rule_index_input(job, 2);
}

static tn_status region_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    const tn_dims *input = &job->inputs[0]->shape;
    tn_dims size = tn_job_dims(job, "size");
    rule_expect_rank(job, 0, 4, 4, "an input [N, C, H, W]");
    if (rule_expect_shape(job, 1, "the boxes", TN_DIMS(TN_UNKNOWN, 4))) return tn_scope_status(s);
    if (size.rank != 2 || size.size[0] < 1 || size.size[1] < 1)
        return tn_fail(s, TN_ERROR_ARGUMENT, "size must be a positive height and width, not %s",
                       tn_dims_text(&size).text);
    if (input->size[2] == 0 || input->size[3] == 0)
        return tn_fail(s, TN_ERROR_SHAPE, "the input %s has nothing to pool",
                       tn_dims_text(input).text);
    int64_t count = job->inputs[1]->shape.size[0];
    job->outputs[0]->shape = dims_joined(TN_DIMS(count, input->size[1]), size);
    return rule_expect_shape(job, 2, "the batch indices", TN_DIMS(count));
}

static tn_status check_sampling(const tn_job *job) {
    int64_t ratio = tn_job_int(job, "sampling_ratio");
    if (ratio <= 4096) return tn_scope_status(job->scope);
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "sampling_ratio %" PRId64 " is over 4096", ratio);
}

static tn_status align_shapes(tn_job *job) {
    if (check_sampling(job) != TN_OK) return tn_scope_status(job->scope);
    return rule_choice(job, "mode", (const char *const[]){"avg", "max", NULL}) < 0
               ? tn_scope_status(job->scope)
               : region_shapes(job);
}

static tn_status backward_types(tn_job *job) {
    tn_job_cast(job, 3, job->dtype);
    return region_types(job);
}

static tn_status backward_shapes(tn_job *job) {
    rule_choice(job, "mode", (const char *const[]){"avg", "max", "pool", NULL});
    if (check_sampling(job) != TN_OK || region_shapes(job) != TN_OK)
        return tn_scope_status(job->scope);
    if (tn_job_int(job, "transposed"))
        return rule_expect_shape(job, 3, "the gradient", job->inputs[0]->shape);
    rule_expect_shape(job, 3, "the gradient", job->outputs[0]->shape);
    rule_same_shape(job);
    return tn_scope_status(job->scope);
}

/* Of all three operators. As in torchvision, the boxes get none. */
static tn_status region_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    bool is_backward = job->input_count == 4;
    const char *mode = *tn_job_string(job, "mode") ? tn_job_string(job, "mode") : "pool";
    tn_dims size = tn_job_dims(job, "size");
    d->input_gradients[is_backward ? 3 : 0] = tn_apply(
        s, "roi_backward", INPUTS(d->inputs[0], d->inputs[1], d->inputs[2], d->output_gradients[0]),
        ATTRS(tn_attr_ints("size", size.size, size.rank),
              tn_attr_float("spatial_scale", tn_job_float(job, "spatial_scale")),
              tn_attr_int("sampling_ratio", tn_job_int(job, "sampling_ratio")),
              tn_attr_int("aligned", tn_job_int(job, "aligned")), tn_attr_string("mode", mode),
              tn_attr_int("transposed", is_backward && !tn_job_int(job, "transposed"))));
    return tn_scope_status(s);
}

tn_tensor *tn_nms(tn_scope *s, tn_tensor *boxes, tn_tensor *scores, double iou_threshold) {
    check_rank(s, "nms", boxes, 2, 2, "boxes [N, 4]");
    check_rank(s, "nms", scores, 1, 1, "scores [N]");
    /* Rounded down, an f32 threshold is exceeded by the same f32 overlaps as the exact one. */
    if (tn_dtype_of(boxes) != TN_F64 && (float)iou_threshold > iou_threshold)
        iou_threshold = nextafterf((float)iou_threshold, -INFINITY);
    uint64_t mark = tn_mark(s);
    boxes = tn_unsqueeze(s, compose_widen(s, boxes), 0);
    scores = tn_unsqueeze(s, tn_unsqueeze(s, scores, 0), 0);
    tn_tensor *threshold =
        tn_scalar(s, iou_threshold, tn_dtype_of(boxes) == TN_F64 ? TN_F64 : TN_F32);
    tn_tensor *rows = tn_apply(s, "nms", INPUTS(boxes, scores, threshold), NO_ATTRS);
    return tn_drop_since(s, mark, tn_contiguous(s, tn_select(s, rows, 1, 2)));
}

const tn_op_def *const detection_ops[] = {
    OPERATOR(.name = "nms",
             .summary = "Non-maximum suppression, for each batch of boxes [B, N, (x1, y1, x2, y2)] "
                        "and each class of scores [B, C, N]. From the highest score down (NaN, and "
                        "then the lower index, first), keeps up to `limit` boxes that score over "
                        "score_threshold and whose intersection over union with no kept box is "
                        "over iou_threshold. Gives i64 rows of (batch, class, box).",
             .inputs = "boxes scores iou_threshold score_threshold? limit#?",
             .dtypes = TN_DTYPES_FLOAT, .types = nms_types, .shapes = nms_shapes,
             .cases = "[1,N,4]:0..4 [1,1,N] (0.1); [2,40,4]:0..4 [2,3,40]:0..1 (0.05) (0.25) (9);"
                      "[1,0,4] [1,2,0] (0.5)"),
    OPERATOR(.name = "roi_align",
             .summary = "Divides each of boxes [K, (x1, y1, x2, y2)], times spatial_scale, over "
                        "input[batch[k]] into `size` bins, and gives [K, C, size...]. A bin is the "
                        "mean of sampling_ratio^2 bilinear samples (0: one a pixel, rounded up) "
                        "or, in mode max, their largest weighted term. With `aligned`, pixel "
                        "centres lie at halves; without, boxes are at least 1 wide.",
             .inputs = "input boxes batch",
             ATTRIBUTES(INTS_ATTR("size"), FLOAT_ATTR("spatial_scale", 1),
                        INT_ATTR("sampling_ratio", 0), INT_ATTR("aligned", 0),
                        STRING_ATTR("mode", "avg")),
             .dtypes = TN_DTYPES_FLOAT, .types = region_types, .shapes = align_shapes,
             .cases = "[2,3,6,7]:-1..1 ![N,4]:0..6 i64[N]:0..1 size=2,3;"
                      "[1,N,5,5]:-1..1 ![3,4]:0..9 i64[3]:0..0 size=2,2 spatial_scale=0.5 "
                      "sampling_ratio=2 aligned=1 mode=max; [1,2,3,3] [0,4] i64[0] size=1,1",
             .tolerance = 256,
             .tolerance_reason = "a coordinate's rounding error is multiplied by the input's size",
             .gradient = region_gradient, .saves = "input boxes batch"),
    OPERATOR(.name = "roi_pool",
             .summary = "The largest element, or 0 if there is none, in each of the `size` bins of "
                        "boxes given as for roi_align, with their corners rounded to pixels.",
             .inputs = "input boxes batch",
             ATTRIBUTES(INTS_ATTR("size"), FLOAT_ATTR("spatial_scale", 1)),
             .dtypes = TN_DTYPES_FLOAT, .types = region_types, .shapes = region_shapes,
             .cases = "[2,3,6,7]:-1..1 ![N,4]:-1..8 i64[N]:0..1 size=2,4;"
                      "[1,N,5,5]:-1..1 ![3,4]:0..9 i64[3]:0..0 size=2,2 spatial_scale=0.5",
             .gradient = region_gradient, .saves = "input boxes batch"),
    OPERATOR(.name = "roi_backward",
             .summary = "The gradient of roi_align's input or, in mode pool, of roi_pool's, from "
                        "that of the result. With transposed, it goes from the input's shape to "
                        "the result's instead.",
             .inputs = "input boxes batch gradient",
             ATTRIBUTES(INTS_ATTR("size"), FLOAT_ATTR("spatial_scale", 1),
                        INT_ATTR("sampling_ratio", 0), INT_ATTR("aligned", 0),
                        STRING_ATTR("mode", "avg"), INT_ATTR("transposed", 0)),
             .dtypes = TN_DTYPES_FLOAT, .types = backward_types, .shapes = backward_shapes,
             .cases = "[2,3,6,7]:-1..1 ![N,4]:0..6 i64[N]:0..1 [N,3,2,3]:-1..1 size=2,3;"
                      "[1,2,5,5]:-1..1 ![3,4]:0..4 i64[3]:0..0 [1,2,5,5]:-1..1 size=2,2 mode=pool "
                      "transposed=1",
             .tolerance = 256, .tolerance_reason = "as for roi_align", .gradient = region_gradient,
             .saves = "input boxes batch"),
    NULL};
