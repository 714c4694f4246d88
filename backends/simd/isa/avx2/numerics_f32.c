/* The avx2 level's kernels of linear algebra and signals for f32. */
#include "backends/simd/isa/avx2/vector.h"

#include "backends/simd/isa/kernels/numeric_table.h"
