/* The neon level's kernels for the other dtypes. */
#include "backends/simd/isa/isa.h"

#ifdef __aarch64__
#include "backends/simd/isa/neon/vector.h"

#include "backends/simd/isa/kernels/typed_table.h"
#endif
