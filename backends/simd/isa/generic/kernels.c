/* The level that every CPU has: four lanes, in whatever the compiler's baseline offers. */
#include "backends/simd/isa/generic/vector.h"

#include "backends/simd/isa/kernels/table.h"

GEMM_UKERNEL(gemm_f32_6x8_generic, GEMM_F32)
GEMM_UKERNEL(gemm_i16_6x8_generic, GEMM_I16)

const isa generic_isa = {
    .name = "generic",
    .indexed = &generic_indexed,
    .gemm[GEMM_F32] = gemm_f32_6x8_generic,
    .gemm[GEMM_I16] = gemm_i16_6x8_generic,
    COMMON_KERNELS,
};
