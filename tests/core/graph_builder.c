/* Seeded random graphs of the nodes that passes recognise and backends fuse. */
#include "tests/core/graph_builder.h"

#include <float.h>
#include <math.h>

enum { MOST_ELEMENTS = 20000 };

int64_t below(builder *b, int64_t limit) {
    b->state = b->state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(b->state >> 33) % limit;
}

tn_tensor *with_one(builder *b, tn_tensor *x, double value) {
    tn_scope *s = b->eager;
    if (tn_numel(x) <= 0) return x;
    tn_tensor *copy = tn_clone(s, x);
    tn_tensor *place = tn_select(s, tn_flatten(s, copy, 0, -1), 0, below(b, tn_numel(x)));
    tn_copy_(s, place, tn_float(s, value));
    return copy;
}

double not_finite(builder *b) { return (const double[]){INFINITY, -INFINITY, NAN}[below(b, 3)]; }

static tn_tensor *constant(builder *b, tn_dims shape, double scale) {
    tn_tensor *t = tn_mul(b->eager, tn_randn(b->eager, TN_F32, shape), tn_float(b->eager, scale));
    return b->spoils_constants && below(b, 2) ? with_one(b, t, not_finite(b)) : t;
}

static tn_tensor *times(builder *b, tn_tensor *x, double factor) {
    return tn_mul(b->r, x, tn_float(b->r, factor));
}

/* Mostly the newest, so that chains form for backends to fuse. */
static tn_tensor *pick(builder *b) {
    return b->values[below(b, 4) ? b->count - 1 : below(b, b->count)];
}

static tn_tensor *partner(builder *b, tn_tensor *x) {
    tn_dims shape = tn_shape(x);
    int64_t start = below(b, b->count);
    for (int i = 0; i < b->count && below(b, 8); i++) {
        tn_dims other = tn_shape(b->values[(start + i) % b->count]);
        if (tn_dims_equal(&shape, &other)) return b->values[(start + i) % b->count];
    }
    shape.size[0] = 1;
    for (int i = 1; i < 4; i++)
        if (below(b, 2)) shape.size[i] = 1;
    int skipped = shape.size[1] == 1 && shape.size[2] == 1 ? 3 : 1;
    return constant(b, tn_dims_of(4 - skipped, shape.size + skipped), 1);
}

static tn_tensor *convolution(builder *b, tn_tensor *x) {
    int64_t channels = tn_size(x, 1), side = below(b, 3) ? 3 : 1,
            groups = below(b, 4) ? 1 : channels;
    int64_t filters = groups > 1 || below(b, 2) ? channels : 1 + below(b, 40),
            stride = below(b, 4) ? 1 : 2;
    tn_tensor *inputs[] = {x,
                           constant(b, TN_DIMS(filters, channels / groups, side, side),
                                    sqrt((double)groups / (double)channels) / (double)side),
                           below(b, 2) ? constant(b, TN_DIMS(filters), 1) : TN_NONE,
                           tn_ints(b->r, (int64_t[]){side / 2, side / 2, side / 2, side / 2}, 4)};
    tn_attr attrs[] = {tn_attr_int("groups", groups),
                       tn_attr_ints("stride", (int64_t[]){stride, stride}, 2)};
    return tn_apply(b->r, "convolution", inputs, 4, attrs, 2);
}

static tn_tensor *transposed_convolution(builder *b, tn_tensor *x) {
    int64_t channels = tn_size(x, 1), groups = below(b, 4) ? 1 : channels;
    int64_t kernel[2], stride[2], dilation[2], pads[4];
    for (int d = 0; d < 2; d++) {
        kernel[d] = 1 + below(b, 4);
        stride[d] = 1 + below(b, 3);
        dilation[d] = below(b, 3) ? 1 : 2 + below(b, 2);
        pads[d] = below(b, (kernel[d] + 1) / 2);
        pads[2 + d] = below(b, (kernel[d] + 1) / 2);
    }
    tn_dims shape = TN_DIMS(channels, groups > 1 ? 1 : 1 + below(b, 20), kernel[0], kernel[1]);
    tn_tensor *inputs[] = {x, constant(b, shape, sqrt((double)groups / (double)channels) / 2),
                           TN_NONE, tn_ints(b->r, pads, 4)};
    tn_attr attrs[] = {tn_attr_int("groups", groups), tn_attr_ints("stride", stride, 2),
                       tn_attr_ints("dilation", dilation, 2)};
    return tn_apply(b->r, "conv_transpose", inputs, 4, attrs, 3);
}

