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
    TILE_ROWS = 6, /* the most rows of a tile */
    PANEL = 64,    /* the most columns of a tile */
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
typedef enum word_kind {
    WORD_F32,
    WORD_BF16,       /* two each; the sums are f32 */
    WORD_BYTES,      /* four each, unsigned on the left and signed on the right; the sums are i32 */
    WORD_I16,        /* two each; the sums are i32 */
    WORD_TAME_BYTES, /* as bytes, if no pair on the right adds up to over TAME_SUM in size */
    WORD_KINDS
} word_kind;

enum { TAME_SUM = 128 };

static inline int word_elements(word_kind kind) {
    return kind == WORD_F32 ? 1 : kind == WORD_BYTES || kind == WORD_TAME_BYTES ? 4 : 2;
}

/* out = clamp(start + left * panel + residual, low, high), on a few rows and columns. Integer
 * kinds stop at start + left * panel. `float` stands for any 32-bit word. */
typedef struct tile {
    int rows, columns;
    const float *left[TILE_ROWS]; /* a row is `depth` words at each of `segments` offsets from it */
    const int64_t *offsets;
    int64_t segments, depth;
    const float *panel; /* [segments * depth, columns rounded up to whole vectors] */
    int64_t panel_stride;
    int64_t
        strip_stride; /* from each `strip` columns of it to the next; 0 if they lie side by side */
    const float *start, *residual; /* either may be NULL, or `out` */
    float *out;
    int64_t start_stride, residual_stride, out_stride;
    float low, high;
    uintptr_t ahead;    /* another panel to bring into the second-level cache meanwhile, */
    int64_t ahead_step; /* and the bytes of each of its strips to take for each row of this one */
} tile;

/* sums += left * panel, as for a tile, but with the values of a row of `left` lying
 * `step` apart. */
typedef struct correlation {
    int rows, columns;
    bool by_channel; /* each column has its own value of the row, and those lie side by side */
    const float *const *left;
    const int64_t *offsets;
    int64_t segments, depth, step;
    const float *panel; /* the rows of both have room for whole vectors */
    float *sums;
    int64_t panel_stride, sums_stride;
} correlation;

/* With g = gradient + decay * weight, the averages become mean * beta1 + g * rest1 and square *
 * beta2 + g^2 * rest2, and the weight becomes weight * kept - mean * step_size / (sqrt(square) *
 * correction + eps). The new values may replace the old. */
typedef struct adam_update {
    const float *weight, *gradient, *mean, *square;
    float *new_weight, *new_mean, *new_square;
    float beta1, rest1, beta2, rest2, eps, decay, step_size, correction, kept;
} adam_update;

typedef enum relation {
    RELATION_EQUAL,
    RELATION_UNEQUAL,
    RELATION_LESS,
    RELATION_AT_MOST
} relation;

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
    float *spread;
    int group;
    int64_t turn_stride;
} window;

/* Slices of `slice` elements, each the weighted sum of `taps` slices of `in`. */
typedef struct blend {
    int64_t slices, slice, taps;
    const int64_t *indices; /* [slices, taps], as are the weights */
    const float *weights, *in;
    float *out;
} blend;

/* One square of Winograd's F(m x m, 3 x 3), whose `side` is m + 2: channels-last pixels on one
 * hand, and on the other side * side planes of `channels` each. Only the rows [top, bottom) and
 * columns [left, right) of the square exist, and the pixel pointers show (top, left).
 *
 * With WORD_I16 the side is 4, and the channels of inputs and taps are words. Its outputs are all
 * four exact i32 sums plus `bias`, if four times each sum fits. */
typedef struct square {
    int side, top, bottom, left, right;
    int64_t channels, row_stride, pixel_stride, plane_stride;
    const float *in;
    float *out;
    const float *bias, *residual; /* for outputs; may be NULL; `residual` is laid out as `out` */
    float low, high;
    word_kind kind; /* WORD_F32 or WORD_I16 */
} square;

/* Bytes that stand for (byte - zero) * scale. */
typedef struct byte_code {
    float scale;
    int zero;
    bool is_signed;
} byte_code;

static inline int lowest_byte(const byte_code *code) { return code->is_signed ? -128 : 0; }

/* clamp(sums * scale + bias + residual, low, high) for a tile of i32 sums whose rows are PANEL
 * apart: into `out`, or else, without a residual, rounded to even and plus `zero` into `bytes`. */
typedef struct rescaling {
    int rows, columns, zero;
    const float *sums, *scale, *bias, *residual;
    float *out;
    uint8_t *bytes;
    int64_t out_stride; /* the residual's too */
    float low, high;
} rescaling;

