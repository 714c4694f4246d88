/* The avx2 level, with FMA: 16 registers of eight lanes, for a register tile of 6 x 16. */
#include "backends/simd/isa/avx2/vector.h"

#include "backends/simd/isa/kernels/table.h"

GEMM_UKERNEL(gemm_f32_6x16_avx2, GEMM_F32)
GEMM_UKERNEL(gemm_i16_6x16_avx2, GEMM_I16)
GEMM_UKERNEL(gemm_u8s8_maddubs_6x16_avx2, GEMM_U8S8_MADDUBS)
#ifdef HAVE_DOT_INSTRUCTIONS
GEMM_UKERNEL(gemm_scaled_i16_6x16_avx2, GEMM_SCALED_I16)
GEMM_UKERNEL(gemm_u8s8_vnni_6x16_avx2, GEMM_U8S8_VNNI)
#endif

const isa avx2_isa = {
    .name = "avx2",
    .indexed = &avx2_indexed,
    .gemm[GEMM_F32] = gemm_f32_6x16_avx2,
    .gemm[GEMM_I16] = gemm_i16_6x16_avx2,
    .gemm[GEMM_U8S8_MADDUBS] = gemm_u8s8_maddubs_6x16_avx2,
#ifdef HAVE_DOT_INSTRUCTIONS
    .gemm[GEMM_SCALED_I16] = gemm_scaled_i16_6x16_avx2,
    .gemm[GEMM_U8S8_VNNI] = gemm_u8s8_vnni_6x16_avx2,
#endif
    COMMON_KERNELS,
};
