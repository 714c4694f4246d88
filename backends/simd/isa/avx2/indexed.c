/* The indexed kernels of the avx2 level. */
#include <immintrin.h>

#define VECTOR_BYTES 32
#define PERMUTES_BYTES
#define PERMUTES_WORDS
#include "backends/simd/isa/indexed/layer.h"

INLINE __m256i first_words(int count) { return (__m256i)((words){0, 1, 2, 3, 4, 5, 6, 7} < count); }

INLINE words load_part(const void *address, int count) {
    return (words)_mm256_maskload_epi32(address, first_words(count));
}

INLINE void store_part(void *address, words value, int count) {
    _mm256_maskstore_epi32(address, first_words(count), (__m256i)value);
}

INLINE unsigned sign_bits(words x) { return (unsigned)_mm256_movemask_ps((__m256)x); }

INLINE bytes16 permute_bytes(bytes16 x, bytes16 from) {
    return (bytes16)_mm_shuffle_epi8((__m128i)x, (__m128i)from);
}

INLINE words permute_words(words x, words from) {
    return (words)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)from) & ~(from >> 31);
}

#include "backends/simd/isa/indexed/table.h"

const indexed_kernels avx2_indexed = {INDEXED_KERNELS};
