/* The kernels of block_ukernel.h in AVX2, with and without AVX-VNNI. */
#include "backends/simd/isa/avx2/vector.h"

#define BLOCK_ROWS 3
#define DOT_LIFT 128
#include "backends/simd/isa/kernels/block_integers.h"

#include "backends/simd/isa/kernels/block_floats.h"

/* vpmaddubsw saturates, so signed codes give their signs to the input, which has no -128. */
INLINE ivec vec_dot_bytes(dot_kind kind, ivec sums, uvec codes, ivec x) {
    if (kind == DOT_SIGNED) {
        x = (ivec)_mm256_sign_epi8((__m256i)x, (__m256i)codes);
        codes = (uvec)_mm256_abs_epi8((__m256i)codes);
    }
    if (kind != DOT_NARROW)
        return (ivec)vec_dot_add(kind == DOT_INSTRUCTION ? GEMM_U8S8_VNNI : GEMM_U8S8_MADDUBS,
                                 (vec)codes, (vec)x, (vec)sums);
    const __m256i products = _mm256_maddubs_epi16((__m256i)codes, (__m256i)x);
    __asm__("vpaddw %1, %0, %0" : "+x"(sums) : "x"(products)); /* keeps `sums` in place */
    return sums;
}

INLINE uvec vec_look_up_bytes(const int8_t table[16], uvec indices) {
    return (uvec)_mm256_shuffle_epi8(
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)), (__m256i)indices);
}

DEFINE_GEMVS(gemv, 1, DOT_NARROW, DOT_POSITIVE, DOT_SIGNED)
DEFINE_GEMVS(gemv_limbs, LIMBS, DOT_NARROW, DOT_POSITIVE, DOT_SIGNED)
DEFINE_GEMM(gemm_narrow, DOT_NARROW)
DEFINE_GEMM(gemm_positive, DOT_POSITIVE)
DEFINE_GEMM(gemm_signed, DOT_SIGNED)

const block_kernels avx2_blocks = {
    .gemv = {&(const integer_kernels)GEMV_KERNELS(gemv),
             &(const integer_kernels)GEMV_KERNELS(gemv_limbs)},
    .gemm = &(const integer_kernels)GEMM_KERNELS(0, gemm_narrow, gemm_positive, gemm_signed),
    COMMON_BLOCK_KERNELS,
};

/* GEMV waits for memory, and gains little from AVX-VNNI. */
#ifdef HAVE_DOT_INSTRUCTIONS
DEFINE_GEMM(gemm_vnni, DOT_INSTRUCTION)
const integer_kernels avx2_vnni_gemm = GEMM_KERNELS(DOT_LIFT, gemm_vnni, gemm_vnni, gemm_vnni);
#endif
