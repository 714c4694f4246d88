/* The normalisations other than batch and layer, and the pools that take a norm. */
#include <inttypes.h>
#include <string.h>

#include "plugins/onnx/node.h"

/* Defers the node, which keeps its input's shape, unless `is_known`. */
static bool waits(onnx_node *n, bool is_known) {
    tn_promise result = {tn_dtype_of(n->inputs[0]), tn_shape(n->inputs[0])};
    if (!is_known) onnx_defer_as(n, &result, 1);
    return !is_known;
}

static void instance_normalization(onnx_node *n) {
    if (waits(n, knows_rank(n->inputs[0]))) return;
    n->outputs[0] = tn_instance_norm(n->s, n->inputs[0], n->inputs[1], n->inputs[2],
                                     onnx_float(n, "epsilon", 1e-5f));
}

/* Before opset 21, the scale and the bias have a value for each group, not each channel. */
static void group_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *parameters[] = {n->inputs[1], n->inputs[2]};
    if (!onnx_require(n, "num_groups") || waits(n, knows_rank(x) && tn_size(x, 1) != TN_UNKNOWN))
        return;
    int64_t groups = onnx_int(n, "num_groups", 1);
    for (int i = 0; i < 2 && n->opset < 21 && groups > 0; i++) {
        tn_tensor *column = tn_unsqueeze(s, parameters[i], 1);
        parameters[i] =
            tn_flatten(s, tn_expand(s, column, TN_DIMS(groups, tn_size(x, 1) / groups)), 0, 1);
    }
    onnx_give(n, tn_group_norm(s, onnx_stashed(n, x), groups, parameters[0], parameters[1],
                               onnx_float(n, "epsilon", 1e-5f)));
}

/* The scale may broadcast, and the result has its dtype. */
static void rms_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *scale = n->inputs[1];
    int axis = onnx_axis(n, -1), dims = axis < 0 ? -axis : tn_ndim(x) - axis;
    if (axis >= 0 && !knows_rank(x)) {
        onnx_defer_as(n, &(tn_promise){tn_dtype_of(scale), tn_shape(x)}, 1);
        return;
    }
    x = onnx_stashed(n, x);
    bool is_plain = tn_dtype_of(scale) == tn_dtype_of(x) && tn_ndim(scale) == dims;
    for (int d = 0; is_plain && d < dims; d++) is_plain = tn_size(scale, d) > 1;
    tn_tensor *y = tn_apply(
        s, "rms_norm", INPUTS(is_plain ? x : widened(s, x), is_plain ? scale : TN_NONE),
        ATTRS(tn_attr_int("dims", dims), tn_attr_float("eps", onnx_float(n, "epsilon", 1e-5f))));
    n->outputs[0] = is_plain ? y : cast_to(s, tn_mul(s, y, scale), tn_dtype_of(scale));
}

static void mean_variance_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    tn_dims axes = onnx_has(n, "axes") ? onnx_dims(n, "axes") : TN_DIMS(0, 2, 3);
    tn_tensor *x = widened(s, n->inputs[0]);
    tn_tensor *epsilon = tn_float(s, onnx_float(n, "epsilon", 1e-9f));
    tn_tensor *deviation = tn_add(s, tn_std(s, x, axes, 0, true), epsilon);
    onnx_give(n, tn_div(s, tn_sub(s, x, tn_mean(s, x, axes, true)), deviation));
}

/* The mean of the squares over neighbouring channels is a pool over [N, 1, C, the rest]. */
static void local_response_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    int64_t size = onnx_require(n, "size") ? onnx_int(n, "size", 1) : 1;
    if (size < 1) {
        tn_fail(s, TN_ERROR_FORMAT, "size is %" PRId64 ", and must be positive", size);
        return;
    }
    tn_tensor *x = widened(s, n->inputs[0]);
    tn_tensor *squares =
        tn_unsqueeze(s, tn_flatten(s, tn_unsqueeze(s, tn_mul(s, x, x), -1), 2, -1), 1);
    tn_tensor *mean =
        tn_apply(s, "avg_pool", INPUTS(squares, INTS(s, (size - 1) / 2, 0, size / 2, 0)),
                 ATTRS(tn_attr_ints("kernel", (const int64_t[]){size, 1}, 2)));
    mean = APPLY(s, "reshape", mean, tn_shape_tensor(s, x));
    tn_tensor *base = tn_add(s, tn_mul(s, mean, tn_float(s, onnx_float(n, "alpha", 1e-4f))),
                             tn_float(s, onnx_float(n, "bias", 1)));
    onnx_give(n, tn_div(s, x, tn_pow(s, base, tn_float(s, onnx_float(n, "beta", 0.75)))));
}

