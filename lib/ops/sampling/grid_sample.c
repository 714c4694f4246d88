/* Sampling pictures and volumes at given points. */
#include "lib/ops/gradient.h"

enum { INPUT, GRID, GRADIENT };

static const char *const modes[] = {"nearest", "bilinear", "bicubic", NULL};
enum { NEAREST, LINEAR, CUBIC };

static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
enum { ZEROS, BORDER, REFLECTION };

static tn_status grid_sample_shapes(tn_job *job) {
    const tn_dims *input = &job->inputs[INPUT]->shape, *grid = &job->inputs[GRID]->shape;
    rule_choice(job, "mode", modes);
    rule_choice(job, "padding_mode", paddings);
    if (rule_expect_rank(job, INPUT, 3, 7, "an input [N, C, ...] with 1 to 5 spatial dimensions"))
        return tn_scope_status(job->scope);
    int rank = input->rank - 2;
    tn_dims points = dims_joined(TN_DIMS(input->size[0]), dims_filled(rank, TN_UNKNOWN));
    if (rule_expect_shape(job, GRID, "the grid", dims_joined(points, TN_DIMS(rank))))
        return tn_scope_status(job->scope);
    for (int d = 2; d < input->rank; d++)
        if (input->size[d] == 0)
            return tn_fail(job->scope, TN_ERROR_SHAPE, "the input %s has nothing to sample",
                           tn_dims_text(input).text);
    job->outputs[0]->shape =
        dims_joined(TN_DIMS(rule_known_size(input->size[0], grid->size[0]), input->size[1]),
                    dims_part(grid, 1, 1 + rank));
    return TN_OK;
}

static bool is_of_grid(const tn_job *job) {
    return rule_choice(job, "of", (const char *const[]){"input", "grid", NULL}) == GRID;
}

static tn_status backward_shapes(tn_job *job) {
    if (grid_sample_shapes(job) != TN_OK) return tn_scope_status(job->scope);
    rule_expect_shape(job, GRADIENT, "the gradient", job->outputs[0]->shape);
    job->outputs[0]->shape = job->inputs[is_of_grid(job) ? GRID : INPUT]->shape;
    return tn_scope_status(job->scope);
}

static tn_tensor *to_pixels(tn_scope *s, tn_tensor *x, double size, bool aligned) {
    x = compose_with_number(s, "mul", compose_with_number(s, "add", x, 1),
                            (aligned ? size - 1 : size) / 2);
    return aligned ? x : compose_with_number(s, "sub", x, 0.5);
}

/* Brings coordinates into [0, size - 1], unless the padding is zeros. */
static tn_tensor *padded(tn_scope *s, const tn_job *job, tn_tensor *x, double size) {
    int padding = rule_choice(job, "padding_mode", paddings);
    if (padding == ZEROS) return x;
    double margin = tn_job_int(job, "align_corners") ? 0 : 0.5, span = size - 1 + 2 * margin;
    if (padding == REFLECTION && span > 0) {
        x = compose_with_number(s, "fmod", tn_abs(s, compose_with_number(s, "add", x, margin)),
                                2 * span);
        x = compose_with_number(s, "sub", tn_minimum(s, x, tn_sub(s, tn_float(s, 2 * span), x)),
                                margin);
    }
    return tn_hardtanh(s, x, 0, size - 1);
}

/* ((c[0] * t + c[1]) * t + c[2]) * t + c[3] */
static tn_tensor *cubic(tn_scope *s, tn_tensor *t, const double *c) {
    tn_tensor *y = tn_float(s, c[0]);
    for (int i = 1; i < 4; i++) y = compose_with_number(s, "add", tn_mul(s, y, t), c[i]);
    return y;
}

/* Keys's cubic of a distance, by its two pieces, or with `derives` the derivative of that. */
static tn_tensor *cubic_filter(tn_scope *s, tn_tensor *distance, bool derives) {
    static const double near[2][4] = {{1.25, -2.25, 0, 1}, {0, 3.75, -4.5, 0}};
    static const double far[2][4] = {{-0.75, 3.75, -6, 3}, {0, -2.25, 7.5, -6}};
    return tn_where(s, compose_with_number(s, "le", distance, 1), cubic(s, distance, near[derives]),
                    cubic(s, distance, far[derives]));
}

