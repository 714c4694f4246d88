/* Transposing elements of eight bytes, in squares of one vector a side. */
#ifndef TENON_SIMD_ISA_INDEXED_TRANSPOSE_H
#define TENON_SIMD_ISA_INDEXED_TRANSPOSE_H

#include "backends/simd/isa/indexed/layer.h"

enum { SIDE = VECTOR_BYTES / 8 };

typedef int64_t longs __attribute__((vector_size(VECTOR_BYTES)));

/* Lane i of the two rows that swap their blocks of `span` lanes across the diagonal. */
#define UPPER(i, span) ((i) & (span) ? SIDE + (i) - (span) : (i))
#define LOWER(i, span) ((i) & (span) ? SIDE + (i) : ((i) + (span)) % SIDE)

#if VECTOR_BYTES == 64
#define EACH_LANE(f, s) f(0, s), f(1, s), f(2, s), f(3, s), f(4, s), f(5, s), f(6, s), f(7, s)
#elif VECTOR_BYTES == 32
#define EACH_LANE(f, s) f(0, s), f(1, s), f(2, s), f(3, s)
#else
#define EACH_LANE(f, s) f(0, s), f(1, s)
#endif

#define SWAP_BLOCKS(rows, span)                                                                    \
    UNROLL for (int i = 0; i + (span) < SIDE; i++) {                                               \
        if (i & (span)) continue;                                                                  \
        const longs a = (rows)[i], b = (rows)[i + (span)];                                         \
        (rows)[i] = PICK(longs, a, b, EACH_LANE(UPPER, span));                                     \
        (rows)[i + (span)] = PICK(longs, a, b, EACH_LANE(LOWER, span));                            \
    }

/* Goes down bands of whole cache lines. The last block on each side overlaps the one before it. */
static void transpose_longs(char *out, int64_t out_step, const char *in, int64_t in_step,
                            int64_t rows, int64_t columns) {
    for (int64_t left = 0; left < columns; left += 8) {
        for (int64_t down = 0; down < rows; down += SIDE) {
            const int64_t r = down + SIDE < rows ? down : rows - SIDE;
            for (int64_t across = left; across < left + 8 && across < columns; across += SIDE) {
                const int64_t c = across + SIDE < columns ? across : columns - SIDE;
                longs block[SIDE];
                UNROLL for (int i = 0; i < SIDE; i++) {
                    block[i] = (longs)load_words(in + (r + i) * in_step + 8 * c, 0);
                }
                SWAP_BLOCKS(block, 1)
                SWAP_BLOCKS(block, 2)
                SWAP_BLOCKS(block, 4)
                UNROLL for (int i = 0; i < SIDE; i++) {
                    store_words(out + (c + i) * out_step + 8 * r, (words)block[i], 0);
                }
            }
        }
    }
}

#endif
