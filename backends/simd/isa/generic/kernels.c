/* The level that every CPU has: four lanes, in whatever the compiler's baseline offers. */
#define TILE_VECTORS 2
#include "backends/simd/isa/kernels/portable.h"

INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }
INLINE vec vec_sqrt(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

#include "backends/simd/isa/kernels/table.h"

const isa generic_isa = {.name = "generic", COMMON_KERNELS};
