/* The neon level's kernels for f64. */
#include "backends/simd/isa/isa.h"

#ifdef __aarch64__
#define REAL_BYTES 8
#include "backends/simd/isa/neon/vector.h"

#include "backends/simd/isa/kernels/real_table.h"
#endif
