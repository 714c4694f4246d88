/* The norms. Their "native" forms also give statistics, which a plan drops where nothing uses them.
 */
#include "plugins/pytorch/ops/ops.h"

enum { PLAIN, NATIVE };

static tn_tensor *inverse_deviation(aten_call *c, tn_tensor *variance) {
    return tn_rsqrt(c->s, tn_add(c->s, variance, tn_float(c->s, arg_real(c, "eps"))));
}

static tn_tensor *with_statistics(aten_call *c, tn_tensor *y, tn_tensor *x, tn_dims dims,
                                  bool keepdim) {
    tn_tensor *mean = tn_mean(c->s, x, dims, keepdim);
    return aten_results(c,
                        INPUTS(y, mean, inverse_deviation(c, tn_var(c->s, x, dims, 0, keepdim))));
}

static int normalized_rank(aten_call *c) {
    const aten_value *shape = arg(c, "normalized_shape");
    return aten_is_number(shape) ? 1 : shape->count;
}

static tn_tensor *layer_norm(aten_call *c) {
    int rank = tn_ndim(c->x), dims = normalized_rank(c);
    tn_tensor *y =
        tn_apply(c->s, "layer_norm", INPUTS(c->x, arg_tensor(c, "weight"), arg_tensor(c, "bias")),
                 ATTRS(tn_attr_int("dims", dims), tn_attr_float("eps", arg_real(c, "eps"))));
    if (c->op->variant == PLAIN) return y;
    return with_statistics(c, y, c->x, dims_between(rank - dims, rank), true);
}

static tn_tensor *rms_norm(aten_call *c) {
    tn_scope *s = c->s;
    tn_dtype computed = tn_dtype_of(c->x) == TN_F64 ? TN_F64 : TN_F32;
    double eps = has_arg(c, "eps") ? arg_real(c, "eps") : tn_finfo(s, computed).eps;
    return tn_apply(s, "rms_norm", INPUTS(c->x, arg_tensor(c, "weight")),
                    ATTRS(tn_attr_int("dims", normalized_rank(c)), tn_attr_float("eps", eps)));
}

static tn_tensor *group_norm(aten_call *c) {
    tn_scope *s = c->s;
    int64_t groups = arg_int(c, "num_groups");
    tn_tensor *y = tn_group_norm(s, c->x, groups, arg_tensor(c, "weight"), arg_tensor(c, "bias"),
                                 arg_real(c, "eps"));
    if (c->op->variant == PLAIN) return y;
    tn_tensor *sizes = JOIN(s, size_along(s, c->x, 0), INTS(s, groups, -1));
    return with_statistics(c, y, APPLY(s, "reshape", c->x, sizes), TN_DIMS(2), false);
}

/* A running statistic after one more batch. */
static tn_tensor *moved(aten_call *c, const char *name, tn_tensor *batch) {
    tn_scope *s = c->s;
    tn_tensor *old = arg_tensor(c, name);
    double momentum = arg_real(c, "momentum");
    if (old == TN_NONE) return TN_NONE;
    tn_tensor *fresh = tn_add(s, tn_mul(s, old, tn_float(s, 1 - momentum)),
                              tn_mul(s, tn_detach(s, batch), tn_float(s, momentum)));
    return cast_to(s, fresh, tn_dtype_of(old));
}

static void write_statistics(aten_call *c, tn_tensor *mean, tn_tensor *variance) {
    if (mean != TN_NONE) aten_write(c->importer, arg(c, "running_mean")->cell, mean);
    if (variance != TN_NONE) aten_write(c->importer, arg(c, "running_var")->cell, variance);
}

static tn_tensor *copy_of(aten_call *c, const char *name) {
    return has_arg(c, name) ? tn_clone(c->s, arg_tensor(c, name)) : TN_NONE;
}

/* The row's variant is the number of results. Of more than four, the last two are the new running
 * statistics, which are then not written. */
static tn_tensor *batch_norm(aten_call *c) {
    tn_scope *s = c->s;
    int count = c->op->variant;
    bool trains = arg_flag(c, "training");
    tn_tensor *mean = (trains ? copy_of : arg_tensor)(c, "running_mean");
    tn_tensor *variance = (trains ? copy_of : arg_tensor)(c, "running_var");
    tn_tensor *y =
        tn_batch_norm(s, c->x, mean, variance, arg_tensor(c, "weight"), arg_tensor(c, "bias"),
                      trains, arg_real(c, "momentum"), arg_real(c, "eps"));
    if (trains && count <= 4) write_statistics(c, mean, variance);
    if (count == 1) return y;

    tn_tensor *empty = tn_empty(s, tn_dtype_of(c->x), TN_DIMS(0));
    tn_tensor *results[] = {y, empty, empty, tn_empty(s, TN_U8, TN_DIMS(0)), NULL, NULL};
    if (trains) {
        tn_dims dims = dims_between(1, tn_ndim(c->x));
        dims.size[0] = 0;
        results[1] = tn_mean(s, c->x, dims, false);
        results[2] = inverse_deviation(c, tn_var(s, c->x, dims, 0, false));
    } else {
        c->promises =
            NULL; /* the statistics' shapes differ between devices, and nothing uses them */
    }
    if (count > 4) results[count - 2] = mean;
    if (count > 4) results[count - 1] = variance;
    return aten_results(c, results, count);
}

