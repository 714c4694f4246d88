/* PyTorch's calls that normalise, several of which are a few steps round one operator. */
#include "lib/ops/gradient.h"
#include "lib/ops/normalization/normalization.h"

#include <inttypes.h>
#include <math.h>

static tn_tensor *vector_norm(tn_scope *s, tn_tensor *x, double p, tn_dims dim) {
    if (p == 2) return root_flat_at_zero(s, tn_sum(s, tn_mul(s, x, x), dim, true), 2);
    if (p == 0) return tn_sum(s, tn_ne(s, x, tn_float(s, 0)), dim, true);
    if (isinf(p)) return compose_reduce(s, p > 0 ? "amax" : "amin", tn_abs(s, x), dim, true);
    tn_tensor *total = tn_sum(s, root_flat_at_zero(s, tn_abs(s, x), 1 / p), dim, true);
    return root_flat_at_zero(s, total, p);
}

tn_tensor *tn_normalize(tn_scope *s, tn_tensor *x, double p, int dim, double eps) {
    if (x && !tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "normalize: takes floats, not %s",
                tn_dtype_name(tn_dtype_of(x)));
    uint64_t mark = tn_mark(s);
    tn_tensor *wide = compose_widen(s, x);
    tn_tensor *norm = tn_clamp(s, vector_norm(s, wide, p, TN_DIMS(dim)), tn_float(s, eps), TN_NONE);
    return tn_drop_since(s, mark, tn_to(s, tn_div(s, wide, norm), tn_dtype_of(x), NULL));
}

static void expect_ending(tn_scope *s, const char *call, tn_tensor *x, const tn_dims *ending) {
    tn_dims shape = tn_shape(x);
    if (!x || shape.rank == TN_UNKNOWN) return;
    bool fits = ending->rank > 0 && ending->rank <= shape.rank;
    for (int i = 1; fits && i <= ending->rank; i++)
        fits = !rule_sizes_differ(shape.size[shape.rank - i], ending->size[ending->rank - i]);
    if (!fits)
        tn_fail(s, TN_ERROR_SHAPE, "%s: the input %s does not end in normalized_shape %s", call,
                tn_dims_text(&shape).text, tn_dims_text(ending).text);
}

tn_tensor *tn_layer_norm(tn_scope *s, tn_tensor *x, tn_dims normalized_shape, tn_tensor *weight,
                         tn_tensor *bias, double eps) {
    expect_ending(s, "layer_norm", x, &normalized_shape);
    return tn_apply(s, "layer_norm", INPUTS(x, weight, bias),
                    ATTRS(tn_attr_int("dims", normalized_shape.rank), tn_attr_float("eps", eps)));
}

tn_tensor *tn_rms_norm(tn_scope *s, tn_tensor *x, tn_dims normalized_shape, tn_tensor *weight,
                       double eps) {
    expect_ending(s, "rms_norm", x, &normalized_shape);
    return tn_apply(s, "rms_norm", INPUTS(x, weight),
                    ATTRS(tn_attr_int("dims", normalized_shape.rank), tn_attr_float("eps", eps)));
}

static void expect_channels(tn_scope *s, const char *call, tn_tensor *x, tn_tensor *parameter) {
    if (parameter != TN_NONE && check_rank(s, call, parameter, 1, 1, "a parameter [C]") == 1 &&
        rule_sizes_differ(tn_size(parameter, 0), tn_size(x, 1)))
        tn_fail(s, TN_ERROR_SHAPE,
                "%s: a parameter has %" PRId64 " values for %" PRId64 " channels", call,
                tn_size(parameter, 0), tn_size(x, 1));
}

static void move_towards(tn_scope *s, tn_tensor *running, tn_tensor *value, double momentum) {
    tn_tensor *kept = compose_with_number(s, "mul", compose_widen(s, running), 1 - momentum);
    tn_copy_(s, running,
             tn_add(s, kept, compose_with_number(s, "mul", tn_detach(s, value), momentum)));
}

