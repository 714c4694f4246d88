/* Convolutions and pools. A row's variant is the number of spatial dimensions. */
#include <math.h>

#include "plugins/pytorch/ops/ops.h"

/* A list with a value for each spatial dimension, from one that may have one for all, or none. */
static tn_dims spread(aten_call *c, const char *name, int rank, int64_t otherwise) {
    tn_dims given = arg_dims(c, name), all = {.rank = rank};
    if (given.rank > 1 && given.rank != rank)
        tn_fail(c->s, TN_ERROR_ARGUMENT, "'%s' needs 1 or %d values", name, rank);
    for (int i = 0; i < rank; i++) {
        all.size[i] = given.rank == 0 ? otherwise : given.size[given.rank == 1 ? 0 : i];
        if (all.size[i] < 0 || all.size[i] > INT32_MAX) {
            tn_fail(c->s, TN_ERROR_ARGUMENT, "'%s' is out of range", name);
            all.size[i] = 1;
        }
    }
    return all;
}

static tn_tensor *batched(aten_call *c, int rank) {
    return tn_ndim(c->x) == rank + 1 ? tn_unsqueeze(c->s, c->x, 0) : c->x;
}

/* Integers are convolved and averaged in f64. */
static tn_tensor *summable(tn_scope *s, tn_tensor *x) {
    return tn_dtype_in(tn_dtype_of(x), TN_DTYPES_INTEGER) ? cast_to(s, x, TN_F64) : x;
}

static tn_tensor *unbatched(aten_call *c, int rank, tn_tensor *y) {
    if (tn_dtype_of(y) == TN_F64) y = cast_to(c->s, y, tn_dtype_of(c->x));
    return tn_ndim(c->x) == rank + 1 ? tn_squeeze(c->s, y, TN_DIMS(0)) : y;
}

/* The padding may be symbolic. */
static tn_tensor *pads_of(aten_call *c, int rank) {
    tn_tensor *padding = arg_sizes(c, "padding"), *each[6];
    int64_t given = tn_size(padding, 0);
    if (given > 1 && given != rank)
        tn_fail(c->s, TN_ERROR_ARGUMENT, "'padding' needs 1 or %d values", rank);
    for (int i = 0; i < rank; i++)
        each[i] = each[rank + i] =
            given ? tn_select(c->s, padding, 0, given == 1 ? 0 : i) : tn_int(c->s, 0);
    return vector_of(c->s, each, 2 * rank);
}

static tn_tensor *convolve(aten_call *c, bool is_transposed) {
    tn_scope *s = c->s;
    tn_tensor *weight = summable(s, arg_tensor(c, "weight"));
    int rank = tn_ndim(weight) - 2;
    if (rank < 1 || rank > 3 || (c->op->variant && rank != c->op->variant)) {
        tn_fail(s, TN_ERROR_SHAPE, "the weight has %d dimensions", rank + 2);
        return NULL;
    }
    tn_tensor *x = summable(s, batched(c, rank));
    import_window w = {.kernel = {.rank = rank},
                       .stride = spread(c, "stride", rank, 1),
                       .dilation = spread(c, "dilation", rank, 1)};
    tn_dims extra = spread(c, "output_padding", rank, 0);
    if (arg(c, "padding")->kind != ATEN_STRING) {
        w.pads = pads_of(c, rank);
    } else if (choice_among(s, "padding", arg_text(c, "padding"), "valid same")) {
        for (int i = 0; i < rank; i++) {
            w.kernel.size[i] = known_size(s, weight, 2 + i);
            if (w.stride.size[i] != 1 || w.kernel.size[i] > INT32_MAX)
                tn_fail(s, TN_ERROR_ARGUMENT, "'same' padding needs strides of 1");
        }
        if (tn_scope_status(s) == TN_OK) w.pads = same_pads(s, x, &w, true);
    } else {
        w.pads = TN_NONE;
    }
    tn_attr attrs[] = {dims_attr("stride", &w.stride), dims_attr("dilation", &w.dilation),
                       tn_attr_int("groups", arg_int(c, "groups")),
                       dims_attr("output_padding", &extra)};
    return unbatched(c, rank,
                     tn_apply(s, is_transposed ? "conv_transpose" : "convolution",
                              INPUTS(x, weight, summable(s, arg_tensor(c, "bias")), w.pads), attrs,
                              is_transposed ? 4 : 3));
}

