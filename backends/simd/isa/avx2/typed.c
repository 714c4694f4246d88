/* The avx2 level's kernels for the other dtypes. */
#include "backends/simd/isa/avx2/vector.h"

#include "backends/simd/isa/kernels/typed_table.h"