/* `slope` times the derivative of `padded`, which took `before` to `after`. */
static tn_tensor *through_padding(tn_scope *s, const tn_job *job, tn_tensor *slope,
                                  tn_tensor *before, tn_tensor *after, double size) {
    int padding = rule_choice(job, "padding_mode", paddings);
    if (padding == ZEROS) return slope;
    double margin = tn_job_int(job, "align_corners") ? 0 : 0.5, span = size - 1 + 2 * margin;
    if (padding == REFLECTION && span > 0) {
        tn_tensor *phase = compose_with_number(
            s, "remainder", compose_with_number(s, "add", before, margin), 2 * span);
        slope = tn_where(s, compose_with_number(s, "lt", phase, span), slope, tn_neg(s, slope));
    }
    return only_where(s,
                      tn_logical_and(s, compose_with_number(s, "gt", after, 0),
                                     compose_with_number(s, "lt", after, size - 1)),
                      slope);
}

/* For the coordinates [..., 1] along one dimension: the places and weights [..., taps]. With
 * `derives`, the weights' derivatives come instead. */
static tn_tensor *find_taps(tn_scope *s, const tn_job *job, tn_tensor *x, double size, bool derives,
                            tn_tensor **weights) {
    int mode = rule_choice(job, "mode", modes);
    tn_dtype dtype = tn_dtype_of(x);
    bool aligned = tn_job_int(job, "align_corners"), in_pixels = tn_job_int(job, "in_pixels");
    if (!in_pixels) x = to_pixels(s, x, size, aligned);
    tn_tensor *unpadded = x;
    if (mode != CUBIC) x = padded(s, job, x, size);
    tn_tensor *places = mode == NEAREST ? tn_round(s, x) : tn_floor(s, x);
    if (mode != NEAREST)
        places = tn_add(s, places,
                        compose_counting(s, mode == CUBIC ? -1 : 0, 1, mode == CUBIC ? 4 : 2));
    /* Unlike abs, this has a slope on a pixel's centre: that towards the next pixel. */
    tn_tensor *is_ahead = tn_lt(s, x, places);
    tn_tensor *distance = tn_where(s, is_ahead, tn_sub(s, places, x), tn_sub(s, x, places));
    if (mode == CUBIC) {
        *weights = cubic_filter(s, distance, derives);
        places = padded(s, job, places, size);
    } else if (mode == LINEAR) {
        *weights = derives ? tn_scalar(s, -1, dtype) : tn_sub(s, tn_float(s, 1), distance);
    } else {
        *weights = tn_scalar(s, !derives, dtype);
    }
    if (derives) {
        *weights = compose_with_number(s, "mul", *weights, in_pixels ? 1 : (size - aligned) / 2);
        *weights = tn_where(s, is_ahead, tn_neg(s, *weights), *weights);
        if (mode != CUBIC) *weights = through_padding(s, job, *weights, unpadded, x, size);
    }
    tn_tensor *inside = tn_logical_and(s, compose_with_number(s, "ge", places, 0),
                                       compose_with_number(s, "lt", places, size));
    *weights = tn_where(s, inside, *weights, tn_float(s, 0));
    return tn_to(s, tn_where(s, inside, places, tn_float(s, 0)), TN_I64, NULL);
}

/* Every pair of a tap from `a` [..., m] and one from `b` [..., n], combined: [..., m * n]. */
static tn_tensor *pairs(tn_scope *s, const char *op, tn_tensor *a, tn_tensor *b) {
    return tn_flatten(s, compose_binary(s, op, tn_unsqueeze(s, a, -1), tn_unsqueeze(s, b, -2)), -2,
                      -1);
}

/* Gives the places [N, C, P * taps] in the flattened planes, and the weights [N, 1, P, taps], or
 * their derivatives by the coordinate of spatial dimension `derived` unless that is -1. */
