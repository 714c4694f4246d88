/* Cutting integer weights down to bytes, and making up for it. */
#include "backends/simd/quant/outliers.h"

static void note(outlier_list *list, outlier item) {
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

/* Of a fixed length, so that the compiler uses vectors. Gives whether all were fit to be bytes. */
static bool narrow_run(int8_t *restrict out, const int16_t *restrict weights, bool tame) {
    uint16_t outside = 0, wild = 0;
    for (int i = 0; i < OUTLIER_RUN; i++) {
        out[i] = (int8_t)weights[i];
        outside |= (uint16_t)(weights[i] + 128) >> 8;
    }
    for (int i = 0; i < OUTLIER_RUN / 2; i++) {
        wild |= (uint16_t)(weights[2 * i] + weights[2 * i + 1] + MAX_PAIR_SUM) > 2 * MAX_PAIR_SUM;
    }
    return !outside && !(tame && wild);
}

int64_t split_outliers(int8_t *out, const int16_t *weights, int64_t count, gemm_type kind,
                       outlier_list *list, outlier first) {
    const bool tame = kind == GEMM_U8S8_MADDUBS;
    int64_t cuts = 0;
    for (int64_t run = 0; run < count; run += OUTLIER_RUN) {
        if (narrow_run(out + run, weights + run, tame)) continue;
        for (int64_t i = run; i < run + OUTLIER_RUN; i++) {
            int64_t kept = max(INT8_MIN, min(weights[i], INT8_MAX));
            if (tame && i % 2)
                kept = max(-MAX_PAIR_SUM, min(out[i - 1] + kept, MAX_PAIR_SUM)) - out[i - 1];
            out[i] = (int8_t)kept;
            if (kept == weights[i]) continue;
            cuts++;
            if (list)
                note(list,
                     (outlier){first.position + i, first.column, (int32_t)(weights[i] - kept)});
        }
    }
    return cuts;
}

void add_outliers(const outlier_list *list, const gemm_tile *t) {
    typedef uint32_t __attribute__((may_alias)) sum;
    const int64_t segment_bytes = t->k * 4, count = list->count;
    const int rows = t->m;
    if (count == 0) return;
    const uint8_t *left[MR];
    for (int r = 0; r < MR; r++) left[r] = (const uint8_t *)t->a[r < rows ? r : 0];
    sum *const out = (sum *)t->c;
    const outlier *const cuts = list->at;
    const int64_t *const offsets = t->a_offsets;
    for (int64_t i = 0, segment = 0, start = 0; i < count; i++) {
        const outlier e = cuts[i];
        if (e.position < start || e.position >= start + segment_bytes) {
            segment = e.position / segment_bytes;
            start = segment * segment_bytes;
        }
        const int64_t byte = offsets[segment] * 4 + e.position - start;
#pragma GCC unroll 6
        for (int r = 0; r < MR; r++) out[r * NC + e.column] += (uint32_t)(e.amount * left[r][byte]);
    }
}
