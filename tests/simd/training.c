/* The kernels of training, at sizes that reach each way of cutting up their work. */
#include "tests/simd/networks.h"

#include <math.h>
#include <stdio.h>

typedef struct layer {
    const char *name;
    int64_t shape[5], filters, kernel, stride, dilation, groups, pad;
} layer;

static const layer convolutions[] = {
    {"one channel, in many pieces", {9, 1, 28, 28}, 16, 3, 1, 1, 1, 1},
    {"filters that fill whole vectors", {6, 16, 14, 14}, 32, 3, 1, 1, 1, 1},
    {"several blocks of rows and of filters", {2, 37, 5, 6}, 113, 3, 1, 1, 1, 1},
    {"a strided, dilated kernel in groups", {3, 6, 13, 12}, 69, 2, 2, 3, 3, 2},
    {"a 1x1 kernel on single pixels", {230, 5, 1, 1}, 7, 1, 1, 1, 1, 0},
    {"rows longer than a block of k", {2, 3, 1001}, 20, 5, 2, 1, 1, 0},
    {"three spatial dimensions", {2, 2, 5, 6, 7}, 9, 3, 1, 1, 1, 1},
    {"a depthwise layer", {4, 83, 11, 10}, 83, 3, 2, 1, 83, 1},
    {"Winograd's tiles, in several blocks of channels", {3, 53, 14, 15}, 69, 3, 1, 1, 1, 1},
    {"Winograd's tiles, shared among tasks, without padding", {5, 16, 23, 21}, 16, 3, 1, 1, 1, 0},
};

static const layer pools[] = {
    {"whole images at a time", {33, 20, 9, 8}, .kernel = 2, .stride = 2, .dilation = 1},
    {"blocks of channels", {2, 37, 17, 15}, .kernel = 3, .stride = 2, .dilation = 1, .pad = 1},
    {"windows of only padding", {5, 3, 4}, .kernel = 2, .stride = 1, .dilation = 2, .pad = 4},
    {"three spatial dimensions", {3, 18, 6, 7, 8}, .kernel = 2, .stride = 1, .dilation = 2},
};

typedef struct variant {
    const layer *layer;
    const char *op;
    bool channels_last, rectifies;
} variant;

static tn_tensor *forward(tn_scope *s, const variant *v, tn_tensor *x, tn_tensor *weight) {
    const layer *l = v->layer;
    const int rank = tn_ndim(x) - 2;
    int64_t kernel[3], stride[3], dilation[3], pads[6];
    for (int d = 0; d < rank; d++) {
        kernel[d] = l->kernel, stride[d] = l->stride, dilation[d] = l->dilation;
        pads[d] = pads[rank + d] = l->pad;
    }
    const tn_attr attrs[] = {
        tn_attr_ints("stride", stride, rank), tn_attr_ints("dilation", dilation, rank),
        weight ? tn_attr_int("groups", l->groups) : tn_attr_ints("kernel", kernel, rank)};
    tn_tensor *padding = tn_ints(s, pads, 2 * rank);
    if (weight) return tn_apply(s, v->op, OPERANDS(x, weight, TN_NONE, padding), attrs, 3);
    return tn_apply(s, v->op, OPERANDS(v->rectifies ? tn_relu(s, x) : x, padding), attrs, 3);
}

static tn_tensor *laid_out(tn_scope *s, const variant *v, tn_tensor *x) {
    if (!v->channels_last) return x;
    return tn_movedim(s, tn_contiguous(s, tn_movedim(s, x, 1, -1)), -1, 1);
}

/* The gradient of the weight, or else of the input, for a seed that depends on the result. */
static tn_tensor *differentiate(tn_scope *s, tn_tensor *x, const void *context) {
    const variant *v = context;
    const layer *l = v->layer;
    tn_dims shape = tn_shape(x);
    for (int d = 0; d < shape.rank && l->groups; d++) {
        shape.size[d] = d == 0 ? l->filters : d == 1 ? shape.size[1] / l->groups : l->kernel;
    }
    x = laid_out(s, v, tn_round(s, tn_mul(s, x, tn_int(s, 3)))); /* with many ties */
    tn_tensor *goal = tn_require_grad(s, l->groups ? tn_clone(s, weights(s, shape)) : x), *found;
    tn_tensor *y = forward(s, v, x, l->groups ? goal : NULL);
    tn_tensor *seed = tn_add(s, weights(s, tn_shape(y)),
                             tn_clamp(s, tn_detach(s, y), tn_int(s, -1), tn_int(s, 1)));
    tn_gradients(s, y, &goal, 1,
                 &(tn_backward_options){sizeof(tn_backward_options), .seed = laid_out(s, v, seed)},
                 &found);
    return found;
}

static void compare(variant v) {
    tn_dims shape = {0};
    while (shape.rank < 5 && v.layer->shape[shape.rank]) shape.rank++;
    shape = tn_dims_of(shape.rank, v.layer->shape);
    char name[160];
    snprintf(name, sizeof name, "the gradient of %s%s is right for %s%s", v.op,
             v.rectifies ? " after relu" : "", v.layer->name,
             v.channels_last ? ", channels-last" : "");
    compare_both_ways(&(comparison){differentiate, &v, shape, .tolerance = 1e-5}, name);
}

/* A result and the gradients of `goals`, as one vector, each part scaled to a largest value of 1.
 */
