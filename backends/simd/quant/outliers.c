/* Splitting the outliers from integer weights, and adding their products to a tile. */
#include "backends/simd/quant/outliers.h"

static void append_outlier(outlier_list *list, outlier item) {
    if (list->count == list->capacity) {
        const int64_t capacity = max(16, 2 * list->capacity);
        outlier *larger = tn_realloc(NULL, list->at, (size_t)capacity, sizeof *larger);
        list->failed |= !larger;
        if (!larger) return;
        list->at = larger;
        list->capacity = capacity;
    }
    list->at[list->count++] = item;
}

/* Truncates one run to bytes, and gives whether it has no outlier. */
static bool run_fits_bytes(int8_t *restrict out, const int16_t *restrict weights,
                           bool limits_pairs) {
    uint16_t out_of_range = 0, pair_too_large = 0;
    for (int i = 0; i < OUTLIER_RUN; i++) {
        out[i] = (int8_t)weights[i];
        out_of_range |= (uint16_t)(weights[i] + 128) >> 8;
    }
    for (int i = 0; i < OUTLIER_RUN / 2; i++) {
        pair_too_large |=
            (uint16_t)(weights[2 * i] + weights[2 * i + 1] + MAX_PAIR_SUM) > 2 * MAX_PAIR_SUM;
    }
    return !out_of_range && !(limits_pairs && pair_too_large);
}

int64_t split_outliers(int8_t *out, const int16_t *weights, int64_t count, gemm_type type,
                       outlier_list *list, outlier first) {
    const bool limits_pairs = type == GEMM_U8S8_MADDUBS;
    int64_t found = 0;
    for (int64_t run = 0; run < count; run += OUTLIER_RUN) {
        if (run_fits_bytes(out + run, weights + run, limits_pairs)) continue;
        for (int64_t i = run; i < run + OUTLIER_RUN; i++) {
            int64_t kept = max(INT8_MIN, min(weights[i], INT8_MAX));
            if (limits_pairs && i % 2) {
                const int64_t pair_sum = max(-MAX_PAIR_SUM, min(out[i - 1] + kept, MAX_PAIR_SUM));
                kept = pair_sum - out[i - 1];
            }
            out[i] = (int8_t)kept;
            if (kept == weights[i]) continue;
            found++;
            const outlier item = {first.position + i, first.column, (int32_t)(weights[i] - kept)};
            if (list) append_outlier(list, item);
        }
    }
    return found;
}

void add_outliers(const outlier_list *list, const gemm_tile *t) {
    typedef uint32_t __attribute__((may_alias)) sum;
    const int64_t segment_bytes = t->k * 4, count = list->count;
    const int rows = t->m;
    if (count == 0) return;
    const uint8_t *a[MR];
    for (int r = 0; r < MR; r++) a[r] = (const uint8_t *)t->a[r < rows ? r : 0];
    sum *const c = (sum *)t->c;
    const outlier *const outliers = list->at;
    const int64_t *const offsets = t->a_offsets;
    for (int64_t i = 0, segment = 0, start = 0; i < count; i++) {
        const outlier item = outliers[i];
        if (item.position < start || item.position >= start + segment_bytes) {
            segment = item.position / segment_bytes;
            start = segment * segment_bytes;
        }
        const int64_t byte = offsets[segment] * 4 + item.position - start;
#pragma GCC unroll 6
        for (int r = 0; r < MR; r++)
            c[r * NC + item.column] += (uint32_t)(item.amount * a[r][byte]);
    }
}
