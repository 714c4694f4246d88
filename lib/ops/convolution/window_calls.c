/* PyTorch's convolution and pooling calls, each for one number of spatial dimensions. */
#include "lib/ops/gradient.h"

/* A call on [N, C, spatial...] or, without a batch, on [C, spatial...]. */
typedef struct spatial_call {
    tn_scope *s;
    const char *name;
    int rank;
    uint64_t mark;
    bool batched;
    tn_tensor *x; /* with a batch */
} spatial_call;

static spatial_call begin_call(tn_scope *s, const char *name, int rank, tn_tensor *x) {
    static const char *const forms[] = {"", "[N, C, L] or [C, L]", "[N, C, H, W] or [C, H, W]",
                                        "[N, C, D, H, W] or [C, D, H, W]"};
    spatial_call call = {s, name, rank, tn_mark(s), false, NULL};
    call.batched = check_rank(s, name, x, rank + 1, rank + 2, forms[rank]) == rank + 2;
    call.x = call.batched ? x : tn_unsqueeze(s, x, 0);
    return call;
}

static tn_tensor *unbatched(const spatial_call *call, tn_tensor *y) {
    return call->batched ? y : tn_squeeze(call->s, y, TN_DIMS(0));
}

static tn_tensor *end_call(const spatial_call *call, tn_tensor *y) {
    return tn_drop_since(call->s, call->mark, unbatched(call, y));
}

/* Names a pool's gradient function. PyTorch pools one dimension as two, and squeezes the result. */
static tn_tensor *named(const spatial_call *call, tn_tensor *y, const char *kind,
                        const char *ending) {
    if (call->rank == 1) return with_gradient_name(call->s, y, "SqueezeBackward1");
    return with_formatted_name(call->s, y, "%sPool%dD%sBackward0", kind, call->rank, ending);
}

/* A value for each spatial dimension, none below `least`, which an empty list stands for. */
static tn_dims spread(const spatial_call *call, const char *what, tn_dims given, int64_t least) {
    if (given.rank == 0) return dims_filled(call->rank, least);
    tn_dims values = given.rank == 1 ? dims_filled(call->rank, given.size[0]) : given;
    bool valid = values.rank == call->rank;
    for (int d = 0; valid && d < call->rank; d++) valid = values.size[d] >= least;
    if (valid) return values;
    tn_fail(call->s, TN_ERROR_ARGUMENT, "%s: %s needs 1 or %d values of at least %d, not %s",
            call->name, what, call->rank, (int)least, tn_dims_text(&given).text);
    return dims_filled(call->rank, least);
}

static tn_dims spread_required(const spatial_call *call, const char *what, tn_dims given,
                               int64_t least) {
    if (given.rank == 0) tn_fail(call->s, TN_ERROR_ARGUMENT, "%s: %s is missing", call->name, what);
    return spread(call, what, given, least);
}

static tn_attr list(const char *name, const tn_dims *values) {
    return tn_attr_ints(name, values->size, values->rank);
}

/* `extra` is the output padding of a transposed convolution, or NULL for an ordinary one. */
static tn_tensor *convolve(spatial_call call, tn_tensor *weight, tn_tensor *bias, tn_dims stride,
                           tn_dims padding, tn_dims dilation, int64_t groups,
                           const tn_dims *extra) {
    stride = spread(&call, "stride", stride, 1);
    padding = spread(&call, "padding", padding, 0);
    dilation = spread(&call, "dilation", dilation, 1);
    tn_dims output_padding = spread(&call, "output_padding", extra ? *extra : TN_DIMS(), 0);
    for (int d = 0; d < call.rank; d++)
        if (output_padding.size[d] >= stride.size[d] && output_padding.size[d] >= dilation.size[d])
            tn_fail(call.s, TN_ERROR_ARGUMENT,
                    "%s: output_padding %s must be less than the stride or the dilation", call.name,
                    tn_dims_text(&output_padding).text);
    tn_attr attrs[] = {list("stride", &stride), list("dilation", &dilation),
                       tn_attr_int("groups", groups), list("output_padding", &output_padding)};
    tn_tensor *pads = compose_ints(call.s, dims_joined(padding, padding));
    return end_call(&call, tn_apply(call.s, extra ? "conv_transpose" : "convolution",
                                    INPUTS(call.x, weight, bias, pads), attrs, extra ? 4 : 3));
}

/* Spreads a pool's lists in place, and gives its pads. */
static tn_tensor *pool_window(const spatial_call *call, tn_dims *kernel, tn_dims *stride,
                              tn_dims padding) {
    *kernel = spread_required(call, "the kernel", *kernel, 1);
    *stride = stride->rank ? spread(call, "stride", *stride, 1) : *kernel;
    padding = spread(call, "padding", padding, 0);
    for (int d = 0; d < call->rank; d++)
        if (padding.size[d] > kernel->size[d] / 2)
            tn_fail(call->s, TN_ERROR_ARGUMENT, "%s: padding %s is more than half the kernel %s",
                    call->name, tn_dims_text(&padding).text, tn_dims_text(kernel).text);
    return compose_ints(call->s, dims_joined(padding, padding));
}

