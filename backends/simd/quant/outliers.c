/* Cutting integer weights down to bytes, and making up for it. */
#include "backends/simd/quant/outliers.h"

static void note(excess_list *list, excess item) {
    if (list->count == list->capacity) {
        const int64_t capacity = most(16, 2 * list->capacity);
        excess *larger = tn_realloc(NULL, list->at, (size_t)capacity, sizeof *larger);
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
    for (int i = 0; i < EXCESS_RUN; i++) {
        out[i] = (int8_t)weights[i];
        outside |= (uint16_t)(weights[i] + 128) >> 8;
    }
    for (int i = 0; i < EXCESS_RUN / 2; i++) {
        wild |= (uint16_t)(weights[2 * i] + weights[2 * i + 1] + TAME_SUM) > 2 * TAME_SUM;
    }
    return !outside && !(tame && wild);
}

int64_t excess_cut(int8_t *out, const int16_t *weights, int64_t count, word_kind kind,
                   excess_list *list, excess first) {
    const bool tame = kind == WORD_TAME_BYTES;
    int64_t cuts = 0;
    for (int64_t run = 0; run < count; run += EXCESS_RUN) {
        if (narrow_run(out + run, weights + run, tame)) continue;
        for (int64_t i = run; i < run + EXCESS_RUN; i++) {
            int64_t kept = most(INT8_MIN, least(weights[i], INT8_MAX));
            if (tame && i % 2)
                kept = most(-TAME_SUM, least(out[i - 1] + kept, TAME_SUM)) - out[i - 1];
            out[i] = (int8_t)kept;
            if (kept == weights[i]) continue;
            cuts++;
            if (list)
                note(list,
                     (excess){first.position + i, first.column, (int32_t)(weights[i] - kept)});
        }
    }
    return cuts;
}

void excess_add(const excess_list *list, const tile *t) {
    typedef uint32_t __attribute__((may_alias)) sum;
    const int64_t segment_bytes = t->depth * 4, count = list->count;
    const int rows = t->rows;
    if (count == 0) return;
    const uint8_t *left[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) left[r] = (const uint8_t *)t->left[r < rows ? r : 0];
    sum *const out = (sum *)t->out;
    const excess *const cuts = list->at;
    const int64_t *const offsets = t->offsets;
    for (int64_t i = 0, segment = 0, start = 0; i < count; i++) {
        const excess e = cuts[i];
        if (e.position < start || e.position >= start + segment_bytes) {
            segment = e.position / segment_bytes;
            start = segment * segment_bytes;
        }
        const int64_t byte = offsets[segment] * 4 + e.position - start;
#pragma GCC unroll 6
        for (int r = 0; r < TILE_ROWS; r++)
            out[r * PANEL + e.column] += (uint32_t)(e.amount * left[r][byte]);
    }
}