static tn_tensor *instance_norm(aten_call *c) {
    tn_scope *s = c->s;
    if (!arg_flag(c, "use_input_stats")) return batch_norm(c);
    if (has_arg(c, "running_mean") || has_arg(c, "running_var")) {
        tn_dims dims = dims_between(2, tn_ndim(c->x));
        tn_tensor *mean = tn_mean(s, tn_mean(s, c->x, dims, false), TN_DIMS(0), false);
        tn_tensor *variance = tn_mean(s, tn_var(s, c->x, dims, 1, false), TN_DIMS(0), false);
        write_statistics(c, moved(c, "running_mean", mean), moved(c, "running_var", variance));
    }
    return tn_instance_norm(s, c->x, arg_tensor(c, "weight"), arg_tensor(c, "bias"),
                            arg_real(c, "eps"));
}

/* The norm over all dimensions but `dim`, or over all if that is -1. */
static tn_tensor *norm_except(aten_call *c, double p) {
    int rank = tn_ndim(c->x), kept = arg_is(c, "dim", -1) ? -1 : arg_dim(c, "dim", rank);
    tn_dims dims = {0};
    for (int dim = 0; dim < rank; dim++)
        if (dim != kept) dims.size[dims.rank++] = dim;
    return dims.rank ? tn_vector_norm(c->s, c->x, p, dims, kept >= 0) : tn_abs(c->s, c->x);
}

static tn_tensor *norm_except_dim(aten_call *c) { return norm_except(c, arg_real(c, "pow")); }

static tn_tensor *weight_norm(aten_call *c) {
    tn_tensor *norm = norm_except(c, 2);
    tn_tensor *y = tn_mul(c->s, c->x, tn_div(c->s, arg_tensor(c, "g"), norm));
    return c->op->variant == PLAIN ? y : aten_results(c, INPUTS(y, norm));
}

#define AFFINE " weight? bias?"
#define RUNNING "input" AFFINE " running_mean? running_var?"
#define RATES " momentum:n eps:n"

const aten_op aten_normalization_ops[] = {
    OP("layer_norm", "input normalized_shape:l" AFFINE " eps:n=1/100000 cudnn_enable:_", layer_norm,
       ATEN_ANY_RANK),
    OP("native_layer_norm", "input normalized_shape:l" AFFINE " eps:n", layer_norm,
       .variant = NATIVE),
    OP("rms_norm", "input normalized_shape:l weight? eps:n?", rms_norm, ATEN_ANY_RANK),
    OP("group_norm", "input num_groups:i" AFFINE " eps:n=1/100000 cudnn_enabled:_", group_norm),
    OP("native_group_norm", "input" AFFINE " N:_ C:_ HxW:_ num_groups:i eps:n", group_norm,
       .variant = NATIVE),
    OP("batch_norm", RUNNING " training:b" RATES " cudnn_enabled:_", batch_norm, .variant = 1),
    OP("native_batch_norm _native_batch_norm_legit", RUNNING " training:b" RATES, batch_norm,
       .variant = 3),
    OP("_native_batch_norm_legit", "input" AFFINE " training:b" RATES, batch_norm, .variant = 3),
    OP("_native_batch_norm_legit_no_training", RUNNING RATES, batch_norm, .variant = 3),
    OP("_native_batch_norm_legit_functional", RUNNING " training:b" RATES, batch_norm,
       .variant = 5),
    OP("_batch_norm_no_update", RUNNING RATES, batch_norm, .variant = 4),
    OP("_batch_norm_with_update", RUNNING RATES " training:b=1", batch_norm, .variant = 4),
    OP("_batch_norm_with_update_functional", RUNNING RATES " training:b=1", batch_norm,
       .variant = 6),
    OP("instance_norm", RUNNING " use_input_stats:b" RATES " cudnn_enabled:_", instance_norm,
       .variant = 1),
    OP("_weight_norm", "v g dim:i=0", weight_norm),
    OP("_weight_norm_interface", "v g dim:i=0", weight_norm, .variant = NATIVE),
    OP("norm_except_dim", "v pow:i=2 dim:i=0", norm_except_dim),
    END_OF_OPS};
