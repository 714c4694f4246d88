/* The generic level's kernels of linear algebra and signals for f64. */
#define REAL_BYTES 8
#include "backends/simd/isa/generic/vector.h"

#include "backends/simd/isa/kernels/numeric_table.h"
