/* The generic level's kernels for f64. */
#define REAL_BYTES 8
#include "backends/simd/isa/generic/vector.h"

#include "backends/simd/isa/kernels/real_table.h"
