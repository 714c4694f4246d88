/* The avx2 level's kernels for f32. */
#include "backends/simd/isa/avx2/vector.h"

#include "backends/simd/isa/kernels/real_table.h"
