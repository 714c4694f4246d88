/* The vector layer in AVX-512. */
#ifndef TENON_SIMD_ISA_AVX512_VECTOR_H
#define TENON_SIMD_ISA_AVX512_VECTOR_H

#include <immintrin.h>

#define VECTOR_BYTES 64
#define OF_LEVEL(name) avx512_##name
#define NR_VECTORS 4
#define HAS_FMA 1
#include "backends/simd/isa/kernels/vector.h"

#define INTRINSIC(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#define COMPARE_LANES BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)

INLINE __mmask16 first_lanes(int count) { return (__mmask16)((1U << count) - 1); }

INLINE vec vec_splat(real value) { return INTRINSIC(set1)(value); }

INLINE vec vec_load_part(const void *address, int count) {
    return INTRINSIC(maskz_loadu)(first_lanes(count), address);
}

INLINE void vec_store_part(void *address, vec value, int count) {
    INTRINSIC(mask_storeu)(address, first_lanes(count), value);
}

INLINE vec vec_load_bytes(const void *address, int count) {
    return (vec)_mm512_maskz_loadu_epi8(UINT64_MAX >> (64 - count), address);
}

INLINE void vec_store_bytes(void *address, vec value, int count) {
    _mm512_mask_storeu_epi8(address, UINT64_MAX >> (64 - count), (__m512i)value);
}

INLINE vec vec_fma(vec a, vec b, vec c) { return INTRINSIC(fmadd)(a, b, c); }
INLINE vec vec_sqrt(vec x) { return INTRINSIC(sqrt)(x); }
INLINE vec vec_max(vec a, vec b) { return INTRINSIC(max)(a, b); }
INLINE vec vec_min(vec a, vec b) { return INTRINSIC(min)(a, b); }
INLINE vec vec_round(vec x) { return INTRINSIC(roundscale)(x, _MM_FROUND_NO_EXC); }
INLINE vec vec_floor(vec x) { return INTRINSIC(floor)(x); }
INLINE vec vec_ldexp(vec x, vec n) { return INTRINSIC(scalef)(x, n); }
INLINE real vec_reduce_add(vec x) { return INTRINSIC(reduce_add)(x); }
INLINE real vec_reduce_max(vec x) { return INTRINSIC(reduce_max)(x); }
INLINE bool vec_all_at_most(vec a, vec b) { return COMPARE_LANES(a, b, _CMP_NLE_UQ) == 0; }

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return INTRINSIC(mask_blend)(COMPARE_LANES(a, b, _CMP_LT_OQ), no, yes);
}

INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no) {
    return INTRINSIC(mask_blend)(COMPARE_LANES(a, b, _CMP_EQ_OQ), no, yes);
}

INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return INTRINSIC(mask_blend)(COMPARE_LANES(a, a, _CMP_UNORD_Q), no, yes);
}

INLINE u64vec vec_multiply_halves(u64vec x, uint32_t factor) {
    return (u64vec)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi64(factor));
}

#if REAL_BYTES == 4
INLINE ivec vec_widen_bytes(const uint8_t *bytes) {
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)bytes));
}

INLINE void vec_narrow_bytes(uint8_t *bytes, ivec x) {
    _mm_storeu_si128((void *)bytes, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE vec vec_narrow_four(const ivec x[4]) {
    const ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]),
                                              _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]));
    return (vec)_mm512_permutexvar_epi32((__m512i)order, bytes);
}

/* The 16 bits of a table that hold the byte whose index is the low byte of each 16, that one low.
 */
INLINE __m512i look_up_halves(const vec *table, __m512i indices) {
    const __m512i pairs = _mm512_srli_epi16(indices, 1);
    const __m512i both = _mm512_mask_blend_epi16(
        _mm512_test_epi16_mask(indices, _mm512_set1_epi16(128)),
        _mm512_permutex2var_epi16((__m512i)table[0], pairs, (__m512i)table[1]),
        _mm512_permutex2var_epi16((__m512i)table[2], pairs, (__m512i)table[3]));
    return _mm512_mask_srli_epi16(both, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)), both,
                                  8);
}

INLINE vec vec_look_up(const vec *table, vec indices) {
    const __m512i high = look_up_halves(table, _mm512_srli_epi16((__m512i)indices, 8));
    return (vec)_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, look_up_halves(table, (__m512i)indices),
                                       _mm512_slli_epi16(high, 8));
}

INLINE vec vec_load_f16(const void *address) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(address));
}

INLINE void vec_store_f16(void *address, vec x) {
    _mm256_storeu_si256(address, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vec vec_permute(vec x, ivec from) { return _mm512_permutexvar_ps((__m512i)from, x); }

/* Transposes each 4 x 4 block within its 128 bits, then the blocks themselves. */
INLINE void vec_transpose(vec rows[LANES]) {
    vec blocks[LANES];
    UNROLL for (int i = 0; i < LANES; i += 4) {
        vec a = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        vec b = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        vec c = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vec d = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        blocks[i] = _mm512_shuffle_ps(a, c, 0x44);
        blocks[i + 1] = _mm512_shuffle_ps(a, c, 0xee);
        blocks[i + 2] = _mm512_shuffle_ps(b, d, 0x44);
        blocks[i + 3] = _mm512_shuffle_ps(b, d, 0xee);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        vec a = _mm512_shuffle_f32x4(blocks[i], blocks[i + 4], 0x88);
        vec b = _mm512_shuffle_f32x4(blocks[i], blocks[i + 4], 0xdd);
        vec c = _mm512_shuffle_f32x4(blocks[i + 8], blocks[i + 12], 0x88);
        vec d = _mm512_shuffle_f32x4(blocks[i + 8], blocks[i + 12], 0xdd);
        rows[i] = _mm512_shuffle_f32x4(a, c, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(b, d, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(a, c, 0xdd);
        rows[i + 12] = _mm512_shuffle_f32x4(b, d, 0xdd);
    }
}

/* VNNI and BF16 are in assembly so that the compiler cannot use them anywhere else. */
INLINE vec vec_dot_add(gemm_type type, vec a, vec b, vec sums) {
    if (type == GEMM_F32 || type == GEMM_PAIRED_F32) return vec_fma(a, b, sums);
#ifdef HAVE_DOT_INSTRUCTIONS
    if (type == GEMM_U8S8_VNNI) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    if (type == GEMM_SCALED_I16 || type == GEMM_PAIRED_I16)
        __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    if (type == GEMM_BF16) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#endif
    if (type == GEMM_U8S8_MADDUBS) {
        a = (vec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
        b = (vec)_mm512_set1_epi16(1);
    }
    if (type == GEMM_I16 || type == GEMM_U8S8_MADDUBS) {
        vec products = (vec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
        __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products)); /* keeps `sums` in place */
    }
    return sums;
}
#endif

#endif