static tn_tensor *find_all_taps(tn_scope *s, const tn_job *job, tn_tensor *grid, int derived,
                                tn_tensor **weights) {
    const tn_dims *shape = &job->inputs[INPUT]->shape;
    int rank = shape->rank - 2;
    tn_tensor *points = tn_flatten(s, compose_widen(s, grid), 1, rank); /* [N, P, rank] */
    tn_tensor *places = NULL, *joined = NULL;                           /* [N, P, taps] */
    for (int d = 0; d < rank; d++) {
        int64_t size = shape->size[2 + d];
        tn_tensor *x = tn_slice(s, points, 2, rank - 1 - d, rank - d, 1), *own_weights;
        tn_tensor *own = find_taps(s, job, x, (double)size, d == derived, &own_weights);
        places = d ? pairs(s, "add", tn_mul(s, places, tn_int(s, size)), own) : own;
        joined = d ? pairs(s, "mul", joined, own_weights) : own_weights;
    }
    *weights = tn_unsqueeze(s, joined, 1);
    places = tn_unsqueeze(s, tn_flatten(s, places, 1, 2), 1);
    return tn_expand(s, places, TN_DIMS(shape->size[0], shape->size[1], -1));
}

/* The samples [N, C, P], or their derivatives as for find_all_taps. */
static tn_tensor *sample(tn_scope *s, const tn_job *job, tn_tensor *const *inputs, int derived) {
    tn_tensor *weights, *places = find_all_taps(s, job, inputs[GRID], derived, &weights);
    tn_tensor *taps = tn_gather(s, tn_flatten(s, inputs[INPUT], 2, -1), 2, places);
    tn_dims shape = tn_shape(weights);
    shape.size[1] = tn_size(inputs[INPUT], 1);
    return tn_sum(s, tn_mul(s, tn_reshape(s, taps, shape), weights), TN_DIMS(-1), false);
}

static tn_status grid_sample_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                       tn_tensor **outputs) {
    tn_tensor *y = tn_reshape(s, sample(s, job, inputs, -1), job->outputs[0]->shape);
    return compose_finish(s, job, y, outputs);
}

static tn_status backward_decompose(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                    tn_tensor **outputs) {
    tn_tensor *g = tn_flatten(s, compose_widen(s, inputs[GRADIENT]), 2, -1), *result;
    if (is_of_grid(job)) {
        int rank = job->inputs[INPUT]->shape.rank - 2;
        tn_tensor *each[TN_MAX_RANK];
        for (int d = 0; d < rank; d++)
            each[rank - 1 - d] =
                tn_sum(s, tn_mul(s, g, sample(s, job, inputs, d)), TN_DIMS(1), false);
        result = tn_stack(s, each, rank, -1);
    } else {
        tn_tensor *weights, *places = find_all_taps(s, job, inputs[GRID], -1, &weights);
        tn_tensor *shares = tn_flatten(s, tn_mul(s, tn_unsqueeze(s, g, -1), weights), 2, 3);
        tn_tensor *zeros = tn_flatten(s, filled_like(s, inputs[INPUT], 0), 2, -1);
        result = tn_scatter_add(s, compose_widen(s, zeros), 2, places, shares);
    }
    return compose_finish(s, job, tn_reshape(s, result, job->outputs[0]->shape), outputs);
}

static tn_status grid_sample_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    for (int i = INPUT; i <= GRID; i++) {
        if (!d->needed[i]) continue;
        d->input_gradients[i] =
            tn_apply(s, "grid_sample_backward",
                     INPUTS(d->inputs[INPUT], d->inputs[GRID], d->output_gradients[0]),
                     ATTRS(tn_attr_string("mode", tn_job_string(job, "mode")),
                           tn_attr_string("padding_mode", tn_job_string(job, "padding_mode")),
                           tn_attr_int("align_corners", tn_job_int(job, "align_corners")),
                           tn_attr_int("in_pixels", tn_job_int(job, "in_pixels")),
                           tn_attr_string("of", i == GRID ? "grid" : "input")));
    }
    return tn_scope_status(s);
}

