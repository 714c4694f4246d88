/* The neon level, on AArch64: 32 registers of four lanes, for a register tile of 6 x 16. */
#include "backends/simd/isa/isa.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define NR_VECTORS 4
#include "backends/simd/isa/kernels/portable.h"

INLINE vec vec_fma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec vec_sqrt(vec x) { return vsqrtq_f32(x); }

#include "backends/simd/isa/kernels/table.h"

static void gemm_f32_6x16_neon(const gemm_tile *t) { gemm_ukernel(t, GEMM_F32); }
static void gemm_i16_6x16_neon(const gemm_tile *t) { gemm_ukernel(t, GEMM_I16); }

const isa neon_isa = {
    .name = "neon",
    .gemm[GEMM_F32] = gemm_f32_6x16_neon,
    .gemm[GEMM_I16] = gemm_i16_6x16_neon,
    COMMON_KERNELS,
};
#endif
