/* The micro-kernels' contract: the one table that each instruction set fills.
 *
 * No kernel touches memory outside the elements that it is given. What a kernel reads may lie at
 * any address; what it writes is aligned to its element. Strides count elements. */
#ifndef TENON_SIMD_ISA_ISA_H
#define TENON_SIMD_ISA_ISA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    MR = 6,        /* the most rows of a tile */
    NC = 64,       /* the most columns of a tile */
    STREAMS = 4,   /* the places that a long read takes from side by side */
    MAX_LANES = 16 /* a multiple of every level's vector width */
};

/* Keeps the small terms of a softmax clear of subnormal numbers, which some CPUs are slow on. */
enum { EXPONENTIAL_LIFT = 40 };

static inline float read_float(const void *address) {
    float value;
    memcpy(&value, address, sizeof value);
    return value;
}

/* What the 32-bit words of a product's two operands hold. */
typedef enum gemm_type {
    GEMM_F32,
    GEMM_BF16,      /* two each; the sums are f32 */
    GEMM_U8S8_VNNI, /* four each, unsigned on the left and signed on the right; the sums are i32 */
    GEMM_I16,       /* two each; the sums are i32 */
    GEMM_U8S8_MADDUBS, /* as bytes, if no pair on the right adds up to over MAX_PAIR_SUM in size */
    GEMM_TYPES
} gemm_type;

enum { MAX_PAIR_SUM = 128 };

static inline int elements_per_word(gemm_type kind) {
    return kind == GEMM_F32 ? 1 : kind == GEMM_U8S8_VNNI || kind == GEMM_U8S8_MADDUBS ? 4 : 2;
}

/* out = clamp(start + left * panel + residual, low, high), on a few rows and columns. Integer
 * kinds stop at start + left * panel. `float` stands for any 32-bit word. */
typedef struct gemm_tile {
    int m, n;
    const float *a[MR]; /* a row is `depth` words at each of `segments` offsets from it */
    const int64_t *a_offsets;
    int64_t segments, k;
    const float *b; /* [segments * depth, columns rounded up to whole vectors] */
    int64_t ldb;
    int64_t micropanel_stride; /* from each `strip` columns of it to the next; 0 if they lie side by
                                  side */
    const float *init, *residual; /* either may be NULL, or `out` */
    float *c;
    int64_t ld_init, ld_residual, ldc;
    float low, high;
    uintptr_t prefetch; /* another panel to bring into the second-level cache meanwhile, */
    int64_t
        prefetch_step; /* and the bytes of each of its strips to take for each row of this one */
} gemm_tile;

/* sums += left * panel, as for a tile, but with the values of a row of `left` lying
 * `step` apart. */
typedef struct weight_gradient_tile {
    int m, n;
    bool depthwise; /* each column has its own value of the row, and those lie side by side */
    const float *const *a;
    const int64_t *a_offsets;
    int64_t segments, k, a_step;
    const float *b; /* the rows of both have room for whole vectors */
    float *c;
    int64_t ldb, ldc;
} weight_gradient_tile;

/* With g = gradient + decay * weight, the averages become mean * beta1 + g * rest1 and square *
 * beta2 + g^2 * rest2, and the weight becomes weight * kept - mean * step_size / (sqrt(square) *
 * correction + eps). The new values may replace the old. */
typedef struct adam_update {
    const float *weight, *gradient, *exp_avg, *exp_avg_sq;
    float *new_weight, *new_exp_avg, *new_exp_avg_sq;
    float beta1, one_minus_beta1, beta2, one_minus_beta2, eps, decay, step_size, correction,
        weight_scale;
} adam_update;

typedef enum compare_kind { COMPARE_EQ, COMPARE_NE, COMPARE_LT, COMPARE_LE } compare_kind;

/* Elementwise functions of a, or of a and b, with parameters p and q. */
#define MAPS(X)                                                                                    \
    X(copy)                                                                                        \
    X(add)                                                                                         \
    X(sub)                                                                                         \
    X(mul)                                                                                         \
    X(div)                                                                                         \
    X(maximum)                                                                                     \
    X(minimum)                                                                                     \
    X(relu_backward) /* a, but 0 where b is at most 0 */                                           \
    X(affine)        /* a * p + q */                                                               \
    X(clamp)         /* to [p, q] */                                                               \
    X(neg)                                                                                         \
    X(square)                                                                                      \
    X(cube)                                                                                        \
    X(abs)                                                                                         \
    X(sqrt)                                                                                        \
    X(rsqrt)                                                                                       \
    X(reciprocal)                                                                                  \
    X(exp)                                                                                         \
    X(log)                                                                                         \
    X(sin)                                                                                         \
    X(cos)                                                                                         \
    X(erf)                                                                                         \
    X(tanh)                                                                                        \
    X(sigmoid)                                                                                     \
    X(silu)                                                                                        \
    X(gelu)                                                                                        \
    X(gelu_tanh)                                                                                   \
    X(hardswish)                                                                                   \
    X(hardsigmoid)                                                                                 \
    X(leaky_relu) /* with slope p */

