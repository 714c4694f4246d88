/* The product with a matrix that is quantised by blocks. Both the host and the kernels read this.
 *
 * A matrix is repacked into blocks of 32 columns, and each field of a block into a plane of its
 * own, [rows, blocks], so that neighbouring work-items read neighbouring words. Word j of a block's
 * codes has columns 4 j to 4 j + 3, a byte each. A field of n bits takes n words, and has word j's
 * bits in its word j % n, shifted left by j / n * n. A field of over 16 bytes is several planes.
 *
 * An element is scale * (code - zero) + minimum. */
#ifndef TENON_GPU_KERNELS_BLOCK_ARGUMENTS_H
#define TENON_GPU_KERNELS_BLOCK_ARGUMENTS_H

#define BLOCK_COLUMNS 32

/* What a block's plane of scales holds. Those from SUPER_MINIMUM on multiply the two f16 of a
 * further plane, which has one word for eight blocks. */
enum {
    SCALES_NONE,          /* the codes are floats */
    SCALES_F16,           /* the scale */
    SCALES_BF16,          /* the same */
    SCALES_F16_MINIMUM,   /* the scale and the minimum */
    SCALES_F32,           /* the scale */
    SCALES_F32_ZERO,      /* the scale and the zero */
    SCALES_F32_HALVES,    /* both, for each half of the block */
    SCALES_SUPER_MINIMUM, /* a byte of scale and a byte of minimum */
    SCALES_SUPER_HALVES,  /* a signed byte of scale for each half */
    SCALES_SUPER_BOTH     /* a nibble of scale and a nibble of minimum for each half */
};

/* What a code stands for. */
enum { LEVELS_PLAIN, LEVELS_IQ4, LEVELS_FP4, LEVELS_BF16 };

/* A layout is one number, so that a kernel can be compiled for it or be told it. */
#define BLOCK_LAYOUT(low, high, scales, levels) ((low)*1000 + (high)*100 + (scales)*10 + (levels))
#define LOW_BITS(layout) ((layout) / 1000)
#define HIGH_BITS(layout) ((layout) / 100 % 10)
#define SCALES_OF(layout) ((layout) / 10 % 10)
#define LEVELS_OF(layout) ((layout) % 10)
#define ANY_LAYOUT 0
#define SCALE_BYTES(scales)                                                                        \
    ((scales) == SCALES_F32_HALVES                              ? 16                               \
     : (scales) == SCALES_F32_ZERO                              ? 8                                \
     : (scales) == SCALES_F32 || (scales) == SCALES_F16_MINIMUM ? 4                                \
     : (scales) == SCALES_NONE                                  ? 0                                \
                                                                : 2)

typedef struct block_planes {
    uint64_t low, high, scales, supers; /* where they start, in bytes */
    int32_t rows, blocks, layout;
    int32_t zero_bits; /* of a float: the zero, unless each block has its own */
} block_planes;

/* In one of GGUF's blocks, numbers of `bits` each from byte `offset`. The first 2^run lie in the
 * lowest bits of as many bytes, the next in the bits above, and so on until those bytes are full.
 */
typedef struct block_field {
    int32_t offset, bits, run;
} block_field;

/* How GGUF's superblocks of 256 keep the scales of their parts. */
enum { GROUPS_NONE, GROUPS_Q2, GROUPS_Q3, GROUPS_Q4, GROUPS_Q6 };

/* block_repack and block_lookup: the result; the weight, its scales and its zero points as
 * tn_quantized_weight has them; the indices to look up. */
typedef struct block_source_arguments {
    block_planes planes;
    int64_t columns, count; /* the second is of the rows to write */
    int32_t block_bytes;    /* of GGUF's format, or 0 */
    block_field low, high;
    int32_t scale_at, minimum_at, groups, groups_at;
    int32_t code_dtype, code_shift; /* the second is added to the codes and to the zero */
    int32_t scale_dtype, zero_dtype;
    int32_t block_size, scale_count; /* of a row */
    int32_t has_one_zero;
} block_source_arguments;

/* block_input: the prepared input; the input; a norm's weight or the other factor of a gate.
 *
 * The prepared input is [tokens, planes, blocks] of 16 bytes. As codes, the planes are columns 0 to
 * 15, columns 16 to 31, and the floats scale, sum of the first, sum of the second. As floats, plane
 * j has columns 4 j to 4 j + 3. */
#define CODE_PLANES 3
#define FLOAT_PLANES 8
#define INPUT_CHUNK (4 * GROUP_SIZE)
enum { BEFORE_NOTHING, BEFORE_RMS_NORM, BEFORE_SILU, BEFORE_GELU, BEFORE_GELU_TANH };
typedef struct block_input_arguments {
    int32_t columns, blocks, dtype;
    int32_t before, eps_bits, round_to, as_codes;
    int32_t is_packed; /* the operands are f32, and their rows start at multiples of 16 bytes */
    int32_t groups;    /* that share a token */
} block_input_arguments;

/* block_vector and block_tiles: an output [tokens, rows] for each matrix; the planes; the prepared
 * input; what is added to each output, if anything. */
#define BLOCK_MATRICES 3
#define BLOCK_TILE 64
#define VECTOR_ROWS(layout) ((layout) == ANY_LAYOUT ? 1 : LOW_BITS(layout) > 8 ? 2 : 4)
typedef struct block_part {
    block_planes planes;
    int32_t first_group;   /* among those of one run of tokens */
    int32_t addend_stride; /* between tokens: 0 for a bias, and -1 if there is none */
} block_part;

typedef struct block_product_arguments {
    block_part parts[BLOCK_MATRICES];
    int32_t tokens, token_runs, dtype;
    int32_t lanes,
        lanes_shift; /* of block_vector: the work-items that share a run of rows, 2^5 to 2^7 */
    int32_t raw_columns, round_to; /* of block_tiles: unless 0, it gets the input as it is */
} block_product_arguments;

#endif
