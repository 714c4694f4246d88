/* The layers that normalise. */
#include <float.h>
#include <math.h>

#include "lib/api/layers/module.h"

/* module_begin, with a weight of ones and a bias of zeros where they are asked for. */
static tn_module *norm_begin(tn_scope *s, const char *kind, layer_forward *forward,
                             const tn_dims *shape, double eps, bool weight, bool bias) {
    tn_module *m = module_begin(s, kind, forward);
    if (!m) return NULL;
    m->norm.shape = *shape;
    m->norm.eps = eps;
    if (!isfinite(eps)) tn_fail(s, TN_ERROR_ARGUMENT, "eps cannot be %g", eps);
    check_shape(s, "the parameters' shape", shape);
    expect_at_least(s, "the length of normalized_shape", shape->rank, 1);
    if (weight) module_add_full(s, m, "weight", shape, 1);
    if (weight && bias) module_add_full(s, m, "bias", shape, 0);
    return m;
}

static tn_tensor *batch_norm(tn_scope *s, tn_module *m, tn_tensor *x) {
    tn_tensor *mean = module_own(m, "running_mean"), *count = module_own(m, "num_batches_tracked");
    const bool uses_batch = mean == TN_NONE || tn_module_is_training(s, m);
    tn_tensor *y = tn_batch_norm(s, x, mean, module_own(m, "running_var"), module_own(m, "weight"),
                                 module_own(m, "bias"), uses_batch, m->norm.momentum, m->norm.eps);
    if (uses_batch && count != TN_NONE) tn_add_(s, count, tn_int(s, 1));
    return y;
}

tn_module *tn_batch_norm_new(tn_scope *s, tn_module *parent, const char *name, int64_t num_features,
                             double eps, double momentum, bool affine, bool track_running_stats) {
    const tn_dims shape = {1, {num_features}};
    tn_module *m = norm_begin(s, "batch_norm", batch_norm, &shape, eps, affine, true);
    if (!m) return NULL;
    expect_probability(s, "momentum", momentum);
    m->norm.momentum = momentum;
    if (track_running_stats) {
        const uint64_t mark = tn_mark(s);
        tn_map_set(s, m->buffers, "running_mean", tn_zeros(s, TN_F32, shape));
        tn_map_set(s, m->buffers, "running_var", tn_ones(s, TN_F32, shape));
        tn_map_set(s, m->buffers, "num_batches_tracked", tn_zeros(s, TN_I64, TN_DIMS()));
        tn_drop_since(s, mark, NULL);
    }
    return module_finish(s, m, parent, name);
}

/* An input without a batch would be taken for another, so the channels must be where expected. */
static tn_tensor *instance_norm(tn_scope *s, tn_module *m, tn_tensor *x) {
    const int64_t channels = tn_size(x, 1);
    if (channels != TN_UNKNOWN && channels != m->norm.shape.size[0])
        tn_fail(s, TN_ERROR_SHAPE, "instance_norm: expected an input [N, %lld, ...], not %s",
                (long long)m->norm.shape.size[0], tn_dims_text(&x->operand.shape).text);
    return tn_instance_norm(s, x, module_own(m, "weight"), module_own(m, "bias"), m->norm.eps);
}

tn_module *tn_instance_norm_new(tn_scope *s, tn_module *parent, const char *name,
                                int64_t num_features, double eps, bool affine) {
    const tn_dims shape = {1, {num_features}};
    tn_module *m = norm_begin(s, "instance_norm", instance_norm, &shape, eps, affine, true);
    return m ? module_finish(s, m, parent, name) : NULL;
}

static tn_tensor *group_norm(tn_scope *s, tn_module *m, tn_tensor *x) {
    return tn_group_norm(s, x, m->norm.groups, module_own(m, "weight"), module_own(m, "bias"),
                         m->norm.eps);
}

tn_module *tn_group_norm_new(tn_scope *s, tn_module *parent, const char *name, int64_t num_groups,
                             int64_t num_channels, double eps, bool affine) {
    const tn_dims shape = {1, {num_channels}};
    tn_module *m = norm_begin(s, "group_norm", group_norm, &shape, eps, affine, true);
    if (!m) return NULL;
    expect_divisible(s, "num_channels", num_channels, "num_groups", num_groups);
    m->norm.groups = num_groups;
    return module_finish(s, m, parent, name);
}

static tn_tensor *layer_norm(tn_scope *s, tn_module *m, tn_tensor *x) {
    return tn_layer_norm(s, x, m->norm.shape, module_own(m, "weight"), module_own(m, "bias"),
                         m->norm.eps);
}

tn_module *tn_layer_norm_new(tn_scope *s, tn_module *parent, const char *name, tn_dims shape,
                             double eps, bool elementwise_affine, bool bias) {
    tn_module *m = norm_begin(s, "layer_norm", layer_norm, &shape, eps, elementwise_affine, bias);
    return m ? module_finish(s, m, parent, name) : NULL;
}

static tn_tensor *rms_norm(tn_scope *s, tn_module *m, tn_tensor *x) {
    const double usual = tn_dtype_of(x) == TN_F64 ? DBL_EPSILON : FLT_EPSILON;
    return tn_rms_norm(s, x, m->norm.shape, module_own(m, "weight"),
                       m->norm.eps < 0 ? usual : m->norm.eps);
}

tn_module *tn_rms_norm_new(tn_scope *s, tn_module *parent, const char *name, tn_dims shape,
                           double eps, bool elementwise_affine) {
    tn_module *m = norm_begin(s, "rms_norm", rms_norm, &shape, eps, elementwise_affine, false);
    return m ? module_finish(s, m, parent, name) : NULL;
}