/* `variance` is the biased one of each channel of `x`, which has `count` values. */
static tn_tensor *unbiased(tn_scope *s, tn_tensor *x, tn_tensor *variance, int64_t count) {
    if (count == TN_UNKNOWN)
        return tn_var(s, compose_widen(s, tn_detach(s, x)), all_but_channels(x), 1, false);
    return compose_with_number(s, "mul", tn_detach(s, variance),
                               (double)count / (double)(count - 1));
}

tn_tensor *tn_batch_norm(tn_scope *s, tn_tensor *x, tn_tensor *running_mean, tn_tensor *running_var,
                         tn_tensor *weight, tn_tensor *bias, bool training, double momentum,
                         double eps) {
    const tn_attr epsilon = tn_attr_float("eps", eps);
    if (!training)
        return tn_apply(s, "batch_norm", INPUTS(x, running_mean, running_var, weight, bias),
                        &epsilon, 1);
    int rank = check_rank(s, "batch_norm", x, 2, TN_MAX_RANK, "an input [N, C, ...]");
    tn_tensor *const parameters[] = {running_mean, running_var, weight, bias};
    for (int i = 0; i < 4; i++) expect_channels(s, "batch_norm", x, parameters[i]);
    tn_dims others = tn_shape(x);
    others.size[1] = 1;
    const int64_t count = tn_dims_product(&others);
    if (rank > 0 && count == 1)
        tn_fail(s, TN_ERROR_SHAPE, "batch_norm: training needs more than one value a channel");

    uint64_t mark = tn_mark(s);
    tn_tensor *results[3];
    tn_call(s, tn_op_find("batch_norm_training"), INPUTS(x, weight, bias), &epsilon, 1, results, 3);
    if (tn_numel(x) != 0 && running_mean != TN_NONE)
        move_towards(s, running_mean, results[1], momentum);
    if (tn_numel(x) != 0 && running_var != TN_NONE)
        move_towards(s, running_var, unbiased(s, x, results[2], count), momentum);
    return tn_drop_since(s, mark, with_gradient_name(s, results[0], "NativeBatchNormBackward0"));
}

/* A parameter in a dtype that goes with `x`: its own, or f32 beside 16 bits. */
static tn_tensor *parameter_for(tn_scope *s, const char *call, tn_tensor *x, tn_tensor *parameter) {
    expect_channels(s, call, x, parameter);
    if (parameter == TN_NONE || tn_dtype_of(parameter) == tn_dtype_of(x)) return parameter;
    return tn_to(s, parameter, tn_dtype_of(x) == TN_F64 ? TN_F64 : TN_F32, NULL);
}

static tn_tensor *normalize_groups(tn_scope *s, const char *call, tn_tensor *x, int64_t groups,
                                   tn_tensor *weight, tn_tensor *bias, double eps) {
    uint64_t mark = tn_mark(s);
    weight = parameter_for(s, call, x, weight);
    bias = parameter_for(s, call, x, bias);
    return tn_drop_since(s, mark,
                         tn_apply(s, "group_norm", INPUTS(x, weight, bias),
                                  ATTRS(tn_attr_int("groups", groups), tn_attr_float("eps", eps))));
}

tn_tensor *tn_group_norm(tn_scope *s, tn_tensor *x, int64_t groups, tn_tensor *weight,
                         tn_tensor *bias, double eps) {
    if (check_rank(s, "group_norm", x, 2, TN_MAX_RANK, "an input [N, C, ...]") < 0) return NULL;
    if (groups < 1)
        tn_fail(s, TN_ERROR_SHAPE, "group_norm: channels do not divide into %" PRId64 " groups",
                groups);
    return with_gradient_name(s, normalize_groups(s, "group_norm", x, groups, weight, bias, eps),
                              "NativeGroupNormBackward0");
}

tn_tensor *tn_instance_norm(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,
                            double eps) {
    if (check_rank(s, "instance_norm", x, 3, TN_MAX_RANK, "an input [N, C, spatial...]") < 0)
        return NULL;
    return with_gradient_name(s, normalize_groups(s, "instance_norm", x, 0, weight, bias, eps),
                              "ViewBackward0");
}
