/* The generic level's kernels for f32. */
#include "backends/simd/isa/generic/vector.h"

#include "backends/simd/isa/kernels/real_table.h"
