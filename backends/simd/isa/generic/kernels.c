/* The level that every CPU has: four lanes, in whatever the compiler's baseline offers. */
#define NR_VECTORS 2
#include "backends/simd/isa/kernels/portable.h"

INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }
INLINE vec vec_sqrt(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

#include "backends/simd/isa/kernels/table.h"

static void gemm_f32_6x8_generic(const gemm_tile *t) { gemm_ukernel(t, GEMM_F32); }
static void gemm_i16_6x8_generic(const gemm_tile *t) { gemm_ukernel(t, GEMM_I16); }

const isa generic_isa = {
    .name = "generic",
    .gemm[GEMM_F32] = gemm_f32_6x8_generic,
    .gemm[GEMM_I16] = gemm_i16_6x8_generic,
    COMMON_KERNELS,
};