static tn_tensor *max_pool(spatial_call call, tn_dims kernel, tn_dims stride, tn_dims padding,
                           tn_dims dilation, bool ceil_mode, tn_tensor **indices) {
    tn_scope *s = call.s;
    tn_tensor *pads = pool_window(&call, &kernel, &stride, padding), *results[2] = {NULL, NULL};
    dilation = spread(&call, "dilation", dilation, 1);
    tn_call(s, tn_op_find(indices ? "max_pool_with_indices" : "max_pool"), INPUTS(call.x, pads),
            ATTRS(list("kernel", &kernel), list("stride", &stride), list("dilation", &dilation),
                  tn_attr_int("ceil_mode", ceil_mode)),
            results, indices ? 2 : 1);
    if (!indices) return named(&call, end_call(&call, results[0]), "Max", "WithIndices");
    tn_tensor *values = named(&call, unbatched(&call, results[0]), "Max", "WithIndices");
    *indices = unbatched(&call, results[1]);
    tn_drop(s, pads);
    if (!call.batched) {
        tn_drop(s, call.x);
        tn_drop(s, results[0]);
        tn_drop(s, results[1]);
    }
    return *indices ? values : NULL;
}

static tn_tensor *avg_pool(spatial_call call, tn_dims kernel, tn_dims stride, tn_dims padding,
                           bool ceil_mode, bool count_include_pad) {
    tn_tensor *pads = pool_window(&call, &kernel, &stride, padding);
    tn_tensor *y = tn_apply(call.s, "avg_pool", INPUTS(call.x, pads),
                            ATTRS(list("kernel", &kernel), list("stride", &stride),
                                  tn_attr_int("ceil_mode", ceil_mode),
                                  tn_attr_int("count_include_pad", count_include_pad)));
    return named(&call, end_call(&call, y), "Avg", "");
}

static tn_tensor *adaptive_pool(spatial_call call, tn_dims size, bool largest) {
    size = spread_required(&call, "the size", size, 0);
    tn_dims dims = dims_range(2, 2 + call.rank), shape = tn_shape(call.x);
    tn_dims plane = dims_part(&shape, 2, shape.rank);
    if (call.x && !tn_dtype_in(tn_dtype_of(call.x), TN_DTYPES_FLOAT))
        tn_fail(call.s, TN_ERROR_DTYPE, "%s: takes floats, not %s", call.name,
                tn_dtype_name(tn_dtype_of(call.x)));
    /* One element is a reduction, but amax would share a gradient between ties. */
    bool reduces = tn_dims_product(&size) == 1 && tn_dims_product(&plane) != 0 &&
                   !(largest && is_taped(call.s, call.x));
    tn_tensor *y = reduces
                       ? compose_reduce(call.s, largest ? "amax" : "mean", call.x, dims, true)
                       : tn_apply(call.s, "interpolate", INPUTS(call.x, compose_ints(call.s, size)),
                                  ATTRS(list("dims", &dims),
                                        tn_attr_string("mode", largest ? "max" : "area")));
    y = end_call(&call, y);
    if (reduces && call.rank > 1) return with_gradient_name(call.s, y, "MeanBackward1");
    return named(&call, y, largest ? "AdaptiveMax" : "AdaptiveAvg", "");
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a `*` here declares a pointer */
#define SPATIAL_CALLS(n)                                                                           \
    tn_tensor *tn_conv##n##d(tn_scope *s, tn_tensor *x, tn_tensor *weight, tn_tensor *bias,        \
                             tn_dims stride, tn_dims padding, tn_dims dilation, int64_t groups) {  \
        return convolve(begin_call(s, "conv" #n "d", n, x), weight, bias, stride, padding,         \
                        dilation, groups, NULL);                                                   \
    }                                                                                              \
    tn_tensor *tn_conv_transpose##n##d(tn_scope *s, tn_tensor *x, tn_tensor *weight,               \
                                       tn_tensor *bias, tn_dims stride, tn_dims padding,           \
                                       tn_dims output_padding, int64_t groups, tn_dims dilation) { \
        return convolve(begin_call(s, "conv_transpose" #n "d", n, x), weight, bias, stride,        \
                        padding, dilation, groups, &output_padding);                               \
    }                                                                                              \
    tn_tensor *tn_max_pool##n##d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,        \
                                 tn_dims padding, tn_dims dilation, bool ceil_mode,                \
                                 tn_tensor **indices) {                                            \
        return max_pool(begin_call(s, "max_pool" #n "d", n, x), kernel, stride, padding, dilation, \
                        ceil_mode, indices);                                                       \
    }                                                                                              \
    tn_tensor *tn_avg_pool##n##d(tn_scope *s, tn_tensor *x, tn_dims kernel, tn_dims stride,        \
                                 tn_dims padding, bool ceil_mode, bool count_include_pad) {        \
        return avg_pool(begin_call(s, "avg_pool" #n "d", n, x), kernel, stride, padding,           \
                        ceil_mode, count_include_pad);                                             \
    }                                                                                              \
    tn_tensor *tn_adaptive_avg_pool##n##d(tn_scope *s, tn_tensor *x, tn_dims size) {               \
        return adaptive_pool(begin_call(s, "adaptive_avg_pool" #n "d", n, x), size, false);        \
    }                                                                                              \
    tn_tensor *tn_adaptive_max_pool##n##d(tn_scope *s, tn_tensor *x, tn_dims size) {               \
        return adaptive_pool(begin_call(s, "adaptive_max_pool" #n "d", n, x), size, true);         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SPATIAL_CALLS(1)
SPATIAL_CALLS(2)
SPATIAL_CALLS(3)
