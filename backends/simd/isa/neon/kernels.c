/* The neon level, on AArch64: 32 registers of four lanes, for a register tile of 6 x 16. */
#include "backends/simd/isa/isa.h"

#ifdef __aarch64__
#include "backends/simd/isa/neon/vector.h"

#include "backends/simd/isa/kernels/table.h"

GEMM_UKERNEL(gemm_f32_6x16_neon, GEMM_F32)
GEMM_UKERNEL(gemm_i16_6x16_neon, GEMM_I16)

const isa neon_isa = {
    .name = "neon",
    .indexed = &neon_indexed,
    .gemm[GEMM_F32] = gemm_f32_6x16_neon,
    .gemm[GEMM_I16] = gemm_i16_6x16_neon,
    COMMON_KERNELS,
};
#endif
