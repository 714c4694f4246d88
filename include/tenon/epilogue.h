/* Epilogues: what a kernel does to the sums of a product or a convolution before it stores them. */
#ifndef TENON_EPILOGUE_H
#define TENON_EPILOGUE_H

#include <tenon/expression.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* A fused layer's inputs. `matmul`, `linear` and `convolution` have the first two, three and
 * four. */
enum {
    TN_LAYER_INPUT,
    TN_LAYER_WEIGHT,
    TN_LAYER_BIAS,
    TN_LAYER_PADS,
    TN_LAYER_RESIDUAL,
    TN_LAYER_INPUTS
};

typedef enum tn_residual {
    TN_RESIDUAL_NONE = 0,
    TN_RESIDUAL_FIRST = 1, /* activation(x + residual) */
    TN_RESIDUAL_LAST = 2   /* activation(x) + residual */
} tn_residual;

/* x = (sums + bias) * scale + shift, and then an activation and a residual in either order. With
 * all but `size` zero, it changes nothing. */
typedef struct tn_epilogue {
    size_t size;
    float *scale; /* [channels], or NULL; the epilogue's owner frees both with tn_free */
    float *shift;
    tn_elementwise activation; /* of one operand; relu comes as a clamp */
    tn_residual residual;
} tn_epilogue;

/* What a backend can run in the epilogue of one layer. */
typedef struct tn_epilogue_rules {
    size_t size;
    int32_t channel_dim; /* of the layer's output, counted from the front */

    /* Constant scales and shifts for each channel, batch norm among them, go into `scale` and
     * `shift`, except on f64. The backend may fold them into f32 weights and biases; whether they
     * would overflow halves is for it to check. */
    bool takes_affine;

    /* A vector that is added along the last dimension becomes the bias, if there is none. */
    bool takes_bias;

    /* An added tensor of the result's shape becomes the residual. Where sizes are unknown, either
     * may turn out to be broadcast to the other; `reshape` can then decline. */
    bool takes_residual;

    /* Whether it can run this activation; NULL if it runs none. */
    bool (*accepts)(const tn_elementwise *activation);
} tn_epilogue_rules;

/* Grows a fusion that ends at a layer through the nodes that follow, as far as the rules allow and
 * the values between are used nowhere else. The epilogue gets what they amount to, on top of any
 * scale and shift that it has, and the fusion has at least TN_LAYER_INPUTS inputs. Fails only for
 * want of memory; the epilogue's arrays must be freed even then. */
TN_API tn_status tn_match_epilogue(tn_scope *s, const tn_matcher *matcher,
                                   const tn_epilogue_rules *rules, tn_fusion *fusion,
                                   tn_epilogue *epilogue);

/* Gives the epilogue a shift of zeros and, if `scales`, a scale of ones, where it lacks them. Fails
 * only for want of memory. */
TN_API tn_status tn_epilogue_start_affine(tn_scope *s, tn_epilogue *epilogue, int64_t channels,
                                          bool scales);

TN_END_DECLS
#endif

#endif
