/* A layer of up to three quantized_linear that share an input, with what comes before and after. */
#ifndef TENON_SIMD_QUANT_BLOCK_LAYER_H
#define TENON_SIMD_QUANT_BLOCK_LAYER_H

#include "backends/simd/quant/block_matrix.h"

enum { MAX_PRODUCTS = 3, PRODUCT_BIAS = MATRIX_OPERANDS, PRODUCT_OPERANDS };

/* A claim's inputs. Those of a lone quantized_linear are the first of them. */
enum {
    BLOCK_INPUT,
    BLOCK_PRODUCTS, /* PRODUCT_OPERANDS for each */
    BLOCK_FACTOR = BLOCK_PRODUCTS + MAX_PRODUCTS * PRODUCT_OPERANDS,
    BLOCK_RESIDUAL, /* added to the result of an only product */
    BLOCK_INPUTS
};

typedef enum block_prologue {
    PROLOGUE_NONE,
    PROLOGUE_NORM, /* rms_norm(input) * factor, which may be absent */
    PROLOGUE_GATE  /* activation(input) * factor */
} block_prologue;

typedef struct block_layer {
    block_prologue prologue;
    double eps;
    tn_elementwise activation;
    tn_dtype round_to;
    int count;
    block_matrix *matrices[MAX_PRODUCTS]; /* all of floats of one dtype, or all of integers */
} block_layer;

void block_layer_release(void *prepared);

/* For claims. The lookup's `prepared` is a block_matrix that a layer packs, and its one input is
 * the indices. */
extern const tn_kernel fused_block_layer, packed_embedding;

/* rms_norm over the last dimension, by one method whatever the number of rows. */
extern const tn_kernel norm_by_rows;

tn_status claim_block_layers(tn_scope *s, tn_offer *offer);

/* The `run` and `reshape` of quantized_embedding. */
tn_status run_block_lookup(tn_job *job);
tn_status reshape_block_lookup(tn_job *job);

#endif
