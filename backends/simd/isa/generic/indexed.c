/* The indexed kernels of the level that every CPU has. */
#define VECTOR_BYTES 16
#include "backends/simd/isa/indexed/table.h"

const indexed_kernels generic_indexed = {INDEXED_KERNELS};
