/* The kernels of block_ukernel.h in AVX-512 with VNNI. A CPU without that uses those of avx2. */
#include "backends/simd/isa/avx512/vector.h"

#ifdef HAVE_DOT_INSTRUCTIONS
#define BLOCK_ROWS 6
#define DOT_LIFT 128
#include "backends/simd/isa/kernels/block_integers.h"

#include "backends/simd/isa/kernels/block_floats.h"

INLINE ivec vec_dot_bytes(dot_kind kind, ivec sums, uvec codes, ivec x) {
    (void)kind;
    return (ivec)vec_dot_add(GEMM_U8S8_VNNI, (vec)codes, (vec)x, (vec)sums);
}

INLINE uvec vec_look_up_bytes(const int8_t table[16], uvec indices) {
    return (uvec)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)),
                                     (__m512i)indices);
}

DEFINE_GEMVS(gemv, 1, DOT_INSTRUCTION, DOT_INSTRUCTION, DOT_INSTRUCTION)
DEFINE_GEMVS(gemv_limbs, LIMBS, DOT_INSTRUCTION, DOT_INSTRUCTION, DOT_INSTRUCTION)
DEFINE_GEMM(gemm, DOT_INSTRUCTION)

static void product_bf16_input(const float_product *p) { float_product_as(FLOATS_BF16_INPUT, p); }

const block_kernels avx512_blocks = {
    .gemv = {&(const integer_kernels)GEMV_KERNELS(gemv),
             &(const integer_kernels)GEMV_KERNELS(gemv_limbs)},
    .gemm = &(const integer_kernels)GEMM_KERNELS(DOT_LIFT, gemm, gemm, gemm),
    .floats[FLOATS_BF16_INPUT] = product_bf16_input,
    COMMON_BLOCK_KERNELS,
};
#endif