static tn_tensor *convolution(aten_call *c) { return convolve(c, arg_flag(c, "transposed")); }

static tn_tensor *conv_transpose(aten_call *c) { return convolve(c, true); }

static import_window pool_window(aten_call *c) {
    int rank = c->op->variant;
    import_window w = {.kernel = spread(c, "kernel_size", rank, 0),
                       .dilation = spread(c, "dilation", rank, 1),
                       .pads = pads_of(c, rank)};
    w.stride = arg_dims(c, "stride").rank ? spread(c, "stride", rank, 1) : w.kernel;
    return w;
}

static void pool(aten_call *c, const char *op, tn_tensor *x, tn_attr last, tn_tensor **results,
                 int count) {
    import_window w = pool_window(c);
    tn_call(c->s, tn_op_find(op), INPUTS(x, w.pads),
            ATTRS(dims_attr("kernel", &w.kernel), dims_attr("stride", &w.stride),
                  tn_attr_int("ceil_mode", arg_flag(c, "ceil_mode")), last),
            results, count);
}

static tn_tensor *pool_largest(aten_call *c, const char *op, int count) {
    int rank = c->op->variant;
    tn_dims dilation = spread(c, "dilation", rank, 1);
    tn_tensor *results[2];
    pool(c, op, batched(c, rank), dims_attr("dilation", &dilation), results, count);
    return unbatched(c, rank, results[count - 1]);
}

static tn_tensor *max_pool(aten_call *c) { return pool_largest(c, "max_pool", 1); }

/* Two calls, so that a plan drops the indices where nothing uses them. */
static tn_tensor *max_pool_with_indices(aten_call *c) {
    tn_tensor *values = max_pool(c);
    return aten_results(c, INPUTS(values, pool_largest(c, "max_pool_with_indices", 2)));
}

/* Integers are cut towards 0, so a whole mean must not have been rounded to just below itself. */
static tn_tensor *as_average(aten_call *c, tn_tensor *y) {
    if (tn_dtype_of(y) != tn_dtype_of(c->x)) y = tn_mul(c->s, y, tn_float(c->s, 1 + 0x1p-48));
    return unbatched(c, c->op->variant, y);
}

static tn_tensor *avg_pool(aten_call *c) {
    tn_scope *s = c->s;
    int rank = c->op->variant;
    tn_tensor *x = summable(s, batched(c, rank)), *y;
    if (!has_arg(c, "divisor_override")) {
        tn_attr counts = tn_attr_int("count_include_pad", arg_flag(c, "count_include_pad"));
        pool(c, "avg_pool", x, counts, &y, 1);
        return as_average(c, y);
    }
    /* Padded until every window is whole, each mean is its sum over the same count. */
    import_window w = pool_window(c);
    tn_tensor *last = tn_ints(s, w.stride.size, rank), *none = INTS(s, 0, 0), *sums;
    tn_tensor *after = tn_add(s, tn_slice(s, w.pads, 0, rank, INT64_MAX, 1), last);
    pool(c, "avg_pool", x, tn_attr_int("count_include_pad", 1), &y, 1);
    x = APPLY(s, "pad", x, JOIN(s, none, tn_slice(s, w.pads, 0, 0, rank, 1), none, after));
    sums = tn_apply(s, "avg_pool", &x, 1,
                    ATTRS(dims_attr("kernel", &w.kernel), dims_attr("stride", &w.stride)));
    for (int dim = 2; dim < 2 + rank; dim++)
        sums = slice_between(s, sums, dim, tn_int(s, 0), size_of(s, y, dim));
    double factor = (double)tn_dims_product(&w.kernel) / arg_real(c, "divisor_override");
    return as_average(c, tn_mul(s, sums, tn_float(s, factor)));
}

static tn_tensor *adaptive(aten_call *c, tn_tensor *x, const char *mode) {
    tn_scope *s = c->s;
    int rank = c->op->variant;
    tn_dims dims = dims_between(2, 2 + rank);
    tn_tensor *sizes = APPLY(s, "expand", arg_sizes(c, "output_size"), INTS(s, rank));
    int64_t known[3] = {1, 1, 1};
    bool is_global = read_known(s, sizes, 1, known, TN_I64, 1, 3) > 0 && known[0] == 1 &&
                     known[1] == 1 && known[2] == 1;
    if (is_global) return (*mode == 'm' ? tn_amax : tn_mean)(s, x, dims, true);
    return tn_apply(s, "interpolate", INPUTS(x, sizes),
                    ATTRS(dims_attr("dims", &dims), tn_attr_string("mode", mode)));
}

