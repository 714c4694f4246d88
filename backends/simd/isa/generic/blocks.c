/* The kernels of block_ukernel.h for every CPU. */
#include "backends/simd/isa/generic/vector.h"

/* Unrolling makes this level a quarter larger, and hardly faster. */
#undef UNROLL
#define UNROLL

#define BLOCK_ROWS 3
#define DOT_LIFT 0
#include "backends/simd/isa/kernels/block_integers.h"

#include "backends/simd/isa/kernels/block_floats.h"

/* The input has no -128, so two products fit an i16. */
INLINE ivec vec_dot_bytes(dot_kind kind, ivec sums, uvec codes, ivec x) {
    typedef int16_t pairs __attribute__((vector_size(VECTOR_BYTES)));
    typedef uint16_t unsigned_pairs __attribute__((vector_size(VECTOR_BYTES)));
    (void)kind;
    const pairs even =
        ((pairs)((unsigned_pairs)codes << 8) >> 8) * ((pairs)((unsigned_pairs)x << 8) >> 8);
    return sums + vec_add_halves((ivec)(even + ((pairs)codes >> 8) * ((pairs)x >> 8)));
}

static __attribute__((noinline)) uvec look_up_bytes(const int8_t table[16], uvec indices) {
    uint8_t bytes[VECTOR_BYTES];
    memcpy(bytes, &indices, sizeof bytes);
    for (int i = 0; i < VECTOR_BYTES; i++) bytes[i] = (uint8_t)table[bytes[i]];
    return (uvec)vec_load(bytes);
}

INLINE uvec vec_look_up_bytes(const int8_t table[16], uvec indices) {
    return look_up_bytes(table, indices);
}

DEFINE_GEMVS(gemv, 1, DOT_SIGNED, DOT_SIGNED, DOT_SIGNED)
DEFINE_GEMM(gemm, DOT_SIGNED)

const block_kernels generic_blocks = {
    .gemv = {&(const integer_kernels)GEMV_KERNELS(gemv)},
    .gemm = &(const integer_kernels)GEMM_KERNELS(0, gemm, gemm, gemm),
    COMMON_BLOCK_KERNELS,
};
