/* The avx512 level (F, BW, DQ, VL): 32 registers of 16 lanes, for a register tile of 6 x 64. */
#include <immintrin.h>

#define LANES 16
#define NR_VECTORS 4
#include "backends/simd/isa/kernels/vector.h"

INLINE __mmask16 first_lanes(int count) { return (__mmask16)((1U << count) - 1); }

INLINE vec vec_splat(float value) { return _mm512_set1_ps(value); }

INLINE vec vec_load_part(const void *address, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), address);
}

INLINE void vec_store_part(void *address, vec value, int count) {
    _mm512_mask_storeu_ps(address, first_lanes(count), value);
}

INLINE ivec vec_widen_bytes(const uint8_t *bytes) {
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)bytes));
}

INLINE void vec_narrow_bytes(uint8_t *bytes, ivec x) {
    _mm_storeu_si128((void *)bytes, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE vec vec_fma(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec vec_sqrt(vec x) { return _mm512_sqrt_ps(x); }
INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec vec_ldexp(vec x, vec n) { return _mm512_scalef_ps(x, n); }
INLINE vec vec_permute(vec x, ivec from) { return _mm512_permutexvar_ps((__m512i)from, x); }
INLINE float vec_reduce_add(vec x) { return _mm512_reduce_add_ps(x); }
INLINE float vec_reduce_max(vec x) { return _mm512_reduce_max_ps(x); }
INLINE bool vec_all_at_most(vec a, vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ) == 0xffff; }

INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, a, _CMP_UNORD_Q), no, yes);
}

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
    if (type == GEMM_F32) return vec_fma(a, b, sums);
#ifdef HAVE_DOT_INSTRUCTIONS
    if (type == GEMM_U8S8_VNNI) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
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

#include "backends/simd/isa/kernels/table.h"

static void gemm_f32_6x64_avx512(const gemm_tile *t) { gemm_ukernel(t, GEMM_F32); }
static void gemm_i16_6x64_avx512(const gemm_tile *t) { gemm_ukernel(t, GEMM_I16); }
static void gemm_u8s8_maddubs_6x64_avx512(const gemm_tile *t) {
    gemm_ukernel(t, GEMM_U8S8_MADDUBS);
}
#ifdef HAVE_DOT_INSTRUCTIONS
static void gemm_u8s8_vnni_6x64_avx512(const gemm_tile *t) { gemm_ukernel(t, GEMM_U8S8_VNNI); }
static void gemm_bf16_6x64_avx512(const gemm_tile *t) { gemm_ukernel(t, GEMM_BF16); }
#endif

const isa avx512_isa = {
    .name = "avx512",
    .gemm[GEMM_F32] = gemm_f32_6x64_avx512,
    .gemm[GEMM_I16] = gemm_i16_6x64_avx512,
    .gemm[GEMM_U8S8_MADDUBS] = gemm_u8s8_maddubs_6x64_avx512,
#ifdef HAVE_DOT_INSTRUCTIONS
    .gemm[GEMM_U8S8_VNNI] = gemm_u8s8_vnni_6x64_avx512,
    .gemm[GEMM_BF16] = gemm_bf16_6x64_avx512,
#endif
    COMMON_KERNELS,
};
