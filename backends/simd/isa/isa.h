/* The table of micro-kernels that each instruction set, or level, fills, and what each must do. The
 * GEMM micro-kernel's contract is in gemm_ukernel.h.
 *
 * No kernel touches memory outside the elements that it is given. What a kernel reads may lie at
 * any address; what it writes is aligned to its element. Strides count elements. */
#ifndef TENON_SIMD_ISA_ISA_H
#define TENON_SIMD_ISA_ISA_H

#include "backends/simd/isa/block_ukernel.h"
#include "backends/simd/isa/bytes.h"
#include "backends/simd/isa/depthwise.h"
#include "backends/simd/isa/elementwise.h"
#include "backends/simd/isa/gemm_ukernel.h"
#include "backends/simd/isa/indexed.h"
#include "backends/simd/isa/numerics.h"
#include "backends/simd/isa/paired.h"
#include "backends/simd/isa/training.h"
#include "backends/simd/isa/winograd_line.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    STREAMS = 4,   /* a long row is read as this many interleaved streams, for memory bandwidth */
    MAX_LANES = 16 /* a multiple of every level's vector width */
};

static inline float read_float(const void *address) {
    float value;
    memcpy(&value, address, sizeof value);
    return value;
}

/* C[m, n] += A[m, segments * k] B[segments * k, n], for a convolution's weight gradient. It is as a
 * gemm_tile of f32, except that the elements of a row of A lie `a_step` apart. */
typedef struct weight_gradient_tile {
    int m, n;
    bool depthwise;           /* each element of A is a vector [n], with a value for each column */
    const float *const *a;    /* [m] */
    const int64_t *a_offsets; /* [segments] */
    int64_t segments, k, a_step;
    const float *b; /* rows of B and of C have room for whole vectors */
    float *c;
    int64_t ldb, ldc;
} weight_gradient_tile;

/* What a window kernel makes of the taps of each channel. */
typedef enum window_kind {
    WINDOW_WEIGHTED,     /* depthwise convolution: clamp(bias + sum(weight * in), low, high) */
    WINDOW_GROUPED,      /* the same, summed over each small group of channels too */
    WINDOW_SUM,          /* average pooling: scale * sum(in) */
    WINDOW_MAX,          /* max pooling */
    WINDOW_SUM_GRADIENT, /* reads `out`, and adds scale * out to `in_gradient` at every tap */
    WINDOW_MAX_GRADIENT, /* adds it at one tap: the last NaN, or else the first maximum */
    WINDOW_KINDS
} window_kind;

/* A run of channels-last output pixels whose windows all have the same taps. Channel c of tap t for
 * pixel p is in[p * in_step + offsets[t] + c], and its weight is weights[weight_offsets[t] + c].
 *
 * For WINDOW_GROUPED, `group` must divide both isa.lanes and `channels`, and the weights are
 * [group, taps, channels]. Set r of them takes each input channel to the output channel r places
 * before it, wrapping round within its group. */
typedef struct window {
    int64_t pixels, channels, taps;
    const float *in;
    const int64_t *offsets; /* [taps] */
    const float *weights;
    const float *bias;             /* [channels], or NULL */
    const int64_t *weight_offsets; /* [taps] */
    float *out;                    /* [pixels, channels] */
    int64_t in_step, out_step;     /* from one pixel to the next */
    float scale, low, high;
    bool in_threes; /* the taps come in threes that are `in_step` apart, so pixels share inputs */
    float *in_gradient; /* laid out as `in` */
    int group;
    int64_t rotation_stride; /* from one set of weights to the next */
} window;

/* One tile of Winograd's F(m x m, 3 x 3), whose `size` is m + 2. A transform goes between
 * channels-last pixels [size, size, channels], or [m, m, channels] for outputs, and the Winograd
 * domain: size * size planes of `channels` each. Only the pixels in rows [top, bottom) and columns
 * [left, right) exist, and the pointer to the pixels shows (top, left).
 *
 * With GEMM_I16 the size is 4, and the channels of inputs and filters are words of two i16. All
 * four outputs are written, as exact i32 sums plus `bias`, provided that four times each sum
 * fits. */
typedef struct winograd_tile {
    int size, top, bottom, left, right;
    int64_t channels, row_stride, pixel_stride, plane_stride;
    const float *in;
    float *out;
    const float *bias, *residual; /* for outputs; may be NULL; `residual` is laid out as `out` */
    float low, high;
    gemm_type type; /* GEMM_F32 or GEMM_I16 */
} winograd_tile;

/* Affine quantization: a byte stands for (byte - zero_point) * scale. */
typedef struct quant_params {
    float scale;
    int zero_point;
    bool is_signed;
} quant_params;

static inline int quant_min(const quant_params *params) { return params->is_signed ? -128 : 0; }

/* The rest of a quantized residual block. Results, once rounded, become clamp(result * scale +
 * dequantize(addend), low, high), and are rounded again. Scales are over the output's. */
typedef struct quantized_sum {
    quant_params addend;
    float scale, low, high;
} quantized_sum;

/* Turns a tile of i32 accumulators into clamp(sums * scale + bias + residual, low, high). That goes
 * to `out` as f32 or, rounded to even and plus the zero point, to `bytes`. */
