/* A layer: a matrix product or convolution with the operators that follow it fused in. */
#ifndef TENON_SIMD_GEMM_LAYER_H
#define TENON_SIMD_GEMM_LAYER_H

#include "backends/simd/fuse/epilogue_chain.h"
#include "backends/simd/quant/outliers.h"

#include <tenon/epilogue.h>

/* A layer's inputs. A plain operator has only the first few; a claim has all, if only as absent. */
enum {
    LAYER_INPUT = TN_LAYER_INPUT,
    LAYER_WEIGHT = TN_LAYER_WEIGHT,
    LAYER_BIAS = TN_LAYER_BIAS,
    LAYER_PADS = TN_LAYER_PADS,
    LAYER_RESIDUAL = TN_LAYER_RESIDUAL,
    LAYER_INPUT_ZERO, /* of an integer layer: one zero point, where that is not constant, */
    LAYER_FACTOR,     /* and likewise a scale for the sums, or one for each channel */
    LAYER_ADDEND,     /* bytes to add to its quantized result */
    LAYER_INPUTS
};

/* A separable convolution has its depthwise layer's, and then each pointwise one's weight
 * and bias. */
enum {
    SEPARABLE_EXPAND = LAYER_INPUTS,
    SEPARABLE_PROJECT = SEPARABLE_EXPAND + 2,
    SEPARABLE_INPUTS = SEPARABLE_PROJECT + 2
};

static inline const tn_operand *layer_input(const tn_job *job, int index) {
    return index < job->input_count && tn_operand_present(job->inputs[index]) ? job->inputs[index]
                                                                              : NULL;
}

/* A layer's epilogue in one run. Kernels apply the activation and the residual; the scale and the
 * shift are in the weights and the bias by then. */
typedef struct bound_epilogue {
    tn_epilogue steps;
    const float *residual;       /* laid out as the output; or NULL */
    const epilogue_chain *chain; /* or NULL */
    const float *result;         /* where the output starts, for the chain */
} bound_epilogue;

typedef struct weight_store weight_store;
typedef struct shared_weights shared_weights;

/* job->prepared, where there is one. */
typedef struct layer {
    struct layer *earlier;  /* in the same claim, which this one owns; or NULL */
    tn_epilogue epilogue;   /* from a claim; `prepare` folds its scale and shift in */
    epilogue_chain *chain;  /* or NULL */
    float *weights;         /* packed; NULL unless they are constant */
    weight_store *store;    /* owns `weights`, unless it is NULL */
    shared_weights *shared; /* NULL, or their entry among those of all plans */
    int64_t words, expected_bytes;
    float *lifted; /* `weights` times LIFT, if this CPU would be slow on them; else NULL */
    bool has_nonfinite_weights; /* some weight that could meet the padding is not finite */
    float *bias;
    gemm_type type;           /* of the packed weights */
    int winograd_size;        /* the tile size, if the weights are transformed; else 0 */
    int line_axis, line_taps; /* for Winograd's method along one axis; else no taps */
    float *widened;           /* contiguous weights to pack instead of quantized ones */

    /* For an integer layer, which applies the scale and the shift on each run. */
    int32_t *weight_zero_points;
    uint32_t *weight_sums;
    outlier_list *outliers; /* for each panel of each group */
    int64_t panel_count;
    uint8_t input_zero_point;
    quant_params out_quant;
    quantized_sum sum;  /* if it has an addend, */
    int sum_zero_point; /* and then the output's */
} layer;

static inline bool scales_to_i16(const tn_scope *s) {
    return tn_scope_precision(s) == TN_PRECISION_FAST && simd.isa.gemm[GEMM_SCALED_I16];
}

/* The fastest way that this level has to multiply quantized bytes. */
static inline gemm_type gemm_type_for_bytes(void) {
    if (simd.isa.gemm[GEMM_U8S8_VNNI]) return GEMM_U8S8_VNNI;
    return simd.isa.gemm[GEMM_U8S8_MADDUBS] ? GEMM_U8S8_MADDUBS : GEMM_I16;
}

/* Gives the job a layer if it has none, with a constant bias and the shift folded into layer->bias.
 * Gives NULL on failure. */
layer *layer_prepare(tn_job *job, int64_t channels);
bool layer_fold_bias(tn_scope *s, layer *l, const tn_operand *bias, int64_t channels);
void layer_release(void *prepared);

/* Sets l->weights to so many unset words. */
tn_status layer_allocate(const tn_job *job, layer *l, int64_t words);