static tn_tensor *adaptive_avg_pool(aten_call *c) {
    return unbatched(c, c->op->variant, adaptive(c, batched(c, c->op->variant), "area"));
}

/* The place of each window's first largest element. Along one dimension after another, from the
 * last, every window is compared with the whole row, so this is slow; a plan drops it where nothing
 * uses it. */
static tn_tensor *adaptive_places(aten_call *c, tn_tensor *x, tn_tensor *y) {
    tn_scope *s = c->s;
    tn_tensor *places = NULL, *step = tn_int(s, 1), *one = step;
    for (int dim = tn_ndim(x); dim-- > 2;) {
        tn_tensor *in = size_of(s, x, dim), *out = size_of(s, y, dim), *row = count_to(s, in);
        tn_tensor *window = tn_unsqueeze(s, count_to(s, out), 1);
        tn_tensor *first = tn_floor_divide(s, tn_mul(s, window, in), out);
        tn_tensor *end = tn_mul(s, tn_add(s, window, one), in);
        tn_tensor *is_inside =
            tn_logical_and(s, tn_ge(s, row, first), tn_lt(s, tn_mul(s, row, out), end));
        tn_tensor *rows = tn_movedim(s, x, dim, -1), *at = NULL;
        tn_tensor *seen = tn_where(s, is_inside, tn_unsqueeze(s, rows, -2), tn_float(s, -INFINITY));
        x = tn_movedim(s, tn_max_dim(s, seen, -1, false, &at), -1, dim);
        at = tn_movedim(s, tn_maximum(s, at, tn_squeeze(s, first, TN_DIMS(1))), -1, dim);
        places = places ? tn_add(s, tn_gather(s, places, dim, at), tn_mul(s, at, step)) : at;
        step = tn_mul(s, step, in);
    }
    return places;
}

static tn_tensor *adaptive_max_pool(aten_call *c) {
    int rank = c->op->variant;
    tn_tensor *x = batched(c, rank), *y = adaptive(c, x, "max");
    return aten_results(
        c, INPUTS(unbatched(c, rank, y), unbatched(c, rank, adaptive_places(c, x, y))));
}

static tn_tensor *max_unpool(aten_call *c) {
    tn_scope *s = c->s;
    int rank = c->op->variant;
    tn_tensor *plane = arg_sizes(c, "output_size"), *front = sizes_of(s, c->x, 0, -rank);
    tn_tensor *zero = tn_scalar(s, 0, tn_dtype_of(c->x));
    tn_tensor *y = APPLY(s, "expand", zero, JOIN(s, front, tn_prod(s, plane, TN_DIMS(), true)));
    y = tn_scatter(s, y, -1, tn_flatten(s, arg_tensor(c, "indices"), -rank, -1),
                   tn_flatten(s, c->x, -rank, -1));
    return APPLY(s, "reshape", y, JOIN(s, front, plane));
}

/* For a padded picture of this height and width: the place of each window's elements in it, as
 * [kernel height * kernel width, windows]. */
static tn_tensor *window_places(aten_call *c, tn_tensor *const *sides) {
    tn_scope *s = c->s;
    import_window w = pool_window(c);
    tn_tensor *at[2];
    for (int i = 0; i < 2; i++) {
        tn_tensor *stride = tn_int(s, w.stride.size[i]), *gap = tn_int(s, w.dilation.size[i]);
        tn_tensor *room =
            tn_sub(s, sides[i], tn_int(s, (w.kernel.size[i] - 1) * w.dilation.size[i]));
        tn_tensor *taps = tn_mul(s, count_to(s, tn_int(s, w.kernel.size[i])), gap);
        at[i] =
            tn_add(s, tn_unsqueeze(s, taps, 1), tn_arange_tensors(s, tn_int(s, 0), room, stride));
    }
    tn_tensor *rows = tn_unsqueeze(s, tn_unsqueeze(s, tn_mul(s, at[0], sides[1]), 1), 3);
    return as_matrix(s, tn_add(s, rows, tn_unsqueeze(s, at[1], 1)), 2);
}

