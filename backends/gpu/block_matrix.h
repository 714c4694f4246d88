/* Matrices that are quantised by blocks: describing one to the kernels, and multiplying by it. */
#ifndef TENON_GPU_BLOCK_MATRIX_H
#define TENON_GPU_BLOCK_MATRIX_H

#include <tenon/match.h>

#include "backends/gpu/kernels/block_arguments.h"
#include "backends/gpu/operators.h"

/* The inputs of quantized_linear. */
enum { BLOCKS_INPUT, BLOCKS_WEIGHT, BLOCKS_SCALES, BLOCKS_ZEROS, BLOCKS_BIAS };

/* A weight as tn_quantized_weight has it. An absent part has the dtype 0. */
typedef struct block_weight {
    const char *format;
    int64_t block_size;
    tn_dims shape; /* of the codes */
    tn_dtype dtype, scale_dtype, zero_dtype;
    bool has_one_zero;
    float known_zero; /* without zero points */
} block_weight;

/* False if the kernels cannot take it. Otherwise its planes start at `*bytes`, which moves on. */
bool block_describe(const block_weight *weight, block_source_arguments *source, size_t *bytes);

/* Writes the planes from the codes, the scales and the zero points. */
tn_status block_repack(const tn_job *job, const block_source_arguments *source, gpu_memory planes,
                       const gpu_memory parts[3]);

/* Products of one input with matrices that lie in the same memory. Each gives one of the job's
 * outputs. They have at most two layouts, or one if it is of floats. */
typedef struct block_product {
    int count;
    block_source_arguments matrices[BLOCK_MATRICES];
    tn_dtype round_to;
    int before; /* a BEFORE_, whose other operand is the job's second input */
    float eps;
} block_product;

/* The scratch for the prepared input. */
size_t block_input_bytes(const tn_job *job, const block_product *product);

/* Where a product finds its operands, beside the job's first inputs. */
typedef struct block_operands {
    gpu_memory planes, prepared;
    bool planes_are_constant;
    const tn_operand *addends[BLOCK_MATRICES]; /* a bias, a tensor like the output, or NULL */
} block_operands;

tn_status block_multiply(const tn_job *job, const block_product *product, const block_operands *in);

/* For table.c. */
job_callback reshape_block_linear, run_block_linear, reshape_block_lookup, run_block_lookup;
bool accepts_blocks(const tn_job *job);

/* Claims a product with a constant weight, and what it can take with it. */
void claim_blocks(tn_scope *s, const tn_matcher *m, int index);

#endif
