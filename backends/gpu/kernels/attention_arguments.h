/* The arguments of attention's kernels. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_ATTENTION_ARGUMENTS_H
#define TENON_GPU_KERNELS_ATTENTION_ARGUMENTS_H

/* The buffers, which but for the last are also the operands. The backward pass has no `keep`. */
enum {
    ATTENTION_OUTPUT, /* or the gradient of the query or of the key */
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_MASK,
    ATTENTION_KEEP,
    ATTENTION_RESULT = ATTENTION_KEEP,         /* for the query's gradient */
    ATTENTION_VALUE_GRADIENT = ATTENTION_KEEP, /* beside the key's */
    ATTENTION_GRADIENT,                        /* of the result */
    ATTENTION_SCRATCH
};

/* What becomes of a query whose softmax is NaN. */
enum { ATTENTION_NAN_STAYS, ATTENTION_NAN_WEIGHTS_ARE_ZERO, ATTENTION_ZEROS_IF_ALL_MASKED };

#define ATTENTION_BATCH_RANK 6

/* A batch of matrices, with its strides in elements. */
typedef struct attention_operand {
    int64_t batch[ATTENTION_BATCH_RANK], head;
    int32_t row, column;
    int32_t columns;
    int32_t is_packed; /* its rows are adjacent elements, in whole and aligned packs */
} attention_operand;

/* A survey has a flag for each ATTENTION_SURVEY_KEYS keys: they or their values are not finite. */
#define ATTENTION_SURVEY_KEYS 64

/* Heads that share their keys and values are one matrix, so that those are read once: its row r is
 * query r / heads of head r % heads. The `rows` of each of the `batches` matrices are cut into
 * `blocks`, and its keys into `splits`; a group takes one of each. */
typedef struct attention_arguments {
    attention_operand operands[ATTENTION_SCRATCH];
    int64_t flags_at; /* in the scratch, in words, after the splits' sums or the rows' statistics */
    gpu_divisor extents[ATTENTION_BATCH_RANK]; /* of the batch, innermost first */
    gpu_divisor batches, heads, blocks, splits;
    int32_t batch_rank, rows, keys, keys_per_split;
    int32_t batch_is_inner; /* consecutive groups differ in their matrix, not in their block */
    int32_t mask_dtype, has_keep, is_causal, nan_rule;
    int32_t flag_count; /* for each matrix; with none, hidden keys are not skipped */

    /* Floats. A weight is 2^((score - maximum) * to_log2 - headroom), and without MASKED a score
     * lacks its scale. The headroom keeps a sum of weighted values from overflowing. */
    uint32_t scale, to_log2, headroom;
} attention_arguments;

#endif
