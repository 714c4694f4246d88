/* The avx512 level (F, BW, DQ, VL): 32 registers of 16 lanes, for a register tile of 6 x 64. */
#include "backends/simd/isa/avx512/vector.h"

#include "backends/simd/isa/kernels/table.h"

GEMM_UKERNEL(gemm_f32_6x64_avx512, GEMM_F32)
GEMM_UKERNEL(gemm_i16_6x64_avx512, GEMM_I16)
GEMM_UKERNEL(gemm_u8s8_maddubs_6x64_avx512, GEMM_U8S8_MADDUBS)
#ifdef HAVE_DOT_INSTRUCTIONS
GEMM_UKERNEL(gemm_scaled_i16_6x64_avx512, GEMM_SCALED_I16)
GEMM_UKERNEL(gemm_u8s8_vnni_6x64_avx512, GEMM_U8S8_VNNI)
GEMM_UKERNEL(gemm_bf16_6x64_avx512, GEMM_BF16)
#endif

const isa avx512_isa = {
    .name = "avx512",
    .indexed = &avx512_indexed,
    .gemm[GEMM_F32] = gemm_f32_6x64_avx512,
    .paired = &avx512_paired,
    .gemm[GEMM_PAIRED_F32] = gemm_paired_f32_6x48_avx512,
    .gemm[GEMM_I16] = gemm_i16_6x64_avx512,
    .gemm[GEMM_U8S8_MADDUBS] = gemm_u8s8_maddubs_6x64_avx512,
#ifdef HAVE_DOT_INSTRUCTIONS
    .gemm[GEMM_SCALED_I16] = gemm_scaled_i16_6x64_avx512,
    .gemm[GEMM_PAIRED_I16] = gemm_paired_i16_6x48_avx512,
    .gemm[GEMM_U8S8_VNNI] = gemm_u8s8_vnni_6x64_avx512,
    .gemm[GEMM_BF16] = gemm_bf16_6x64_avx512,
#endif
    COMMON_KERNELS,
};
