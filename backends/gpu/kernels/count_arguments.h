/* The arguments of the kernels that count and pick elements. Both the host and the kernels read
 * this file. */
#ifndef TENON_GPU_KERNELS_COUNT_ARGUMENTS_H
#define TENON_GPU_KERNELS_COUNT_ARGUMENTS_H

#include "wide_arguments.h"

/* nonzero: the indices [found, rank], the contiguous input, and a count for each tile: to write it
 * or, summed over the tiles, to read. The walk has the input's dimensions, and no operand. */
#define NONZERO_ROUNDS 2
#define NONZERO_TILE(bytes) (NONZERO_ROUNDS * GROUP_SIZE * RUN_OF(bytes))
typedef struct nonzero_arguments {
    int64_t count;
    uint64_t magnitude; /* an element's bits but a float's sign */
    gpu_divisor rank;
    int32_t writes;
    wide_walk walk;
} nonzero_arguments;

/* histogram: the counts as i64, which start at zero, and the contiguous input. An integer is its
 * own bin, and floats fall into equal bins from `low` to `high`, which are numbers. */
#define LOCAL_BINS 4096
#define HISTOGRAM_ITEMS 8
typedef struct histogram_arguments {
    int64_t count, bins;
    uint64_t low, high;
    int32_t dtype, unused;
} histogram_arguments;

/* suppress: whether each box is kept and whether it is removed, both [batch, classes, count] in the
 * order of the scores; the boxes, the scores and their boxes in that order, the two thresholds, and
 * the tallies: the last round in which a class went on, plus one, and then the boxes that each has
 * kept [batch, classes, rounds + 1]. A round settles GROUP_SIZE boxes of each class.
 *
 * With NAMES, buffer 0 instead has rows of (batch, class, place in that order), and the last of
 * each becomes the box. */
typedef struct suppress_arguments {
    int64_t rows;
    uint32_t classes, count, limit, round, rounds;
    int32_t dtype, has_lowest;
} suppress_arguments;

#endif
