/* CUDA's warp instructions. All 32 lanes of a warp must reach each one together. */
#ifdef __CUDA_ARCH__
#define HAS_WARPS 1
#define HAS_TENSOR_CORES (__CUDA_ARCH__ >= 800)
#else
#define HAS_WARPS 0
#define HAS_TENSOR_CORES 0
#endif

#if HAS_WARPS
#define WARP_SIZE 32
#define LANE_ID (LOCAL_ID % WARP_SIZE)
#define WARP_ID (LOCAL_ID / WARP_SIZE)

/* Each takes a number of 32 or 64 bits. A lane that has no such neighbour keeps its own. */
#define shuffle_xor(value, bits) __shfl_xor_sync(~0u, value, bits)
#define shuffle_down(value, distance) __shfl_down_sync(~0u, value, distance)
#define shuffle_up(value, distance) __shfl_up_sync(~0u, value, distance)
#define shuffle_from(value, lane) __shfl_sync(~0u, value, lane)

#define warp_ballot(vote) __ballot_sync(~0u, vote)
#define warp_any(vote) __any_sync(~0u, vote)
#define warp_all(vote) __all_sync(~0u, vote)

/* Only this orders the lanes' accesses to memory. */
#define warp_sync() __syncwarp()
#endif

/* sum + the dot product of four signed bytes with four others. Any device has it. */
FUNCTION int dot_bytes(int x, int y, int sum) {
#if HAS_WARPS && __CUDA_ARCH__ >= 610
    return __dp4a(x, y, sum);
#else
    UNROLL for (int i = 0; i < 32; i += 8) sum += (int8_t)(x >> i) * (int8_t)(y >> i);
    return sum;
#endif
}

#if HAS_TENSOR_CORES
/* The instructions below take local memory by such addresses, in bytes. */
FUNCTION uint32_t local_address(const void *at) { return (uint32_t)__cvta_generic_to_shared(at); }

/* Starts to copy 16 aligned bytes to local memory, of which all but the first `bytes` are zeros.
 * `from` must be valid even for none. They are there for this work-item after await_copies, and for
 * the others after a barrier that follows it. */
FUNCTION void copy_async(uint32_t to, const void *from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
}

FUNCTION void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/* Four 8 x 8 matrices of halves. Lane 8 m + r gives the address of row r of matrix m, which is
 * aligned to 16 bytes. Lane 4 g + t gets elements 2 t and 2 t + 1 of each one's row g or, if
 * transposed, column g. */
#define LOAD_MATRICES(form)                                                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"        \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                              \
                 : "r"(row)                                                                        \
                 : "memory")
FUNCTION void load_matrices(uint32_t *to, uint32_t row) { LOAD_MATRICES(""); }
FUNCTION void load_matrices_transposed(uint32_t *to, uint32_t row) { LOAD_MATRICES(".trans"); }

/* C[16, 8] += A[16, 16] B[16, 8]. Lane 4 g + t has, as pairs of neighbours along the second index:
 *
 *     a[0 to 3]  A[g, 2 t], A[g + 8, 2 t], A[g, 2 t + 8], A[g + 8, 2 t + 8]
 *     b[0 to 1]  B^T[g, 2 t], B^T[g, 2 t + 8]
 *     c[0 to 3]  C[g, 2 t] in the first two, and C[g + 8, 2 t] in the others */
#define MULTIPLY_MATRICES(type)                                                                    \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                             \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
FUNCTION void mma_f16(float *c, const uint32_t *a, const uint32_t *b) { MULTIPLY_MATRICES("f16"); }
FUNCTION void mma_bf16(float *c, const uint32_t *a, const uint32_t *b) {
    MULTIPLY_MATRICES("bf16");
}
#endif
