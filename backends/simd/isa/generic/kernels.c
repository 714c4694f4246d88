/* The level that every CPU has: four lanes, in whatever the compiler's baseline offers. */
#include "backends/simd/isa/generic/vector.h"

#include "backends/simd/isa/kernels/table.h"

static void gemm_f32_6x8_generic(const gemm_tile *t) { gemm_ukernel(t, GEMM_F32); }
static void gemm_i16_6x8_generic(const gemm_tile *t) { gemm_ukernel(t, GEMM_I16); }

const isa generic_isa = {
    .name = "generic",
    .gemm[GEMM_F32] = gemm_f32_6x8_generic,
    .gemm[GEMM_I16] = gemm_i16_6x8_generic,
    COMMON_KERNELS,
};
