/* NEON on AArch64: 32 registers of four lanes, so a tile is computed 6 x 16 at a time. */
#include "backends/simd/isa/isa.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define TILE_VECTORS 4
#include "backends/simd/isa/kernels/portable.h"

INLINE vec vec_fma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec vec_sqrt(vec x) { return vsqrtq_f32(x); }

#include "backends/simd/isa/kernels/table.h"

const isa neon_isa = {.name = "neon", COMMON_KERNELS};
#endif
