/* Integer weights as bytes, although a few of them do not fit.
 *
 * A weight less its zero point may leave a signed byte's range; and without VNNI, the instruction
 * that multiplies bytes saturates unless each pair of weights is tame. Trained weights seldom break
 * either rule. Those that do are cut down, and what was cut is multiplied apart, so sums stay
 * exact. */
#ifndef TENON_SIMD_QUANT_OUTLIERS_H
#define TENON_SIMD_QUANT_OUTLIERS_H

#include "backends/simd/simd.h"

typedef struct outlier {
    int64_t position; /* along the depth, in bytes */
    int32_t column;   /* in the panel */
    int32_t amount;
} outlier;

/* What was cut from one panel. */
typedef struct outlier_list {
    outlier *at;
    int64_t count, capacity;
    bool failed; /* for want of memory */
} outlier_list;

/* Past one weight in so many, i16 weights are faster. */
enum { MIN_WEIGHTS_PER_OUTLIER = 300 };

/* Narrows `count` weights, a multiple of OUTLIER_RUN, and gives how many it cut. Unless `list` is
 * NULL, it adds those to it, with their positions counted from `first`. */
enum { OUTLIER_RUN = 16 };
int64_t split_outliers(int8_t *out, const int16_t *weights, int64_t count, gemm_type kind,
                       outlier_list *list, outlier first);

/* Adds the list's products to a tile that has just been multiplied over the whole depth, into
 * [MR, NC] sums. Rows that the tile lacks get nothing of use. */
void add_outliers(const outlier_list *list, const gemm_tile *t);

#endif
