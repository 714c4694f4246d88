/* The avx2 level, with FMA: 16 registers of eight lanes, for a register tile of 6 x 16. */
#include <immintrin.h>

#define LANES 8
#define NR_VECTORS 2
#include "backends/simd/isa/kernels/vector.h"

INLINE __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec vec_splat(float value) { return _mm256_set1_ps(value); }

INLINE vec vec_load_part(const void *address, int count) {
    if (count == LANES) return vec_load(address);
    return _mm256_maskload_ps(address, first_lanes(count));
}

/* Masked stores are very slow on some CPUs, so whole vectors avoid them. */
INLINE void vec_store_part(void *address, vec value, int count) {
    if (count == LANES)
        vec_store(address, value);
    else
        _mm256_maskstore_ps(address, first_lanes(count), value);
}

INLINE ivec vec_widen_bytes(const uint8_t *bytes) {
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes));
}

INLINE void vec_narrow_bytes(uint8_t *bytes, ivec x) {
    x &= 0xff;
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                                     _mm256_extracti128_si256((__m256i)x, 1));
    _mm_storel_epi64((void *)bytes, _mm_packus_epi16(halves, halves));
}

INLINE vec vec_fma(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec vec_sqrt(vec x) { return _mm256_sqrt_ps(x); }
INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec vec_permute(vec x, ivec from) { return _mm256_permutevar8x32_ps(x, (__m256i)from); }
INLINE vec vec_ldexp(vec x, vec n) { return vec_ldexp_by_bits(x, n); }

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}

INLINE bool vec_all_at_most(vec a, vec b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)) == 0xff;
}

INLINE float vec_reduce_add(vec x) {
    x += _mm256_permute2f128_ps(x, x, 1);
    x += _mm256_permute_ps(x, 0x4e);
    return x[0] + x[1];
}

INLINE float vec_reduce_max(vec x) {
    x = vec_max(x, _mm256_permute2f128_ps(x, x, 1));
    x = vec_max(x, _mm256_permute_ps(x, 0x4e));
    return vec_max(x, _mm256_permute_ps(x, 0xb1))[0];
}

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

#include "backends/simd/isa/kernels/table.h"

static void gemm_f32_6x16_avx2(const gemm_tile *t) { gemm_ukernel(t, GEMM_F32); }
static void gemm_i16_6x16_avx2(const gemm_tile *t) { gemm_ukernel(t, GEMM_I16); }
static void gemm_u8s8_maddubs_6x16_avx2(const gemm_tile *t) { gemm_ukernel(t, GEMM_U8S8_MADDUBS); }
#ifdef HAVE_DOT_INSTRUCTIONS
static void gemm_u8s8_vnni_6x16_avx2(const gemm_tile *t) { gemm_ukernel(t, GEMM_U8S8_VNNI); }
#endif

const isa avx2_isa = {
    .name = "avx2",
    .gemm[GEMM_F32] = gemm_f32_6x16_avx2,
    .gemm[GEMM_I16] = gemm_i16_6x16_avx2,
    .gemm[GEMM_U8S8_MADDUBS] = gemm_u8s8_maddubs_6x16_avx2,
#ifdef HAVE_DOT_INSTRUCTIONS
    .gemm[GEMM_U8S8_VNNI] = gemm_u8s8_vnni_6x16_avx2,
#endif
    COMMON_KERNELS,
};