/* The pools' p was a float in opset 1. */
static double exponent(const onnx_node *n) {
    bool is_float = n->opset < 2 && strstr(n->op_type, "Pool");
    double p = is_float ? onnx_float(n, "p", 2) : (double)onnx_int(n, "p", 2);
    if (!(p > 0)) tn_fail(n->s, TN_ERROR_FORMAT, "p is %g, and must be positive", p);
    return p;
}

/* |x|^p, and the p-th root of a sum of those. */
static tn_tensor *powers(const onnx_node *n, tn_tensor *x) {
    double p = exponent(n);
    x = widened(n->s, x);
    return p == 2 ? tn_mul(n->s, x, x) : tn_pow(n->s, tn_abs(n->s, x), tn_float(n->s, p));
}

static tn_tensor *root(const onnx_node *n, tn_tensor *sum) {
    double p = exponent(n);
    return p == 2 ? tn_sqrt(n->s, sum) : tn_pow(n->s, sum, tn_float(n->s, 1 / p));
}

static void lp_normalization(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0], *zero = tn_float(s, 0);
    tn_tensor *norm = root(n, tn_sum(s, powers(n, x), TN_DIMS(onnx_axis(n, -1)), true));
    onnx_give(n, tn_where(s, tn_eq(s, norm, zero), zero, tn_div(s, x, norm)));
}

static void global_lp_pool(onnx_node *n) {
    tn_tensor *x = powers(n, n->inputs[0]);
    if (!knows_rank(x)) {
        onnx_defer(n, TN_UNKNOWN);
        return;
    }
    for (int d = tn_ndim(x) - 1; d >= 2; d--) x = tn_sum(n->s, x, TN_DIMS(d), true);
    onnx_give(n, root(n, x));
}

static tn_tensor *window_means(tn_scope *s, tn_tensor *x, const import_window *w, bool ceil_mode) {
    return tn_apply(s, "avg_pool", INPUTS(x, w->pads),
                    ATTRS(dims_attr("kernel", &w->kernel), dims_attr("stride", &w->stride),
                          dims_attr("dilation", &w->dilation),
                          tn_attr_int("ceil_mode", ceil_mode)));
}

static void lp_pool(onnx_node *n) {
    tn_scope *s = n->s;
    import_window w;
    if (!onnx_read_window(n, n->inputs[0], TN_NONE, &w)) return;
    const char *auto_pad = onnx_string(n, "auto_pad", "");
    bool ceil_mode = onnx_int(n, "ceil_mode", 0) && (!*auto_pad || strcmp(auto_pad, "NOTSET") == 0);
    tn_tensor *x = powers(n, n->inputs[0]), *means = window_means(s, x, &w, ceil_mode);
    if (ceil_mode && means) {
        /* A partial window has a smaller divisor, so pad it to a whole one and keep as many. */
        int rank = w.kernel.rank;
        int64_t more[2 * TN_MAX_RANK] = {0};
        for (int d = 0; d < rank; d++) more[rank + d] = w.stride.size[d] - 1;
        w.pads = tn_add(s, w.pads, tn_ints(s, more, 2 * rank));
        tn_dims dims = TN_DIMS(2, 3, 4);
        dims.rank = rank;
        means = tn_apply(s, "slice",
                         INPUTS(window_means(s, x, &w, false), tn_ints(s, more, rank),
                                sizes_of(s, means, 2, INT64_MAX)),
                         ATTRS(dims_attr("dims", &dims)));
    }
    onnx_give(n, root(n, tn_mul(s, means, tn_float(s, (double)tn_dims_product(&w.kernel)))));
}

const onnx_translator onnx_norms_translators[] = {
    {"GlobalLpPool", global_lp_pool, 1, 1, "p", NULL},
    {"GroupNormalization", group_normalization, 3, 3, "epsilon num_groups stash_type", NULL},
    {"InstanceNormalization", instance_normalization, 3, 3, "epsilon", NULL},
    {"LRN", local_response_normalization, 1, 1, "alpha beta bias size", NULL},
    {"LpNormalization", lp_normalization, 1, 1, "axis p", NULL},
    {"LpPool", lp_pool, 1, 1, ONNX_WINDOW " ceil_mode p", NULL},
    {"MeanVarianceNormalization", mean_variance_normalization, 1, 1, "axes epsilon", NULL},
    {"RMSNormalization", rms_normalization, 2, 2, "axis epsilon stash_type", NULL},
    /* ONNX Runtime's, though in the default domain. */
    {"SimplifiedLayerNormalization", rms_normalization, 2, 2, "axis epsilon stash_type", NULL},
    {0},
};
