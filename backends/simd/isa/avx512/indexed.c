/* The indexed kernels of the avx512 level. */
#include <immintrin.h>

#define VECTOR_BYTES 64
#define PERMUTES_BYTES
#define PERMUTES_WORDS
#include "backends/simd/isa/indexed/layer.h"

INLINE words load_part(const void *address, int count) {
    return (words)_mm512_maskz_loadu_epi32((__mmask16)((1U << count) - 1), address);
}

INLINE void store_part(void *address, words value, int count) {
    _mm512_mask_storeu_epi32(address, (__mmask16)((1U << count) - 1), (__m512i)value);
}

INLINE unsigned sign_bits(words x) { return _mm512_movepi32_mask((__m512i)x); }

INLINE bytes16 permute_bytes(bytes16 x, bytes16 from) {
    return (bytes16)_mm_shuffle_epi8((__m128i)x, (__m128i)from);
}

INLINE words permute_words(words x, words from) {
    return (words)_mm512_permutexvar_epi32((__m512i)from, (__m512i)x) & ~(from >> 31);
}

#include "backends/simd/isa/indexed/table.h"

const indexed_kernels avx512_indexed = {INDEXED_KERNELS};
