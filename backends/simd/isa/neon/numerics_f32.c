/* The neon level's kernels of linear algebra and signals for f32. */
#include "backends/simd/isa/neon/vector.h"

#include "backends/simd/isa/kernels/numeric_table.h"
