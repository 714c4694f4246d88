/* The micro-kernels of language models: products with weights that stay as narrow as in their file.
 *
 * Integer weights. A panel is `lanes` rows of the weight, which become as many outputs. It holds
 * their blocks unchanged, but interleaved: for each block, word 0 of every row, then word 1 and so
 * on, and last the fields of one or two bytes. A vector thus has four codes along k for each of its
 * outputs, and no sum is horizontal. A strip is two panels.
 *
 * A tile is 32 elements along k. Its groups, one or two, each have a scale and perhaps an offset:
 *
 *     weight = (code - zero) * scale + offset
 *
 * Each kernel sums a group exactly in i32, and adds the groups in order and by the same formula. So
 * an output has the same bits whichever kernel makes it, and whatever rows it is made with. */
#ifndef TENON_SIMD_ISA_BLOCK_UKERNEL_H
#define TENON_SIMD_ISA_BLOCK_UKERNEL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TILE = 32,
    LIMBS = 3, /* an input that may not be rounded is the sum of so many rows that are */
    MAX_BLOCK_ROWS = 6,
    SUMS_STRIDE = 64, /* between rows of results: the widest strip */
    /* Hardware does not prefetch past a page, so on small pages this doubles the bandwidth. */
    PREFETCH_DISTANCE = 8192
};

/* A tile of one row of the input: codes * scale. */
typedef struct input_tile {
    int8_t codes[TILE];
    float scale;
    int32_t sums[3]; /* of the codes: the first half, the second, and all */
} input_tile;

typedef enum code_layout {
    CODES_NIBBLES,    /* four words: the first half in their low nibbles, the second in the high */
    CODES_TABLE,      /* the same, as indices into `table` */
    CODES_FIVE_BITS,  /* the same; bit 8 b + j of the word before belongs to byte b of vector j */
    CODES_BYTES,      /* eight words of signed bytes */
    CODES_PLANE,      /* some bits of each byte of eight words */
    CODES_TWO_PLANES, /* and, above those, some of eight more */
    CODE_LAYOUTS
} code_layout;

/* Where scales and offsets lie. The last four are those of GGUF's formats of these names. */
typedef enum scale_layout {
    SCALES_F16,      /* the first small field; the offset is the second */
    SCALES_EXPONENT, /* a byte e, for 2^(e - 128) */
    SCALES_F32,      /* a word for each group of a tile; then, for offsets, their zero points */
    SCALES_Q2_K,
    SCALES_Q3_K,
    SCALES_Q4_K,
    SCALES_Q6_K
} scale_layout;

/* A field of `bits` of each code. A run of eight words, from `word` on, holds 8 / bits tiles. If
 * the form is `paired`, even and odd tiles have a run each. */
typedef struct code_plane {
    uint8_t word, bits;
} code_plane;

typedef struct block_form {
    int32_t tiles, words, small_bytes; /* of a block */
    int32_t scale_word;
    int16_t zero;
    uint8_t codes;  /* a code_layout */
    uint8_t scales; /* a scale_layout */
    bool has_halves, has_offset;
    bool paired; /* for `low` */
    code_plane low, high;
    const int8_t *table;
} block_form;

static inline bool codes_are_signed(code_layout codes) {
    return codes == CODES_TABLE || codes == CODES_BYTES;
}

/* A strip that is expanded has, for each group of each tile: its codes as bytes, [words, 2]
 * vectors; its scales, [2] vectors; and perhaps its offsets. This gives the vectors of a group. */
static inline int expanded_group_vectors(const block_form *form) {
    return (form->has_halves ? 8 : 16) + (form->has_offset ? 4 : 2);
}

/* sums[rows, .] = x[tiles, rows] times a panel of `blocks`, or an expanded strip. */
typedef struct integer_product {
    float *sums;
    const input_tile *x;
    const void *weights;
    int64_t blocks;
    const block_form *form;
    const char *next;   /* GEMM prefetches this, */
    int64_t first_byte; /* from here on, */
    int lines;          /* so many cache lines for each group */
    bool streams;       /* GEMV prefetches as block_kernels.streams says */
} integer_product;

typedef struct integer_kernels {
    int lift; /* what GEMM wants added to signed codes */
    void (*by_layout[CODE_LAYOUTS])(const integer_product *p);
} integer_kernels;

typedef enum float_layout {
    FLOATS_F32,
    FLOATS_F16,
    FLOATS_BF16,       /* a word has two elements along k, and k counts words */
    FLOATS_BF16_INPUT, /* and so has a word of A */
    FLOAT_LAYOUTS
} float_layout;

/* C[m, strip] (+)= A[m, k] B[k, strip], for any m. Each sum goes along k in order. */
typedef struct float_product {
    const float *a;
    const void *b;
    float *c;
    int64_t m, k, lda, ldc;
    int64_t ldb;   /* in bytes */
    int64_t ahead; /* from each row of B to what is prefetched, in bytes */
    bool accumulates, streams;
} float_product;

/* out[m, n] = the sum of `limbs` rows of `sums` + bias[n] + residual[m, n]; those may be NULL. */
typedef struct block_result {
    float *out;
    float *sums;
    const float *bias, *residual;
    int64_t stride; /* of `out` and `residual` */
    int m, n, limbs;
} block_result;

typedef struct block_kernels {
    int lanes, rows;
    int float_strip;
    bool streams; /* what is read once is best prefetched as non-temporal */

    /* A panel by 1 row, and by LIMBS; an expanded strip by `rows`. A level whose `rows` are LIMBS
     * may lack the second. */
    const integer_kernels *gemv[2], *gemm;

    /* Fills one panel's half of an expanded strip, adding `lift`, 0 or 128, to signed codes. */
    void (*expand)(void *strip, const void *panel, int64_t blocks, const block_form *form,
                   int lift);

    /* Rounds x[count] into tiles that lie `stride` apart. Each of the `limbs` tiles after the first
     * holds what those before it missed. A tile that is not finite gets a scale of NaN. */
    void (*quantize)(input_tile *out, int64_t stride, const float *x, int64_t count, int limbs);

    void (*floats[FLOAT_LAYOUTS])(const float_product *p); /* the last may be NULL */
    void (*finish)(const block_result *r);

    /* Rounds to f16, and stores the elements `step` apart. */
    void (*to_f16)(uint16_t *out, int64_t step, const float *x, int64_t count);

    /* The operator rotary_embedding for the first 2 * pairs features of one head. */
    void (*rotate)(float *out, const float *x, const float *cos, const float *sin, int64_t pairs,
                   bool interleaved);
} block_kernels;

/* Each is defined only where the build has that level. That of avx512 needs VNNI. The others are
 * for CPUs with an instruction for the dot product of bytes. */
extern const block_kernels generic_blocks, avx2_blocks, avx512_blocks, neon_blocks;
extern const integer_kernels avx2_vnni_gemm, neon_dot_gemv, neon_dot_gemv_limbs, neon_dot_gemm;

#endif
