/* The neon level's kernels for f32. */
#include "backends/simd/isa/isa.h"

#ifdef __aarch64__
#include "backends/simd/isa/neon/vector.h"

#include "backends/simd/isa/kernels/real_table.h"
#endif
