/* The vectors of the indexed kernels, whose lanes have any type. A level defines VECTOR_BYTES,
 * includes this, defines the functions declared here, and includes table.h. */
#ifndef TENON_SIMD_ISA_INDEXED_LAYER_H
#define TENON_SIMD_ISA_INDEXED_LAYER_H

#include "backends/simd/isa/indexed.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline, unused))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed" /* as it does without optimization */
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

enum { WORD_LANES = VECTOR_BYTES / 4 };

typedef int32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t unsigned_words __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t bytes16 __attribute__((vector_size(16)));

/* The first `count` words, fewer than WORD_LANES; the others load as zero. */
INLINE words load_part(const void *address, int count);
INLINE void store_part(void *address, words value, int count);

/* A bit for each word that is negative. */
INLINE unsigned sign_bits(words x);

/* With PERMUTES_BYTES and PERMUTES_WORDS: lane i is x[from[i]], or 0 where from[i] is -1. */
#ifdef PERMUTES_BYTES
INLINE bytes16 permute_bytes(bytes16 x, bytes16 from);
#endif
#ifdef PERMUTES_WORDS
INLINE words permute_words(words x, words from);
#endif

/* These take a whole vector if `count` is 0. */
INLINE words load_words(const void *address, int count) {
    if (count) return load_part(address, count);
    words value;
    memcpy(&value, address, sizeof value);
    return value;
}

INLINE void store_words(void *address, words value, int count) {
    if (count)
        store_part(address, value, count);
    else
        memcpy(address, &value, sizeof value);
}

#if VECTOR_BYTES == 16
INLINE words load_part(const void *address, int count) {
    int32_t lanes[3] = {0};
    UNROLL for (int i = 0; i < 3; i++) {
        if (i < count) memcpy(&lanes[i], (const char *)address + 4 * i, 4);
    }
    return (words){lanes[0], lanes[1], lanes[2], 0};
}

INLINE void store_part(void *address, words value, int count) {
    UNROLL for (int i = 0; i < 3; i++) {
        if (i < count) memcpy((char *)address + 4 * i, &(int32_t){value[i]}, 4);
    }
}

INLINE unsigned sign_bits(words x) {
    const words bits = (x >> 31) & (words){1, 2, 4, 8};
    return (unsigned)(bits[0] | bits[1] | bits[2] | bits[3]);
}
#endif

#endif