#define MAP_NAME(name) MAP_##name,
typedef enum map_kind { MAPS(MAP_NAME) MAP_KINDS } map_kind;
#undef MAP_NAME

/* `out` may be `a` or `b`. A function of one operand does not read `b`. */
typedef void map_kernel(float *out, const float *a, const float *b, int64_t count, float p,
                        float q);

typedef enum window_kind {
    WINDOW_WEIGHTED,
    WINDOW_GROUPED,
    WINDOW_SUM,
    WINDOW_MAX,
    WINDOW_SUM_GRADIENT,
    WINDOW_MAX_GRADIENT,
    WINDOW_KINDS
} window_kind;

/* A run of channels-last pixels, each combining the same `taps` input pixels channel by channel:
 * clamp(bias + the sum of weight * input, low, high), or scale * the sum, or the largest. The
 * gradients of the last two read `out`, and add it to `spread`, which is laid out as `in`: times
 * `scale` at each tap, or at the last NaN and else the first of the largest.
 *
 * WINDOW_GROUPED is a weighted sum over each `group` of channels too, which must divide both the
 * lanes and `channels`. It has a set of weights for each turn t below `group`, by which an input
 * channel adds to the output channel t before it, counted round its group. */
typedef struct window {
    int64_t pixels, channels, taps;
    const float *in;
    const int64_t *offsets; /* of each tap from `in` */
    const float *weights, *bias;
    const int64_t *weight_offsets;
    float *out;
    int64_t in_step, out_step; /* from one pixel to the next */
    float scale, low, high;
    bool in_threes; /* the taps come in threes that are `in_step` apart, so pixels share inputs */
    float *in_gradient;
    int group;
    int64_t turn_stride;
} window;

/* Slices of `slice` elements, each the weighted sum of `taps` slices of `in`. */
typedef struct resampling {
    int64_t slices, slice, taps;
    const int64_t *indices; /* [slices, taps], as are the weights */
    const float *weights, *in;
    float *out;
} resampling;

/* One square of Winograd's F(m x m, 3 x 3), whose `side` is m + 2: channels-last pixels on one
 * hand, and on the other side * side planes of `channels` each. Only the rows [top, bottom) and
 * columns [left, right) of the square exist, and the pixel pointers show (top, left).
 *
 * With GEMM_I16 the side is 4, and the channels of inputs and taps are words. Its outputs are all
 * four exact i32 sums plus `bias`, if four times each sum fits. */
typedef struct winograd_tile {
    int size, top, bottom, left, right;
    int64_t channels, row_stride, pixel_stride, plane_stride;
    const float *in;
    float *out;
    const float *bias, *residual; /* for outputs; may be NULL; `residual` is laid out as `out` */
    float low, high;
    gemm_type type; /* GEMM_F32 or GEMM_I16 */
} winograd_tile;

/* Bytes that stand for (byte - zero) * scale. */
typedef struct quant_params {
    float scale;
    int zero_point;
    bool is_signed;
} quant_params;

static inline int quant_min(const quant_params *code) { return code->is_signed ? -128 : 0; }

/* clamp(sums * scale + bias + residual, low, high) for a tile of i32 sums whose rows are NC
 * apart: into `out`, or else, without a residual, rounded to even and plus `zero` into `bytes`. */
typedef struct requantize_tile {
    int m, n, zero_point;
    const float *sums, *scale, *bias, *residual;
    float *out;
    uint8_t *bytes;
    int64_t out_stride; /* the residual's too */
    float low, high;
} requantize_tile;

enum {
    FLOATS_NOT_FINITE = 1,
    FLOATS_TINY = 2 /* not 0, but so small that it or its usual products are subnormal */
};