static tn_tensor *with_gradients(tn_scope *s, tn_tensor *y, tn_tensor *const *goals, int count) {
    tn_tensor *parts[8] = {tn_detach(s, y)};
    const tn_backward_options options = {sizeof options, .seed = weights(s, tn_shape(y))};
    tn_gradients(s, y, goals, count, &options, parts + 1);
    for (int i = 0; i <= count; i++) {
        tn_tensor *size = tn_where(s, tn_isfinite(s, parts[i]), tn_abs(s, parts[i]), tn_int(s, 0));
        parts[i] = tn_flatten(s, tn_div(s, parts[i], tn_max(s, size)), 0, -1);
    }
    return tn_cat(s, parts, count + 1, 0);
}

static tn_tensor *leaf(tn_scope *s, tn_dims shape, double size) {
    return tn_require_grad(s, tn_clone(s, constant(s, TN_F32, shape, -size, size)));
}

/* `context` points to what is added to one element of the input. */
static tn_tensor *trained_convolution(tn_scope *s, tn_tensor *x, const void *context) {
    tn_tensor *places = tn_view(s, tn_arange(s, 0, (double)tn_numel(x), 1, TN_I64), tn_shape(x));
    tn_tensor *spoilt = tn_add(s, x, tn_float(s, *(const double *)context));
    x = tn_where(s, tn_eq(s, places, tn_int(s, 0)), spoilt, x);
    tn_tensor *goals[] = {tn_require_grad(s, x), leaf(s, TN_DIMS(24, tn_size(x, 1), 3, 3), 1)};
    tn_tensor *y = tn_conv2d(s, x, goals[1], TN_NONE, TN_DIMS(), TN_DIMS(1), TN_DIMS(), 1);
    return with_gradients(s, y, goals, 2);
}

/* The input lies far from zero, where a sum of squares would cancel. */
static tn_tensor *trained_norm(tn_scope *s, tn_tensor *x, const void *context) {
    const variant *v = context;
    const bool by_channel = v->op[0] == 'b';
    const tn_dims size = TN_DIMS(tn_size(x, by_channel ? 1 : -1));
    x = tn_require_grad(s, laid_out(s, v, tn_add(s, x, tn_int(s, 30))));
    tn_tensor *goals[] = {x, leaf(s, size, 2), leaf(s, size, 1)};
    tn_tensor *y = by_channel
                       ? tn_batch_norm(s, x, TN_NONE, TN_NONE, goals[1], goals[2], true, 0.1, 1e-5)
                       : tn_layer_norm(s, x, size, goals[1], goals[2], 1e-5);
    return with_gradients(s, y, goals, 3);
}

typedef struct recurrent_variant {
    const char *kind;
    int gates;
    bool reverse;
} recurrent_variant;

static tn_tensor *trained_recurrent(tn_scope *s, tn_tensor *x, const void *context) {
    const recurrent_variant *v = context;
    enum { HIDDEN = 70 };
    const tn_dims state = TN_DIMS(tn_size(x, 1), HIDDEN);
    tn_tensor *in[7] = {tn_require_grad(s, tn_clone(s, x))}, *out[3];
    in[1] = leaf(s, TN_DIMS(v->gates * HIDDEN, tn_size(x, 2)), 0.3);
    in[2] = leaf(s, TN_DIMS(v->gates * HIDDEN, HIDDEN), 0.1);
    for (int i = 3; i < 7; i++) in[i] = leaf(s, i < 5 ? TN_DIMS(v->gates * HIDDEN) : state, 0.5);
    tn_call(s, tn_op_find("recurrent"), in, 7,
            SETTINGS(tn_attr_string("kind", v->kind), tn_attr_int("reverse", v->reverse)), out, 3);
    return with_gradients(s, tn_add(s, out[0], tn_mul(s, out[1], out[2])), in, 7);
}

static void compare_layers(void) {
    const double additions[] = {0, INFINITY};
    for (int i = 0; i < 2; i++) {
        compare_both_ways(
            &(comparison){trained_convolution, &additions[i], TN_DIMS(3, 20, 16, 15),
                          .tolerance = 2e-5},
            i ? "an infinite pixel spoils only the gradients of the taps that read it"
              : "a convolution of weights that learn is right both ways by Winograd's method");
    }
    const tn_dims shapes[] = {TN_DIMS(70, 5, 11, 13), TN_DIMS(2, 2, 9001), TN_DIMS(41, 1030)};
    char name[160];
    for (int i = 0; i < 9; i++) {
        const variant v = {.op = i % 3 ? "batch_norm" : "layer_norm", .channels_last = i % 3 == 2};
        snprintf(name, sizeof name, "%s and its gradients are right on %.40s%s", v.op,
                 tn_dims_text(&shapes[i / 3]).text, v.channels_last ? ", channels-last" : "");
        compare_both_ways(&(comparison){trained_norm, &v, shapes[i / 3], .tolerance = 3e-5}, name);
    }
    static const recurrent_variant layers[] = {
        {"lstm", 4, false}, {"lstm", 4, true}, {"gru", 3, true}, {"rnn", 1, false}};
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
        snprintf(name, sizeof name, "the gradients of a%s %s layer are right over blocks of units",
                 layers[i].reverse ? " reversed" : "n ordinary", layers[i].kind);
        compare_both_ways(
            &(comparison){trained_recurrent, &layers[i], TN_DIMS(3, 39, 5), .tolerance = 1e-5},
            name);
    }
}

int main(void) {
    compare_layers();
    for (int last = 0; last < 2; last++) {
        for (size_t i = 0; i < sizeof convolutions / sizeof *convolutions; i++) {
            compare((variant){&convolutions[i], "convolution", last, false});
        }
        for (size_t i = 0; i < sizeof pools / sizeof *pools; i++) {
            compare((variant){&pools[i], "max_pool", last, false});
            compare((variant){&pools[i], "max_pool", last, true});
            compare((variant){&pools[i], "avg_pool", last, false});
        }
    }
    return tap_done();
}
