/* The vector layer in NEON, on AArch64. */
#ifndef TENON_SIMD_ISA_NEON_VECTOR_H
#define TENON_SIMD_ISA_NEON_VECTOR_H

#include <arm_neon.h>

#define OF_LEVEL(name) neon_##name
#define NR_VECTORS 4
#define HAS_FMA 1
#include "backends/simd/isa/kernels/portable.h"

#define INTRINSIC(name) BY_PRECISION(name##_f32, name##_f64)

INLINE vec vec_fma(vec a, vec b, vec c) { return INTRINSIC(vfmaq)(c, a, b); }
INLINE vec vec_sqrt(vec x) { return INTRINSIC(vsqrtq)(x); }
INLINE vec vec_round(vec x) { return INTRINSIC(vrndnq)(x); }
INLINE vec vec_floor(vec x) { return INTRINSIC(vrndmq)(x); }

INLINE u64vec vec_multiply_halves(u64vec x, uint32_t factor) {
    return vmull_n_u32(vmovn_u64(x), factor);
}

#if REAL_BYTES == 4
INLINE vec vec_load_f16(const void *address) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(address)));
}

INLINE void vec_store_f16(void *address, vec x) {
    vst1_u8(address, vreinterpret_u8_f16(vcvt_f16_f32(x)));
}
#endif

#endif
