/* The avx512 level's kernels for the other dtypes. */
#include "backends/simd/isa/avx512/vector.h"

#include "backends/simd/isa/kernels/typed_table.h"