/* A layer whose inputs, weights or sums are subnormal, scaled back to the usual size. */
static tn_tensor *subnormal_layer(builder *b, tn_tensor *x) {
    static const double scales[][2] = {
        {0x1p-126, 0x1p100}, {0x1p100, 0x1p-124}, {0x1p-60, 0x1p-66}};
    const double *scale = scales[below(b, 3)];
    int64_t channels = tn_size(x, 1), groups = below(b, 2) ? 1 : channels, width = tn_size(x, 3);
    x = times(b, tn_tanh(b->r, x), scale[0]);
    if (below(b, 2)) {
        x = tn_matmul(b->r, x, constant(b, TN_DIMS(width, width), scale[1] / sqrt((double)width)));
    } else {
        tn_tensor *weight = constant(b, TN_DIMS(channels, channels / groups, 3, 3), scale[1] / 8);
        tn_tensor *inputs[] = {x, weight, TN_NONE, tn_ints(b->r, (int64_t[]){1, 1, 1, 1}, 4)};
        tn_attr attr = tn_attr_int("groups", groups);
        x = tn_apply(b->r, "convolution", inputs, 4, &attr, 1);
    }
    return times(b, tn_relu(b->r, x), 1 / (scale[0] * scale[1]));
}

static tn_tensor *product(builder *b, tn_tensor *x) {
    int64_t inner = tn_size(x, 3), outer = below(b, 2) ? inner : 1 + below(b, 35);
    tn_tensor *weight = constant(b, TN_DIMS(outer, inner), 1 / sqrt((double)inner));
    if (below(b, 2)) return tn_linear(b->r, x, weight, constant(b, TN_DIMS(outer), 1));
    return tn_matmul(b->r, x, tn_transpose(b->r, weight, 0, 1));
}

/* Over the keys, the queries or both; computed from `x` or constant; often with a whole row set. */
static tn_tensor *mask_flags(builder *b, tn_tensor *x) {
    int64_t length = tn_size(x, 2), kind = below(b, 4);
    tn_tensor *source = kind == 0   ? tn_slice(b->r, x, 3, 0, 1, 1)
                        : kind == 1 ? tn_transpose(b->r, tn_slice(b->r, x, 3, 0, 1, 1), 2, 3)
                        : kind == 2 ? tn_randn(b->eager, TN_F32, TN_DIMS(length))
                                    : tn_randn(b->eager, TN_F32, TN_DIMS(length, length));
    /* Rounding must not decide a flag, so it is of an input or a constant. */
    return tn_gt(b->r, source, tn_float(b->r, 0.5 * (double)(below(b, 3) - 1)));
}

static tn_tensor *masked(builder *b, tn_tensor *scores, tn_tensor *x) {
    static const double fills[] = {-INFINITY, -INFINITY, -FLT_MAX, -1e30, -3, 0};
    tn_scope *r = b->r;
    tn_tensor *fill = tn_scalar(r, fills[below(b, 6)], TN_F32), *flags = mask_flags(b, x);
    switch (below(b, 4)) {
    case 0: return tn_where(r, flags, scores, fill);
    case 1: return tn_where(r, flags, fill, scores);
    case 2: return tn_add(r, tn_where(r, flags, tn_scalar(r, 0, TN_F32), fill), scores);
    default: return tn_add(r, scores, constant(b, TN_DIMS(tn_size(x, 2)), 1));
    }
}

static tn_tensor *attention(builder *b, tn_tensor *x) {
    tn_scope *r = b->r;
    tn_tensor *input = b->values[below(b, GRAPH_INPUTS)], *other = partner(b, x);
    tn_dims shape = tn_shape(x), other_shape = tn_shape(other);
    if (!tn_dims_equal(&shape, &other_shape)) other = x;
    if (tn_size(input, 2) != tn_size(x, 2) || tn_size(input, 1) != tn_size(x, 1))
        input = tn_randn(b->eager, TN_F32, TN_DIMS(1, 1, tn_size(x, 2), 1));
    if (below(b, 8) == 0)
        return tn_scaled_dot_product_attention(r, tn_tanh(r, x), tn_tanh(r, other), other, TN_NONE,
                                               true, 0, false);
    tn_tensor *query = below(b, 6) ? x : tn_slice(r, x, 2, 0, 1, 1);
    tn_tensor *key = tn_transpose(r, tn_tanh(r, other), 2, 3);
    tn_tensor *scores = tn_div(r, tn_matmul(r, query, key), tn_int(r, tn_size(x, 3)));
    for (int64_t left = below(b, 4); left > 0; left--) scores = masked(b, scores, input);
    tn_tensor *weights = tn_softmax(r, scores, -1);
    if (below(b, 3) == 0)
        weights = tn_where(r, tn_isnan(r, weights), tn_scalar(r, 0, TN_F32), weights);
    return tn_matmul(r, weights, below(b, 2) ? x : other);
}

/* As exporters write GELU, SiLU and the norms. */
static tn_tensor *spelt_out(builder *b, tn_tensor *x) {
    tn_scope *r = b->r;
    int64_t kind = below(b, 4);
    if (kind == 0) return tn_mul(r, x, tn_sigmoid(r, x));
    if (kind == 1) {
        tn_tensor *gate = tn_add(r, tn_erf(r, times(b, x, M_SQRT1_2)), tn_float(r, 1));
        return times(b, tn_mul(r, x, gate), 0.5);
    }
    tn_tensor *d = kind == 2 ? x : tn_sub(r, x, tn_mean(r, x, TN_DIMS(-1), true));
    tn_tensor *spread = tn_add(r, tn_mean(r, tn_mul(r, d, d), TN_DIMS(-1), true), tn_float(r, 0.1));
    return tn_mul(r, tn_div(r, d, tn_sqrt(r, spread)), constant(b, TN_DIMS(tn_size(x, 3)), 1));
}

