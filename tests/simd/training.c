/* The kernels of training, at sizes that reach each way of cutting up their work. */
#include "tests/simd/networks.h"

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

int main(void) {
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
