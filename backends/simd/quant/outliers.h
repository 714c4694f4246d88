/* Outlier-aware quantized GEMM: B = a dense matrix of bytes + a sparse matrix of outliers.
 *
 * A weight less its zero point may not fit a signed byte, and without VNNI each pair of weights
 * must also keep to MAX_PAIR_SUM. Trained weights seldom break either rule. Those that do are
 * clamped, and the remainders are multiplied separately, so the sums stay exact. */
#ifndef TENON_SIMD_QUANT_OUTLIERS_H
#define TENON_SIMD_QUANT_OUTLIERS_H

#include "backends/simd/simd.h"

typedef struct outlier {
    int64_t position; /* along k, in bytes */
    int32_t column;   /* in the panel */
    int32_t amount;
} outlier;

/* The outliers of one panel. */
typedef struct outlier_list {
    outlier *at;
    int64_t count, capacity;
    bool failed; /* for want of memory */
} outlier_list;

/* With more than one outlier in so many weights, GEMM_I16 is faster. */
enum { MIN_WEIGHTS_PER_OUTLIER = 300 };

/* Weights are split in runs of this length, which the compiler vectorizes. */
enum { OUTLIER_RUN = 16 };

/* Clamps `count` weights of one column into bytes, and gives the number of outliers. `count` is a
 * multiple of OUTLIER_RUN. Unless `list` is NULL, the outliers are appended to it, with the column
 * of `first` and positions counted from that of `first`. */
int64_t split_outliers(int8_t *out, const int16_t *weights, int64_t count, gemm_type type,
                       outlier_list *list, outlier first);

/* Adds A times the outliers to a tile that has just been multiplied over all of k. Its C is i32
 * [MR, NC]; rows past t->m get garbage. */
void add_outliers(const outlier_list *list, const gemm_tile *t);

#endif