/* Swaps the last two sizes, by way of the batch size as it is at run time. */
static tn_tensor *computed_reshape(builder *b, tn_tensor *x) {
    tn_scope *r = b->r;
    tn_tensor *sizes =
        tn_index_select(r, tn_shape_tensor(r, x), 0, tn_ints(r, (int64_t[]){0, 1, 3, 2}, 4));
    return tn_apply(r, "reshape", (tn_tensor *[]){x, sizes}, 2, NULL, 0);
}

static tn_tensor *batch_norm(builder *b, tn_tensor *x) {
    tn_dims shape = TN_DIMS(tn_size(x, 1));
    tn_tensor *inputs[] = {x, constant(b, shape, 1), tn_exp(b->eager, constant(b, shape, 0.3)),
                           constant(b, shape, 1), constant(b, shape, 1)};
    return tn_apply(b->r, "batch_norm", inputs, 5, NULL, 0);
}

static tn_tensor *pool(builder *b, tn_tensor *x) {
    tn_tensor *inputs[] = {x, tn_ints(b->r, (int64_t[]){1, 1, 1, 1}, 4)};
    tn_attr attrs[] = {tn_attr_ints("kernel", (int64_t[]){3, 3}, 2),
                       tn_attr_ints("stride", (int64_t[]){1 + below(b, 2), 1}, 2)};
    return tn_apply(b->r, below(b, 2) ? "max_pool" : "avg_pool", inputs, 2, attrs, 2);
}

static tn_tensor *random_node(builder *b, tn_tensor *x) {
    static const char *const unary[] = {"relu", "relu", "tanh", "sigmoid",  "gelu",
                                        "neg",  "abs",  "silu", "hardswish"};
    static const char *const binary[] = {"add", "add", "add", "sub", "mul", "maximum"};
    tn_scope *r = b->r;
    int dim = 1 + (int)below(b, 3), kind = (int)below(b, 27);
    if (kind < 3) return tn_apply(r, unary[below(b, 9)], &x, 1, NULL, 0);
    if (kind < 7) {
        tn_tensor *inputs[] = {x, partner(b, x), x};
        int first = (int)below(b, 2);
        return tn_apply(r, binary[below(b, 6)], inputs + first, 2, NULL, 0);
    }
    if (kind < 10) return convolution(b, x);
    if (kind < 12) return product(b, x);
    switch (kind) {
    case 12:
    case 21:
    case 22: return attention(b, x);
    case 23: return transposed_convolution(b, x);
    case 24: return subnormal_layer(b, x);
    case 25: return spelt_out(b, x);
    case 13: return computed_reshape(b, x);
    case 14: return batch_norm(b, x);
    case 15: return pool(b, x);
    case 16: return tn_transpose(r, x, dim, 1 + dim % 3);
    case 17: return tn_slice(r, x, dim, below(b, tn_size(x, dim)) / 2, INT64_MAX, 1 + below(b, 2));
    case 18: return tn_cat(r, (tn_tensor *[]){x, tn_relu(r, x)}, 2, dim);
    case 19:
        return below(b, 2) ? tn_softmax(r, x, dim)
                           : tn_sub(r, x, tn_mean(r, x, TN_DIMS(dim), true));
    case 20: return tn_clamp(r, x, tn_float(r, 0), tn_float(r, 2));
    default:
        return tn_layer_norm(r, x, TN_DIMS(tn_size(x, 3)), constant(b, TN_DIMS(tn_size(x, 3)), 1),
                             TN_NONE, 0.1);
    }
}

tn_graph *random_graph(builder *b, tn_dims *shape) {
    *shape = TN_DIMS(TN_UNKNOWN, 1, 1, 1);
    for (int i = 1; i < 4; i++) shape->size[i] += below(b, i == 1 ? 34 : 12);
    for (; b->count < GRAPH_INPUTS; b->count++) {
        b->values[b->count] = tn_input(b->r, b->count ? "second" : "first", TN_F32, *shape, 0);
        tn_name_dim(b->r, b->values[b->count], 0, "batch");
    }
    for (int64_t left = 1 + below(b, b->most_nodes); left > 0; left--) {
        tn_tensor *t = random_node(b, pick(b));
        if (t && tn_size(t, 1) * tn_size(t, 2) * tn_size(t, 3) <= MOST_ELEMENTS)
            b->values[b->count++] = t;
    }
    for (int64_t left = below(b, MOST_OUTPUTS); left > 0; left--)
        tn_output(b->r, "inner", b->values[below(b, b->count)]);
    return graph_of(b->eager, b->r, b->values[b->count - 1]);
}