static tn_tensor *padded(aten_call *c, tn_tensor *x, int sign) {
    tn_dims padding = spread(c, "padding", 2, 0);
    int64_t height = sign * padding.size[0], width = sign * padding.size[1];
    return tn_pad(c->s, x, TN_DIMS(width, width, height, height), "constant", 0);
}

static tn_tensor *im2col(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *x = padded(c, c->x, 1);
    tn_tensor *places = window_places(c, (tn_tensor *[]){size_of(s, x, -2), size_of(s, x, -1)});
    x = tn_apply(s, "index_select", INPUTS(tn_flatten(s, x, -2, -1), places),
                 ATTRS(tn_attr_int("dim", -1)));
    return tn_flatten(s, x, -3, -2);
}

static tn_tensor *col2im(aten_call *c) {
    tn_scope *s = c->s;
    tn_dims padding = spread(c, "padding", 2, 0);
    tn_tensor *plane =
        tn_add(s, arg_sizes(c, "output_size"), INTS(s, 2 * padding.size[0], 2 * padding.size[1]));
    tn_tensor *places =
        window_places(c, (tn_tensor *[]){tn_select(s, plane, 0, 0), tn_select(s, plane, 0, 1)});
    tn_tensor *channels = tn_floor_divide(s, size_of(s, c->x, -2), size_of(s, places, 0));
    tn_tensor *front = JOIN(s, sizes_of(s, c->x, 0, -2), VECTOR(s, channels));
    tn_tensor *zero = tn_scalar(s, 0, tn_dtype_of(c->x));
    tn_tensor *y = APPLY(s, "expand", zero, JOIN(s, front, tn_prod(s, plane, TN_DIMS(), true)));
    tn_tensor *columns = APPLY(s, "reshape", c->x, JOIN(s, front, INTS(s, -1)));
    y = tn_index_add(s, y, -1, tn_flatten(s, places, 0, 1), columns, 1);
    return padded(c, APPLY(s, "reshape", y, JOIN(s, front, plane)), -1);
}

#define LAYER "input weight bias? stride:l=1 "
#define GENERAL LAYER "padding:l dilation:l transposed:b output_padding:l groups:i"
#define POOL "self kernel_size:l stride:l=[] padding:l=0 "
#define SPATIAL(n)                                                                                 \
    OP("conv" #n "d", LAYER "padding:l=0 dilation:l=1 groups:i=1", convolution, .variant = (n)),   \
        OP("conv" #n "d", LAYER "padding:s dilation:l=1 groups:i=1", convolution, .variant = (n)), \
        OP("conv_transpose" #n "d",                                                                \
           LAYER "padding:l=0 output_padding:l=0 groups:i=1 dilation:l=1", conv_transpose,         \
           .variant = (n)),                                                                        \
        OP("max_pool" #n "d", POOL "dilation:l=1 ceil_mode:b=0", max_pool, .variant = (n)),        \
        OP("max_pool" #n "d_with_indices", POOL "dilation:l=1 ceil_mode:b=0",                      \
           max_pool_with_indices, .variant = (n)),                                                 \
        OP("avg_pool" #n "d", POOL "ceil_mode:b=0 count_include_pad:b=1 divisor_override:i?",      \
           avg_pool, .variant = (n)),                                                              \
        OP("adaptive_avg_pool" #n "d _adaptive_avg_pool" #n "d", "self output_size:l",             \
           adaptive_avg_pool, .variant = (n)),                                                     \
        OP("adaptive_max_pool" #n "d", "self output_size:l", adaptive_max_pool, .variant = (n))

const aten_op aten_convolution_ops[] = {
    OP("convolution", GENERAL, convolution),
    OP("_convolution", GENERAL " benchmark:_ deterministic:_ cudnn_enabled:_ allow_tf32:_",
       convolution),
    OP("_convolution_mode", LAYER "padding:s dilation:l groups:i", convolution),
    SPATIAL(1),
    SPATIAL(2),
    SPATIAL(3),
    OP("max_unpool2d", "self indices output_size:l", max_unpool, .variant = 2),
    OP("max_unpool3d", "self indices output_size:l stride:_ padding:_", max_unpool, .variant = 3),
    OP("im2col", "self kernel_size:l dilation:l padding:l stride:l", im2col, .variant = 2),
    OP("col2im", "self output_size:l kernel_size:l dilation:l padding:l stride:l", col2im,
       .variant = 2),
    END_OF_OPS};