enum {
    SURVEY_NOT_FINITE = 1,
    SURVEY_TINY = 2 /* not 0, but so small that it or its usual products are subnormal */
};

typedef struct isa {
    const char *name;
    int lanes;
    int strip; /* the columns that a tile reads at a time: a power of two, MAX_LANES to PANEL */

    void (*multiply[WORD_KINDS])(const tile *t); /* NULL for a kind that the level lacks */

    /* out[i] = the dot product of `a` with row i of `b`, for `rows` rows of `depth`. */
    void (*dots)(float *out, const float *a, const float *b, int64_t stride, int64_t rows,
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
    void (*blend)(const blend *b);

    /* Pixels to planes, planes to clamp(pixels + bias + residual), and 3 x 3 taps to planes. The
     * outputs are not to be trusted if that gives false: the method's rounding errors follow the
     * largest value in the square, and one of its pixels is far smaller, or one is not finite. */
    void (*winograd_input)(const square *q);
    bool (*winograd_output)(const square *q);
    void (*winograd_weights)(const square *q);

    unsigned (*survey)(const float *x, int64_t count); /* the SURVEY_ bits that hold */

    float (*sum)(const float *x, int64_t count);
    float (*squares)(const float *x, int64_t count, float centre); /* the sum of (x - centre)^2 */

    /* The least and the greatest element, into range[0] and range[1]; both NaN if one is NaN. */
    void (*extremes)(const float *x, int64_t count, float range[2]);

    /* out = the sum, maximum or minimum, element by element, of `rows` and of `start`, which may be
     * NULL or `out`. */
    void (*fold_rows)(map_kind kind, float *out, const float *start,
                      const float *const rows[STREAMS], int64_t count);

    /* x = (keep != 0 ? x : 0) + mask, in place; either may be NULL. Gives the largest, NaNs
     * aside. */
    float (*mask_scores)(float *x, const float *keep, const float *mask, int64_t count);

    /* x = x * factor, in place. Gives whether all of that is finite. */
    bool (*scale_finite)(float *x, int64_t count, float factor);

    /* out = 0 where a flag is set, and minus infinity elsewhere. */
    void (*hiding_mask)(float *out, const uint8_t *flags, int64_t count);

    /* out = exp(x - shift) * 2^EXPONENTIAL_LIFT, where no x exceeds `shift`. Gives their sum. */
    float (*exponentials)(float *out, const float *x, int64_t count, float shift);

    /* out = (x - centre) * scale * weight + bias; `weight` and `bias` may be NULL. */
    void (*normalise)(float *out, const float *x, int64_t count, float centre, float scale,
                      const float *weight, const float *bias);

    /* The first index at which x * sign is above `bound` or NaN; `count` if there is none. */
    int64_t (*find_above)(const float *x, int64_t count, float sign, float bound);

    /* quantise rounds to even and saturates, and takes NaN for 0. */
    void (*quantise)(uint8_t *out, const float *x, int64_t count, const byte_code *code);
    void (*dequantise)(float *out, const uint8_t *bytes, int64_t count, const byte_code *code);
    void (*rescale)(const rescaling *r);

    /* quantise(dequantise(a) + dequantise(b)), by `codes` for out, a and b, with
     * fewer roundings. */
    void (*add_bytes)(uint8_t *out, const uint8_t *a, const uint8_t *b, int64_t count,
                      const byte_code codes[3]);

    /* Both round to bf16: a row as it is, and two rows into one of words, `first` in the
     * low half. */
    void (*narrow)(uint16_t *out, const float *x, int64_t count);
    void (*narrow_pair)(float *out, const float *first, const float *second, int64_t count);

    /* out = 1 where a and b are so related, else 0; and out = yes where a flag is set, else no. */
    void (*compare)(relation kind, uint8_t *out, const float *a, const float *b, int64_t count);
    void (*choose)(float *out, const uint8_t *flags, const float *yes, const float *no,
                   int64_t count);

    /* What the operator rand gives for this seed, from this value of its counter on. */
    void (*uniform)(float *out, int64_t count, uint64_t seed, uint64_t counter);

    void (*correlate)(const correlation *t);
    void (*adam)(const adam_update *u, int64_t first, int64_t count);

    /* Runs independent multiply-adds in registers, to measure the peak. Gives their FLOPs. */
    double (*spin)(int64_t rounds);
} isa;

/* Each is defined only where the build has that level. */
extern const isa generic_isa, avx2_isa, avx512_isa, neon_isa;

#endif
