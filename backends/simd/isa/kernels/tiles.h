/* Selecting elements of any size, and gathering a tile of them into a buffer. */
#ifndef TENON_SIMD_ISA_KERNELS_TILES_H
#define TENON_SIMD_ISA_KERNELS_TILES_H

#include "backends/simd/isa/kernels/loop.h"

/* From 1 to VECTOR_BYTES. A store that straddles two cache lines costs as much as two. */
INLINE int64_t to_next_vector(const void *address) {
    return VECTOR_BYTES - (int64_t)((uintptr_t)address % VECTOR_BYTES);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */

#define DEFINE_MOVES(bits, T)                                                                      \
    static void select_##bits(void *results, const uint8_t *flags, const void *yes,                \
                              const void *no, int64_t count) {                                     \
        typedef T loose __attribute__((aligned(1), may_alias));                                    \
        const loose *first = yes, *second = no;                                                    \
        T *out = results;                                                                          \
        int64_t at = 0;                                                                            \
        for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) {                                   \
            INDEPENDENT for (int i = 0; i < VECTOR_BYTES; i++) {                                   \
                const T a = first[at + i], b = second[at + i];                                     \
                out[at + i] = flags[at + i] ? a : b;                                               \
            }                                                                                      \
        }                                                                                          \
        for (; at < count; at++) out[at] = (flags[at] ? first : second)[at];                       \
    }                                                                                              \
    static void spread_##bits(void *out, const void *in, int64_t stride, int64_t rows,             \
                              int64_t columns) {                                                   \
        typedef T loose __attribute__((aligned(1), may_alias));                                    \
        typedef T lanes __attribute__((vector_size(VECTOR_BYTES)));                                \
        for (int64_t r = 0; r < rows; r++) {                                                       \
            const vec value = (vec)((lanes){0} + (T)((const loose *)in)[r * stride]);              \
            char *row = (char *)((T *)out + r * columns);                                          \
            vec_store(row, value);                                                                 \
            for (int64_t at = to_next_vector(row); at < columns * (int64_t)sizeof(T);              \
                 at += VECTOR_BYTES) {                                                             \
                vec_store(row + at, value);                                                        \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void reverse_##bits(void *results, const void *last, int64_t count) {                   \
        typedef T loose __attribute__((aligned(1), may_alias));                                    \
        enum { STEP = VECTOR_BYTES / sizeof(T) };                                                  \
        for (int64_t next = 0; next < count; next += STEP) {                                       \
            const int64_t at = next < count - STEP ? next : count - STEP;                          \
            const loose *in = (const loose *)last - at;                                            \
            loose *out = (loose *)results + at;                                                    \
            INDEPENDENT for (int i = 0; i < STEP; i++) out[i] = in[-i];                            \
        }                                                                                          \
    }                                                                                              \
    static void thin_##bits(void *results, const void *in, int64_t stride, int64_t rows,           \
                            int64_t columns) {                                                     \
        typedef T loose __attribute__((aligned(1), may_alias));                                    \
        enum { STEP = VECTOR_BYTES / sizeof(T) };                                                  \
        const T nothing = (T)(rows < 0); /* compilers vectorise no loop that leaves gaps unread */ \
        for (int64_t r = 0; r < rows; r++) {                                                       \
            const loose *row = (const loose *)in + r * stride;                                     \
            T *out = (T *)results + r * columns;                                                   \
            int64_t at = 0;                                                                        \
            for (; at + STEP < columns; at += STEP) {                                              \
                const loose *pairs = row + 2 * at;                                                 \
                INDEPENDENT for (int i = 0; i < STEP; i++) out[at + i] =                           \
                    pairs[2 * i] | (pairs[2 * i + 1] & nothing);                                   \
            }                                                                                      \
            for (; at < columns; at++) out[at] = row[2 * at];                                      \
        }                                                                                          \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_MOVES(8, uint8_t)
DEFINE_MOVES(16, uint16_t)
DEFINE_MOVES(32, uint32_t)
DEFINE_MOVES(64, uint64_t)

/* A row's last vector overlaps the one before, or else reaches into later rows. */
static void pack_rows(void *results, const void *in, int64_t stride, int64_t rows,
                      int64_t columns) {
    const char *row = in;
    char *out = results;
    if (columns >= VECTOR_BYTES) {
        const int64_t last = columns - VECTOR_BYTES;
        for (; rows > 0; rows--, row += stride, out += columns) {
            vec_store(out, vec_load(row));
            for (int64_t at = to_next_vector(out); at < last; at += VECTOR_BYTES)
                vec_store(out + at, vec_load(row + at));
            vec_store(out + last, vec_load(row + last));
        }
        return;
    }
    const int64_t size = columns <= 16 ? 16 : VECTOR_BYTES;
    for (; (rows - 1) * stride + columns >= size && rows > 0;
         rows--, row += stride, out += columns) {
        if (size == 16)
            memcpy(out, row, 16);
        else
            vec_store(out, vec_load(row));
    }
    for (vec value = vec_zero(); rows > 0; rows--, row += stride, out += columns) {
        if (stride || out == results) value = vec_load_bytes(row, (int)columns);
        if (size == 16)
            memcpy(out, &value, 16);
        else
            vec_store(out, value);
    }
}

#endif