/* Undoes the store's last layer_allocate, which must have been for this layer. */
void layer_deallocate(layer *l);

/* Once l->weights are final: replaces them by equal ones that another layer has, if any does. */
void layer_share(const tn_job *job, layer *l);
void layer_free_weights(layer *l);

/* A store has its maker as an owner, and each layer whose weights it has been told to expect. */
weight_store *store_new(tn_scope *s);
void store_expect(weight_store *store, layer *l, int64_t bytes);
weight_store *store_retain(weight_store *store);
void store_release(weight_store *store);

/* The bias as a contiguous vector, or NULL. Where it must be copied, `memory` has the copy. */
const float *layer_bias(const tn_job *job, int64_t channels, scratch *memory);

/* The epilogue of a layer that has no residual. */
static inline bound_epilogue layer_epilogue(const layer *l) {
    return (bound_epilogue){.steps = l->epilogue, .chain = l->chain};
}

/* Micro-kernels add a residual that comes first, and clamp. epilogue_finish does the rest, on
 * `count` elements from `offset`. */
static inline const float *early_residual(const bound_epilogue *e, int64_t offset) {
    return e->residual && e->steps.residual == TN_RESIDUAL_FIRST ? e->residual + offset : NULL;
}

static inline bool epilogue_clamps(const bound_epilogue *e) {
    return e->steps.activation.kind == TN_ELEMENTWISE_CLAMP;
}

static inline void epilogue_bounds(const bound_epilogue *e, float *low, float *high) {
    *low = epilogue_clamps(e) ? (float)e->steps.activation.p : -INFINITY;
    *high = epilogue_clamps(e) ? (float)e->steps.activation.q : INFINITY;
}

static inline bool activation_is_late(const tn_epilogue *e) {
    return e->activation.kind != TN_ELEMENTWISE_IDENTITY &&
           e->activation.kind != TN_ELEMENTWISE_CLAMP;
}

static inline bool epilogue_has_finish(const bound_epilogue *e) {
    return activation_is_late(&e->steps) || e->chain || e->steps.residual == TN_RESIDUAL_LAST;
}

static inline void epilogue_finish(const bound_epilogue *e, float *out, int64_t offset,
                                   int64_t count) {
    out += offset;
    if (activation_is_late(&e->steps)) apply(&e->steps.activation, out, out, out, count);
    if (e->chain) epilogue_chain_apply(e->chain, out, out - e->result, count);
    if (e->residual && e->steps.residual == TN_RESIDUAL_LAST) {
        simd.isa.map[MAP_add](out, out, e->residual + offset, count, 0, 0);
    }
}

/* Where a kernel writes, which is always without gaps and in the order that suits it. That is the
 * job's output if it can be. If not, or if the residual lies otherwise, a second pass follows. */
typedef struct target {
    tn_operand operand;
    bound_epilogue epilogue; /* what the kernel itself applies */
    bool staged, deferred;
    float scale; /* for the sums of a lifted layer, whose bias is left to the second pass */
} target;

/* `shape` is the result's before a residual broadcasts it; `order` is as for dense_strides.
 * `adds_early` says whether the kernel can add a residual before the activation. */
void target_lay_out(target *t, const tn_job *job, const tn_dims *shape, const int32_t *order,
                    bool adds_early, scratch *memory);
void target_finish(const target *t, const tn_job *job);

static inline bool convolves(const tn_job *job) {
    return job->inputs[LAYER_WEIGHT]->shape.rank > 2;
}

/* An integer kernel has `data` if its weights are [out, in, ...], and none if they are
 * [in, out]. */
static inline int filter_dim(const tn_job *job) { return job->data ? 0 : 1; }

tn_status prepare_integer(tn_job *job);

/* A convolution's `prepare`, without lifting. */
tn_status prepare_filters(tn_job *job);

/* The kernels that claims use. */
enum { MAX_BYTE_LINES = 64 }; /* the taps of integer_depthwise along z and y */
extern const tn_kernel integer_depthwise, integer_convolution, integer_matmul, integer_linear;
extern const tn_kernel fused_convolution, fused_matmul, fused_linear, separable_convolution;
extern const tn_kernel fused_transposed;

/* Claims every layer that has something to fuse or to pack, and then chains of elementwise
 * operators. */
tn_status claim_layers(tn_scope *s, tn_offer *offer);
tn_status claim_chains(tn_scope *s, tn_offer *offer);

#endif
