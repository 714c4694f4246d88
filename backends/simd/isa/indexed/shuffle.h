/* Running a shuffle; see indexed.h. */
#ifndef TENON_SIMD_ISA_INDEXED_SHUFFLE_H
#define TENON_SIMD_ISA_INDEXED_SHUFFLE_H

#include "backends/simd/isa/indexed/layer.h"

#define SHUFFLE_VECTOR(type, permute)                                                              \
    type value, x, from;                                                                           \
    memcpy(&value, masks, sizeof value);                                                           \
    UNROLL for (int w = 0; w < windows; w++) {                                                     \
        memcpy(&x, in + window_at[w], sizeof x);                                                   \
        memcpy(&from, masks + (1 + w) * sizeof from, sizeof from);                                 \
        value |= permute(x, from);                                                                 \
    }                                                                                              \
    memcpy(out, &value, sizeof value)

INLINE void shuffle_vector(char *out, const char *in, const int64_t *window_at,
                           const uint8_t *masks, int unit, int windows) {
    if (unit == 1) {
        SHUFFLE_VECTOR(bytes16, permute_bytes);
    } else {
#ifdef PERMUTES_WORDS
        SHUFFLE_VECTOR(words, permute_words);
#endif
    }
}

INLINE void shuffle_by(const shuffle *program, char *out, int64_t out_step, const char *in,
                       int64_t in_step, const void *table, int64_t rows, int unit, int windows) {
    const int64_t width = unit == 1 ? 16 : VECTOR_BYTES, last = program->row_bytes - width;
    for (int64_t r = 0; r < rows; r++) {
        char *to = out + r * out_step;
        int64_t source = r;
        if (table) memcpy(&source, (const char *)table + 8 * r, sizeof source);
        const char *from = in + source * in_step;
        const int64_t *window_at = program->window_at;
        const uint8_t *masks = program->masks;
        for (int64_t at = 0; at < last; at += width) {
            shuffle_vector(to + at, from, window_at, masks, unit, windows);
            window_at += windows;
            masks += (1 + windows) * width;
        }
        shuffle_vector(to + last, from, window_at, masks, unit, windows);
    }
}

static void shuffle_rows(const shuffle *program, char *out, int64_t out_step, const char *in,
                         int64_t in_step, const void *table, int64_t rows) {
    UNROLL for (int windows = 1; windows <= MAX_WINDOWS; windows++) {
        if (program->windows != windows) continue;
        if (program->unit == 1)
            shuffle_by(program, out, out_step, in, in_step, table, rows, 1, windows);
        else
            shuffle_by(program, out, out_step, in, in_step, table, rows, 4, windows);
    }
}

#endif
