/* The avx512 level's kernels of linear algebra and signals for f64. */
#define REAL_BYTES 8
#include "backends/simd/isa/avx512/vector.h"

#include "backends/simd/isa/kernels/numeric_table.h"
