/* The vector layer in AVX2, with FMA and F16C. */
#ifndef TENON_SIMD_ISA_AVX2_VECTOR_H
#define TENON_SIMD_ISA_AVX2_VECTOR_H

#include <immintrin.h>

#define VECTOR_BYTES 32
#define OF_LEVEL(name) avx2_##name
#define NR_VECTORS 2
#define HAS_FMA 1
#include "backends/simd/isa/kernels/vector.h"

#define INTRINSIC(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)

INLINE __m256i first_words(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec vec_splat(real value) { return INTRINSIC(set1)(value); }

INLINE vec vec_load_part(const void *address, int count) {
    if (count == LANES) return vec_load(address);
    return (vec)_mm256_maskload_ps(address, first_words(count * (REAL_BYTES / 4)));
}

/* Masked stores are very slow on some CPUs, so whole vectors avoid them. */
INLINE void vec_store_part(void *address, vec value, int count) {
    if (count == LANES)
        vec_store(address, value);
    else
        _mm256_maskstore_ps(address, first_words(count * (REAL_BYTES / 4)), (__m256)value);
}

INLINE vec vec_load_bytes(const void *address, int count) {
    if (count % REAL_BYTES == 0) return vec_load_part(address, count / REAL_BYTES);
    return vec_load_bytes_by_copy(address, count);
}

INLINE void vec_store_bytes(void *address, vec value, int count) {
    memcpy(address, &value, (size_t)count);
}

INLINE vec vec_fma(vec a, vec b, vec c) { return INTRINSIC(fmadd)(a, b, c); }
INLINE vec vec_sqrt(vec x) { return INTRINSIC(sqrt)(x); }
INLINE vec vec_max(vec a, vec b) { return INTRINSIC(max)(a, b); }
INLINE vec vec_min(vec a, vec b) { return INTRINSIC(min)(a, b); }
INLINE vec vec_round(vec x) { return INTRINSIC(round)(x, _MM_FROUND_NO_EXC); }
INLINE vec vec_floor(vec x) { return INTRINSIC(floor)(x); }
INLINE vec vec_ldexp(vec x, vec n) { return vec_ldexp_by_bits(x, n); }

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return INTRINSIC(blendv)(no, yes, INTRINSIC(cmp)(a, b, _CMP_LT_OQ));
}

INLINE vec vec_if_equal(vec a, vec b, vec yes, vec no) {
    return INTRINSIC(blendv)(no, yes, INTRINSIC(cmp)(a, b, _CMP_EQ_OQ));
}

INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return INTRINSIC(blendv)(no, yes, INTRINSIC(cmp)(a, a, _CMP_UNORD_Q));
}

INLINE bool vec_all_at_most(vec a, vec b) {
    return INTRINSIC(movemask)(INTRINSIC(cmp)(a, b, _CMP_NLE_UQ)) == 0;
}

INLINE vec swap_halves(vec x) { return INTRINSIC(permute2f128)(x, x, 1); }
INLINE vec swap_quarters(vec x) { return (vec)_mm256_permute_ps((__m256)x, 0x4e); }

INLINE real vec_reduce_add(vec x) {
    x += swap_halves(x);
    x += swap_quarters(x);
    return BY_PRECISION(x[0] + x[1], x[0]);
}

INLINE real vec_reduce_max(vec x) {
    x = vec_max(x, swap_halves(x));
    x = vec_max(x, swap_quarters(x));
    return BY_PRECISION(vec_max(x, _mm256_permute_ps(x, 0xb1)), x)[0];
}

INLINE u64vec vec_multiply_halves(u64vec x, uint32_t factor) {
    return (u64vec)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi64x(factor));
}

#if REAL_BYTES == 4
INLINE ivec vec_widen_bytes(const uint8_t *bytes) {
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes));
}

INLINE void vec_narrow_bytes(uint8_t *bytes, ivec x) {
    x &= 0xff;
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                                     _mm256_extracti128_si256((__m256i)x, 1));
    _mm_storel_epi64((void *)bytes, _mm_packus_epi16(halves, halves));
}

INLINE vec vec_narrow_four(const ivec x[4]) {
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                              _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
    return (vec)_mm256_permutevar8x32_epi32(bytes, (__m256i)(ivec){0, 4, 1, 5, 2, 6, 3, 7});
}

/* Sixteen bytes of the table at a time. An index past those saturates to one that gives zero. */
INLINE vec vec_look_up(const vec *table, vec indices) {
    __m256i found = _mm256_setzero_si256(), rest = (__m256i)indices;
    UNROLL for (int i = 0; i < 16; i++) {
        const __m256i part =
            _mm256_broadcastsi128_si256(_mm_load_si128((const __m128i *)table + i));
        found |= _mm256_shuffle_epi8(part, _mm256_adds_epu8(rest, _mm256_set1_epi8(0x70)));
        rest = _mm256_sub_epi8(rest, _mm256_set1_epi8(16));
    }
    return (vec)found;
}

INLINE vec vec_load_f16(const void *address) { return _mm256_cvtph_ps(_mm_loadu_si128(address)); }

INLINE void vec_store_f16(void *address, vec x) {
    _mm_storeu_si128(address, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vec vec_permute(vec x, ivec from) { return _mm256_permutevar8x32_ps(x, (__m256i)from); }

INLINE void vec_transpose(vec rows[LANES]) {
    vec pairs[LANES], fours[LANES];
    UNROLL for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLL for (int i = 0; i < LANES; i += 2) {
        int from = i / 4 * 4 + i / 2 % 2;
        fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLL for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

/* In assembly for two reasons: left alone, GCC moves the sums from register to register until it
 * has to spill them; and it must not use AVX-VNNI anywhere else. */
INLINE vec vec_dot_add(gemm_type type, vec a, vec b, vec sums) {
    if (type == GEMM_F32) __asm__("vfmadd231ps %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#ifdef HAVE_DOT_INSTRUCTIONS
    if (type == GEMM_SCALED_I16)
        __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    if (type == GEMM_U8S8_VNNI)
        __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#endif
    if (type == GEMM_U8S8_MADDUBS) {
        a = (vec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
        b = (vec)_mm256_set1_epi16(1);
    }
    if (type == GEMM_I16 || type == GEMM_U8S8_MADDUBS) {
        vec products = (vec)_mm256_madd_epi16((__m256i)a, (__m256i)b);
        __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(products));
    }
    return sums;
}
#endif

#endif
