/* The contract of the micro-kernel for depthwise convolution and max pooling on bytes.
 *
 * A block is as many channels as a vector has bytes, and is multiplied as it lies in memory. Word i
 * holds channels 4i to 4i + 3, and meets four words of weights that each pick one of them. So a
 * block has four vectors of sums, and vector j has the channels 4i + j. */
#ifndef TENON_SIMD_ISA_BYTES_H
#define TENON_SIMD_ISA_BYTES_H

#include "backends/simd/isa/gemm_ukernel.h"

/* What follows a block's weights [lines, taps], each in four vectors of that order. */
enum { BLOCK_START, BLOCK_SCALE, BLOCK_BIAS, BLOCK_TERMS };

/* One block of one row: out[p] = round(clamp((start + sum(weight * in)) * scale + bias)) + the
 * output's zero point, where in = rows[line][(first + p * stride + tap * dilation) * in_step] ^
 * flip. Without weights, out[p] is the largest input. */
typedef struct byte_window {
    gemm_type type; /* GEMM_U8S8_VNNI or GEMM_I16 */
    int channels;   /* of the block, unless the whole pixel has fewer */
    int64_t pixels, lines, taps;
    const uint8_t *const *rows; /* [lines]; NULL for one in the padding */
    int64_t first, stride, dilation;
    int64_t length; /* of a row; the rest is padding */
    int64_t channel, in_step, out_step;
    const float *weights;
    uint8_t *out;
    uint8_t padding; /* the input's zero point or, for a maximum, its least value */
    uint8_t flip;    /* makes an input unsigned */
    int zero_point;
    float low, high;
} byte_window;

#endif