typedef struct isa {
    const char *name;
    int lanes;
    int nr; /* the columns that a tile reads at a time: a power of two, MAX_LANES to NC */

    void (*gemm[GEMM_TYPES])(const gemm_tile *t); /* NULL for a kind that the level lacks */

    /* out[i] = the dot product of `a` with row i of `b`, for `rows` rows of `depth`. */
    void (*gemv)(float *out, const float *a, const float *b, int64_t stride, int64_t rows,
                 int64_t depth);

    /* out[column][row] = in[row][column], for any 32-bit words. */
    void (*transpose)(float *out, int64_t out_stride, const float *in, int64_t in_stride,
                      int64_t rows, int64_t columns);

    /* Copies rows of 32-bit words, and fills each from `columns` to `width` with zeros. `width` is
     * a multiple of MAX_LANES, or equal to `columns`. */
    void (*copy_rows)(float *out, int64_t out_stride, const float *in, int64_t in_stride,
                      int64_t rows, int64_t columns, int64_t width);

    map_kernel *map[MAP_KINDS];
    void (*window[WINDOW_KINDS])(const window *w);
    void (*resample)(const resampling *b);

    /* Pixels to planes, planes to clamp(pixels + bias + residual), and 3 x 3 taps to planes. The
     * outputs are not to be trusted if that gives false: the method's rounding errors follow the
     * largest value in the square, and one of its pixels is far smaller, or one is not finite. */
    void (*winograd_input)(const winograd_tile *q);
    bool (*winograd_output)(const winograd_tile *q);
    void (*winograd_weights)(const winograd_tile *q);

    unsigned (*classify)(const float *x, int64_t count); /* the FLOATS_ bits that hold */

    float (*sum)(const float *x, int64_t count);
    float (*sum_squares)(const float *x, int64_t count,
                         float centre); /* the sum of (x - centre)^2 */

    /* The least and the greatest element, into range[0] and range[1]; both NaN if one is NaN. */
    void (*minmax)(const float *x, int64_t count, float range[2]);

    /* out = the sum, maximum or minimum, element by element, of `rows` and of `start`, which may be
     * NULL or `out`. */
    void (*reduce_rows)(map_kind kind, float *out, const float *start,
                        const float *const rows[STREAMS], int64_t count);

    /* x = (keep != 0 ? x : 0) + mask, in place; either may be NULL. Gives the largest, NaNs
     * aside. */
    float (*mask_scores)(float *x, const float *keep, const float *mask, int64_t count);

    /* x = x * factor, in place. Gives whether all of that is finite. */
    bool (*scale_finite)(float *x, int64_t count, float factor);

    /* out = 0 where a flag is set, and minus infinity elsewhere. */
    void (*bool_to_mask)(float *out, const uint8_t *flags, int64_t count);

    /* out = exp(x - shift) * 2^EXPONENTIAL_LIFT, where no x exceeds `shift`. Gives their sum. */
    float (*exp_sum)(float *out, const float *x, int64_t count, float shift);

    /* out = (x - centre) * scale * weight + bias; `weight` and `bias` may be NULL. */
    void (*normalize)(float *out, const float *x, int64_t count, float centre, float scale,
                      const float *weight, const float *bias);

    /* The first index at which x * sign is above `bound` or NaN; `count` if there is none. */
    int64_t (*find_above)(const float *x, int64_t count, float sign, float bound);

    /* quantize rounds to even and saturates, and takes NaN for 0. */
    void (*quantize)(uint8_t *out, const float *x, int64_t count, const quant_params *code);
    void (*dequantize)(float *out, const uint8_t *bytes, int64_t count, const quant_params *code);
    void (*requantize)(const requantize_tile *r);

    /* quantize(dequantize(a) + dequantize(b)), by `codes` for out, a and b, with
     * fewer roundings. */
    void (*quantized_add)(uint8_t *out, const uint8_t *a, const uint8_t *b, int64_t count,
                          const quant_params codes[3]);

    /* Both round to bf16: a row as it is, and two rows into one of words, `first` in the
     * low half. */
    void (*to_bf16)(uint16_t *out, const float *x, int64_t count);
    void (*to_bf16_pairs)(float *out, const float *first, const float *second, int64_t count);

    /* out = 1 where a and b are so related, else 0; and out = yes where a flag is set, else no. */
    void (*compare)(compare_kind kind, uint8_t *out, const float *a, const float *b, int64_t count);
    void (*where)(float *out, const uint8_t *flags, const float *yes, const float *no,
                  int64_t count);

    /* What the operator rand gives for this seed, from this value of its counter on. */
    void (*uniform)(float *out, int64_t count, uint64_t seed, uint64_t counter);

    void (*weight_gradient)(const weight_gradient_tile *t);
    void (*adam)(const adam_update *u, int64_t first, int64_t count);

    /* Runs independent multiply-adds in registers, to measure the peak. Gives their FLOPs. */
    double (*peak_flops)(int64_t rounds);
} isa;

/* Each is defined only where the build has that level. */
extern const isa generic_isa, avx2_isa, avx512_isa, neon_isa;

#endif
