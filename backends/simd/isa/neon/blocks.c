/* The kernels of block_ukernel.h in NEON, with and without Armv8.2's dot product. */
#include "backends/simd/isa/isa.h"

#ifdef __aarch64__
#include "backends/simd/isa/neon/vector.h"

#define BLOCK_ROWS 6
#define DOT_LIFT 0
#include "backends/simd/isa/kernels/block_integers.h"

#include "backends/simd/isa/kernels/block_floats.h"

/* SDOT is in assembly so that the compiler cannot use it anywhere else. */
INLINE ivec vec_dot_bytes(dot_kind kind, ivec sums, uvec codes, ivec x) {
    if (kind == DOT_INSTRUCTION) {
        __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
                : "+w"(sums)
                : "w"(codes), "w"(x));
        return sums;
    }
    const int8x16_t a = (int8x16_t)codes, b = (int8x16_t)x;
    const int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return (ivec)vpadalq_s16((int32x4_t)sums, pairs);
}

INLINE uvec vec_look_up_bytes(const int8_t table[16], uvec indices) {
    return (uvec)vqtbl1q_s8(vld1q_s8(table), (uint8x16_t)indices);
}

DEFINE_GEMVS(gemv, 1, DOT_SIGNED, DOT_SIGNED, DOT_SIGNED)
DEFINE_GEMVS(gemv_limbs, LIMBS, DOT_SIGNED, DOT_SIGNED, DOT_SIGNED)
DEFINE_GEMM(gemm, DOT_SIGNED)

const block_kernels neon_blocks = {
    .gemv = {&(const integer_kernels)GEMV_KERNELS(gemv),
             &(const integer_kernels)GEMV_KERNELS(gemv_limbs)},
    .gemm = &(const integer_kernels)GEMM_KERNELS(0, gemm, gemm, gemm),
    COMMON_BLOCK_KERNELS,
};

DEFINE_GEMVS(dot_gemv, 1, DOT_INSTRUCTION, DOT_INSTRUCTION, DOT_INSTRUCTION)
DEFINE_GEMVS(dot_gemv_limbs, LIMBS, DOT_INSTRUCTION, DOT_INSTRUCTION, DOT_INSTRUCTION)
DEFINE_GEMM(dot_gemm, DOT_INSTRUCTION)

const integer_kernels neon_dot_gemv = GEMV_KERNELS(dot_gemv);
const integer_kernels neon_dot_gemv_limbs = GEMV_KERNELS(dot_gemv_limbs);
const integer_kernels neon_dot_gemm = GEMM_KERNELS(DOT_LIFT, dot_gemm, dot_gemm, dot_gemm);
#endif
