/* The avx2 level's kernels for f64. */
#define REAL_BYTES 8
#include "backends/simd/isa/avx2/vector.h"

#include "backends/simd/isa/kernels/real_table.h"
