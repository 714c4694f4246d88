/* The indexed kernels of the neon level. */
#define VECTOR_BYTES 16
#ifdef __aarch64__
#define PERMUTES_BYTES
#endif
#include "backends/simd/isa/indexed/layer.h"

#ifdef __aarch64__
#include <arm_neon.h>

INLINE bytes16 permute_bytes(bytes16 x, bytes16 from) {
    return (bytes16)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)from);
}

#include "backends/simd/isa/indexed/table.h"

const indexed_kernels neon_indexed = {INDEXED_KERNELS};
#endif