tn_tensor *tn_grid_sample(tn_scope *s, tn_tensor *x, tn_tensor *grid, const char *mode,
                          const char *padding_mode, bool align_corners) {
    tn_tensor *y =
        tn_apply(s, "grid_sample", INPUTS(x, grid),
                 ATTRS(tn_attr_string("mode", mode ? mode : "bilinear"),
                       tn_attr_string("padding_mode", padding_mode ? padding_mode : "zeros"),
                       tn_attr_int("align_corners", align_corners)));
    return with_formatted_name(s, y, "GridSampler%dDBackward0", tn_ndim(x) - 2);
}

#define GRID_ATTRIBUTES                                                                            \
    STRING_ATTR("mode", "bilinear"), STRING_ATTR("padding_mode", "zeros"),                         \
        INT_ATTR("align_corners", 0), INT_ATTR("in_pixels", 0)

const tn_op_def *const grid_sample_ops[] = {
    OPERATOR(.name = "grid_sample",
             .summary =
                 "Samples input [N, C, spatial...] at the points of grid [N, out..., "
                 "coordinates], last dimension first. -1 and 1 are the outer edges of the "
                 "input or, with align_corners, the centres of its outer elements. mode is "
                 "nearest, bilinear or bicubic, for any number of dimensions; padding_mode "
                 "is zeros, border or reflection. With in_pixels the grid holds indices instead.",
             .inputs = "input grid", ATTRIBUTES(GRID_ATTRIBUTES), .dtypes = TN_DTYPES_FLOAT,
             .shapes = grid_sample_shapes, .decompose = grid_sample_decompose,
             .cases =
                 "[1,2,5]:-1..1 [1,N,1]:-2..6 in_pixels=1;"
                 "[2,3,4,5]:-1..1 [2,3,N,2]:-1.3..1.3;"
                 "[1,N,3,4]:-1..1 [1,2,3,2]:-3..3 padding_mode=reflection align_corners=1;"
                 "[1,2,4,4]:-1..1 [1,3,3,2]:-2..2 mode=bicubic padding_mode=reflection;"
                 "[1,2,4,1]:-1..1 [1,3,3,2]:-1.5..1.5 mode=bicubic;"
                 "[1,2,4,8]:-1..1 [1,3,3,2]:-1.5..1.5 mode=nearest padding_mode=border;"
                 "[1,2,2,3,4]:-1..1 [1,2,2,2,3]:-1.2..1.2 padding_mode=border; [0,1,2] [0,3,1]",
             .tolerance = 256,
             .tolerance_reason = "a coordinate's rounding error is multiplied by the input's size",
             .gradient = grid_sample_gradient, .saves = "input grid",
             .gradient_name = "GridSampler2DBackward0"),
    OPERATOR(.name = "grid_sample_backward",
             .summary = "The gradient of grid_sample's input or of its grid, as `of` says, from "
                        "that of its result.",
             .inputs = "input grid gradient",
             ATTRIBUTES(GRID_ATTRIBUTES, STRING_ATTR("of", "input")), .dtypes = TN_DTYPES_FLOAT,
             .flags = TN_OP_PREFER_DECOMPOSITION, .shapes = backward_shapes,
             .decompose = backward_decompose,
             .cases =
                 "[2,N,4,5]:-1..1 [2,3,4,2]:-1.3..1.3 [2,N,3,4]:-1..1;"
                 "[2,N,4,5]:-1..1 ![2,3,4,2]:-1.3..1.3 [2,N,3,4]:-1..1 of=grid;"
                 "[1,2,3,4]:-1..1 ![1,2,N,2]:-3..3 [1,2,2,N]:-1..1 padding_mode=reflection of=grid;"
                 "[1,2,4,4]:-1..1 [1,3,3,2]:-2..2 [1,2,3,3]:-1..1 mode=bicubic padding_mode=border "
                 "of=grid;"
                 "[1,2,4,8]:-1..1 [1,3,3,2]:-1.5..1.5 [1,2,3,3]:-1..1 mode=nearest;"
                 "[1,2,2,3,4]:-1..1 [1,2,2,2,3]:-1.2..1.2 [1,2,2,2,2]:-1..1 align_corners=1",
             .tolerance = 256, .tolerance_reason = "as for grid_sample"),
    NULL};
