/* Each kernel's buffers and arguments. Both the host and the kernels read this file, so it uses
 * only fixed-width integers; a number travels as the bits of the type that the kernel computes in.
 * Counts, indices and offsets are in elements and below GPU_MAX_ELEMENTS. */
#ifndef TENON_GPU_KERNELS_ARGUMENTS_H
#define TENON_GPU_KERNELS_ARGUMENTS_H

#include <stdint.h>

/* Leaves room to step a tile past the end without overflow. */
#define GPU_MAX_ELEMENTS 0x7fff0000

/* A kernel is compiled once for each of these that it is needed in. */
#define VARIANT_F32 0     /* computes in float; every operand is f32 */
#define VARIANT_MIXED 1   /* computes in float; operands are bool, f16, bf16 or f32 */
#define VARIANT_F64 2     /* computes in double; operands are bool or f64 */
#define VARIANT_INTEGER 3 /* computes in int64_t; operands are bool or any integer */
#define VARIANT_F16 4     /* computes in float; every operand is f16 */
#define VARIANT_BF16 5    /* computes in float; every operand is bf16 */
#define VARIANT_COUNT 6

/* Division by a constant: n / size is n * multiplier >> shift, for any n below 2^31. */
typedef struct gpu_divisor {
    uint32_t size, multiplier, shift;
} gpu_divisor;

/* Dimensions that several operands share, innermost first, with each operand's stride in them. */
#ifndef WALK_RANK /* a kernel whose arguments end in a walk may have a shorter one */
#define WALK_RANK 17
#endif
#define WALK_OPERANDS 7
typedef struct gpu_walk {
    int32_t rank;
    struct {
        gpu_divisor extent;
        int32_t strides[WALK_OPERANDS];
    } dims[WALK_RANK];
} gpu_walk;

/* A team is a sub-group: `size` work-items, a power of two, that share one line of a reduction. Its
 * members have consecutive local ids or, if `interleaved`, alternate with those of the other teams.
 * The host picks whichever makes the reads coalesce. */
typedef struct gpu_team {
    int32_t size, interleaved;
} gpu_team;

/* The first bad value that a kernel met. It is buffer 7 of the kernels that can meet one. */
enum { FAULT_NONE, FAULT_INDEX, FAULT_DIVISION };
typedef struct gpu_fault {
    uint32_t kind, size;
    int64_t index;
} gpu_fault;

/* The operators of reductions. */
enum { OP_ADD, OP_MUL, OP_MAXIMUM, OP_MINIMUM };

/* convert: buffers and operands are the output and the input. */
typedef struct copy_arguments {
    uint32_t count;
    int32_t to, from; /* dtypes */
    int32_t packed;   /* elements of the output in a byte, or 1 */
    uint32_t heeds_fault;
    gpu_walk walk;
} copy_arguments;

/* The epilogue: the bias, then an activation and a residual in either order. The buffers of all
 * layers are the output, the input, the weight, the bias, the residual, and partial sums. */
enum {
    ACTIVATION_NONE,
    ACTIVATION_CLAMP,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_HARDSWISH
};
enum { RESIDUAL_NONE, RESIDUAL_FIRST, RESIDUAL_LAST };
typedef struct gpu_epilogue {
    uint64_t low, high;
    int32_t dtype, has_bias, activation, residual;
} gpu_epilogue;

/* finish_layer: the output is [count / channels / plane, channels, plane]. It adds up `splits`
 * partial sums of that shape or, with none, starts from one of these. */
enum { FROM_OUTPUT = -1, FROM_ZERO = 0 };
typedef struct finish_arguments {
    gpu_epilogue epilogue;
    uint32_t count;
    int32_t splits;
    gpu_divisor plane, channels;
} finish_arguments;

/* A batch of GEMMs, C[m, n] = A[m, k] B[k, n], with `count` results in all. A work-group computes
 * TILE x TILE of C, in steps of TILE_K. With several `splits` of k (split-K), each leaves `count`
 * partial sums for finish_layer. */
#define TILE 64
#define TILE_K 16
typedef struct gpu_tiling {
    gpu_epilogue epilogue;
    int32_t m, n, k, splits, k_per_split, count;
} gpu_tiling;

/* matmul and dot: the walk is over the batch, for A and B. With WIDE there is no batch, and A and
 * B may have any size. */
typedef struct matmul_arguments {
    int64_t rs_a, cs_a, cs_b, rs_b; /* row and column strides */
    gpu_tiling tiling;
    gpu_team team;
    gpu_walk walk;
} matmul_arguments;

/* generate: the output; and in a replay the key, which stands for `seed` and `position`. */
enum { GENERATE_UNIFORM, GENERATE_NORMAL, GENERATE_INTEGERS, GENERATE_COUNTING };
#define GENERATE_ITEMS 8
typedef struct generate_arguments {
    uint64_t seed, position, count, low, range;
    uint64_t reciprocal; /* (2^64 - 1) / range */
    int32_t kind, dtype, bytes, bits;
} generate_arguments;

#endif
