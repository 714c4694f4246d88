/* The generic level's kernels for the other dtypes. */
#include "backends/simd/isa/generic/vector.h"

#include "backends/simd/isa/kernels/typed_table.h"
