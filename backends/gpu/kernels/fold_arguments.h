/* The arguments of reductions and scans. Both the host and the kernels read this file. */
#ifndef TENON_GPU_KERNELS_FOLD_ARGUMENTS_H
#define TENON_GPU_KERNELS_FOLD_ARGUMENTS_H

#include "wide_arguments.h"

/* What a kernel keeps of the elements so far. It is compiled for one of these, as KEEPS. */
#define KEEPS_TOTAL 0   /* a sum or a product */
#define KEEPS_EXTREME 1 /* the largest term and its index */
#define KEEPS_PAIR 2    /* two floats and a count */

enum {
    FOLD_SUM,
    FOLD_PRODUCT,
    FOLD_FIRST_EXTREME, /* of equal terms, and NaNs, the first wins */
    FOLD_LAST_EXTREME,
    FOLD_MOMENTS, /* the mean, and the squared distances from it */
    FOLD_LOGSUMEXP,
    FOLD_MEAN_OF_NUMBERS,
    FOLD_RANGE /* the largest element and the smallest */
};

/* What a float becomes before it is folded. */
enum { TERM_PLAIN, TERM_ABSOLUTE, TERM_SQUARE, TERM_NONZERO, TERM_NAN_IS_ZERO };

typedef struct fold_rule {
    /* Integers: their bits are xored with this, which extends a sum's sign or orders extremes as
     * unsigned. Floats: if not 0, an extreme is that of the negated terms. */
    uint64_t flip;
    uint64_t divisor, epsilon; /* numbers, for the result */
    int32_t op, term, from, to;
    int32_t takes_root, normalizes; /* the latter: 1 / sqrt(result + epsilon) */
} fold_rule;

/* reduce: the results, the input, the parts' states [results, parts], and second results: the
 * extremes' indices, the means or the smallest elements. Either kind of result may be absent.
 *
 * The walk's first `line_rank` dimensions run along a line, in `steps`, and the others from line to
 * line. One of them counts chunks: the first or, if `across`, the one after the line's, and a team
 * then reduces a chunk of neighbouring lines. */
enum { REDUCE_INPUT, REDUCE_RESULT, REDUCE_CHUNK, REDUCE_OPERANDS };
enum { REDUCE_WHOLE_LINES, REDUCE_TO_STATES, REDUCE_FROM_STATES };
typedef struct reduce_arguments {
    fold_rule rule;
    chunking chunks;
    int64_t span, lines, steps, part_steps;
    int64_t item_strides[2]; /* within a chunk, of the input and the results */
    uint32_t blocks, parts;  /* a group takes one part of one block of lines */
    int32_t stage, line_rank, across, has_first, has_second;
    gpu_team team;
    wide_walk walk;
} reduce_arguments;

/* scan: the results, the input, the parts' states [lines, parts], and the extremes' indices. The
 * walk goes from line to line, for the input and the results. */
enum { SCAN_TO_STATES, SCAN_STATES, SCAN_TO_RESULTS };
typedef struct scan_arguments {
    fold_rule rule;
    int64_t span, lines, length, part_length, strides[2];
    uint32_t blocks, parts, rounds;
    int32_t stage;
    gpu_team team;
    wide_walk walk;
} scan_arguments;

#endif