typedef struct requantize_tile {
    int m, n, zero_point;
    const float *sums;         /* i32 [m, n], with rows NC apart */
    const float *scale, *bias; /* [n] */
    const float *residual;     /* [m, n], or NULL; not read for `bytes` */
    float *out;                /* [m, n] */
    uint8_t *bytes;            /* [m, n], or NULL to write `out` */
    int64_t out_stride;        /* of the last three */
    float low, high;
    bool is_signed;        /* `bytes` */
    const uint8_t *addend; /* [m, n] as `bytes` is, or NULL */
    const quantized_sum *sum;
} requantize_tile;

enum {
    FLOATS_NOT_FINITE = 1,
    FLOATS_TINY = 2 /* not 0, but so small that it or its usual products are subnormal */
};

typedef struct isa {
    const char *name;
    int lanes;
    int nr; /* columns of a packed micro-panel of B: a power of two, MAX_LANES to NC */

    gemm_ukernel_fn *gemm[GEMM_TYPES]; /* NULL for a type that the level lacks */

    block_kernels blocks; /* set by cpu_levels */

    /* y[m] = A[m, k] x[k]. */
    void (*gemv)(float *y, const float *x, const float *a, int64_t lda, int64_t m, int64_t k);

    /* out[column][row] = in[row][column], for any 32-bit words. */
    void (*transpose)(float *out, int64_t out_stride, const float *in, int64_t in_stride,
                      int64_t rows, int64_t columns);

    /* Copies rows of 32-bit words, and fills each from `columns` to `width` with zeros. `width` is
     * a multiple of MAX_LANES, or equal to `columns`. */
    void (*copy_rows)(float *out, int64_t out_stride, const float *in, int64_t in_stride,
                      int64_t rows, int64_t columns, int64_t width);

    const real_kernels *f32, *f64;
    const typed_kernels *typed;
    const numeric_kernels *numerics[2]; /* for f32, and for f64 */
    map_kernel *const *map;             /* those of f32 */

    void (*window[WINDOW_KINDS])(const window *w);

    const indexed_kernels *indexed;

    const paired_kernels *paired; /* if the level has those types */

    /* For a scaled i16 `type`, with an even count or k. A row becomes count / 2 words and then its
     * trailer, and `out` may be `x`. A row-major B[k, width] becomes [k / 2, width], and has whole
     * vectors. The scale of what is not finite is NaN. */
    void (*scale_rows)(float *out, int64_t out_stride, const float *x, int64_t stride, int64_t rows,
                       int64_t count, gemm_type type);
    void (*scale_columns)(float *out, float *scales, const float *b, int64_t k, int64_t width,
                          gemm_type type);

    void (*depthwise)(const depthwise_line *line);
    void (*winograd_line_input)(const winograd_line *line);
    void (*winograd_line_output)(const winograd_line *line);

    /* The input, output and filter transforms. The output transform also applies clamp(pixels +
     * bias + residual). It gives false if the tile must be computed directly instead: either a
     * value is not finite, or one pixel is far smaller than the largest, which sets the rounding
     * error for all. */
    void (*winograd_input)(const winograd_tile *q);
    bool (*winograd_output)(const winograd_tile *q);
    void (*winograd_weights)(const winograd_tile *q);

    /* For a weight gradient, with a size of 6: the transposes of the output transform, which takes
     * the first 4 x 4 pixels of an input tile, and of the filter transform. */
    void (*winograd_gradient)(const winograd_tile *q);
    void (*winograd_taps)(const winograd_tile *q);

    unsigned (*classify)(const float *x, int64_t count); /* the FLOATS_ bits that hold */

    float (*sum)(const float *x, int64_t count);
    /* The sum of (x - centre)^2. */
    float (*sum_squares)(const float *x, int64_t count, float centre);

    /* The least and the greatest element, into range[0] and range[1]; both NaN if one is NaN. */
    void (*minmax)(const float *x, int64_t count, float range[2]);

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

    /* quantize rounds to even and saturates, and takes NaN for 0. */
    void (*quantize)(uint8_t *out, const float *x, int64_t count, const quant_params *params);
    void (*dequantize)(float *out, const uint8_t *bytes, int64_t count, const quant_params *params);
    void (*requantize)(const requantize_tile *r);
    void (*depthwise_bytes)(const byte_window *w);

    /* out = table[in], for a table of 256 bytes. */
    void (*look_up_bytes)(uint8_t *out, const uint8_t *in, int64_t count, const uint8_t *table);

    /* quantize(dequantize(a) + dequantize(b)) with fewer roundings. `params` are those of out, a
     * and b. */
    void (*quantized_add)(uint8_t *out, const uint8_t *a, const uint8_t *b, int64_t count,
                          const quant_params params[3]);

    /* Both round to bf16. The second interleaves two rows into one of words, with `first` in the
     * low halves. */
    void (*to_bf16)(uint16_t *out, const float *x, int64_t count);
    void (*to_bf16_pairs)(float *out, const float *first, const float *second, int64_t count);

    void (*weight_gradient)(const weight_gradient_tile *t);
    void (*recurrent_forward)(const recurrent_units *u);
    void (*recurrent_backward)(const recurrent_units *u);

    /* Runs independent multiply-adds in registers, to measure the peak. Gives their FLOPs. */
    double (*peak_flops)(int64_t rounds);
} isa;

/* Each is defined only where the build has that level. */
extern const isa generic_isa, avx2_isa, avx512_isa, neon_isa;

#endif
